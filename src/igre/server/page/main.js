// The page as a whole: its header, its panels, and keeping up with the server.

import * as api from "./api.js";
import { classesPanel } from "./classes.js";
import { h } from "./dom.js";
import { photosOf } from "./groups.js";
import { historyPanel } from "./history.js";
import { resume } from "./lessons.js";
import { messages } from "./messages.js";
import { sortPanel } from "./sort.js";
import { act, classNames, refresh, start, state } from "./state.js";
import { pause } from "./tools.js";
import { teachPanel } from "./teach.js";
import { answerShots, tryPanel } from "./try.js";
import { button, details, dialog } from "./widgets.js";
import { inWords, progress } from "./work.js";

const REFRESH_MS = 3000;

async function download() {
  const href = URL.createObjectURL(await api.download());
  Object.assign(document.createElement("a"), { href, download: state.model.model }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function header({ model, version, read_only: fixed }) {
  const icon = h("img", { src: "page/icon.svg", alt: "", width: 28, height: 28 });
  return h(
    "header",
    {},
    h("h1", {}, icon, "igre", h("bdi", {}, model)),
    version && !fixed && button("Download model", () => act("header", download)),
  );
}

function trouble() {
  const problem = state.model?.problem && [
    "The model’s file is damaged or missing, so nothing can be taught until it is put back.",
    details("Details for whoever runs igre", state.model.problem),
  ];
  const text = state.offline ?? problem;
  return text && h("div", { class: "message bad", role: "alert" }, text);
}

function guide() {
  const text = [
    "Start by teaching one thing to recognise, called a class. " +
      `Add ${state.model.reliable_count} or more varied photos of it, type its name, and press Teach.`,
    "Now teach a second class, to tell the two apart.",
  ][classNames().length];
  return text && h("p", { id: "guide", class: "message" }, text);
}

function page() {
  const { model, activity } = state;
  const teaching = model && !model.read_only;
  const panels = teaching
    ? [teachPanel, tryPanel, sortPanel, classesPanel, historyPanel]
    : [tryPanel, classesPanel];
  return [
    header(model ?? {}),
    trouble(),
    messages("header"),
    activity && progress({ title: "A change from elsewhere is under way", ...inWords(activity) }),
    teaching && !model.problem && guide(),
    model && h("main", {}, panels.map((panel) => panel())),
    model && h("datalist", { id: "names" }, classNames().map((value) => h("option", { value }))),
    dialog(),
  ];
}

let resumed = false;

start(page, () => {
  document.title = `${state.model.model} – igre`;
  answerShots();
  if (!resumed) ["teach", "try", "sort"].forEach(resume);
  resumed = true;
});

// Otherwise the browser leaves the page to show a dropped photo.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());
addEventListener("beforeunload", (event) => {
  const sending = Object.values(state.work).some((work) => work && !work.ticket);
  const waiting = photosOf([...state.teach.groups, ...state.sort.groups]).length;
  if (sending || waiting) event.preventDefault();
});
addEventListener("visibilitychange", () => document.hidden || refresh());

await refresh();
for (;;) {
  await pause(REFRESH_MS);
  if (!document.hidden) await refresh();
}
