// Turning what is dropped or chosen into photos: {file, path, folder, doubt}.

import { quoted, some } from "./dom.js";

// What systems and cameras leave beside photos. Any other file is sent, and reported if unreadable.
const CLUTTER = /^(\..*|__macosx|thumbs\.db|desktop\.ini|\$recycle\.bin|@eadir|icon\r)$/i;
const SIDECAR = /(\.(txt|md|json|xml|csv|tsv|ya?ml|xmp|aae|ini|log|igre|npz)|^license|^readme)$/i;
const SPLIT = /^(train|training|test|testing|val|valid|validation)$/i;

/** Call `use` with the photos that are dropped on `zone`. */
export function onDrop(zone, use, fail) {
  zone.ondragover = () => zone.classList.add("over");
  zone.ondragleave = () => zone.classList.remove("over");
  zone.ondrop = (event) => {
    zone.classList.remove("over");
    // The items must be taken now: they are gone once this handler returns.
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    const found = items.map((item) => {
      const entry = item.webkitGetAsEntry();
      return entry ? walk(entry) : [located(item.getAsFile())];
    });
    Promise.all(found).then((lists) => use(photos(lists.flat())), fail);
  };
}

/** Call `use` with the photos that are chosen after a press on `button`. */
export function onChoice(button, input, use) {
  button.onclick = () => input.click();
  input.onchange = () => {
    const found = [...input.files].map((file) => located(file));
    input.value = ""; // so that the same file can be chosen again
    use(photos(found));
  };
}

const located = (file, path = file.webkitRelativePath || file.name) => ({ file, path });

async function walk(entry) {
  if (CLUTTER.test(entry.name)) return [];
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
    return [located(file, entry.fullPath.slice(1))];
  }
  const [reader, found] = [entry.createReader(), []];
  for (;;) {
    const some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!some.length) return found.flat(); // a folder comes in portions
    found.push(...(await Promise.all(some.map(walk))));
  }
}

/** Leave out the clutter, and name the folder that would be each photo's class. */
function photos(found) {
  const kept = found
    .map((one) => ({ ...one, parts: one.path.split("/") }))
    .filter(({ file, parts }) => !SIDECAR.test(file.name) && !parts.some((x) => CLUTTER.test(x)));
  // Several folders are one class each, and so are the folders inside a single one.
  const single = new Set(kept.map(({ parts }) => parts[0])).size === 1;
  const level = single && kept.some(({ parts }) => parts.length > 2) ? 1 : 0;
  const placed = kept.map((one) => ({ ...one, folders: one.parts.slice(level, -1) }));
  const doubt = layoutDoubt(placed);
  return placed.map(({ file, path, folders }) => {
    const stray = level && !folders.length && `${quoted(path)} is outside the class folders.`;
    return { file, path, folder: folders[0], doubt: doubt || stray };
  });
}

/** Why the folders' names cannot be taken for classes, if they cannot. */
function layoutDoubt(placed) {
  const splits = [...new Set(placed.map(({ folders }) => folders[0]))].filter((x) => SPLIT.test(x));
  if (splits.length > 1) return `${some(splits.map(quoted))} are parts of a data set, not classes.`;
  const nested = placed.find(({ folders }) => folders.length > 1);
  return nested && `${quoted(nested.folders[0])} holds folders, so it may be one class or several.`;
}
