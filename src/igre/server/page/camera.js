// The camera. `state.camera` is the one panel's that has it, since phones allow no more.

import { $, h } from "./dom.js";
import { photoOf } from "./photos.js";
import { act, render, set, state } from "./state.js";
import { button, buttons } from "./widgets.js";

const INSECURE =
  "Browsers allow a live camera only on secure (https) pages. " +
  "On a phone, the button for choosing photos can take them too.";
const REFUSED = "The camera did not start. Check that the browser is allowed to use it.";
const ENDED = "The camera has stopped. Check that it is connected, and open it again.";

export const hasCamera = (panel) => state.camera?.panel === panel;

/** Open the camera. Returns it, or nothing if it was closed meanwhile. */
export async function openCamera(panel) {
  if (!navigator.mediaDevices) throw new Error(INSECURE);
  closeCamera();
  const camera = (state.camera = { panel });
  render(`${panel}-shoot`);
  const asked = navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
  const stream = await asked.catch(() => null);
  camera.track = stream?.getVideoTracks()[0];
  if (state.camera !== camera) return camera.track?.stop();
  if (!stream) fail(REFUSED);
  camera.track.onended = () => act(panel, () => fail(ENDED));
  $(`${panel}-video`).srcObject = stream;
  return camera;
}

export function closeCamera() {
  state.camera?.track?.stop();
  state.camera = null;
}

function fail(cause) {
  closeCamera();
  throw new Error(cause);
}

/** What the camera sees now, as a photo. */
export function shoot() {
  const { panel, track } = state.camera;
  if (track.readyState === "ended") fail(ENDED);
  if (track.muted) throw new Error("The camera gives no picture. Another program may be using it.");
  const [video, canvas] = [$(`${panel}-video`), document.createElement("canvas")];
  [canvas.width, canvas.height] = [video.videoWidth, video.videoHeight];
  canvas.getContext("2d").drawImage(video, 0, 0);
  return new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.92)).then((blob) =>
    photoOf(new File([blob], `camera ${new Date().toLocaleTimeString()}.jpg`)),
  );
}

/** The camera's picture, with a button that calls `press`. */
export function cameraView(text, press) {
  const { camera } = state;
  const { panel, ready } = camera;
  const video = {
    id: `${panel}-video`,
    "aria-label": "Camera",
    autoplay: true,
    playsinline: true,
    made: (node) => (node.muted = true),
    onplaying: () => set(camera, { ready: true }),
  };
  const close = () => {
    closeCamera();
    render(`${panel}-camera`);
  };
  const main = { id: `${panel}-shoot`, class: "primary", off: !ready, repeats: true };
  return h(
    "div",
    { key: "camera", class: "view" },
    h("video", video),
    buttons(
      button(text, () => act(panel, press), main),
      button("Close camera", close),
    ),
  );
}
