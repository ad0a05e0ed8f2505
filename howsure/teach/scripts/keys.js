// A key presses the button that names it.
const focusWork = () => $("#teach .work").focus({ preventScroll: true });

document.addEventListener("keydown", (event) => {
  const { key, target, ctrlKey, metaKey, altKey } = event;
  const name = { backspace: "delete" }[key?.toLowerCase()] ?? key?.toLowerCase();
  const meantOtherwise = target.matches(name === "enter" ? "button, a, input:not([type=checkbox])" : "input:not([type=checkbox], [type=file])");
  if (meantOtherwise || altKey || ((ctrlKey || metaKey) && name !== "z") || $("dialog[open]") || shownTab()?.id !== "teach") return;
  const button = all("#teach [aria-keyshortcuts]").find((found) => found.getAttribute("aria-keyshortcuts").toLowerCase() === name);
  if (!button?.offsetParent) return;
  event.preventDefault();
  if (!event.repeat) button.click();
});

// A button that was clicked gives up the focus, or Enter would press it again instead of doing what the screen says.
// One that was reached by keyboard keeps it, unless it opens a view.
document.addEventListener("click", ({ target, detail }) => {
  const button = target.closest("#teach button[type=button], #teach-tab-button");
  if (button && (detail || button.dataset.view)) focusWork();
}, true);
