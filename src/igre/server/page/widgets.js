// Controls that several panels have.

import { h } from "./dom.js";
import { set, state } from "./state.js";
import { inTurn } from "./tools.js";

/**
 * A button. One that is `off` can keep the focus, as a disabled one cannot. The second click of a
 * double click is ignored unless the button `repeats`: it may land on a button that has just come.
 */
export function button(content, press, { off = false, repeats = false, label, ...props } = {}) {
  const onclick = ({ detail }) => off || (detail > 1 && !repeats) || press();
  const aria = { "aria-disabled": Boolean(off), "aria-label": label };
  return h("button", { type: "button", onclick, ...aria, ...props }, content);
}

export const buttons = (...children) => h("div", { class: "buttons" }, children);

export const quiet = (...children) => h("p", { class: "quiet" }, children);

export const name = (text) => h("bdi", {}, text);

/** A field for `holder.name`, which suggests the known classes. */
export function nameField(holder, props) {
  const oninput = ({ target }) => set(holder, { name: target.value });
  const fixed = { list: "names", maxlength: 255, autocomplete: "off", dir: "auto" };
  return h("input", { ...fixed, value: holder.name, oninput, ...props });
}

export function form(submit, props, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  return h("form", { onsubmit, ...props }, children);
}

export function panel(id, title, props, ...children) {
  const heading = h("h2", { id: `${id}-title`, tabindex: -1 }, title);
  return h("section", { id, "aria-labelledby": `${id}-title`, ...props }, heading, children);
}

export const details = (summary, ...children) =>
  h("details", {}, h("summary", {}, summary), children);

/**
 * Ask in a dialog. It gives the `value` of the one of `choices` that is pressed, or null if
 * cancelled. With `name`, it has a field, and gives what is typed there.
 */
export const ask = inTurn(async (question) => {
  const opener = document.activeElement;
  const reply = await new Promise((resolve) => set(state, { dialog: { ...question, resolve } }));
  set(state, { dialog: null });
  opener.focus();
  return reply;
});

export function dialog() {
  const asked = state.dialog;
  if (!asked) return null;
  const { question, consequence, choices, resolve } = asked;
  const typed = "name" in asked;
  const made = (node) =>
    queueMicrotask(() => {
      node.showModal(); // once it is in the page
      node.querySelector("input")?.select();
      node.scrollTop = 0; // large text must not hide the question
    });
  const choice = ({ text, value = true, kind = "primary" }) =>
    typed
      ? h("button", { class: kind }, text)
      : button(text, () => resolve(value), { class: kind });
  return h(
    "dialog",
    { key: question, made, onclose: () => resolve(null), "aria-labelledby": "question" },
    form(
      () => resolve(asked.name),
      {},
      h("h2", { id: "question" }, question),
      consequence && h("p", {}, consequence),
      typed && nameField(asked, { "aria-label": "Name", required: true }),
      h(
        "div",
        { class: choices.length > 1 ? "choices" : "buttons" },
        button("Cancel", () => resolve(null)),
        choices.map(choice),
      ),
    ),
  );
}
