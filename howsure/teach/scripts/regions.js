// Keeps every `[data-region]` on show as the server renders it. `tabState` is all that this browser tab remembers.
const QUIET_MS = 1000, LEARNING_MS = 150, LOST_MS = 3000, PAGE = 60;
const VIEWS = ["classes", "class", "label", "confirm", "check", "history"];
const unique = () => [...crypto.getRandomValues(new Uint8Array(5))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const tabState = { view: "", opened: "", count: PAGE, skipped: [], unticked: [], just_skipped: false, corrections: [], who: unique(), keys: [] };
const polling = { latest: 0, timer: 0, model: 0, lost: "", renewWith: null, waiting: [] };

// A reload is the same person. The record is stored only while the page is away, so a duplicated tab is someone else.
addEventListener("pagehide", () => sessionStorage.setItem("teach", JSON.stringify({ who: tabState.who, keys: tabState.keys })));
addEventListener("pageshow", () => sessionStorage.removeItem("teach"));
Object.assign(tabState, JSON.parse(sessionStorage.getItem("teach")));
sessionStorage.removeItem("teach");

const shownQuestion = () => $("#teach [data-question]");
const heldPhotos = () => all("#teach .work [data-photo], #teach [data-question] .ticks input").map((node) => node.dataset.photo ?? node.value);
// Only the person's own action may replace a question, or move a list that is under their pointer.
const isBeingJudged = () => $("#teach .work :is([data-question=final], [data-steady]:hover)");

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

// Shows what an action has changed, and resolves once it has. A question stays unless `photos` is given: then the next
// one is about those, or if there are none, about what the server picks.
function refresh(photos) {
  polling.renewWith = photos ?? polling.renewWith ?? (shownQuestion() ? null : heldPhotos());
  poll();
  return new Promise((resolve) => polling.waiting.push(resolve));
}

async function poll() {
  const number = (polling.latest += 1);
  const mayChange = (region) => region.dataset.region !== "work" || polling.renewWith || !isBeingJudged();
  const regions = all("[data-region]").filter((region) => (region.offsetParent || region.closest("dialog")) && mayChange(region));
  const tags = Object.fromEntries(regions.map((region) => [region.dataset.region, region.tag ?? ""]));
  if (polling.renewWith && "work" in tags) tags.work = "";
  clearTimeout(polling.timer);
  let wait = QUIET_MS;
  try {
    const reply = await call("page/teach/view", asJson({ ...tabState, tags, held: polling.renewWith ?? heldPhotos() }));
    if (number !== polling.latest) return;
    for (const region of regions.filter(mayChange)) {
      const { tag, html } = reply.regions[region.dataset.region] ?? {};
      if (tag) patch(Object.assign(region, { tag }), Object.assign(document.createElement("template"), { innerHTML: html }).content);
    }
    if (!tabState.view) history.replaceState(history.state, "", `#${reply.view}`);
    Object.assign(tabState, { view: reply.view, keys: reply.keys });
    if (polling.lost && $("#teach .notice .passing")?.textContent === polling.lost) notify("", $("#teach"));
    if (reply.model !== polling.model) document.dispatchEvent(new Event("learnt"));
    document.dispatchEvent(new CustomEvent("refreshed", { detail: reply }));
    Object.assign(polling, { model: reply.model, lost: "" });
    if ("work" in tags) polling.renewWith = null;
    if (reply.learning || !$("#teach") || all("[data-region]").some((region) => !region.tag && region.offsetParent)) wait = LEARNING_MS;
  } catch (failure) {
    if (number !== polling.latest) return;
    notify((polling.lost = `${failure.message} Nothing that you did before is lost.`), $("#teach"));
    wait = LOST_MS;
  }
  for (const resolve of polling.waiting.splice(0)) resolve();
  polling.timer = setTimeout(() => document.hidden || poll(), wait);
}

function backToTop() {
  if ($("#teach .steps")?.getBoundingClientRect().top < 0) $("#teach .steps").scrollIntoView();
}

// The view is kept in the address, as in `#class/mug`, so that Back and a reload work.
function readAddress() {
  const [view, opened = ""] = location.hash.slice(1).split("/");
  Object.assign(tabState, { view: VIEWS.includes(view) ? view : "", opened, count: PAGE });
}

function setAddress(hash, change = "pushState") {
  if (location.hash !== hash) history[change](null, "", hash);
  readAddress();
}

function show(hash) {
  setAddress(hash);
  refresh([]).then(backToTop);
}

Object.assign(ACTIONS, {
  show: (button) => show(`#${button.dataset.view}`),
  "open-class": (button) => show(`#class/${button.closest("[data-into]").dataset.into}`),
  more() {
    tabState.count += PAGE;
    refresh();
  },
  standing: () => $("#standing").scrollIntoView({ behavior: "smooth" }),
  try: () => openTab("one"),
});

addEventListener("hashchange", () => show(location.hash));
document.addEventListener("visibilitychange", () => document.hidden || poll());
document.addEventListener("click", ({ target }) => target.closest("[role=tab]") && setTimeout(poll, 50));
readAddress();
poll();
