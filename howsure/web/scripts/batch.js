// Many photos on their way to the server: a queue that new batches join, and that can be stopped and taken up again.
const SENDERS = 3, BUSY_TRIES = 4;
const sending = { waiting: [], count: 0, stop: new AbortController() };

function queue(photos) {
  if (sending.stop.signal.aborted) sending.stop = new AbortController();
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
  try {
    const { html, prediction } = await send("page/tile", photo, signal);
    if (signal.aborted) return;
    photo.prediction = prediction;
    mark(photo, prediction.verdict, "", html);
  } catch (failure) {
    if (signal.aborted) return;
    if (failure.status === 503 && tries < BUSY_TRIES) return pause(1000 * tries).then(() => sendTile(photo, signal, tries + 1));
    if (failure.final) return mark(photo, "unreadable", failure.message);
    stopSending();
    notify(`${failure.message} “Send the rest” goes on from here.`, $("#many"));
  }
}

function stopSending() {
  sending.stop.abort();
  sending.waiting = [];
  for (const photo of gallery.photos) if (photo.kind === "waiting") mark(photo, "unsent", "not sent");
}

Object.assign(ACTIONS, { stop: stopSending, resume: () => queue(gallery.photos.filter((photo) => photo.kind === "unsent")) });
