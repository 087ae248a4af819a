// The camera. Only one view is open at a time, since phones allow no more.

let open = null;

export class Camera {
  /** `view` holds the video, and takes the place of `zone` while the camera is on. */
  constructor(view, zone) {
    Object.assign(this, { view, zone, video: view.querySelector("video") });
  }

  get isOn() {
    return open === this;
  }

  async start() {
    if (!navigator.mediaDevices) {
      throw new Error(
        "Browsers allow a live camera only on secure (https) pages. " +
          "On a phone, the button for choosing photos can take them too.",
      );
    }
    open?.stop();
    let stream;
    try {
      stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
    } catch {
      throw new Error("The camera did not start. Check that the browser is allowed to use it.");
    }
    open?.stop(); // one that was started during the wait
    open = this;
    this.video.srcObject = stream;
    await this.video.play();
    [this.view.hidden, this.zone.hidden] = [false, true];
  }

  stop() {
    if (!this.isOn) return;
    open = null;
    this.video.srcObject.getTracks().forEach((track) => track.stop());
    this.video.srcObject = null;
    [this.view.hidden, this.zone.hidden] = [true, false];
  }

  /** What the camera sees now, as a file. */
  async shoot() {
    const canvas = document.createElement("canvas");
    [canvas.width, canvas.height] = [this.video.videoWidth, this.video.videoHeight];
    canvas.getContext("2d").drawImage(this.video, 0, 0);
    const blob = await new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.92));
    return new File([blob], "camera.jpg", { type: blob.type });
  }
}
