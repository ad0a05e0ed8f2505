// Many photos on their way to the server: a queue that new batches join, and that can be stopped and taken up again.
const SENDERS = 3;
const BUSY_TRIES = 4;
const sending = { waiting: [], count: 0, stop: new AbortController(), modelChanges: 0 };

// Starts sending, at a person's request.
function startSending(photos) {
  if (sending.stop.signal.aborted) sending.stop = new AbortController();
  sending.modelChanges = 0;
  queue(photos);
}

function queue(photos) {
  for (const photo of photos) {
    mark(photo, "waiting", "Waiting");
    sending.waiting.push(photo);
  }
  sendWaiting();
}

function sendWaiting() {
  while (sending.count < SENDERS && sending.waiting.length) {
    sending.count += 1;
    sendTile(sending.waiting.shift(), sending.stop.signal).finally(() => { sending.count -= 1; sendWaiting(); });
  }
}

async function sendTile(photo, signal, tries = 1) {
  const modelBefore = gallery.model;
  try {
    const answer = await send("page/tile", photo, signal);
    if (signal.aborted) return;
    if (answer.model !== gallery.model) {
      if (gallery.model !== modelBefore) return queue([photo]); // a newer model's answer overtook this one
      switchGalleryTo(answer.model);
    }
    noteModel(answer.model);
    mark(photo, answer.prediction.verdict, "", answer);
  } catch (failure) {
    if (signal.aborted) return;
    if (failure.status === 503 && tries < BUSY_TRIES) return pause(1000 * tries).then(() => sendTile(photo, signal, tries + 1));
    if (failure.final) return mark(photo, "unreadable", failure.message);
    stopSending();
    notify(`${failure.message} “Send the rest” goes on from here.`, $("#many"));
  }
}

// The gallery holds the answers of one model, so those of the last are asked for again. That happens unasked only once,
// or a model that keeps changing, as Teach's does while someone labels, would never let a batch end.
function switchGalleryTo(model) {
  gallery.model = model;
  const outdated = answeredPhotos();
  if (!outdated.length) return;
  sending.modelChanges += 1;
  if (sending.modelChanges === 1) {
    queue(outdated);
    notify("The model has changed, so the earlier photos were sent again.", $("#many"));
  } else {
    for (const photo of outdated) mark(photo, "unsent", "the model changed after its answer");
    notify("The model keeps changing. “Send the rest” answers the earlier photos with the newest one.", $("#many"));
  }
}

function stopSending() {
  sending.stop.abort();
  sending.waiting = [];
  for (const photo of gallery.photos) if (photo.kind === "waiting") mark(photo, "unsent", "not sent");
}

Object.assign(ACTIONS, {
  stop: stopSending,
  resume: () => startSending(gallery.photos.filter((photo) => photo.kind === "unsent")),
  "answer-again": () => startSending(answeredPhotos()),
});
