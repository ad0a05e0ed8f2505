// The password form: alone on the page for a newcomer, and in a dialog when a sign-in lapses, so that no result is lost.
const SIGN_IN_REFUSALS = {
  400: "That is not the password.",
  401: "The password is right, but the browser did not keep its cookie. Allow cookies, or open this page in a tab of its own.",
  429: "There have been too many wrong passwords, so this one was not checked. Wait a minute, then try again.",
};
let signingIn = null;
let signIns = 0;

// Asks for the password, and resolves to whether the visitor signed in. All calls that are waiting share one dialog.
function signIn() {
  return (signingIn ??= new Promise((resolve) => {
    const dialog = Object.assign($("#sign-in"), { returnValue: "" });
    dialog.onclose = () => {
      signingIn = null;
      resolve(dialog.returnValue === "signed in");
    };
    notify("", dialog);
    openDialog(dialog);
  }));
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  const dialog = form.closest("dialog");
  if (!form.matches(".sign-in")) return;
  event.preventDefault();
  notify("", form);
  const reply = await fetch(route("login"), { method: "POST", body: new FormData(form) })
    .then((accepted) => (accepted.ok ? fetch(route("config")) : accepted))
    .catch(() => ({}));
  if (!reply.ok) return notify(SIGN_IN_REFUSALS[reply.status] ?? "The server could not be reached. Try again in a moment.", form);
  form.reset();
  signIns += 1;
  if (dialog) dialog.close("signed in");
  else location.reload();
});
