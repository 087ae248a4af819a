// Requests to the server.

function takeToken() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given) {
    sessionStorage.setItem("token", given);
    history.replaceState(null, "", location.pathname); // off the screen, and out of bookmarks
  }
}
takeToken();
addEventListener("hashchange", takeToken);

const NO_TOKEN = "To use this page, open the whole link that igre printed when it was started.";
const NO_ANSWER = "igre does not answer. Check that it is still running.";

/** It is XMLHttpRequest because fetch cannot tell how much of an upload has been sent. */
function request(method, path, { body, type, responseType = "json", onSent } = {}) {
  return new Promise((resolve, reject) => {
    const call = Object.assign(new XMLHttpRequest(), { responseType });
    const token = sessionStorage.getItem("token");
    call.open(method, path);
    if (token) call.setRequestHeader("Authorization", `Bearer ${token}`);
    if (type) call.setRequestHeader("Content-Type", type);
    if (onSent) call.upload.onprogress = (event) => onSent(event.loaded, event.total);
    call.onerror = () => reject(new Error(NO_ANSWER));
    call.onload = () => {
      const { status, response } = call;
      if (status === 200) return resolve(response);
      const text = status === 401 ? NO_TOKEN : (response?.error ?? `igre refused (${status}).`);
      reject(Object.assign(new Error(text), { status, unreadable: response?.unreadable }));
    };
    call.send(body);
  });
}

export const get = (path) => request("GET", path);

export const post = (path, value) =>
  request("POST", path, { body: JSON.stringify(value), type: "application/json" });

export const download = () => request("GET", "model", { responseType: "blob" });

export const predict = (file) =>
  request("POST", "predict", { body: file, type: "application/octet-stream" });

/** Teach one lesson of {file, label}. */
export function learn(photos, onSent) {
  const body = new FormData();
  for (const { file, label } of photos) {
    body.append("label", label);
    body.append("images", file);
  }
  return request("POST", "learn", { body, onSent });
}
