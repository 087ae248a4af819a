// The "Teach" panel: gathering photos under names, and teaching them.

import { cameraView, closeCamera, hasCamera, openCamera, shoot } from "./camera.js";
import { h } from "./dom.js";
import { leftOut, newGroup, photosOf, remove, teachGroups, tiles } from "./groups.js";
import { messages } from "./messages.js";
import { chooser, dropping, fresh, layOut } from "./photos.js";
import { act, classNames, render, set, state } from "./state.js";
import { groupBy, inTurn } from "./tools.js";
import { button, buttons, form, nameField, panel } from "./widgets.js";
import { count, meant, tidy } from "./words.js";

const tray = state.teach;

/** The tray's groups. An empty tray has an empty group, so that a name can be typed first. */
function groups() {
  if (!tray.groups.length) tray.groups.push(newGroup());
  return tray.groups;
}

const take = inTurn(add); // so that each drop sees the one before

async function add(found) {
  const layout = await layOut(found, true);
  if (!layout) return;
  tray.leftOut = [...new Set([...tray.leftOut, ...layout.leftOut])];
  if (!layout.photos.length) throw new Error("There are no photos in that.");
  const folders = groupBy(layout.photos, ({ folder }) => folder);
  let repeats = 0;
  for (const [folder, photos] of folders) {
    const held = tray.groups.find((group) => group.folder === folder)?.photos ?? [];
    const added = await fresh(photos, held);
    repeats += photos.length - added.length;
    if (added.length) place(added, folder, folders.size === 1);
  }
  if (repeats) state.messages.teach = { text: `${count(repeats, "photo")} had been added already.` };
}

/** A name that was typed first is for loose photos, or for one folder that no class is named as. */
function place(photos, folder = null, alone = true) {
  let group = tray.groups.find((one) => one.folder === folder);
  if (!group) {
    const empty = tray.groups.find((one) => !one.photos.length);
    const typed = alone && empty?.name.trim() && empty.name;
    const known = folder && classNames().includes(meant(folder, classNames()));
    group = newGroup({ folder, name: (!known && typed) || (folder ?? "") });
    group.id = empty?.id ?? group.id; // so that its field keeps the focus
    tray.groups = [...tray.groups.filter((one) => one.photos.length), group];
  }
  group.photos = [...group.photos, ...photos];
}

function submit() {
  if (state.work.teach || !photosOf(tray.groups).length) return;
  const unnamed = tray.groups.find(({ name }) => !tidy(name));
  if (unnamed) {
    render(`name-${unnamed.id}`);
    throw new Error("Type what the photos show, then press Teach.");
  }
  if (hasCamera("teach")) closeCamera();
  return teachGroups("teach", tray.groups);
}

/** A name that was typed for loose photos outlasts them, for the photos that take their place. */
function discard(group, photo) {
  remove(tray, group, photo);
  if (!tray.groups.length && !group.folder) tray.groups.push(group);
}

function groupView(group) {
  const { id, folder, photos } = group;
  const several = tray.groups.length > 1;
  const source = several && folder ? `From the folder “${folder}” ` : "What do the photos show? ";
  const size = several && h("span", { class: "quiet" }, count(photos.length, "photo"));
  const drop = () => set(tray, { groups: tray.groups.filter((other) => other !== group) });
  return form(
    () => several || act("teach", submit),
    { key: id, class: "group" },
    h("label", { for: `name-${id}` }, source, size),
    h(
      "div",
      { class: "row" },
      nameField(group, { id: `name-${id}`, placeholder: "A name, such as Lemon" }),
      several && button("Remove", drop, { label: `Remove the group ${group.name}` }),
    ),
    tiles(group, "Remove", (photo) => discard(group, photo)),
  );
}

function sources() {
  const useCamera = () => act("teach", () => openCamera("teach"));
  const takePhoto = async () => {
    place([await shoot()]);
    tray.groups.find(({ folder }) => !folder).open = true; // the newest photo stays in sight
  };
  if (hasCamera("teach")) return cameraView("Take photo", takePhoto);
  return h(
    "div",
    { class: "drop" },
    h("p", {}, "Drop photos or folders here"),
    buttons(
      chooser("teach", "Choose photos", take),
      chooser("teach", "Choose a folder", take, { folder: true }),
      button("Use camera", useCamera, { id: "teach-camera" }),
    ),
  );
}

export function teachPanel() {
  const photos = photosOf(groups()).length;
  const classes = tray.groups.length > 1 ? ` in ${count(tray.groups.length, "group")}` : "";
  const clear = () => act("teach", () => set(tray, { groups: [], leftOut: [] }));
  const main = { class: "primary", off: !photos || state.work.teach };
  const text = photos ? `Teach ${count(photos, "photo")}${classes}` : "Teach";
  return panel(
    "teach",
    "Teach",
    dropping("teach", take),
    sources(),
    h("div", { class: "groups" }, tray.groups.map(groupView)),
    leftOut(tray),
    buttons(
      button(text, () => act("teach", submit), main),
      (photos || tray.leftOut.length) && button("Clear", clear),
    ),
    messages("teach"),
  );
}
