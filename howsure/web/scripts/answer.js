// One full answer in a box. A box shows only what belongs to the photo that it was last given.
const shownIn = new WeakMap();

function takeOver(box, photo) {
  shownIn.get(box)?.stop.abort();
  const stop = new AbortController();
  shownIn.set(box, { photo, stop });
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

// Resolves to whether the box now shows this photo's answer.
async function showAnswer(box, photo, retry = () => showAnswer(box, photo)) {
  const signal = takeOver(box, photo);
  box.replaceChildren(banner("Looking…", photo.name));
  try {
    const html = await answerHtml(photo, signal);
    if (!signal.aborted) box.innerHTML = html;
  } catch (failure) {
    if (!signal.aborted) box.replaceChildren(failureBanner(failure, photo, retry));
  }
  if (signal.aborted) return false;
  $(".verdict", box).scrollIntoView({ block: "nearest" });
  $("[role=status]", box)?.focus({ preventScroll: true }); // so that a screen reader says it
  return Boolean($(".answer", box));
}

async function showRival(select) {
  const box = select.closest("#answer, .full"), { photo } = shownIn.get(box), signal = takeOver(box, photo);
  $(".frame img", box).hidden = true;
  $(".rivalry", box).replaceChildren(element("p", "aside", "Looking…"));
  try {
    const fresh = Object.assign(document.createElement("template"), { innerHTML: await answerHtml(photo, signal, select.value) });
    if (!signal.aborted) for (const part of [".frame", ".rivalry"]) $(part, box).replaceWith($(part, fresh.content));
  } catch (failure) {
    if (!signal.aborted) $(".rivalry", box).replaceChildren(failureBanner(failure, photo, () => showRival(select)));
  }
}

async function showOne(photo) {
  const preview = $("#photo img"), box = $("#answer");
  preview.hidden = true;
  URL.revokeObjectURL(preview.src);
  preview.removeAttribute("src");
  preview.onload = () => { preview.hidden = false; };
  const answered = showAnswer(box, photo, () => showOne(photo)), sent = await photo.sent;
  if (shownIn.get(box).photo === photo) preview.src = URL.createObjectURL(sent);
  // A browser cannot show HEIC or TIFF, but it can show the server's reading of them.
  if ((await answered) && !preview.naturalWidth) preview.src = $(".photo", box).src;
}
