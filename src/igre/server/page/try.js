// The "Try" panel: the model's answers for photos or the camera, and correcting them.
// A shot holds a photo with its answer and its correction, so that neither can pass to another.

import * as api from "./api.js";
import { cameraView, closeCamera, hasCamera, openCamera, shoot } from "./camera.js";
import { $, h } from "./dom.js";
import { teach } from "./lessons.js";
import { messages } from "./messages.js";
import { chooser, dropping, fresh, layOut, picture } from "./photos.js";
import { act, classNames, render, set, stands, state } from "./state.js";
import { pause } from "./tools.js";
import { button, buttons, form, name, nameField, panel, quiet } from "./widgets.js";
import { count, meant, percent, quoted } from "./words.js";

const [MOST_SHOTS, ROWS, PAUSE_MS] = [24, 4, 250];
const tried = state.try;

const predict = async (photo) => (await api.send("predict?top_k=50", [photo]))[0];

async function take(found) {
  if (!classNames().length) throw new Error("Teach something first.");
  const shots = show([]); // the last photo's buttons go at once
  const lone = found.length === 1 && found[0].file;
  const { photos, leftOut } = lone ? { photos: found, leftOut: [] } : await layOut(found, false);
  if (tried.shots !== shots) return; // overtaken by a later drop
  if (!photos.length) throw new Error("There are no photos in that.");
  show(photos.slice(0, MOST_SHOTS));
  const skipped = found.filter(({ file }) => file).length - tried.shots.length;
  if (photos.length > MOST_SHOTS) {
    state.messages.try = { text: `These are the first ${MOST_SHOTS} photos. Sort takes them all.` };
  } else if (leftOut.length) {
    const text = `Left out ${count(skipped, "file")}.`;
    state.messages.try = { text, details: leftOut.join("\n") };
  }
}

function show(photos) {
  if (hasCamera("try")) closeCamera();
  const shots = photos.map((photo) => ({ photo, rows: [], name: "" }));
  state.messages.try = null;
  set(tried, { shots, shown: shots[0] });
  reveal();
  answerShots();
  return shots;
}

const reveal = () => $("verdict")?.scrollIntoView({ block: "nearest" });

/** Ask, one at a time, about each shot that the model as it is now has not answered. */
export async function answerShots() {
  const { shots } = tried;
  if (!classNames().length && (shots.length || hasCamera("try"))) return show([]);
  while (shots === tried.shots && !shots.some(({ asking }) => asking)) {
    const { version } = state.model;
    const shot = [tried.shown, ...shots].find((one) => one && one.version !== version);
    if (!shot) return;
    shot.asking = true;
    shot.correction ??= await correctionOf(shot.photo);
    const result = await predict(shot.photo).then(
      (answer) => ({ answer, rows: rowsFor(answer, shot.rows), error: null }),
      (error) => ({ answer: null, error }),
    );
    set(shot, { ...result, version, asking: false });
  }
}

/** The classes to list. Those listed before keep their places, so that none moves under a finger. */
function rowsFor({ top }, before = []) {
  const kept = before.filter((label) => classNames().includes(label));
  const best = top.slice(0, kept.length ? 1 : ROWS).map(({ label }) => label);
  return [...new Set([...kept, ...best])];
}

async function watch() {
  show([]);
  const camera = await openCamera("try");
  for (; camera && state.camera === camera; await pause(PAUSE_MS)) {
    if (!camera.ready || document.hidden) continue;
    const first = !camera.answer && !camera.error;
    try {
      const answer = await predict(await shoot());
      set(camera, { answer, rows: rowsFor(answer), error: null });
    } catch (error) {
      if (camera.track.readyState === "ended" && !error.status) throw error;
      set(camera, { answer: null, error });
    }
    if (first) reveal();
  }
}

async function hold() {
  const photo = shoot();
  closeCamera();
  show([await photo]);
  render("try-title");
}

/** The last correction of a photo that has been tried before. */
async function correctionOf(photo) {
  for (const correction of tried.corrections) {
    if (!(await fresh([photo], [correction.photo])).length) return correction;
  }
}

const standing = ({ correction }) => correction?.changes.filter(stands) ?? [];

/** The class that a shot's correction taught it as, unless that was taken back or forgotten. */
const taughtAs = (shot) => standing(shot).length > 0 && shot.correction.label;

function correct(shot, label) {
  if (state.work.try || !label || label === taughtAs(shot)) return;
  act("try", async () => {
    const message = await teach("try", [{ ...shot.photo, label }], standing(shot));
    message.suspects = []; // a correction is meant to disagree with the model
    const correction = { photo: shot.photo, label, changes: message.changes };
    tried.corrections.unshift(correction);
    Object.assign(shot, { correction, name: "" });
  });
}

/** An answer as [kind, headline, remark]. No class's name can pass for another kind of answer. */
function verdict({ answer, error, photo }) {
  if (error?.unreadable) {
    return ["failed", "No answer", `${quoted(photo?.path)}: ${error.unreadable[0].error}.`];
  }
  if (error) return ["failed", "No answer", error.message];
  if (!answer) return ["waiting", "Looking…", photo?.path];
  const { label, known, sure, confidence } = answer;
  if (!known) return ["doubtful", "No match", "It is not like anything taught so far."];
  if (!sure) {
    return ["doubtful", "Not sure", `Perhaps ${quoted(label)}, but only ${percent(confidence)} sure.`];
  }
  return ["known", name(label), `Recognised, ${percent(confidence)} sure.`];
}

function result(shot) {
  const { photo, answer, error } = shot;
  const [kind, headline, remark] = verdict(shot);
  const teachable = photo && answer && !state.model.read_only;
  const again = () => {
    set(shot, { error: null, version: null });
    answerShots();
  };
  return h(
    "div",
    { key: photo?.id, id: "result", class: kind, "aria-busy": kind === "waiting" },
    h(
      "div",
      { id: "verdict" },
      photo && picture(photo),
      h("div", {}, h("p", { id: "answer" }, headline), quiet(remark)),
    ),
    answer && h("ul", { id: "bars" }, shot.rows.map((label) => bar(shot, label, teachable))),
    teachable && otherName(shot),
    photo && error && !error.unreadable && buttons(button("Try again", again)),
  );
}

function bar(shot, label, teachable) {
  const score = shot.answer.top.find((one) => one.label === label)?.score ?? 0;
  const taught = taughtAs(shot) === label;
  const text = taught ? "Taught" : "It’s this";
  const props = { label: `${text}: ${label}`, off: taught || state.work.try };
  return h(
    "li",
    { key: label },
    name(label),
    h("span", { class: "quiet" }, percent(score)),
    h("progress", { value: score, "aria-hidden": true }),
    teachable && button(text, () => correct(shot, label), props),
  );
}

function otherName(shot) {
  return form(
    () => correct(shot, meant(shot.name, classNames())),
    {},
    h("label", { for: "other-name" }, "Something else?"),
    h(
      "div",
      { class: "row" },
      nameField(shot, { id: "other-name", placeholder: "Its name", required: true }),
      h("button", { "aria-disabled": Boolean(state.work.try) }, "Teach this photo"),
    ),
  );
}

function strip() {
  const one = (shot) => {
    const [kind, headline] = verdict(shot);
    const props = { key: shot.photo.id, class: kind, "aria-current": shot === tried.shown };
    const caption = h("span", {}, headline);
    return button([picture(shot.photo), caption], () => set(tried, { shown: shot }), props);
  };
  return tried.shots.length > 1 && h("div", { id: "shots" }, tried.shots.map(one));
}

function sources() {
  if (hasCamera("try")) return cameraView("Hold this picture", hold);
  const off = !classNames().length;
  return h(
    "div",
    { class: off ? "drop closed" : "drop" },
    h("p", {}, off ? "Teach something, then try it here" : "Drop photos here to see what they are"),
    buttons(
      chooser("try", "Choose photos", take, { off }),
      button("Point the camera", () => act("try", watch), { id: "try-camera", off }),
    ),
  );
}

export function tryPanel() {
  const shot = hasCamera("try") ? state.camera : tried.shown;
  const said = shot && (shot.answer || shot.error) && verdict(shot)[1];
  return panel(
    "try",
    "Try",
    dropping("try", take),
    sources(),
    strip(),
    shot && result(shot),
    h("p", { class: "unseen", "aria-live": "polite" }, said),
    messages("try"),
  );
}
