// The list of classes, with renaming and forgetting.

import * as api from "./api.js";
import { $, ask, count, element, quoted } from "./dom.js";
import { meant, model, onChange, refresh } from "./model.js";
import { changed, complain, say } from "./notice.js";

async function rename(old) {
  const typed = await ask({ question: `Rename ${quoted(old)}`, action: "Rename", value: old });
  if (!typed?.trim() || typed === old) return;
  const name = meant(typed) === old ? typed.trim() : meant(typed);
  if (name === old) return;
  const join = model.classes.has(name);
  if (join && !model.can_forget) throw new Error(`There is already a class ${quoted(name)}.`);
  const joining = {
    question: `Join ${quoted(old)} to ${quoted(name)}?`,
    consequence: "That name is taken. The two classes can become one.",
    action: "Join",
  };
  if (join && (await ask(joining)) === null) return;
  const { version } = await api.post("rename", { old, new: name, join });
  await changed(`${join ? "Joined" : "Renamed"} ${quoted(old)} to ${quoted(name)}.`, version);
  $("known-title").focus();
}

async function forget(name) {
  const reply = await ask({
    question: `Forget ${quoted(name)}?`,
    consequence:
      "You would need photos to teach it again. " +
      "This cannot be undone, and afterwards neither can any earlier change.",
    action: "Forget",
    danger: true,
  });
  if (reply === null) return;
  await api.post("forget", { classes: [name] });
  await refresh();
  say(`Forgot ${quoted(name)}.`);
  $("known-title").focus();
}

function row([name, photos]) {
  const button = (text, action) => {
    const onclick = () => action(name).catch(complain);
    return element("button", { ariaLabel: `${text} ${name}`, onclick }, text);
  };
  const few = photos < model.reliable_count && !model.read_only;
  const size = count(photos, "photo") + (few ? ", too few" : "");
  return element(
    "li",
    {},
    element(
      "div",
      {},
      element("bdi", {}, name),
      element("span", { className: few ? "few" : "quiet" }, size),
    ),
    model.read_only ? "" : button("Rename", rename),
    model.read_only || !model.can_forget ? "" : button("Forget", forget),
  );
}

onChange(() => {
  const { classes } = model;
  $("classes").replaceChildren(...[...classes].map(row));
  $("names").replaceChildren(...[...classes.keys()].map((value) => element("option", { value })));
  $("class-count").textContent = classes.size || "";
  $("no-classes").hidden = classes.size > 0;
});
