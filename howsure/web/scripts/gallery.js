// A tile for each of many photos, with counts, filters and a CSV. `photos` is in the order of arrival, `order` in that of the tiles.
// `kind` and `label` are the filters, `model` gave all the answers, and `touched` means that someone has used a tile.
// `driftTest` is null until these answers have been tested for drift.
const emptyGallery = () => ({ photos: [], order: [], batches: 0, kind: "all", label: "", model: null, driftTest: null, touched: false });
const gallery = { ...emptyGallery(), drawn: true };
const answeredPhotos = () => gallery.photos.filter((photo) => photo.prediction);
const SORT_ORDER = { unfamiliar: 0, uncertain: 1, confident: 2, waiting: 3, unsent: 3, unreadable: 4 };

TAKERS.many = (photos) => {
  const names = new Set(gallery.photos.map(({ name }) => name));
  const batch = (gallery.batches += 1);
  for (const photo of photos) {
    const given = photo.name;
    for (let copy = 1; names.has(photo.name); copy += 1) photo.name = `${given} (batch ${batch}${copy > 1 ? `, ${copy}` : ""})`;
    names.add(photo.name);
    photo.batch = batch;
    photo.sparesQuota = true; // or leafing through them would use up the visitor's GPU time on ZeroGPU
    photo.tile = Object.assign(element("button", "", ""), { type: "button", title: photo.name });
    photo.tile.dataset.do = "open";
    gallery.photos.push(photo);
    gallery.order.push(photo);
  }
  gallery.touched = false;
  startSending(photos);
};

// Sets a photo's state and fills its tile. `kind` is a verdict, which comes with the server's answer, or says why there is none.
function mark(photo, kind, note, { html = "", prediction = null, observation = null } = {}) {
  Object.assign(photo, { kind, note, prediction, observation });
  gallery.driftTest = null;
  photo.tile.className = `tile ${kind}`;
  photo.tile.innerHTML = html;
  if (note) photo.tile.append(element("i", "", note));
  photo.tile.appendChild(element("small", "path", "")).append(element("bdi", "", photo.name));
  redraw();
}

// Draws soon, and only once for many changes.
function redraw() {
  if (gallery.drawn) setTimeout(draw, 50 + gallery.photos.length / 5);
  gallery.drawn = false;
}

const kindOf = ({ kind }) => (kind === "unreadable" || kind === "unsent" ? "failed" : kind);
const labelOf = ({ kind, prediction }) => (prediction && kind !== "unfamiliar" ? prediction.top[0].label : null);
const outcomeOf = ({ tile }) => $(".pass, .fail", tile)?.className; // only an inspection model's tiles have one
const isOfKind = (photo, kind = gallery.kind) => ["all", kindOf(photo), outcomeOf(photo)].includes(kind);
const isOfClass = (photo) => !gallery.label || labelOf(photo) === gallery.label;

function draw(sortNow = false) {
  gallery.drawn = true;
  const { photos } = gallery;
  const count = (kind) => photos.filter((photo) => photo.kind === kind).length;
  const counts = { answered: answeredPhotos().length, unreadable: count("unreadable"), "not sent": count("unsent"), waiting: count("waiting") };
  $("#results").hidden = !photos.length;
  $("#no-results").hidden = photos.length > 0;
  setText($("#results h2"), Object.entries(counts).filter(([, n], at) => n || !at).map(([name, n]) => `${n} ${name}`).join(", "));
  $("[data-do=stop]").disabled = !counts.waiting;
  $("[data-do=resume]").disabled = !counts["not sent"];
  $("#outdated").hidden = !counts.answered || counts.waiting > 0 || gallery.model === servedModel;
  if (!counts.waiting) gallery.driftTest ??= showDrift();
  drawFilters();
  // Tiles stay where they are while answers arrive, and while someone is among them.
  const inUse = gallery.touched || $(".tiles").matches(":hover, :focus-within");
  drawTiles(sortNow || !(counts.waiting || inUse));
}

// Each count is of what its choice would show, under the other filter as it stands.
function drawFilters() {
  const ofClass = gallery.photos.filter(isOfClass);
  const labels = new Map(gallery.label ? [[gallery.label, 0]] : []);
  for (const button of document.querySelectorAll("[data-do=filter]")) {
    setText($("b", button), ofClass.filter((photo) => isOfKind(photo, button.dataset.kind)).length);
    button.setAttribute("aria-pressed", button.dataset.kind === gallery.kind);
  }
  for (const label of gallery.photos.filter((photo) => isOfKind(photo)).map(labelOf)) if (label) labels.set(label, (labels.get(label) ?? 0) + 1);
  const options = [...labels.keys()].sort().map((label) => new Option(`${label} (${labels.get(label)})`, label, false, label === gallery.label));
  $("#class-filter").replaceChildren(new Option("All classes", ""), ...options);
}

function drawTiles(sort) {
  const sureness = (photo) => SORT_ORDER[photo.kind] + (photo.prediction?.top[0].probability ?? 0);
  const sorted = [...gallery.photos].sort((a, b) => sureness(a) - sureness(b));
  const tiles = $(".tiles");
  if (sort) gallery.order = sorted;
  $("[data-do=sort]").disabled = gallery.order.every((photo, at) => photo === sorted[at]);
  let place = tiles.firstChild;
  for (const photo of gallery.order) {
    photo.tile.hidden = !(isOfKind(photo) && isOfClass(photo));
    if (photo.tile === place) place = place.nextSibling;
    else tiles.insertBefore(photo.tile, place);
  }
  $("#no-match").hidden = gallery.order.some((photo) => !photo.tile.hidden);
}

function showOnly(filters) {
  Object.assign(gallery, filters);
  draw(true);
}

Object.assign(ACTIONS, {
  filter: (button) => showOnly({ kind: button.dataset.kind }),
  unfilter: () => showOnly({ kind: "all", label: "" }),
  sort: () => draw(true),
  open(tile) {
    const shown = gallery.order.filter((photo) => !photo.tile.hidden);
    gallery.touched = true;
    openViewer(shown, shown.findIndex((photo) => photo.tile === tile), (last) => last.tile.focus());
  },
  clear() {
    if (!confirm("Clear all the results? They are kept nowhere else, unless you have downloaded the CSV.")) return;
    stopSending();
    $(".tiles").replaceChildren();
    showOnly(emptyGallery());
  },
  async csv() {
    const rows = gallery.photos.map(({ name, prediction, kind, note }) => [name.toWellFormed?.() ?? name, prediction, kind === "waiting" ? "not answered yet" : note]);
    try {
      const href = URL.createObjectURL(await call("page/csv", asJson(rows), (reply) => reply.blob()));
      Object.assign(document.createElement("a"), { href, download: "howsure.csv" }).click();
    } catch (failure) {
      notify(`The CSV could not be made. ${failure.message}`, $("#many"));
    }
  },
});

document.addEventListener("change", ({ target }) => target.matches("#class-filter") && showOnly({ label: target.value }));
document.addEventListener("touchstart", ({ target }) => { gallery.touched ||= Boolean(target.closest(".tiles")); });
document.addEventListener("mouseleave", ({ target }) => target.matches?.(".tiles") && redraw(), true);
// A photo that had no answer, and has been given one in the viewer, is a failure no longer.
document.addEventListener("answered", ({ detail: photo }) => photo.tile && kindOf(photo) === "failed" && startSending([photo]));
document.addEventListener("modelchanged", () => gallery.photos.length && redraw());
addEventListener("beforeunload", (event) => gallery.photos.length && event.preventDefault());
