// What every part of the page shares. A button names its action in `data-do`, and each file adds its own to ACTIONS.
const $ = (selector, within = document) => within.querySelector(selector);
const element = (tag, className, textContent) => Object.assign(document.createElement(tag), { className, textContent });
const route = (path) => `${location.origin}${location.pathname.replace(/\/?$/, "/")}${path}`;
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const shownTab = () => [...document.querySelectorAll("[data-takes]")].find((tab) => tab.offsetParent);
const ACTIONS = { close: (button) => button.closest("dialog").close() };

// Shows a message in the `.notice` of a tab or dialog. The next message or click replaces it, unless it is `lasting`:
// such a message stays, below any newer ones, until the notice is closed.
function notify(text, within = shownTab(), { lasting = false } = {}) {
  if (!within) return;
  const notice = $(".notice", within);
  if (!notice.firstChild) notice.append(element("span", "messages", ""), noticeCloser(notice));
  const messages = $(".messages", notice);
  for (const old of [...messages.children]) if (old.matches(".passing") || old.textContent === text) old.remove();
  if (text) messages.prepend(element("span", lasting ? "lasting" : "passing", text));
  notice.hidden = !messages.firstChild;
}

function noticeCloser(notice) {
  const closer = Object.assign(element("button", "closer", ""), { type: "button", title: "Dismiss" });
  closer.onclick = () => {
    $(".messages", notice).replaceChildren();
    notice.hidden = true;
  };
  closer.setAttribute("aria-label", "Dismiss");
  return closer;
}

// Writes text only if it differs, since a screen reader repeats a live region whenever it is written to.
function setText(node, text) {
  if (node.textContent !== String(text)) node.textContent = text;
}

// A dialog adds an entry to the history, so that the browser's Back closes it. If it is closed another way, the entry
// stays for the next dialog, and Back skips it.
let dialogEntryUrl = null;

function openDialog(dialog) {
  if (!history.state?.dialog) history.pushState({ dialog: true }, "");
  dialogEntryUrl = location.href;
  if (!dialog.open) dialog.showModal();
  dialog.scrollIntoView({ block: "nearest" }); // a frame on another site may be far taller than the screen
}

addEventListener("popstate", ({ state }) => {
  const wentBackFromEntry = !state?.dialog && dialogEntryUrl === location.href;
  dialogEntryUrl = state?.dialog ? location.href : null;
  const open = document.querySelectorAll("dialog[open]");
  for (const dialog of open) dialog.close();
  if (wentBackFromEntry && !open.length) history.back();
});

// Opens a tab and resolves to its element, which Gradio builds only when it is first opened.
async function openTab(name) {
  $(`#${name}-tab-button`)?.click();
  for (let tries = 0; !$(`#${name}`)?.offsetParent && tries < 200; tries += 1) await pause(20);
  return $(`#${name}`);
}

let lastPressed = null;
document.addEventListener("click", ({ target, detail }) => {
  const button = target.closest("[data-do]");
  const link = target.closest("[data-route]");
  if (link) link.href = route(link.dataset.route);
  // The second half of a double click was not aimed at whatever the first half has put under the pointer.
  if (detail > 1 && button !== lastPressed) return;
  lastPressed = button;
  if (!button) return;
  notify(""); // it was about the action before
  ACTIONS[button.dataset.do](button);
});
