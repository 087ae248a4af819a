// The "Try" panel: the model's answer for a photo or the camera, and correcting it.

import * as api from "./api.js";
import { Camera } from "./camera.js";
import { $, element, preview, quoted } from "./dom.js";
import { onChoice, onDrop } from "./files.js";
import { teach } from "./lessons.js";
import { meant, model, onChange } from "./model.js";
import { complain, say } from "./notice.js";

const PAUSE_MS = 250;
const camera = new Camera($("try-view"), $("try-drop"));
let photo = null;
let turn = 0; // an answer is dropped if another has been asked for since
let correcting = false;

async function tryPhoto(file) {
  const mine = ++turn;
  camera.stop();
  try {
    const scores = await api.predict(file);
    if (mine !== turn) return;
    if (file !== photo) preview($("picture"), file);
    photo = file;
    show(scores);
  } catch (error) {
    if (mine !== turn) return;
    clear();
    if (error.unreadable) say(`${quoted(file.name)} cannot be read as a photo.`, { bad: true });
    else complain(error);
  }
}

async function watch() {
  await camera.start();
  clear();
  $("hold").focus();
  const mine = turn;
  while (camera.isOn && mine === turn) {
    const scores = await api.predict(await camera.shoot());
    if (camera.isOn && mine === turn) show(scores);
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
  }
  if (mine === turn) clear();
}

function clear() {
  turn++;
  photo = null;
  $("result").hidden = true;
}

function show(scores) {
  const [{ label, known }] = scores;
  const teachable = photo !== null && !model.read_only;
  const answer = known ? label : "Unknown";
  let remark = known ? "" : "It is not like anything taught so far.";
  if (teachable) remark += known ? "Wrong? Pick the right answer." : " Pick what it is.";
  if ($("answer").textContent !== answer) $("answer").textContent = answer;
  if ($("remark").textContent !== remark) $("remark").textContent = remark;
  $("result").className = known ? "" : "unknown";
  $("bars").replaceChildren(
    ...scores.map((one, rank) => bar(one, teachable && (rank > 0 || !known))),
  );
  [$("result").hidden, $("picture").hidden, $("other").hidden] = [false, !photo, !teachable];
}

function bar({ label, score }, correctable) {
  const fill = element("span");
  fill.style.width = `${100 * score}%`;
  const button = { ariaLabel: `It’s this: ${label}`, onclick: () => correct(label) };
  return element(
    "li",
    {},
    element("bdi", {}, label),
    element("span", { className: "quiet" }, `${Math.round(100 * score)}%`),
    element("span", { className: "bar" }, fill),
    correctable ? element("button", button, "It’s this") : "",
  );
}

async function correct(label) {
  if (correcting || !label) return;
  correcting = true;
  say("Learning…");
  try {
    await teach([{ file: photo, label }]);
    $("other-name").value = "";
    $($("undo").hidden ? "dismiss" : "undo").focus();
  } catch (error) {
    complain(error);
  }
  correcting = false;
}

function tryFirst([first]) {
  if (!model.classes.size) say("Teach something first.", { bad: true });
  else if (first) tryPhoto(first.file);
  else say("There is no photo in that.", { bad: true });
}

onChange(() => {
  const empty = !model.classes.size;
  $("try-fields").disabled = empty;
  $("try-prompt").textContent = empty
    ? "Teach something, then try it here"
    : "Drop a photo here to see what it is";
  if (empty) {
    camera.stop();
    clear();
  } else if (photo) tryPhoto(photo);
});
onDrop($("try"), tryFirst, complain);
onChoice($("choose-one"), $("one"), tryFirst);
$("try-camera").onclick = () =>
  watch().catch((error) => {
    camera.stop();
    complain(error);
  });
$("try-camera-off").onclick = () => {
  camera.stop();
  $("try-camera").focus();
};
$("hold").onclick = async () => {
  await tryPhoto(await camera.shoot());
  $("try-title").focus();
};
$("other").onsubmit = (event) => {
  event.preventDefault();
  correct(meant($("other-name").value));
};
