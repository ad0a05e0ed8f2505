// The camera's dialog: it takes a photo, or answers live until a frame is frozen.
const FRAME_SIDE = Math.max(240, 1.5 * MODEL_SIDE);
const FRAME_MS = 40; // at least, from one frame to the next
const REDRAW_MS = 250;
const RECENT_MS = 800, RECENT_FRAMES = 3; // the frames that vote on what is shown
const HEAD_START = 1.5;
const STALE_MS = 3000; // an answer is shown only until its frame is this old
const GIVE_UP_MS = 10_000; // on one frame
const RETRY_MS = 2000;
let webcam = null;
let staleTimer = 0;

const SLOW_SERVER = { heading: "Waiting for the server…", verdict: "failed" };
const isLive = () => $("#webcam").classList.contains("live");

function openWebcam(live) {
  const dialog = $("#webcam");
  if (dialog.open) return;
  webcam ??= new Camera($("video", dialog), closeWebcam);
  dialog.classList.toggle("live", live);
  dialog.onclose = () => {
    if (dialog.open) return; // the event comes late, and it has been opened again
    webcam.stop();
    showFrame({ heading: "" });
  };
  setText($("[data-do=capture]"), live ? "Freeze" : "Take the photo");
  openDialog(dialog);
  runWebcam();
}

function closeWebcam(reason = "") {
  webcam.stop();
  $("#webcam").close();
  notify(reason);
}

async function runWebcam() {
  showFrame({ heading: "Starting the camera…" });
  const signal = await webcam.start(isLive() ? Math.max(480, FRAME_SIDE) : undefined); // a smaller stream leaves more for the model
  if (!signal) return;
  if (isLive()) answerLive(signal);
  $("[data-do=switch]").hidden = (await Camera.devices()).length < 2;
}

// Shows a frame's answer, or only a heading. An answer takes itself down when the picture has moved on from its frame.
function showFrame({ heading, verdict = "", html = "", takenAt }) {
  clearTimeout(staleTimer);
  if (takenAt) staleTimer = setTimeout(showFrame, takenAt + STALE_MS - performance.now(), SLOW_SERVER);
  $("#webcam .headline").className = `headline ${verdict}`;
  setText($("#webcam .headline h2"), heading);
  $("#webcam .live-bars").innerHTML = html;
}

// Picks the newest answer with the commonest heading, where the one on show has a head start. Nothing is averaged, so what is
// shown is always the model's answer to one frame.
function steadiest(recent, shownHeading) {
  const votes = ({ heading }) => recent.filter((other) => other.heading === heading).length * (heading === shownHeading ? HEAD_START : 1);
  return recent.reduce((best, answer) => (votes(answer) >= votes(best) ? answer : best));
}

// Answers frames until `signal` aborts. Each is taken when the last has been answered, so a slow server gets no queue.
async function answerLive(signal) {
  let recent = [];
  let shown = null;
  let shownAt = -Infinity;
  while (!signal.aborted) {
    const paced = pause(FRAME_MS);
    try {
      const takenAt = performance.now();
      const answer = await upload("page/frame", webcam.frame(FRAME_SIDE), signal, GIVE_UP_MS);
      signal.throwIfAborted();
      const now = performance.now();
      recent = [...recent, { ...answer, takenAt }]
        .filter((frame, place, all) => now - frame.takenAt < RECENT_MS || place >= all.length - RECENT_FRAMES)
        .filter((frame) => now - frame.takenAt < STALE_MS);
      if (now - shownAt >= REDRAW_MS) {
        shown = recent.length ? steadiest(recent, shown?.heading) : SLOW_SERVER;
        shownAt = now;
        showFrame(shown);
      }
      await paced;
    } catch (failure) {
      if (signal.aborted) return;
      if ([401, 409].includes(failure.status)) return closeWebcam(failure.message);
      recent = [];
      showFrame({ heading: "No answer from the server…", verdict: "failed" });
      await pause(RETRY_MS);
    }
  }
}

Object.assign(ACTIONS, {
  webcam: () => openWebcam(false),
  live: () => openWebcam(true),
  async switch() {
    await webcam.chooseAnother();
    if ($("#webcam").open) runWebcam();
  },
  capture() {
    if (!webcam.video.videoWidth) return;
    const photo = { ...photoOf(webcam.frame(SENT_SIDE), `camera ${new Date().toLocaleTimeString()}`), sparesQuota: isLive() };
    closeWebcam();
    take([photo]);
  },
});
