// A camera that shows in a <video>. It runs only between `start` and `stop`, and never while the page is hidden.
const NO_CAMERA = "No camera could be opened. It needs your permission, and HTTPS or localhost. You can choose a photo instead.";
const NO_CANVAS = "This browser scrambles what a page reads from the camera, to resist fingerprinting. Allow this site to read canvas data, or choose a photo instead.";

class Camera {
  #run = new AbortController();
  #canvas = document.createElement("canvas");
  #wanted = { facingMode: "environment" };

  // `onLost` is called, with a sentence, when the camera cannot start or stops by itself.
  constructor(video, onLost) { Object.assign(this, { video, onLost }); }

  // Starts the camera. Once there is a picture, resolves to a signal that aborts when it stops, or to null if it has stopped.
  // It asks for `height` rows of pixels, and takes the nearest that the camera has.
  async start(height = Math.max(720, SENT_SIDE)) {
    this.stop();
    const { signal } = (this.#run = new AbortController());
    const lose = (reason) => {
      if (signal.aborted) return;
      this.stop();
      this.onLost(reason);
    };
    document.addEventListener("visibilitychange", () => document.hidden && lose("The camera was switched off when you left the page."), { signal });
    try {
      if (!canvasReadsBack()) throw new Failure(NO_CANVAS);
      const stream = await navigator.mediaDevices.getUserMedia({ video: { ...this.#wanted, height: { ideal: height } } });
      const [track] = stream.getVideoTracks();
      if (signal.aborted) track.stop(); // while the browser was asking for permission
      signal.throwIfAborted();
      signal.addEventListener("abort", () => track.stop());
      track.onended = () => lose("The camera has stopped. Check that it is connected, and that no other program has it.");
      this.video.srcObject = stream;
      await this.video.play();
    } catch (error) {
      this.#wanted = { facingMode: "environment" };
      lose(error instanceof Failure ? error.message : NO_CAMERA);
    }
    return signal.aborted ? null : signal;
  }

  stop() {
    this.#run.abort();
    this.video.srcObject = null;
  }

  static async devices() {
    return (await navigator.mediaDevices.enumerateDevices()).filter(({ kind }) => kind === "videoinput").map(({ deviceId }) => deviceId);
  }

  // Chooses the camera for the next start: a phone's other side, since it may list several lenses on each, or else the next device.
  async chooseAnother() {
    const { facingMode, deviceId } = this.video.srcObject?.getVideoTracks()[0].getSettings() ?? {};
    const devices = await Camera.devices();
    this.#wanted = facingMode && matchMedia("(pointer: coarse)").matches
      ? { facingMode: facingMode === "user" ? "environment" : "user" }
      : { deviceId: { exact: devices[(devices.indexOf(deviceId) + 1) % devices.length] } };
  }

  // Returns what the camera sees now, as a JPEG with at most `side` pixels on its short side.
  frame(side) {
    return encoded(drawn(this.video, this.video.videoWidth, this.video.videoHeight, side, this.#canvas), "image/jpeg");
  }
}
