// All that the page knows. Actions change it and call `render`; nothing else touches the page.

import * as api from "./api.js";
import { $, draw } from "./dom.js";

export const state = {
  /** The answers to GET /classes, /history and /progress, and why they could not be had. */
  model: null,
  history: [],
  activity: null,
  offline: null,
  /** By panel: how its last action ended, and the slow one under way as {title, stage, share}. */
  messages: {},
  work: {},
  /** Photos that wait to be taught (groups.js), and those being tried (try.js). */
  teach: { groups: [], leftOut: [] },
  sort: { groups: [], leftOut: [], aside: null },
  try: { shots: [], shown: null, corrections: [] },
  camera: null,
  dialog: null,
  /** The panel that files are being dragged over. */
  dragged: null,
  wholeHistory: false,
};

let view, whenRefreshed;
let [lastId, asked, answered] = [0, 0, 0];

export const newId = () => ++lastId;

export const classNames = () => Object.keys(state.model.classes);

/** A change's entry in the history. It has none once it is old, or its class was forgotten. */
const entry = (change) => state.history.find(({ id }) => id === change);

export const isUndone = (change) => entry(change)?.undone;

export const stands = (change) => entry(change)?.undone === false;

/** Whether what is left of these changes can be taken back, the latest first. */
export function canUndo(changes) {
  const left = changes.filter((change) => !isUndone(change));
  return !left.length || (left.every(stands) && entry(left.at(-1)).can_undo);
}

export function start(page, listener) {
  [view, whenRefreshed] = [page, listener];
}

/** Draw the page. The focus goes to the id given or, if its element has gone, to its heading. */
export function render(focus) {
  const focused = document.activeElement;
  const heading = focused?.closest("section")?.querySelector("h2");
  draw($("page"), view());
  if (focus) $(focus)?.focus();
  else if (focused && !focused.isConnected) heading?.focus({ preventScroll: true });
}

/** Change part of the state, and draw the page. */
export function set(part, values) {
  Object.assign(part, values);
  render();
}

/** Run what the user asked of a panel. It clears earlier errors, and its own goes to the panel. */
export async function act(panel, action) {
  for (const [name, message] of Object.entries(state.messages)) {
    if (message?.bad) state.messages[name] = null;
  }
  try {
    const done = action();
    render();
    await done;
  } catch (error) {
    state.messages[panel] = { text: error.message, details: error.details, bad: true };
  }
  render();
}

/** Catch up with the server. */
export async function refresh() {
  const turn = ++asked;
  let news;
  try {
    const model = await api.get("classes");
    const same = model.version === state.model?.version && !state.model.problem;
    const history = same || model.read_only || model.problem ? null : await api.get("history");
    const activity = model.read_only ? null : await api.get("progress");
    news = { model, history: history ?? state.history, activity, offline: null };
  } catch (error) {
    news = { offline: error.message };
  }
  if (turn < answered) return; // overtaken by a later answer
  answered = turn;
  if (Object.values(state.work).some(Boolean)) news.activity = null; // it is this page's own
  set(state, news);
  if (!news.offline) whenRefreshed();
}

/** Ask the server for a change, and show the model as it then is. */
export async function change(path, body) {
  try {
    return await api.post(path, body);
  } finally {
    await refresh();
  }
}
