// Slow requests. The server knows each by a ticket, under which it tells its progress and, for a
// lesson, keeps its answer for a page that was reloaded or lost its connection.

import * as api from "./api.js";
import { h } from "./dom.js";
import { set, state } from "./state.js";
import { pause } from "./tools.js";

const POLL_MS = 400;
const PART_BYTES = 4096; // ample for the form's own text around each photo
const LOST = "The lesson was cut off. Look under Recent changes, and teach it again if it is missing.";

/** The photos, in as few parts as the limits of a request allow. */
export function portions(photos) {
  const [{ images, bytes }, parts] = [state.model.limits, []];
  let room = 0;
  for (const photo of photos) {
    const size = photo.size + PART_BYTES;
    if (size > room || parts.at(-1).length >= images) {
      parts.push([]);
      room = bytes;
    }
    parts.at(-1).push(photo);
    room -= size;
  }
  return parts;
}

/** Run `action`, with a panel shown as busy until it ends. */
export async function working(panel, title, action) {
  const work = { title, stage: "Starting…", share: null };
  set(state.work, { [panel]: work });
  try {
    return await action(work);
  } finally {
    state.work[panel] = null;
  }
}

export const newTicket = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** Post photos, and keep `work` up to date until the answer comes. */
export async function upload(path, photos, work, ticket = newTicket()) {
  const onSent = (share) => {
    if (share < 1) return set(work, { stage: "Sending the photos…", share });
    set(work, { stage: "Waiting for igre…", share: null, ticket });
  };
  const watch = setInterval(() => work.ticket && look(work).catch(() => {}), POLL_MS);
  try {
    return await api.send(`${path}?ticket=${ticket}`, photos, onSent);
  } finally {
    clearInterval(watch);
  }
}

/** The answer to a lesson that was sent earlier, once there is one. */
export async function follow(work, ticket) {
  for (work.ticket = ticket; ; await pause(POLL_MS)) {
    const { answer, refusal, status } = await look(work).catch((error) => {
      throw error.status === 404 ? new Error(LOST) : error;
    });
    if (refusal) throw api.refusal({ status, response: refusal });
    if (answer) return answer;
  }
}

async function look(work) {
  const job = await api.get(`jobs/${work.ticket}`);
  if (job.progress) set(work, inWords(job.progress));
  return job;
}

/** The server's progress, as the `stage` and the `share` of a piece of work. */
export function inWords({ stage, done, total }) {
  if (stage !== "Embedding images" || done === total) return { stage: "Working it out…", share: null };
  return { stage: `Looking at photo ${done + 1} of ${total}`, share: done / total };
}

export function progress({ title, stage, share }) {
  return h(
    "label",
    { class: "work" },
    h("strong", {}, title),
    h("progress", { value: share }),
    h("span", { class: "quiet" }, stage),
  );
}
