// The "Recent changes" panel. The list is the server's, so it outlives the page.

import { h } from "./dom.js";
import { undo } from "./lessons.js";
import { messages } from "./messages.js";
import { act, set, state } from "./state.js";
import { ask, button, buttons, panel, quiet } from "./widgets.js";
import { working } from "./work.js";

const FOLDED = 6;
const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** It asks first, since the list moves whenever anyone changes the model. */
async function takeBack({ id, description }) {
  const consequence = `${description} Other changes stay as they are.`;
  const choices = [{ text: "Take it back" }];
  if (!(await ask({ question: "Take this change back?", consequence, choices }))) return;
  await working("history", "Taking it back", () => undo([id]));
  state.messages.history = null;
}

function row(entry) {
  const { id, time, description, undone } = entry;
  const obstacle = undone ? "taken back" : entry.kind !== "forget" && "cannot be taken back now";
  const props = { label: `Undo: ${description}`, class: "plain", off: state.work.history };
  return h(
    "li",
    { key: id, class: undone && "undone" },
    h(
      "div",
      {},
      h("p", {}, description),
      quiet(clock.format(new Date(time)), !entry.can_undo && obstacle && ` · ${obstacle}`),
    ),
    entry.can_undo && button("Undo", () => act("history", () => takeBack(entry)), props),
  );
}

function whyEmpty() {
  const { version, problem } = state.model;
  if (problem) return "They cannot be listed until the model’s file is put back.";
  if (!version) return "None yet. Any lesson can be taken back here.";
  return "No history was found beside the model, so its earlier lessons cannot be taken back.";
}

export function historyPanel() {
  const { history, wholeHistory } = state;
  const shown = wholeHistory ? history : history.slice(0, FOLDED);
  const unfold = () => set(state, { wholeHistory: true });
  return panel(
    "history",
    "Recent changes",
    {},
    messages("history"),
    !history.length && quiet(whyEmpty()),
    h("ul", { class: "list" }, shown.map(row)),
    shown.length < history.length && buttons(button("Show earlier changes", unfold)),
  );
}
