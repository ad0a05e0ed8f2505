// "This is really…" under every answer, which adds the photo to a class. An answer on show follows what is learnt.
const isCorrected = (photo) => tabState.corrections.includes(photo.correction?.action);

function drawCorrection(view, photo, words = isCorrected(photo) ? photo.correction.words : "") {
  if (shownIn.get(view)?.photo !== photo || !$(".correction", view)) return;
  setText($(".correction span", view), words);
  $("[data-do=uncorrect]", view).hidden = !isCorrected(photo);
  $("[data-do=correct]", view).hidden = isCorrected(photo);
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
    await addPhoto(photo, choice, action, true);
    noteStep("change");
    tabState.corrections.push(action);
    photo.correction = { action, words: `It is now in '${choice.typed ?? choice.name}'.` };
    return undefined;
  }),
  uncorrect: correcting(async (photo) => {
    await call(`page/teach/undo?action=${photo.correction.action}`, {});
    photo.correction = null;
  }),
});

const viewsWithPhotos = () => all(".view").filter((view) => shownIn.get(view)?.photo);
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
document.addEventListener("learnt", () => viewsWithPhotos().forEach((view) => staleAnswers.add(view)));
document.addEventListener("refreshed", ({ detail: { undone } }) => {
  tabState.corrections = tabState.corrections.filter((action) => !undone.includes(action));
  if (undone.length) for (const view of viewsWithPhotos()) drawCorrection(view, shownIn.get(view).photo);
  answerAnew();
});
