// Teaching photos that have a `label`, and putting what came of it into words.

import * as api from "./api.js";
import { act, canUndo, change, isUndone, refresh, state } from "./state.js";
import { count, quoted, some } from "./words.js";
import { follow, newTicket, portions, upload, working } from "./work.js";

const NOTE = "lesson of "; // in sessionStorage, so that a reloaded page finds its lesson again
const FIXED = "The earlier lesson cannot be taken back now, so nothing has changed.";

/**
 * Teach, and leave the outcome as the panel's message, which is also returned. The lesson takes
 * the place of the changes `instead`. An error has the photos that were `untaught`.
 */
export function teach(panel, photos, instead = []) {
  const names = [...new Set(photos.map(({ label }) => label))];
  const title = `Teaching ${count(photos.length, "photo")} of ${some(names)}`;
  state.messages[panel] = null;
  return working(panel, title, async (work) => {
    const [results, undos] = [[], []];
    let untaught = photos;
    try {
      if (!canUndo(instead)) throw new Error(FIXED);
      await api.checkFiles(photos); // before anything is taken back
      undos.push(...(await undo(instead)));
      for (const part of portions(photos)) {
        const unsent = untaught.length - part.length;
        results.push({ ...(await sendLesson(panel, part, work, unsent)), photos: part });
        untaught = untaught.slice(part.length);
      }
    } catch (error) {
      if (!results.length) await undo(undos).catch(() => {}); // puts the old lesson back
      throw Object.assign(error, { untaught });
    } finally {
      await refresh();
    }
    return (state.messages[panel] = outcome(results));
  });
}

function sendLesson(panel, photos, work, unsent) {
  const ticket = newTicket();
  sessionStorage.setItem(NOTE + panel, JSON.stringify({ ticket, title: work.title, unsent }));
  const answer = upload("learn", photos, work, ticket).catch((error) => {
    if (![0, 502, 504].includes(error.status)) throw error;
    return follow(work, ticket); // the connection broke, but the lesson may be going on
  });
  return noted(panel, answer);
}

/** Await a lesson's answer. Its note stays if none comes, as when the page is being left. */
async function noted(panel, answer) {
  const error = await answer.then(() => null, (error) => error);
  if (error?.status !== 0) sessionStorage.removeItem(NOTE + panel);
  return answer;
}

/** Show the lesson that a panel was waiting for before the page was reloaded. */
export function resume(panel) {
  const note = JSON.parse(sessionStorage.getItem(NOTE + panel));
  if (!note) return;
  const wait = async (work) => {
    const answer = await noted(panel, follow(work, note.ticket));
    await refresh();
    const { advice } = (state.messages[panel] = outcome([answer]));
    if (note.unsent) advice.unshift(`The reload kept ${count(note.unsent, "photo")} from being sent.`);
  };
  act(panel, () => working(panel, note.title, wait));
}

/** Take changes back, the latest first. Returns the changes that this makes. */
export async function undo(changes) {
  const made = [];
  for (const id of changes.filter((id) => !isUndone(id)).reverse()) {
    made.push((await change("undo", { change: id })).change);
  }
  return made;
}

/** The message for the server's answers to the parts of a lesson. */
function outcome(results) {
  const entries = (field) => results.flatMap((result) => Object.entries(result[field]));
  const names = (pairs) => some([...new Set(pairs.map(([name]) => name))]);
  const total = (pairs) => pairs.reduce((sum, [, photos]) => sum + photos, 0);
  const taught = [...entries("added"), ...entries("extended")];
  const [skipped, fewScenes] = [entries("skipped"), entries("few_scenes")];
  const conflicts = results.flatMap((result) => result.conflicts);
  const stubborn = results.flatMap((result) => result.unrecognised);
  const { classes, reliable_count: enough } = state.model;
  const few = taught.filter(([name]) => classes[name] < enough);
  const advice = [
    skipped.length && `Skipped ${count(total(skipped), "photo")} that it had been taught before.`,
    ...conflicts
      .slice(0, 3)
      .map(({ input, other }) => `${quoted(input)} has also been taught as ${quoted(other)}.`),
    conflicts.length > 3 && `So have ${count(conflicts.length - 3, "more photo")}.`,
    ...entries("look_alikes")
      .slice(0, 3)
      .map(([name, other]) => `${quoted(name)} looks like ${quoted(other)}. Is the name right?`),
    stubborn.length &&
      `It still does not recognise ${some(stubborn.map(({ input }) => input))}. ` +
        "Teach a few more photos of the same kind.",
    few.length && `Aim for ${enough} or more photos of ${names(few)}.`,
    fewScenes.length && `The photos of ${names(fewScenes)} are much alike. Add other scenes.`,
  ];
  return {
    text: taught.length
      ? `Learned ${count(total(taught), "photo")} of ${names(taught)}.`
      : "Nothing has changed.",
    advice: advice.filter(Boolean),
    changes: results.map((result) => result.change).filter(Boolean),
    photos: results.flatMap(({ photos = [] }) => photos),
    suspects: results.flatMap(({ suspects = [], photos = [] }) =>
      suspects.map((one) => ({ ...one, photo: photos[one.index], name: one.label })),
    ),
  };
}
