// The page as a whole: its header, its guidance, and keeping up with the server.

import * as api from "./api.js";
import "./classes.js";
import { $, element } from "./dom.js";
import { model, onChange, refresh } from "./model.js";
import { complain } from "./notice.js";
import "./teach.js";
import "./try.js";

const REFRESH_MS = 3000;

function guidance() {
  if (model.read_only) return "";
  if (model.classes.size === 0) {
    return (
      "Start by teaching one thing to recognise, called a class. Type its name, add " +
      `${model.reliable_count} or more varied photos of it, and press Teach.`
    );
  }
  return model.classes.size === 1 ? "Now teach a second class, to tell the two apart." : "";
}

onChange(() => {
  document.title = `${model.model} – igre`;
  $("model-name").textContent = model.model;
  $("main").hidden = false;
  $("teach").hidden = model.read_only;
  $("download").hidden = model.read_only || !model.version;
  Object.assign($("guide"), { textContent: guidance(), hidden: !guidance() });
});

$("download").onclick = () =>
  api.download().then((file) => {
    const href = URL.createObjectURL(file);
    element("a", { href, download: model.model }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }, complain);

// Otherwise the browser leaves the page to show a dropped photo.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());

refresh();
setInterval(() => document.hidden || refresh(), REFRESH_MS);
