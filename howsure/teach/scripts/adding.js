// Photos on their way into the folder. Each is sent as it is, since the folder keeps originals.
const adding = { queue: Promise.resolve(), sent: 0, total: 0, stop: new AbortController() };

// `choice` has the `home` of a class, or else a name that was `typed`.
function addPhoto(photo, { home, typed }, action, correction = false) {
  const query = new URLSearchParams({ action, name: photo.name, correction, ...(home ? { home } : { typed }) });
  return sendFile(`page/teach/add?${query}`, photo.file);
}

function drawAdding() {
  $("#teach .sending").hidden = adding.sent === adding.total;
  setText($("#teach .sending span"), `Adding photos: ${adding.sent} of ${adding.total}`);
}

// Sends photos once those before them have gone. Resolves to the name and the reason of each that was not stored.
function addAll(photos, choiceFor, action) {
  const { signal } = adding.stop;
  adding.total += photos.length;
  drawAdding();
  return (adding.queue = adding.queue.then(async () => {
    const leftOut = [];
    let lost = false;
    for (const [at, photo] of photos.entries()) {
      try {
        if (lost || signal.aborted) leftOut.push({ name: photo.name, reason: "It was not sent." });
        else await addPhoto(photo, choiceFor(at), action);
      } catch (failure) {
        leftOut.push({ name: photo.name, reason: failure.final ? `${failure.message}.` : failure.message });
        lost = !failure.final && failure.status !== 409;
      }
      adding.sent += 1;
      drawAdding();
    }
    if (adding.sent === adding.total) adding.sent = adding.total = 0;
    return leftOut;
  }));
}

// `from` is where they were chosen or dropped. The person is asked what they are, unless that is a class and their
// folders do not tell of several.
TAKERS.teach = async (photos, from) => {
  const home = (from?.closest?.("[data-into]") ?? $("#teach .work > [data-into]"))?.dataset.into;
  try {
    const names = photos.map(({ name }) => name.toWellFormed?.() ?? name);
    const sorted = names.some((name) => name.includes("/")) && (await call("page/teach/by-folder", asJson(names)));
    const question = photos.length > 1 ? `What are these ${photos.length} photos?` : "What is this photo?";
    const choice = home && new Set(sorted.homes).size < 2 ? { home } : await chooseClass(question, { pile: true, byFolder: sorted.html });
    if (!choice) return;
    noteStep("change");
    const leftOut = await addAll(photos, (at) => (choice.byFolder ? { typed: sorted.homes[at] } : choice), newAction());
    const lines = leftOut.map(({ name, reason }) => `${name}: ${reason}`);
    if (lines.length) notify([`Not added: ${lines.length} of ${photos.length}.`, ...lines].join("\n"), $("#teach"), { lasting: true });
  } catch (failure) {
    notify(failure.message, $("#teach"), { lasting: true });
  }
  refresh();
};

ACTIONS["stop-adding"] = () => {
  adding.stop.abort();
  adding.stop = new AbortController();
};
addEventListener("beforeunload", (event) => adding.sent < adding.total && event.preventDefault());
