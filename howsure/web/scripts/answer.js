// A photo and its full answer, in a view: an element that holds an `img.picture` and a `.full`. A view shows only what
// belongs to the photo that it was last given, and sends an "answered" event, with that photo, when its answer is in.
const shownIn = new WeakMap();
let showsRaw = false;

// Gives the view to a photo, and cancels what it was waiting for. Returns the signal that cancels this in its turn.
function takeOver(view, photo) {
  shownIn.get(view)?.stop.abort();
  const stop = new AbortController();
  shownIn.set(view, { photo, stop });
  return stop.signal;
}

function banner(heading, text) {
  const made = element("div", "verdict", "");
  made.append(element("h2", "", heading), element("p", "", text));
  return made;
}

function failureBanner(failure, photo, retry) {
  const made = failure.final
    ? banner("That file cannot be read", `${photo.name}: ${failure.message}. Choose another file.`)
    : banner("No answer yet", failure.message);
  made.classList.add("failed");
  made.setAttribute("role", "alert");
  if (!failure.final) made.append(Object.assign(element("button", "button", "Try again"), { onclick: retry }));
  return made;
}

function showPicture(picture, source) {
  URL.revokeObjectURL(picture.src);
  Object.assign(picture, { hidden: true, onload: () => { picture.hidden = false; } }).removeAttribute("src");
  if (source) picture.src = source;
}

// Shows a photo and asks for its answer. `settled` is called with the verdict, or with the banner that stands in its place.
async function showPhoto(view, photo, settled) {
  const signal = takeOver(view, photo);
  const picture = $(".picture", view);
  const box = $(".full", view);
  showPicture(picture, null);
  box.replaceChildren(banner("Looking…", photo.name));
  try {
    const { showable } = await prepared(photo);
    signal.throwIfAborted();
    if (showable) showPicture(picture, URL.createObjectURL(photo.file));
    const { html, model } = await fullAnswer(photo, signal);
    signal.throwIfAborted();
    box.innerHTML = html;
    box.dataset.model = model;
    if (!showable) showPicture(picture, $(".photo", box).src); // the server's reading of it
    for (const toggle of box.querySelectorAll(".show-raw")) toggle.checked = showsRaw;
    view.dispatchEvent(new CustomEvent("answered", { bubbles: true, detail: photo }));
  } catch (failure) {
    if (signal.aborted) return;
    box.replaceChildren(failureBanner(failure, photo, () => showPhoto(view, photo, settled)));
  }
  settled($(".verdict", box));
}

// Draws the map against the chosen class. If the model has changed meanwhile, the whole answer is replaced.
async function showRival(select) {
  const view = select.closest(".view");
  const { photo } = shownIn.get(view);
  const signal = takeOver(view, photo);
  $(".frame img", view).hidden = true;
  $(".rivalry", view).replaceChildren(element("p", "aside", "Looking…"));
  try {
    const { html, model } = await fullAnswer(photo, signal, select.value);
    signal.throwIfAborted();
    if (model !== $(".full", view).dataset.model) {
      notify("The model has changed, so the photo was answered again.", view.closest("[data-takes]"));
      return showPhoto(view, photo, focusVerdict);
    }
    const fresh = Object.assign(document.createElement("template"), { innerHTML: html });
    for (const part of [".frame", ".rivalry"]) $(part, view).replaceWith($(part, fresh.content));
  } catch (failure) {
    if (!signal.aborted) $(".rivalry", view).replaceChildren(failureBanner(failure, photo, () => showRival(select)));
  }
}

function focusVerdict(verdict) {
  verdict.scrollIntoView({ block: "nearest" });
  verdict.focus({ preventScroll: true }); // so that a screen reader says it
}

TAKERS.one = ([photo]) => showPhoto($("#one"), photo, focusVerdict);

document.addEventListener("change", ({ target }) => {
  if (target.matches("select.rival")) showRival(target);
  if (target.matches(".show-raw")) {
    showsRaw = target.checked;
    for (const other of document.querySelectorAll(".show-raw")) other.checked = showsRaw;
  }
});
