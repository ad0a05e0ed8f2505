// What a person does to classes and photos, by button, form or key.
const newAction = () => `${sight.who}-${unique()}`;
const steps = []; // "skip" or "change", for Undo to go back through both
let changing = false;

function noteStep(step) {
  if (step) steps.push(step);
  else steps.pop();
  sight.just_skipped = steps.at(-1) === "skip";
}

// One at a time: a key that comes before the next photo is on show was not meant for it.
async function attempt(work) {
  if (changing) return;
  changing = true;
  notify("", $("#teach"));
  let held;
  try {
    held = await work();
  } catch (failure) {
    notify(failure.message, $("#teach"));
  }
  await refresh(held);
  if (document.activeElement === document.body) $("#teach .work").focus({ preventScroll: true });
  changing = false;
}

async function change(what, details) {
  const reply = await call(`page/teach/${what}?action=${newAction()}`, asJson(details));
  noteStep("change");
  return reply ?? undefined;
}

// Those that a button is about: its own photo, or else the ticked ones.
function photosOf(button) {
  const own = button.dataset.instead ?? button.closest("[data-photo]")?.dataset.photo;
  return own ? [own] : all("#teach .ticks :checked").map(({ value }) => value);
}

const about = (act) => (button) => {
  const photos = photosOf(button);
  return photos.length ? act(photos, button) : notify("Tick some photos first.");
};

Object.assign(ACTIONS, {
  label: about((photos, { dataset: { home } }) => attempt(() => change("label", { photos, home }))),
  remove: about((photos) => attempt(() => change("remove", { photos }))),
  approve: about((photos) => attempt(() => change("approve", { photos }))),
  relabel: about(async (photos) => {
    const choice = await chooseClass(photos.length > 1 ? `What are these ${photos.length}?` : "What is this?", { pile: sight.view !== "label" });
    if (choice) attempt(() => change("label", { photos, ...choice }));
  }),
  confirm: (button) => attempt(async () => {
    const unticked = all("#teach .ticks input:not(:checked)").map(({ value }) => value), photos = photosOf(button);
    if (photos.length) await change("label", { photos, home: button.dataset.home });
    sight.doubted.push(...unticked);
  }).then(backToTop),
  skip: about(([photo]) => attempt(() => {
    sight.skipped.push(photo);
    noteStep("skip");
  })),
  unskip: () => attempt(() => {
    noteStep();
    return [sight.skipped.pop(), ...heldPhotos()];
  }),
  "unskip-all": () => attempt(() => {
    steps.length = sight.skipped.length = 0;
    noteStep();
  }),
  undo: ({ dataset: { action } }) => attempt(async () => {
    const restored = await call(`page/teach/undo?action=${action}`, {});
    if (!sight.just_skipped) noteStep();
    return [...restored, ...heldPhotos()];
  }),
  drop: () => attempt(async () => {
    await change("drop", { home: sight.opened });
    sight.view = "classes";
  }),
  async save() {
    if ($("#standing").ariaBusy) return;
    $("#standing").ariaBusy = true;
    await call("page/teach/save", {}).catch((failure) => notify(failure.message, $("#teach")));
    await refresh();
    $("#standing").ariaBusy = null;
    $("#standing .saved")?.scrollIntoView({ block: "nearest" });
  },
});

// A form names its action in `data-does`.
const FORMS = {
  make: (typed, form) => attempt(() => change("make", { typed }).then(() => { if (form.elements.typed.value === typed) form.reset(); })),
  rename: (typed) => attempt(async () => { sight.opened = await change("rename", { home: sight.opened, typed }); }),
};
document.addEventListener("submit", (event) => {
  if (!event.target.dataset.does) return;
  event.preventDefault();
  FORMS[event.target.dataset.does](event.target.elements.typed.value, event.target);
});

// A key presses the button that names it.
document.addEventListener("keydown", (event) => {
  const { key, target, ctrlKey, metaKey, altKey } = event, name = { backspace: "delete" }[key?.toLowerCase()] ?? key?.toLowerCase();
  const meantOtherwise = target.matches(name === "enter" ? "button, a, input:not([type=checkbox])" : "input:not([type=checkbox], [type=file])");
  if (meantOtherwise || altKey || ((ctrlKey || metaKey) && name !== "z") || $("dialog[open]") || shownTab()?.id !== "teach") return;
  const button = all("#teach [aria-keyshortcuts]").find((found) => found.getAttribute("aria-keyshortcuts").toLowerCase() === name);
  if (!button?.offsetParent) return;
  event.preventDefault();
  if (!event.repeat) button.click();
});
