// Sending a lesson of {file, label}, and putting its outcome into words.

import * as api from "./api.js";
import { count, quoted, some } from "./dom.js";
import { model } from "./model.js";
import { changed, say } from "./notice.js";

const PART_BYTES = 4096; // ample for the form's own text around each photo

/** As many of the first photos as one request may hold, and at least one. */
export function portion(photos) {
  let bytes = 0;
  const over = photos.findIndex(({ file }, index) => {
    bytes += file.size + PART_BYTES;
    return index >= model.limits.images || bytes > model.limits.bytes;
  });
  return over < 0 ? photos : photos.slice(0, Math.max(over, 1));
}

/** Teach, and tell `show` the stage and the share of it that is done, if that is known. */
export async function teach(photos, show = () => {}) {
  let sent = false;
  let finished = false;
  const watch = setInterval(async () => {
    const now = sent && (await api.get("progress").catch(() => null));
    if (!now || finished) return;
    const looking = now.stage === "Embedding images" && now.done < now.total;
    const stage = looking ? `Looking at photo ${now.done} of ${now.total}` : "Learning…";
    show(stage, now.done < now.total ? now.done / now.total : null);
  }, 300);
  try {
    show("Sending the photos…", 0);
    const report = await api.learn(photos, (done, total) => {
      sent = done === total;
      show(sent ? "Learning…" : "Sending the photos…", sent ? null : done / total);
    });
    await announce(report);
  } finally {
    finished = true;
    clearInterval(watch);
  }
}

async function announce(report) {
  const taught = Object.entries({ ...report.added, ...report.extended });
  const names = (list) => some(list.map(quoted));
  const repeated = Object.keys(report.repeated);
  const advice = repeated.length ? [`These photos of ${names(repeated)} were taught before.`] : [];
  if (!taught.length) return say(`${advice[0]} Nothing has changed.`);
  for (const [name, other] of Object.entries(report.look_alikes).slice(0, 2)) {
    advice.push(`The photos of ${quoted(name)} look like ${quoted(other)}. Is the name right?`);
  }
  if (report.too_few.length) {
    advice.push(`Aim for ${model.reliable_count} or more photos of ${names(report.too_few)}.`);
  }
  const total = taught.reduce((sum, [, photos]) => sum + photos, 0);
  const text = `Learned ${count(total, "photo")} of ${names(taught.map(([name]) => name))}.`;
  await changed(text, report.version, advice.join(" "));
}
