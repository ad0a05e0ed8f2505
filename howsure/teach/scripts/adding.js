// Photos on their way into the folder. Each goes as it is, since the folder keeps originals.
const adding = { queue: Promise.resolve(), sent: 0, total: 0, stop: new AbortController() };

// Resolves to whether it was new there. `place` is `{home}` or `{typed}`.
function addPhoto(photo, place, action) {
  const query = new URLSearchParams({ action, name: photo.name, ...place });
  return sendFile(`page/teach/add?${query}`, photo.file);
}

function drawAdding() {
  $("#teach .sending").hidden = adding.sent === adding.total;
  setText($("#teach .sending span"), `Adding photos: ${adding.sent} of ${adding.total}`);
}

// They wait their turn behind others. Resolves to a sentence about those that were not added, if any.
function addAll(photos, placeOf, action) {
  const { signal } = adding.stop;
  adding.total += photos.length;
  drawAdding();
  return (adding.queue = adding.queue.then(async () => {
    const faults = [];
    let known = 0, unsent = 0, lost = false;
    for (const [at, photo] of photos.entries()) {
      try {
        if (lost || signal.aborted) unsent += 1;
        else if (!(await addPhoto(photo, placeOf(at), action))) known += 1;
      } catch (failure) {
        faults.push(failure.final ? `${photo.name}: ${failure.message}.` : failure.message);
        lost = !failure.final && failure.status !== 409;
      }
      adding.sent += 1;
      drawAdding();
    }
    if (adding.sent === adding.total) adding.sent = adding.total = 0;
    const failed = faults.length + unsent, reasons = [...new Set(faults)].slice(0, 3);
    return [failed && `Not added: ${failed} of ${photos.length}.`, ...reasons, known && `Already there: ${known} of ${photos.length}.`].filter(Boolean).join(" ");
  }));
}

// `from` is where they were chosen or dropped. Where that is no class, a person says what they are.
TAKERS.teach = async (photos, from) => {
  const home = (from?.closest?.("[data-into]") ?? $("#teach .work > [data-into]"))?.dataset.into;
  try {
    const sorted = !home && photos.some(({ name }) => name.includes("/")) && (await call("page/teach/by-folder", asJson(photos.map(({ name }) => name.toWellFormed?.() ?? name))));
    const question = photos.length > 1 ? `What are these ${photos.length} photos?` : "What is this photo?";
    const choice = home ? { home } : await chooseClass(question, { pile: true, byFolder: sorted.html });
    if (!choice) return;
    noteStep("change");
    const trouble = await addAll(photos, (at) => (choice.byFolder ? { typed: sorted.homes[at] } : choice), newAction());
    if (trouble) notify(trouble, $("#teach"));
  } catch (failure) {
    notify(failure.message, $("#teach"));
  }
  refresh();
};

ACTIONS["stop-adding"] = () => {
  adding.stop.abort();
  adding.stop = new AbortController();
};
addEventListener("beforeunload", (event) => adding.sent < adding.total && event.preventDefault());
