// What the page knows of the model.

import * as api from "./api.js";
import { $ } from "./dom.js";

/** The server's last answer to GET /classes, with `classes` as a Map in the order of the names. */
export const model = { classes: new Map() };

const listeners = [];
const byName = new Intl.Collator(undefined, { numeric: true }).compare;
let [asked, shown, seen] = [0, 0, ""];

export const onChange = (listener) => listeners.push(listener);

export async function refresh() {
  const turn = ++asked;
  let state;
  try {
    state = await api.get("classes");
  } catch (error) {
    return showProblem(error.message);
  }
  if (turn < shown) return; // overtaken by a later answer
  shown = turn;
  showProblem(state.problem && `Nothing can be taught until this is mended. ${state.problem}`);
  if (JSON.stringify(state) === seen) return;
  seen = JSON.stringify(state);
  const classes = new Map(Object.entries(state.classes).sort(([a], [b]) => byName(a, b)));
  Object.assign(model, state, { classes });
  listeners.forEach((listener) => listener());
}

/** The class that a typed name means: "lemon " is the known "Lemon". */
export function meant(typed) {
  const plain = (name) => name.normalize().trim().toLowerCase();
  return [...model.classes.keys()].find((name) => plain(name) === plain(typed)) ?? typed.trim();
}

function showProblem(text) {
  $("problem").hidden = !text;
  if (text && text !== $("problem").textContent) $("problem").textContent = text;
}
