// The gallery's warning that its photos, taken together, are unlike those that the model was measured on.
let latestDriftTest = 0;

// Resolves to the server's warning about some answered photos, or to "" if it has none.
async function driftWarning(photos) {
  if (!photos.length) return "";
  return call(`page/drift?model=${gallery.model}`, asJson(photos.map((photo) => photo.observation))).catch(() => "");
}

// Tests all the answered photos, and then the latest batch alone, since the earlier ones could hide its drift.
async function showDrift() {
  const test = (latestDriftTest += 1);
  const photos = answeredPhotos();
  const latestBatch = photos.filter((photo) => photo.batch === gallery.batches);
  let warning = await driftWarning(photos);
  if (!warning && latestBatch.length < photos.length) {
    warning = await driftWarning(latestBatch);
    warning &&= `About the ${latestBatch.length} photos that you added last: ${warning}`;
  }
  if (test !== latestDriftTest) return;
  // The warning has its commands between backticks.
  $("#drift").replaceChildren(...warning.split("`").map((text, at) => (at % 2 ? element("code", "", text) : text)));
  $("#drift").hidden = !warning;
}
