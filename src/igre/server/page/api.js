// Requests to the server.

function takeToken() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given) {
    localStorage.setItem("token", given); // shared by this browser's tabs
    history.replaceState(null, "", location.pathname); // off the screen, and out of bookmarks
  }
}
takeToken();
addEventListener("hashchange", takeToken);

const GONE = "moved, changed or deleted since it was chosen";
const FAILED = "Something went wrong in igre. Try again, and restart it if this goes on.";
/** By status. The server's own words for these are meant for whoever runs it. */
const CAUSES = {
  0: "igre does not answer. Check that it is still running.",
  401: "To use this page, open the whole link that igre showed when it was started.",
  503: "igre cannot use its model just now. Tell whoever runs it.",
};

export function refusal({ status, response }) {
  const error = new Error(CAUSES[status] ?? response?.error ?? FAILED);
  const details = status === 503 && response?.error;
  return Object.assign(error, { status, details, unreadable: response?.unreadable });
}

/** It is XMLHttpRequest because fetch cannot tell how much of an upload has been sent. */
function request(method, path, { body, type, responseType = "json", timeout = 0, onSent } = {}) {
  return new Promise((resolve, reject) => {
    const call = Object.assign(new XMLHttpRequest(), { responseType, timeout });
    const token = localStorage.getItem("token");
    call.open(method, path);
    if (token) call.setRequestHeader("Authorization", `Bearer ${token}`);
    if (type) call.setRequestHeader("Content-Type", type);
    if (onSent) call.upload.onprogress = (event) => onSent(event.loaded / event.total);
    call.onerror = call.ontimeout = () => reject(refusal(call));
    call.onload = () => (call.status === 200 ? resolve(call.response) : reject(refusal(call)));
    call.send(body);
  });
}

export const get = (path) => request("GET", path, { timeout: 20_000 });

export const post = (path, value) =>
  request("POST", path, { body: JSON.stringify(value), type: "application/json" });

export const download = () => request("GET", "model", { responseType: "blob" });

export const thumbnail = (file) =>
  request("POST", "thumbnail", { body: file, type: "image/*", responseType: "blob" });

/** Refuse, as the server would, files that have gone. Sending one looks like a dead network. */
export async function checkFiles(photos) {
  const reads = await Promise.allSettled(photos.map(({ file }) => file.slice(0, 1).arrayBuffer()));
  const unreadable = reads.flatMap(({ reason }, index) => (reason ? [{ index, error: GONE }] : []));
  if (!unreadable.length) return;
  const first = photos[unreadable[0].index].path;
  throw Object.assign(new Error(`“${first}” was ${GONE}. Nothing has changed.`), { unreadable });
}

/** Post {file, label} as a form. The label may be absent. */
export async function send(path, photos, onSent) {
  await checkFiles(photos);
  const body = new FormData();
  for (const { file, label } of photos) {
    if (label) body.append("label", label);
    body.append("images", file);
  }
  return request("POST", path, { body, onSent });
}
