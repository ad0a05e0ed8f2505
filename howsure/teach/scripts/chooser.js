// Asks for a class. Resolves to `{home}`, `{typed}` or `{byFolder}`, or to null if the person cancels.
let answerChooser = null;

function chooseClass(question, { pile = false, byFolder = "" } = {}) {
  const dialog = $("#chooser");
  answerChooser?.(null);
  setText($("h2", dialog), question);
  $(".by-folder", dialog).innerHTML = byFolder;
  $("form", dialog).reset();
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

ACTIONS.choose = ({ dataset }) => chosen("byFolder" in dataset ? { byFolder: true } : { home: dataset.home });
FORMS.choose = (typed) => chosen({ typed });
