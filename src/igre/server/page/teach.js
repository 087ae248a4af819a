// The "Teach" panel: gathering photos, and teaching them.

import { Camera } from "./camera.js";
import { $, count, element, preview, quoted, some } from "./dom.js";
import { onChoice, onDrop } from "./files.js";
import { portion, teach } from "./lessons.js";
import { meant } from "./model.js";
import { complain, say } from "./notice.js";

const THUMBNAILS = 11;
const camera = new Camera($("teach-view"), $("teach-drop"));
let photos = [];

/** A typed name holds for every photo. Without one, each takes its folder's. */
const labelOf = (photo) => meant($("name").value.trim() || (photo.folder ?? ""));

/** Why the photos cannot be taught under their folders' names, if they cannot. */
function doubt() {
  const cause = !$("name").value.trim() && photos.find((photo) => photo.doubt)?.doubt;
  return cause && `${cause} Press Clear and drop just the class folders, or type one name for all.`;
}

function add(more) {
  if (!more.length) return say("There are no photos in that.", { bad: true });
  keep([...photos, ...more]);
}

function keep(kept, unreadable = []) {
  photos = kept;
  const shown = photos.slice(-THUMBNAILS);
  const rest = photos.length - shown.length;
  $("thumbnails").replaceChildren(
    ...shown.map((photo) => (photo.thumbnail ??= thumbnail(photo))),
    ...(rest ? [element("li", { className: "more" }, `+${rest}`)] : []),
  );
  $("unreadable").hidden = !unreadable.length;
  $("unreadable-files").replaceChildren(...unreadable.map(({ path }) => element("li", {}, path)));
  $("clear").hidden = !photos.length;
  $("start").disabled = !photos.length;
  const other = unreadable.length ? "the other " : "";
  $("start").textContent = photos.length ? `Teach ${other}${count(photos.length, "photo")}` : "Teach";
  summarise();
}

function thumbnail(photo) {
  const onclick = () => {
    keep(photos.filter((other) => other !== photo));
    $(photos.length ? "start" : "name").focus();
  };
  const title = `Remove ${photo.path}`;
  const image = preview(element("img", { alt: title }), photo.file);
  return element("li", {}, element("button", { type: "button", title, onclick }, image));
}

function summarise() {
  const counts = new Map();
  for (const label of photos.map(labelOf)) counts.set(label, (counts.get(label) ?? 0) + 1);
  const listed = some([...counts].map(([name, number]) => `${quoted(name)} (${number})`));
  let text = counts.size === 1 ? `To teach: ${listed}.` : `One class for each folder: ${listed}.`;
  if (counts.has("")) text = "Type above what these photos show.";
  if (!counts.size) text = "With no name above, each folder is taught under its own name.";
  $("summary").textContent = doubt() || text;
}

function showProgress(stage, share) {
  $("stage").textContent = stage;
  if (share === null) $("progress").removeAttribute("value");
  else $("progress").value = share;
}

async function start(event) {
  event.preventDefault();
  if (doubt()) return say(doubt(), { bad: true });
  for (const photo of photos) photo.label = labelOf(photo);
  if (photos.some(({ label }) => !label)) {
    say("Type what the photos show, then press Teach.", { bad: true });
    return $("name").focus();
  }
  camera.stop();
  say("");
  [$("lesson-fields").disabled, $("working").hidden] = [true, false];
  $("working").scrollIntoView({ block: "nearest" });
  let waiting = photos;
  let sending = [];
  try {
    while (waiting.length) {
      sending = portion(waiting);
      await teach(sending, showProgress);
      const taught = new Set(sending);
      waiting = waiting.slice(sending.length);
      keep(photos.filter((photo) => !taught.has(photo)));
    }
    $("name").value = "";
  } catch (error) {
    const bad = new Set(error.unreadable?.map(({ index }) => sending[index]));
    if (!bad.size) complain(error);
    keep(photos.filter((photo) => !bad.has(photo)), [...bad]);
  }
  [$("lesson-fields").disabled, $("working").hidden] = [false, true];
  // The heading, since focus in the name field would open a phone's keyboard.
  $(photos.length ? "start" : "teach-title").focus();
}

onDrop($("teach"), add, complain);
onChoice($("choose-photos"), $("photos"), add);
onChoice($("choose-folder"), $("folder"), add);
$("teach-camera").onclick = () => camera.start().then(() => $("shoot").focus(), complain);
$("teach-camera-off").onclick = () => {
  camera.stop();
  $("teach-camera").focus();
};
$("shoot").onclick = async () => add([{ file: await camera.shoot(), path: "camera photo" }]);
$("clear").onclick = () => {
  keep([]);
  $("name").focus();
};
$("name").oninput = summarise;
$("lesson").onsubmit = start;
addEventListener("beforeunload", (event) => photos.length && event.preventDefault());
keep([]);
