// The bar that says what has happened, and takes it back.

import * as api from "./api.js";
import { $ } from "./dom.js";
import { model, refresh } from "./model.js";

/** This page's own changes, each with the version that it made. The last is the latest. */
const changes = [];

export function say(text, { bad = false, undo = null } = {}) {
  $("message").textContent = text;
  $("notice").className = !text ? "empty" : bad ? "bad" : "";
  Object.assign($("undo"), { hidden: !undo, textContent: undo });
}

export const complain = (error) => say(error.message, { bad: true });

/** Report a change, and offer to undo it. `advice` is left out when it is taken back. */
export async function changed(text, version, advice = "") {
  changes.push({ text, version });
  await refresh();
  say(`${text} ${advice}`.trim(), { undo: model.undo_steps > 0 && "Undo" });
}

$("undo").onclick = async () => {
  const { text, version } = changes.at(-1);
  say("Undoing…");
  try {
    await api.post("undo", { version }); // refused if anyone has changed the model since
    changes.pop();
    await refresh();
    const more = model.undo_steps > 0 && changes.at(-1)?.version === model.version;
    say(`Undone: ${text}`, { undo: more && "Undo the change before" });
  } catch (error) {
    say(error.message, { bad: true, undo: error.status !== 409 && "Undo" });
  }
  $("dismiss").focus();
};

$("dismiss").onclick = () => say("");
