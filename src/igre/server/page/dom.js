// Small helpers for building the page. Names only ever enter it as text.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** As in "1 photo" and "2 classes". */
export function count(number, noun) {
  const ending = number === 1 ? "" : noun.endsWith("s") ? "es" : "s";
  return `${number.toLocaleString("en")} ${noun}${ending}`;
}

export const quoted = (name) => `“${name}”`;

/** The first few items, for a sentence. */
export function some(items, most = 4) {
  const rest = items.length > most ? ` and ${items.length - most} more` : "";
  return items.slice(0, most).join(", ") + rest;
}

/** Show a file in an <img>. One that the browser cannot draw, such as HEIC, gets a plain tile. */
export function preview(image, file) {
  const url = URL.createObjectURL(file);
  image.onload = image.onerror = (event) => {
    URL.revokeObjectURL(url);
    if (event.type === "error") {
      image.onerror = null;
      image.src = "page/photo.svg";
    }
  };
  image.src = url;
  return image;
}

/** Ask in a dialog. It gives null if cancelled, and otherwise the text typed in place of `value`. */
export function ask({ question, consequence = "", action, danger = false, value = null }) {
  const [dialog, reply] = [$("dialog"), $("reply")];
  $("question").textContent = question;
  $("consequence").textContent = consequence;
  Object.assign($("agree"), { textContent: action, className: danger ? "danger" : "primary" });
  Object.assign(reply, { value: value ?? "", hidden: value === null, disabled: value === null });
  $("cancel").onclick = () => dialog.close();
  dialog.returnValue = "";
  dialog.showModal();
  reply.select();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes" ? reply.value : null);
  });
}
