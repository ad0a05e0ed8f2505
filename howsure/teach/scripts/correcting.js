// "This is really…" under every answer, which adds the photo to a class. An answer on show follows what is learnt.
function drawCorrection(view, photo, words = photo.correction?.words ?? "") {
  if (shownIn.get(view)?.photo !== photo || !$(".correction", view)) return;
  setText($(".correction span", view), words);
  $("[data-do=uncorrect]", view).hidden = !photo.correction;
  $("[data-do=correct]", view).hidden = Boolean(photo.correction);
}

const correcting = (work) => async (button) => {
  const view = button.closest(".view"), { photo } = shownIn.get(view);
  drawCorrection(view, photo, await work(photo).catch((failure) => failure.message));
  refresh();
};

Object.assign(ACTIONS, {
  correct: correcting(async (photo) => {
    const choice = await chooseClass("This is really…"), action = newAction();
    if (!choice) return "";
    if (!(await addPhoto(photo, choice, action))) return "That class has this photo already.";
    noteStep("change");
    photo.correction = { action, words: `Added to ${choice.typed ?? $(`#chooser [data-home="${choice.home}"]`).textContent}.` };
    return undefined;
  }),
  uncorrect: correcting(async (photo) => {
    await call(`page/teach/undo?action=${photo.correction.action}`, {});
    photo.correction = null;
  }),
});

const staleAnswers = new Set();
function answerAnew() {
  for (const view of staleAnswers) {
    if (!view.offsetParent || $("#chooser").open) continue;
    staleAnswers.delete(view);
    const { photo } = shownIn.get(view);
    if (photo) showPhoto(view, photo, () => {});
  }
}

document.addEventListener("answered", ({ target: view, detail: photo }) => {
  staleAnswers.delete(view);
  $(".verdict", view).after($("#correction").content.cloneNode(true));
  drawCorrection(view, photo);
});
document.addEventListener("learnt", () => all(".view").forEach((view) => shownIn.get(view)?.photo && staleAnswers.add(view)));
document.addEventListener("refreshed", answerAnew);
