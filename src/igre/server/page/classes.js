// The "Classes" panel: how good each class is, and renaming, joining and forgetting.

import { h } from "./dom.js";
import { messages } from "./messages.js";
import { act, change, classNames, state } from "./state.js";
import { groupBy, natural } from "./tools.js";
import { ask, button, name, panel, quiet } from "./widgets.js";
import { appearance, count, meant, percent, quoted, some } from "./words.js";
import { working } from "./work.js";

const ADAPTED =
  "This model was adapted to its first lesson, and keeps something of that lesson’s classes. " +
  "Only a new model is rid of that.";

/** Change the class `label`, and give the server's answer. */
async function edit(label, path, body) {
  try {
    return await working("classes", `Changing ${quoted(label)}`, () => change(path, body));
  } catch (error) {
    if (classNames().includes(label)) throw error;
    throw new Error(`${quoted(label)} has been renamed or forgotten meanwhile.`);
  }
}

async function move(old, next, join) {
  const { change: made } = await edit(old, "rename", { old, new: next, join });
  const text = `${join ? "Joined" : "Renamed"} ${quoted(old)} to ${quoted(next)}.`;
  state.messages.classes = { text, changes: made ? [made] : [] };
}

async function rename(old) {
  const choices = [{ text: "Rename" }];
  const typed = await ask({ question: `Rename ${quoted(old)}`, name: old, choices });
  if (typed === null || typed === old) return;
  const others = classNames().filter((other) => other !== old);
  const next = meant(typed, others);
  if (others.includes(next)) return join(old, next, "That name is taken.");
  if (next && next !== old) await move(old, next, false);
}

async function join(old, other, reason) {
  if (!state.model.can_forget) throw new Error(`There is already a class ${quoted(other)}.`);
  const both = `${quoted(old)} to ${quoted(other)}`;
  const consequence = `${reason} The two classes can become one.`;
  const choices = [{ text: "Join" }];
  if (await ask({ question: `Join ${both}?`, consequence, choices })) await move(old, other, true);
}

async function forget(label) {
  const agreed = await ask({
    question: `Forget ${quoted(label)}?`,
    consequence:
      "This cannot be undone: you would need photos to teach it again. " +
      "To take back just one lesson, use Recent changes." +
      (state.model.adapted ? ` ${ADAPTED}` : ""),
    choices: [{ text: "Forget", kind: "danger" }],
  });
  if (!agreed) return;
  const { history_found: found, strays, adapted } = await edit(label, "forget", { classes: [label] });
  const advice = [
    !found &&
      "The model’s history was not found beside it. " +
        "If the model was moved or copied, the history at its old place may still hold this class.",
    strays.length && `The history’s folder has more that may hold it: ${some(strays)}.`,
    adapted && ADAPTED,
  ].filter(Boolean);
  const warning = advice.length > 0;
  const text = `Forgot ${quoted(label)}${warning ? ", but traces may be left" : ""}.`;
  state.messages.classes = { text, advice, warning };
}

/** What the server says of a class. A class may be named "constructor". */
const about = (field, label) => Object.hasOwn(state.model[field], label) && state.model[field][label];

/** What would help a class most. */
function advice(label) {
  const [photos, scenes] = [about("classes", label), about("scenes", label)];
  const [other, missing] = [about("look_alikes", label), state.model.reliable_count - photos];
  return [
    missing > 0 && `Add ${count(missing, "more photo")}.`,
    scenes && scenes < Math.min(photos / 2, 5) && "Add photos of other scenes.",
    other && `Looks like ${quoted(other)}: add photos of both.`,
  ].filter(Boolean);
}

function row(label, twin) {
  const { read_only: fixed, can_forget: separable } = state.model;
  const recall = about("recall", label);
  const action = (text, run) =>
    button(text, () => act("classes", () => run(label)), {
      label: `${text} ${label}`,
      class: "plain",
      off: state.work.classes,
    });
  const tips = twin ? [`Named almost as ${quoted(twin)}.`] : advice(label);
  const joinTwin = () => join(label, twin, "Their names differ only by spaces or case.");
  return h(
    "li",
    { key: label },
    h(
      "div",
      {},
      name(label),
      quiet(
        count(about("classes", label), "photo"),
        recall ? ` · recognises about ${percent(recall.estimate)}` : " · no estimate yet",
        recall && h("span", {}, ` (${Math.round(100 * recall.low)}–${percent(recall.high)})`),
      ),
      !fixed && tips.length && h("p", { class: "tip" }, tips.join(" ")),
    ),
    !fixed &&
      h(
        "span",
        {},
        twin && separable && action("Join", joinTwin),
        action("Rename", rename),
        separable && action("Forget", forget),
      ),
  );
}

export function classesPanel() {
  const labels = classNames().sort(natural);
  const alike = groupBy(labels, appearance);
  const twin = (label) => alike.get(appearance(label)).find((other) => other !== label);
  return panel(
    "classes",
    ["Classes ", h("span", { class: "quiet" }, labels.length && String(labels.length))],
    {},
    messages("classes"),
    !labels.length && quiet("None yet. Each thing that you teach appears here."),
    h("ul", { class: "list" }, labels.map((label) => row(label, twin(label)))),
  );
}
