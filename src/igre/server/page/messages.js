// What a panel says of its last action. It stands in the panel, so that it covers nothing.

import { h } from "./dom.js";
import { teach, undo } from "./lessons.js";
import { picture } from "./photos.js";
import { act, canUndo, classNames, isUndone, set, state } from "./state.js";
import { button, buttons, details, name, nameField, quiet } from "./widgets.js";
import { count, meant, quoted } from "./words.js";
import { progress, working } from "./work.js";

/** Screen readers announce only what appears in a region that is already there. */
export function messages(panel) {
  const [work, message] = [state.work[panel], state.messages[panel]];
  return [work && progress(work), h("div", { role: "status" }, message && body(panel, message))];
}

function body(panel, message) {
  const { text, bad, warning, advice = [], changes = [], suspects = [] } = message;
  const undone = changes.length > 0 && changes.every(isUndone);
  const undoable = changes.length && !undone && canUndo(changes);
  const takeBack = () => act(panel, () => working(panel, "Taking it back", () => undo(changes)));
  const close = () => set(state.messages, { [panel]: null });
  const kind = bad ? "bad" : warning && "warning";
  const made = (node) => kind && queueMicrotask(() => node.scrollIntoView({ block: "nearest" }));
  return h(
    "div",
    { key: text, class: kind ? `message ${kind}` : "message", made },
    h(
      "div",
      { class: "row" },
      h("p", {}, undone ? `Taken back: ${text}` : text),
      undoable && button("Undo", takeBack, { off: state.work[panel] }),
      button("×", close, { label: "Close message", class: "plain" }),
    ),
    message.details && details(message.summary ?? "Details", message.details),
    !undone && advice.map((line) => h("p", { class: "advice" }, line)),
    !undone && suspects.length && suspectList(panel, message),
  );
}

/** Photos whose name may be wrong. After a reload the page has only their files' names. */
function suspectList(panel, message) {
  const { suspects, photos } = message;
  const altered = suspects.filter((one) => one.dropped || one.name !== one.label).length;
  const action = altered ? `Put ${count(altered, "photo")} right` : "Put right";
  return [
    h("h3", {}, `${count(suspects.length, "photo")} may have the wrong name`),
    h("ul", { class: "suspects" }, suspects.map(suspectRow)),
    message.failure && h("p", { class: "message bad" }, message.failure),
    photos.length
      ? buttons(
          button(action, () => act(panel, () => putRight(panel, message)), {
            class: "primary",
            off: !altered || state.work[panel],
          }),
        )
      : quiet("To put them right, undo the lesson and teach it again."),
  ];
}

function suspectRow(suspect) {
  const { photo, input, label, suggested, dropped } = suspect;
  const path = photo?.path ?? input;
  const looks = [suspect.same_as ? "also as " : "looks like ", name(quoted(suggested))];
  const accept = () => set(suspect, { name: suggested, dropped: false });
  const drop = () => set(suspect, { dropped: !dropped });
  return h(
    "li",
    { class: dropped && "dropped" },
    photo && picture(photo),
    h("div", {}, h("p", {}, "Taught as ", name(quoted(label)), ", but ", looks, "."), quiet(path)),
    photo &&
      buttons(
        nameField(suspect, { "aria-label": `Name of ${path}`, disabled: dropped }),
        button(`It’s ${suggested}`, accept, { off: !dropped && suspect.name === suggested }),
        button(dropped ? "Keep it" : "Leave it out", drop),
      ),
  );
}

/** The model holds no single photo, so the whole lesson is taught again. */
async function putRight(panel, message) {
  const verdicts = new Map(message.suspects.map((one) => [one.photo, one]));
  const photos = message.photos.flatMap((photo) => {
    const verdict = verdicts.get(photo);
    if (!verdict) return [photo];
    const label = meant(verdict.name, classNames()) || photo.label;
    return verdict.dropped ? [] : [{ ...photo, label, checked: true }];
  });
  try {
    if (message.photos.some(({ label }) => !classNames().includes(label))) {
      throw new Error("One of the lesson’s classes has since been renamed or forgotten.");
    }
    if (!photos.length) return await undo(message.changes);
    const next = await teach(panel, photos, message.changes);
    next.suspects = next.suspects.filter(({ photo }) => !photo.checked);
  } catch (error) {
    state.messages[panel] = { ...message, failure: error.message }; // the verdicts are kept
  }
}
