// Pieces of sentences.

/** As in "1 photo" and "2 classes". */
export function count(number, noun) {
  const ending = number === 1 ? "" : noun.endsWith("s") ? "es" : "s";
  return `${number.toLocaleString("en")} ${noun}${ending}`;
}

export const percent = (share) => `${Math.round(100 * share)}%`;

export const quoted = (name) => `“${name}”`;

/** The first few names. */
export function some(names, most = 4) {
  const rest = names.length > most ? ` and ${names.length - most} more` : "";
  return names.slice(0, most).map(quoted).join(", ") + rest;
}

export const tidy = (name) => name.normalize().replace(/\s+/g, " ").trim();

/** What two names share if the eye cannot tell them apart, or only by their case. */
export const appearance = (name) => tidy(name).toLowerCase();

/** The one of `names` that a typed name means ("lemon " is "Lemon"), or else the typed name. */
export function meant(typed, names) {
  if (names.includes(typed)) return typed;
  return names.find((name) => appearance(name) === appearance(typed)) ?? tidy(typed);
}
