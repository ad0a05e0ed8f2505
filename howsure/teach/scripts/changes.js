// What a person does to classes and photos.
const SEE_ONE_MS = 250, SEE_MANY_MS = 700; // nobody has judged a photo, or a screenful, in less
const newAction = () => `${tabState.who}-${unique()}`;
const ownSteps = []; // "skip" or "change", for Undo to go back through both
const onShow = { question: null, since: 0 };
let changing = false;

function noteStep(step) {
  if (step) ownSteps.push(step);
  else ownSteps.pop();
  tabState.just_skipped = ownSteps.at(-1) === "skip";
}

// Runs one action at a time. `work` may resolve to the photos to ask about next. If it fails, the question stays.
async function attempt(work) {
  if (changing) return;
  changing = true;
  notify("", $("#teach"));
  let photos;
  try {
    photos = await work();
  } catch (failure) {
    notify(failure.message, $("#teach"));
  }
  await refresh(photos);
  if (document.activeElement === document.body) focusWork();
  changing = false;
}

async function change(what, details = {}) {
  const shown = all("#teach .work img[data-path]").map(({ dataset }) => [dataset.path, dataset.version]);
  const reply = await call(`page/teach/${what}?action=${newAction()}`, asJson({ ...details, versions: Object.fromEntries(shown) }));
  noteStep("change");
  if (reply?.note) notify(reply.note, $("#teach"), { lasting: true });
  return reply;
}

// Changes the photos that are being judged, and goes on to the next question, if it was one.
async function answer(what, details) {
  await change(what, details);
  return shownQuestion() ? [] : undefined;
}

// A press that comes before a question could be seen was meant for the one before it.
document.addEventListener("refreshed", () => {
  if (onShow.question !== shownQuestion()) Object.assign(onShow, { question: shownQuestion(), since: performance.now() });
});
document.addEventListener("load", ({ target }) => { if (judgedPictures().includes(target)) onShow.since = performance.now(); }, true);
const judgedPictures = () => all("#teach [data-question] :is(.mount img, :checked + img)");

function hasBeenSeen() {
  const needed = shownQuestion()?.dataset.photo ? SEE_ONE_MS : SEE_MANY_MS;
  return !shownQuestion() || (judgedPictures().every(({ complete }) => complete) && performance.now() - onShow.since > needed);
}

// Makes an action on the photos that a button is about: its own photo first, and then any that are ticked.
const aboutPhotos = (act) => (button) => {
  if (changing || !hasBeenSeen()) return;
  const own = button.dataset.instead ?? button.closest("[data-photo]")?.dataset.photo;
  const photos = [own, ...all("#teach .ticks :checked").map(({ value }) => value)].filter(Boolean);
  if (photos.length || shownQuestion()) act(photos, button);
  else notify("Tick some photos first.");
};

async function leaveClass(what, details) {
  await change(what, { opened: tabState.opened, ...details });
  setAddress("#classes", "replaceState");
}

Object.assign(ACTIONS, {
  label: aboutPhotos((photos, { dataset: { home } }) => attempt(() => answer("label", { photos, home }))),
  remove: aboutPhotos((photos) => attempt(() => answer("remove", { photos: shownQuestion() ? photos.slice(0, 1) : photos }))),
  approve: aboutPhotos((photos) => attempt(() => answer("approve", { photos }))),
  relabel: aboutPhotos(async (photos) => {
    const choice = await chooseClass(photos.length > 1 ? `What are these ${photos.length}?` : "What is this?", { pile: !shownQuestion() });
    if (choice) attempt(() => answer("label", { photos, ...choice }));
  }),
  confirm: aboutPhotos((photos, { dataset: { home } }) => attempt(async () => {
    const unticked = all("#teach .ticks input:not(:checked)").map(({ value }) => value);
    if (photos.length) await change("label", { photos, home });
    tabState.unticked.push(...unticked);
    return [];
  }).then(backToTop)),
  "tick-all"() {
    const boxes = all("#teach .ticks input"), checked = boxes.some((box) => !box.checked);
    for (const box of boxes) box.checked = checked;
  },
  skip: aboutPhotos(([photo]) => attempt(() => {
    tabState.skipped.push(photo);
    noteStep("skip");
    return [];
  })),
  unskip: () => attempt(() => {
    noteStep();
    return [tabState.skipped.pop()];
  }),
  "unskip-all": () => attempt(() => {
    ownSteps.length = tabState.skipped.length = 0;
    noteStep();
  }),
  undo: ({ dataset: { action } }) => attempt(async () => {
    const { restored, note } = await call(`page/teach/undo?action=${action}`, {});
    if (!tabState.just_skipped) noteStep();
    notify(note, $("#teach"));
    if (tabState.view === "confirm") return restored.length === 1 ? restored : [];
    return tabState.view === "label" ? restored.slice(0, 1) : undefined;
  }),
  drop: () => attempt(() => leaveClass("drop")),
  "to-pile": ({ dataset: { home } }) => attempt(() => leaveClass("merge", { home })),
  mark: () => attempt(async () => void (await change("mark"))),
  normal: ({ dataset: { home } }) => attempt(async () => void (await call("page/teach/normal", asJson({ home })))),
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
  make: (typed, form) => attempt(async () => {
    const choice = await checkName(typed);
    if (choice?.typed) await change("make", choice);
    else if (choice) notify(`There is already a class '${choice.name}'.`, $("#teach"));
    if (choice && form.elements.typed.value === typed) form.reset();
  }),
  rename: (typed) => attempt(async () => {
    const choice = await checkName(typed, tabState.opened);
    if (choice?.typed) setAddress(`#class/${(await change("rename", { opened: tabState.opened, typed })).home}`, "replaceState");
    else if (choice) await leaveClass("merge", { home: choice.home });
  }),
};
document.addEventListener("submit", (event) => {
  if (!event.target.dataset.does) return;
  event.preventDefault();
  FORMS[event.target.dataset.does](event.target.elements.typed.value, event.target);
});
