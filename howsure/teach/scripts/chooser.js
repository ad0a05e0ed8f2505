// The dialogs that ask for a class, and that ask whether a typed name was meant as it is.
let answerChooser = null;

// Resolves to `{home}`, `{typed}` or `{byFolder}`, or to null if the person cancels.
function chooseClass(question, { pile = false, byFolder = "" } = {}) {
  const dialog = $("#chooser");
  answerChooser?.(null);
  setText($("h2", dialog), question);
  $(".by-folder", dialog).innerHTML = byFolder;
  $("form", dialog).reset();
  notify("", dialog);
  dialog.classList.toggle("for-a-class", !pile);
  dialog.onclose = () => dialog.open || answerChooser(null);
  openDialog(dialog);
  if (matchMedia("(hover: hover)").matches) $("input", dialog).focus(); // a phone's keyboard would hide the classes
  return new Promise((resolve) => { answerChooser = resolve; });
}

function chosen(choice) {
  answerChooser(choice);
  $("#chooser").close();
}

// Shows a button for each `[words, value]`, and resolves to the value that is picked, or to null.
function chooseAmong(question, options) {
  const dialog = $("#either");
  let picked = null;
  setText($("h2", dialog), question);
  $(".intake", dialog).replaceChildren(...options.map(([words, value]) => Object.assign(element("button", "button", words), {
    onclick() {
      picked = value;
      dialog.close();
    },
  })));
  openDialog(dialog);
  return new Promise((resolve) => { dialog.onclose = () => resolve(picked); });
}

// Resolves to `{typed}` for a new class, to `{home, name}` for one that exists, or to null. It fails if no class can have
// that name. `opened` is the class that is being renamed, if any.
async function checkName(typed, opened = "") {
  const found = await call("page/teach/check-name", asJson({ typed, opened }));
  if (!found) return { typed };
  const { home, name, same } = found;
  if (same && !opened) return { home, name };
  const existing = [opened ? `Merge this class into '${name}'` : `Use '${name}'`, { home, name }];
  const asTyped = [opened ? `Rename it to '${typed}'` : `Make a new class '${typed}'`, { typed }];
  return chooseAmong(`There is already a class '${name}'.`, same ? [existing] : [existing, asTyped]);
}

ACTIONS.choose = ({ dataset, textContent }) => chosen("byFolder" in dataset ? { byFolder: true } : { home: dataset.home, name: textContent.trim() });
FORMS.choose = (typed) => checkName(typed).then((choice) => choice && chosen(choice), (failure) => notify(failure.message, $("#chooser")));
