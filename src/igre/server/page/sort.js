// The "Sort" panel: a pile of photos as groups, to be tidied, named and taught as one lesson.

import { h } from "./dom.js";
import { leftOut, newGroup, photosOf, remove, teachGroups, tiles } from "./groups.js";
import { messages } from "./messages.js";
import { chooser, dropping, layOut } from "./photos.js";
import { act, render, set, state } from "./state.js";
import { groupBy } from "./tools.js";
import { ask, button, buttons, form, nameField, panel, quiet } from "./widgets.js";
import { count, quoted, tidy } from "./words.js";
import { portions, upload, working } from "./work.js";

const tray = state.sort;
const ORDER = ["new", "unsure", "known"];

const held = () => photosOf([...tray.groups, tray.aside ?? newGroup()]).length;

/** A name that the model only proposed is not taught until it is confirmed or typed over. */
const isReady = (group) => tidy(group.name) && (group.confirmed || group.name !== group.proposed);

const titleOf = ({ number, name }) => `Group ${number}${tidy(name) && `, ${quoted(name)}`}`;

async function take(found) {
  if (held() || state.work.sort) throw new Error("Teach or clear this pile before the next.");
  state.messages.sort = null;
  await working("sort", "Sorting the photos", async (work) => {
    const layout = await layOut(found, false);
    tray.leftOut = layout.leftOut;
    if (!layout.photos.length) throw new Error("There are no photos in that.");
    const [photos, ...rest] = portions(layout.photos);
    const rows = await sorted(photos, work);
    arrange(rows.filter(({ error }) => !error));
    tray.leftOut = [
      ...rows.filter(({ error }) => error).map(({ photo, error }) => `${photo.path}: ${error}`),
      ...rest.flat().map(({ path }) => `${path}: too much for one pile, so sort it next`),
      ...tray.leftOut,
    ];
  });
}

/** The server's row for each photo. Files that have gone are left out, and the rest sent. */
async function sorted(photos, work) {
  try {
    const rows = await upload("sort", photos, work);
    return rows.map((row, index) => ({ ...row, photo: photos[index] }));
  } catch (error) {
    if (!error.unreadable) throw error;
    const bad = error.unreadable.map(({ index, error }) => ({ error, photo: photos[index] }));
    const others = photos.filter((photo) => !bad.some((one) => one.photo === photo));
    return [...bad, ...(others.length ? await sorted(others, work) : [])];
  }
}

function arrange(rows) {
  const key = ({ status, group, label }) =>
    status === "new" ? group && `new ${group}` : `${status} ${label}`;
  const typicalFirst = (a, b) => (a.rank ?? 0) - (b.rank ?? 0) || b.confidence - a.confidence || 0;
  const piles = groupBy(rows.sort(typicalFirst), key);
  const photos = (pile = []) => pile.map(({ photo }) => photo);
  tray.aside = newGroup({ photos: photos(piles.get(null)) });
  piles.delete(null);
  tray.groups = [...piles.values()]
    .sort((a, b) => ORDER.indexOf(a[0].status) - ORDER.indexOf(b[0].status) || b.length - a.length)
    .map((pile, index) => {
      const [{ status, label }] = pile;
      const name = status === "new" ? "" : label;
      return newGroup({ number: index + 1, status, name, proposed: name, photos: photos(pile) });
    });
}

function setAside(group, photo) {
  remove(tray, group, photo);
  tray.aside.photos = [photo, ...tray.aside.photos];
}

const asChoice = (group) => ({ text: titleOf(group), value: group, kind: "" });

async function place(photo) {
  const number = Math.max(0, ...tray.groups.map((group) => group.number)) + 1;
  const own = newGroup({ number, status: "new" });
  const choices = [...tray.groups.map(asChoice), { text: "A new group", value: own, kind: "" }];
  const group = await ask({ question: `Where does ${quoted(photo.path)} belong?`, choices });
  if (!group) return;
  if (group === own) tray.groups.push(own);
  remove(tray, tray.aside, photo);
  group.photos = [...group.photos, photo];
}

async function join(group) {
  const choices = tray.groups.filter((other) => other !== group).map(asChoice);
  const other = await ask({ question: `Join group ${group.number} to which?`, choices });
  if (!other) return;
  other.photos = [...other.photos, ...group.photos];
  if (!tidy(other.name) && isReady(group)) other.name = group.name;
  tray.groups = tray.groups.filter((one) => one !== group);
  render(`name-${other.id}`);
}

/** Confirm a group's name, and go on to the next group that has none. */
function confirm(group) {
  group.confirmed = Boolean(tidy(group.name));
  const next = tray.groups.slice(tray.groups.indexOf(group)).find((one) => !isReady(one));
  render(next ? `name-${next.id}` : "teach-sorted");
}

function groupView(group) {
  const { id, number, status, photos } = group;
  const ready = isReady(group);
  const kind = { new: "new", unsure: "not sure", known: "recognised" }[status];
  const size = `${count(photos.length, "photo")}, ${ready ? "ready" : kind}`;
  const joining = { class: "plain", label: `Join group ${number}` };
  const confirming = { class: "primary", label: `Confirm group ${number}` };
  return form(
    () => confirm(group),
    { key: id, class: ready ? "group ready" : "group" },
    h(
      "div",
      { class: "row" },
      h("label", { for: `name-${id}` }, `Group ${number} `, h("span", { class: "quiet" }, size)),
      tray.groups.length > 1 && button("Join…", () => join(group), joining),
    ),
    h(
      "div",
      { class: "row" },
      nameField(group, { id: `name-${id}`, placeholder: "Name it" }),
      !ready && tidy(group.name) && button("Confirm", () => confirm(group), confirming),
    ),
    tiles(group, "Set aside", (photo) => setAside(group, photo)),
  );
}

async function clear() {
  const named = tray.groups.filter(isReady).length;
  const consequence = `${count(named, "named group")} will not be taught.`;
  const choices = [{ text: "Clear the pile", kind: "danger" }];
  if (named && !(await ask({ question: "Clear this pile?", consequence, choices }))) return;
  set(tray, { groups: [], aside: null, leftOut: [] });
}

function pile() {
  const { groups, aside } = tray;
  const ready = groups.filter(isReady);
  const [photos, waiting] = [photosOf(ready).length, groups.length - ready.length];
  const main = { id: "teach-sorted", class: "primary", off: !photos || state.work.sort };
  const text = photos ? `Teach ${count(photos, "photo")} in ${count(ready.length, "group")}` : "Teach";
  return [
    groups.length && quiet("Name or confirm each group. Press a photo that does not belong, to set it aside."),
    h("div", { class: "groups" }, groups.map(groupView)),
    aside.photos.length &&
      h(
        "div",
        { id: "aside" },
        h("h3", {}, "Set aside ", h("span", { class: "quiet" }, "Not taught. Press one to place it.")),
        tiles(aside, "Place", place),
      ),
    buttons(
      button(text, () => act("sort", () => teachGroups("sort", ready)), main),
      button("Clear", () => act("sort", clear), { off: state.work.sort }),
      waiting && quiet(`${count(waiting, "group")} still to name or confirm`),
    ),
  ];
}

function sources() {
  const off = state.work.sort;
  return h(
    "div",
    { class: "drop" },
    h("p", {}, "Drop a pile of unsorted photos here"),
    buttons(
      chooser("sort", "Choose photos", take, { off }),
      chooser("sort", "Choose a folder", take, { folder: true, off }),
    ),
  );
}

export function sortPanel() {
  return panel(
    "sort",
    ["Sort ", h("span", { class: "quiet" }, "photos that have no names yet")],
    dropping("sort", take),
    held() ? pile() : sources(),
    leftOut(tray),
    messages("sort"),
  );
}
