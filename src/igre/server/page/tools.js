// Small things that know nothing of igre.

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** The order of names for people: "2" before "10". */
export const natural = new Intl.Collator(undefined, { numeric: true }).compare;

/** `action`, with each call waiting for the one before it to end. */
export function inTurn(action) {
  let last = Promise.resolve();
  return (...given) => (last = last.catch(() => {}).then(() => action(...given)));
}

/** Map.groupBy, which older phones lack. */
export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}
