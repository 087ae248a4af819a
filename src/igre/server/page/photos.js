// Getting photos, as {id, file, path}, from a drop or a choice, and showing them.

import * as api from "./api.js";
import { $, h } from "./dom.js";
import { act, newId, set, state } from "./state.js";
import { inTurn, natural } from "./tools.js";
import { ask, button } from "./widgets.js";

export const photoOf = (file, path = file.webkitRelativePath || file.name) => ({
  id: newId(),
  file,
  path,
  size: file?.size, // read now, while the file is sure to be there
});

/** The props of a panel on which a drop calls `use` with all that was found. */
export function dropping(panel, use) {
  const ondrop = ({ dataTransfer }) => {
    // The items must be taken now: they are gone once this handler returns.
    const items = [...dataTransfer.items].filter((item) => item.kind === "file");
    const found = items.map((item) => {
      const entry = item.webkitGetAsEntry();
      return entry ? walk(entry) : photoOf(item.getAsFile());
    });
    state.dragged = null;
    act(panel, async () => use((await Promise.all(found)).flat()));
  };
  const ondragover = () => state.dragged !== panel && set(state, { dragged: panel });
  const ondragleave = () => set(state, { dragged: null });
  return { ondrop, ondragover, ondragleave, class: state.dragged === panel && "dragged" };
}

/** A button that opens the browser's chooser for photos or a folder. */
export function chooser(panel, text, use, { folder = false, off = false } = {}) {
  const id = `${panel}-${folder ? "folder" : "photos"}`;
  const onchange = ({ target }) => {
    const found = [...target.files].map((file) => photoOf(file));
    target.value = ""; // so that the same file can be chosen again
    act(panel, () => use(found));
  };
  const kind = folder ? { webkitdirectory: true } : { accept: "image/*,.heic,.heif" };
  return [
    button(text, () => $(id).click(), { off }),
    h("input", { id, type: "file", multiple: true, hidden: true, onchange, ...kind }),
  ];
}

/** Every file below an entry, and every folder, whose path ends in "/". */
async function walk(entry) {
  const path = entry.fullPath.slice(1);
  if (entry.isFile) {
    return [photoOf(await new Promise((resolve) => entry.file(resolve, () => resolve(null))), path)];
  }
  const [reader, found] = [entry.createReader(), [photoOf(null, `${path}/`)]];
  for (;;) {
    const some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!some.length) return found.flat(); // a folder comes in portions
    found.push(...(await Promise.all(some.map(walk))));
  }
}

/**
 * Ask the server which of `found` are photos and, if `labelled`, which `folder` is each one's
 * class. Where the folders leave that in doubt, the user decides. `leftOut` has a line for the rest.
 */
export async function layOut(found, labelled, how = {}) {
  const paths = found.sort((a, b) => natural(a.path, b.path)).map(({ path }) => path);
  const layout = await api.post("layout", { paths, labelled, ...how });
  if (layout.doubt) {
    const choices = layout.choices.map(({ text, ...value }) => ({ text, value, kind: "" }));
    choices.push({ text: "They are all one class", value: { labelled: false }, kind: "" });
    const question = "Which are the classes?";
    const chosen = await ask({ question, consequence: layout.doubt, choices });
    return chosen && layOut(found, labelled, { ...how, ...chosen });
  }
  const photos = layout.images.map(({ index, label }) => ({ ...found[index], folder: label }));
  const fault = ({ file, size }) =>
    file ? size > state.model.limits.bytes && "too large to send" : "cannot be opened";
  const leftOut = [
    ...photos.filter(fault).map((photo) => `${photo.path}: ${fault(photo)}`),
    ...layout.unreadable.map(({ input, error }) => `${input}: ${error}`),
    ...layout.notes,
  ];
  return { photos: photos.filter((photo) => !fault(photo)), leftOut };
}

/** The photos of `added` that are not in `held` already. */
export async function fresh(added, held) {
  const bytes = async ({ file }) => new Uint8Array(await file.arrayBuffer());
  const same = (pair) =>
    Promise.all(pair.map(bytes)).then(
      ([a, b]) => a.every((byte, index) => byte === b[index]),
      () => false,
    );
  const key = ({ file, size }) => `${size} ${file.name}`;
  const [alike, kept] = [new Map(held.map((photo) => [key(photo), photo])), []];
  for (const photo of added) {
    const other = alike.get(key(photo));
    if (!other || !(await same([photo, other]))) kept.push(photo);
  }
  return kept;
}

/** A photo or, if it cannot be drawn, its name. */
export function picture(photo) {
  if (photo.blank || photo.file.type.startsWith("video/")) {
    return h("span", { class: "picture blank" }, photo.file.name);
  }
  const made = (image) => load(image, photo);
  return h("img", { key: photo.id, class: "picture", loading: "lazy", alt: photo.path, made });
}

function load(image, photo) {
  const isSmall = Boolean(photo.small);
  image.onload = image.onerror = ({ type }) => {
    URL.revokeObjectURL(image.src);
    if (type === "error" && !isSmall) convert(image, photo);
  };
  image.src = URL.createObjectURL(photo.small ?? photo.file);
}

/** The server draws what the browser cannot, such as HEIC. Turns leave other requests room. */
const convert = inTurn(async (image, photo) => {
  if (!image.isConnected) return;
  photo.small ??= await api.thumbnail(photo.file).catch(() => null);
  if (photo.small) load(image, photo);
  else set(photo, { blank: true });
});
