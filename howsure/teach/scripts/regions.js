// Keeps every `[data-region]` on show as the server renders it. `sight` is all that this browser tab remembers.
const QUIET_MS = 1000, LEARNING_MS = 150, LOST_MS = 3000, PAGE = 60;
const unique = () => [...crypto.getRandomValues(new Uint8Array(5))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
const sight = { view: "classes", opened: "", count: PAGE, skipped: [], doubted: [], just_skipped: false, who: unique() };
const asking = { latest: 0, timer: 0, lesson: 0, lost: "", held: null, waiting: [] };
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const heldPhotos = () => all("#teach .work [data-photo]").map(({ dataset }) => dataset.photo);

// Changes only what differs, so that focus, ticks and half-typed names stay. Elements with different keys are never one.
function patch(shown, wanted) {
  const keyOf = (node) => `${node.nodeName} ${node.dataset?.key}`, unused = new Map();
  for (const node of shown.childNodes) unused.set(keyOf(node), [...(unused.get(keyOf(node)) ?? []), node]);
  const pairs = [...wanted.childNodes].map((node) => [unused.get(keyOf(node))?.shift() ?? node, node]);
  for (const node of [...unused.values()].flat()) node.remove();
  pairs.forEach(([kept, node], at) => {
    if (shown.childNodes[at] !== kept) shown.insertBefore(kept, shown.childNodes[at] ?? null);
    if (kept.isEqualNode(node)) return;
    if (!node.attributes) return void (kept.data = node.data);
    for (const { name } of [...kept.attributes]) if (!node.hasAttribute(name)) kept.removeAttribute(name);
    for (const { name, value } of node.attributes) if (kept.getAttribute(name) !== value) kept.setAttribute(name, value);
    patch(kept, node);
  });
}

// Resolves once the page shows what was true at the call, or later. `held` puts other photos in question.
function refresh(held) {
  asking.held = held ?? asking.held;
  ask();
  return new Promise((resolve) => asking.waiting.push(resolve));
}

async function ask() {
  const number = (asking.latest += 1), regions = all("[data-region]").filter((region) => region.offsetParent || region.closest("dialog"));
  const tags = Object.fromEntries(regions.map((region) => [region.dataset.region, region.tag ?? ""]));
  if (asking.held && "work" in tags) tags.work = "";
  clearTimeout(asking.timer);
  let wait = QUIET_MS;
  try {
    const reply = await call("page/teach/view", asJson({ ...sight, tags, held: asking.held ?? heldPhotos() }));
    if (number !== asking.latest) return;
    for (const region of regions) {
      const { tag, html } = reply.regions[region.dataset.region] ?? {};
      if (tag) patch(Object.assign(region, { tag }), Object.assign(document.createElement("template"), { innerHTML: html }).content);
    }
    if (asking.lost && $("#teach .notice")?.textContent === asking.lost) notify("", $("#teach"));
    if (reply.lesson !== asking.lesson) document.dispatchEvent(new Event("learnt"));
    document.dispatchEvent(new Event("refreshed"));
    Object.assign(asking, { lesson: reply.lesson, lost: "", held: null });
    if (reply.learning || !$("#teach") || all("[data-region]").some((region) => !region.tag && region.offsetParent)) wait = LEARNING_MS;
  } catch (failure) {
    if (number !== asking.latest) return;
    notify((asking.lost = `${failure.message} Nothing that you did before is lost.`), $("#teach"));
    wait = LOST_MS;
  }
  for (const resolve of asking.waiting.splice(0)) resolve();
  asking.timer = setTimeout(() => document.hidden || ask(), wait);
}

function backToTop() {
  if ($("#teach .steps").getBoundingClientRect().top < 0) $("#teach .steps").scrollIntoView();
}

async function show(view, opened = "") {
  Object.assign(sight, { view, opened, count: PAGE });
  await refresh([]);
  $("#teach .work").focus({ preventScroll: true }); // or Enter would press the last button again
  backToTop();
}

Object.assign(ACTIONS, {
  show: (button) => show(button.dataset.view),
  "open-class": (button) => show("class", button.closest("[data-into]").dataset.into),
  more() {
    sight.count += PAGE;
    refresh();
  },
  standing: () => $("#standing").scrollIntoView({ behavior: "smooth" }),
  try: () => openTab("one"),
});

document.addEventListener("visibilitychange", () => document.hidden || ask());
document.addEventListener("click", ({ target }) => target.closest("[role=tab]") && setTimeout(ask, 50));
ask();
