// Many photos: a queue that new batches join, and a tile for each.
const SENDERS = 3, BUSY_TRIES = 4;
const gallery = { photos: [], waiting: [], sending: 0, stop: new AbortController(), kind: "all", label: "", drawn: true };

function addToGallery(photos) {
  for (const photo of photos) {
    photo.tile = Object.assign(element("button", "", ""), { type: "button", onclick: () => openPhoto(photo) });
    $(".tiles").append(photo.tile);
    gallery.photos.push(photo);
  }
  queue(photos);
}

function queue(photos) {
  if (gallery.stop.signal.aborted) gallery.stop = new AbortController();
  for (const photo of photos) {
    mark(photo, "waiting", "Waiting");
    gallery.waiting.push(photo);
  }
  sendWaiting();
}

function mark(photo, kind, note, html) {
  Object.assign(photo, { kind, note });
  photo.tile.className = `tile ${kind}`;
  photo.tile.innerHTML = html ?? "<i></i>";
  if (note) photo.tile.append(element("span", "", note));
  photo.tile.append(element("small", "", photo.name));
  redraw();
}

function sendWaiting() {
  while (gallery.sending < SENDERS && gallery.waiting.length) {
    gallery.sending += 1;
    sendTile(gallery.waiting.shift(), gallery.stop.signal).finally(() => { gallery.sending -= 1; sendWaiting(); redraw(); });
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
    if (failure.status === 503 && tries < BUSY_TRIES) {
      await new Promise((resolve) => setTimeout(resolve, 1000 * tries));
      return sendTile(photo, signal, tries + 1);
    }
    if (failure.final) return mark(photo, "unreadable", failure.message);
    stopGallery();
    notify(`${failure.message} “Send the rest” goes on from here.`, $("#many"));
  } finally {
    photo.sent = undefined; // thousands of them would fill a phone's memory
  }
}

function stopGallery() {
  gallery.stop.abort();
  gallery.waiting = [];
  for (const photo of gallery.photos) if (photo.kind === "waiting") mark(photo, "unsent", "not sent");
}

function resumeGallery() {
  notify("", $("#many"));
  queue(gallery.photos.filter((photo) => photo.kind === "unsent"));
}

function clearGallery() {
  stopGallery();
  Object.assign(gallery, { photos: [], kind: "all", label: "" });
  $(".tiles").replaceChildren();
  notify("", $("#many"));
  redraw();
}

function redraw() {
  if (gallery.drawn) setTimeout(draw, 50 + gallery.photos.length / 5);
  gallery.drawn = false;
}

function draw() {
  gallery.drawn = true;
  const { photos } = gallery, kindOf = ({ kind }) => (kind === "unreadable" || kind === "unsent" ? "failed" : kind);
  const labelOf = ({ kind, prediction }) => (prediction && kind !== "unfamiliar" ? prediction.top[0].label : null);
  const isOf = (photo, kind) => kind === "all" || kindOf(photo) === kind;
  const count = (kind) => photos.filter((photo) => photo.kind === kind).length;
  const counts = { answered: photos.filter((photo) => photo.prediction).length, unreadable: count("unreadable"), "not sent": count("unsent"), waiting: count("waiting") };
  $("#results").hidden = !photos.length;
  $("#no-results").hidden = photos.length > 0;
  $("#results h2").textContent = Object.entries(counts).filter(([, n], at) => n || !at).map(([name, n]) => `${n} ${name}`).join(", ");
  $("[data-do=stop]").hidden = !counts.waiting;
  $("[data-do=resume]").hidden = !counts["not sent"];
  for (const button of document.querySelectorAll("[data-do=filter]")) {
    $("b", button).textContent = photos.filter((photo) => isOf(photo, button.dataset.kind)).length;
    button.setAttribute("aria-pressed", button.dataset.kind === gallery.kind);
  }
  const labels = new Map();
  for (const label of photos.map(labelOf)) if (label) labels.set(label, (labels.get(label) ?? 0) + 1);
  const options = [...labels.keys()].sort().map((label) => new Option(`${label} (${labels.get(label)})`, label, false, label === gallery.label));
  $("#class-filter").replaceChildren(new Option("All classes", ""), ...options);

  const band = { unreadable: 0, unfamiliar: 1, uncertain: 2, confident: 3, unsent: 4, waiting: 4 };
  const sureness = (photo) => band[photo.kind] + (photo.prediction?.top[0].probability ?? 0);
  let place = $(".tiles").firstChild;
  for (const photo of [...photos].sort((a, b) => sureness(a) - sureness(b))) {
    photo.tile.hidden = !isOf(photo, gallery.kind) || (gallery.label !== "" && labelOf(photo) !== gallery.label);
    if (photo.tile === place) place = place.nextSibling;
    else $(".tiles").insertBefore(photo.tile, place);
  }
}

function openPhoto(photo) {
  $("#opened h3").textContent = photo.name;
  $("#opened").showModal();
  showAnswer($("#opened .full"), photo);
}

async function downloadCsv() {
  const rows = gallery.photos.map(({ name, prediction, kind, note }) => [name.toWellFormed?.() ?? name, prediction ?? null, kind === "waiting" ? "not answered yet" : note]);
  try {
    const href = URL.createObjectURL(await call("page/csv", asJson(rows), (reply) => reply.blob()));
    Object.assign(document.createElement("a"), { href, download: "howsure.csv" }).click();
  } catch (failure) {
    notify(`The CSV could not be made. ${failure.message}`, $("#many"));
  }
}

addEventListener("beforeunload", (event) => gallery.photos.length && event.preventDefault());
