// One of a list of photos, whole, beside its answer. Buttons, arrow keys and swipes go through the list.
const SWIPE_PIXELS = 50;
const viewer = { photos: [], at: 0, touch: null };

// Opens the viewer on `photos[at]`. `onClose` is given the photo that was last on show.
function openViewer(photos, at, onClose) {
  Object.assign(viewer, { photos, at });
  $("#opened").onclose = () => {
    if ($("#opened").open) return;
    takeOver($("#opened .view"), null);
    $("#opened .full").replaceChildren();
    onClose(photos[viewer.at]);
    viewer.photos = [];
  };
  openDialog($("#opened"));
  turnViewer(0);
}

// Shows the photo that is `step` places on, if there is one.
function turnViewer(step) {
  const { photos } = viewer;
  const dialog = $("#opened");
  const photo = photos[viewer.at + step];
  if (!photo) return;
  viewer.at += step;
  $("h3 bdi", dialog).textContent = photo.name;
  $(".place", dialog).textContent = `${viewer.at + 1} of ${photos.length}`;
  // A button that is really disabled would drop the focus, and with it the keys.
  $("[data-do=previous]").setAttribute("aria-disabled", viewer.at === 0);
  $("[data-do=next]").setAttribute("aria-disabled", viewer.at === photos.length - 1);
  if ($(".full", dialog).contains(document.activeElement)) $("[data-do=next]").focus();
  $(".view", dialog).scrollTop = 0;
  showPhoto($(".view", dialog), photo, (verdict) => setText($(".spoken", dialog), `${photo.name}. ${$("h2", verdict).textContent}`));
}

Object.assign(ACTIONS, { previous: () => turnViewer(-1), next: () => turnViewer(1) });

document.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const meantOtherwise = event.altKey || event.metaKey || event.target.matches("select, input:not([type=checkbox])");
  if (step && $("#opened")?.open && !meantOtherwise) turnViewer(step);
});
document.addEventListener("touchstart", ({ target, touches }) => {
  const zoomed = visualViewport.scale > 1.05; // then a finger moves the picture
  viewer.touch = touches.length === 1 && !zoomed && target.closest("#opened") ? touches[0] : null;
});
document.addEventListener("touchend", ({ changedTouches: [end] }) => {
  if (!viewer.touch) return;
  const across = end.clientX - viewer.touch.clientX;
  const down = end.clientY - viewer.touch.clientY;
  if (Math.abs(across) > Math.max(SWIPE_PIXELS, 2 * Math.abs(down))) turnViewer(across < 0 ? 1 : -1);
});
