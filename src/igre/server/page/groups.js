// A tray of groups of photos. Each group is taught under the name in the field above its photos.

import { h } from "./dom.js";
import { teach } from "./lessons.js";
import { picture } from "./photos.js";
import { classNames, newId, render, set, state } from "./state.js";
import { button } from "./widgets.js";
import { count, meant } from "./words.js";

const FOLDED = 12; // the tiles that a group has until it is opened

export const newGroup = (values) => ({ id: newId(), name: "", photos: [], ...values });

export const photosOf = (groups) => groups.flatMap(({ photos }) => photos);

/** A group's photos, as buttons that `verb` a photo by calling `press`. */
export function tiles(group, verb, press) {
  const { photos, open } = group;
  const shown = open || photos.length <= FOLDED ? photos : photos.slice(0, FOLDED - 1);
  const tile = (photo, index) => {
    const label = `${verb} ${photo.path}`;
    const neighbour = shown[index + 1] ?? shown[index - 1];
    const act = async () => {
      await press(photo);
      render(!group.photos.includes(photo) && neighbour && `photo-${neighbour.id}`);
    };
    // Tab stops once in each group, and the arrow keys move within it.
    const props = { id: `photo-${photo.id}`, label, title: label, tabindex: index ? -1 : 0 };
    return button(picture(photo), act, { ...props, class: "tile" });
  };
  const more = { class: "more", label: `Show all ${photos.length} photos` };
  const unfold = () => {
    set(group, { open: true });
    render(`photo-${photos[shown.length].id}`);
  };
  return h(
    "div",
    { class: "tiles", onkeydown: arrows },
    shown.map(tile),
    shown !== photos && button(`+${photos.length - shown.length}`, unfold, more),
  );
}

function arrows(event) {
  const side = { ArrowLeft: "previous", ArrowUp: "previous", ArrowRight: "next", ArrowDown: "next" };
  if (!side[event.key]) return;
  event.preventDefault();
  event.target[`${side[event.key]}ElementSibling`]?.focus();
}

export function remove(tray, group, photo) {
  group.photos = group.photos.filter((other) => other !== photo);
  if (!group.photos.length) tray.groups = tray.groups.filter((other) => other !== group);
}

/** The files that are not in the tray, and why. */
export function leftOut({ leftOut: lines }) {
  if (!lines.length) return null;
  return h(
    "div",
    { class: "left-out" },
    h("h3", {}, `Left out (${lines.length.toLocaleString("en")})`),
    h("ul", { tabindex: 0 }, lines.map((line) => h("li", {}, line))),
  );
}

/**
 * Teach groups as one lesson. They leave the tray at once, so that nothing done there meanwhile
 * can change the lesson. What is not taught comes back, but for files that cannot be read.
 */
export async function teachGroups(panel, groups) {
  const [tray, names] = [state[panel], classNames()];
  for (const group of groups) {
    const label = meant(group.name, names);
    names.push(label);
    for (const photo of group.photos) photo.label = label;
  }
  const told = tray.leftOut;
  tray.groups = tray.groups.filter((group) => !groups.includes(group));
  try {
    const message = await teach(panel, photosOf(groups));
    Object.assign(message, { summary: `Left out (${told.length})`, details: told.join("\n") });
    tray.leftOut = tray.leftOut.filter((line) => !told.includes(line));
  } catch (error) {
    const { untaught, unreadable = [] } = error;
    const back = new Set(untaught);
    for (const { index } of unreadable) back.delete(untaught[index]);
    for (const group of groups) group.photos = group.photos.filter((photo) => back.has(photo));
    tray.groups = [...groups, ...tray.groups].filter(({ photos }) => photos.length);
    if (!unreadable.length) throw error;
    const lines = unreadable.map(({ index, error }) => `${untaught[index].path}: ${error}`);
    tray.leftOut = [...lines, ...tray.leftOut];
    const rest = back.size ? ` You can teach the other ${count(back.size, "photo")}.` : "";
    throw new Error(`The lesson stopped: ${count(lines.length, "file")} cannot be read.${rest}`);
  }
}
