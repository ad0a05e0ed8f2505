// Every way in: choosing, dropping, pasting and the examples. Photos go to the tab on show, if it is marked `data-takes`,
// through the function that TAKERS has for its id. That is also given the element at which they came in.
const TAKERS = {};
const photoOf = (file, name = file.webkitRelativePath || file.name) => ({ file, name });

async function take(given, from) {
  // As on the command line, a folder's clutter and documents are passed over. They never leave the device.
  const inFolder = ({ name }) => name.includes("/");
  const tidy = given.filter((photo) => !inFolder(photo) || !photo.name.split("/").some((part) => part.startsWith(".") || CLUTTER.includes(part.toLowerCase())));
  const photos = tidy.filter((photo) => !inFolder(photo) || IMAGE_NAME.test(photo.name) || photo.file.type.startsWith("image/"));
  const shown = shownTab()?.id ?? "one", name = shown === "one" && photos.length > 1 ? "many" : shown, others = tidy.length - photos.length;
  const tab = await openTab(name);
  notify(!photos.length ? "There is no image in that. Choose a photo, or a folder of photos." : others ? `Files that are not named as images were passed over: ${others}.` : "", tab);
  if (photos.length) TAKERS[name](photos, from);
}

async function filesUnder(entry) {
  const name = entry.fullPath.slice(1), promised = (start) => new Promise(start);
  if (entry.isFile) return [photoOf(await promised((done, fail) => entry.file(done, fail)).catch(() => new File([], name)), name)];
  const reader = entry.createReader(), found = [];
  for (let part; (part = await promised((done, fail) => reader.readEntries(done, fail))).length; ) found.push(...part);
  return (await Promise.all(found.sort((a, b) => a.name.localeCompare(b.name)).map(filesUnder))).flat();
}

async function takeDropped({ dataTransfer: { items }, target }) {
  const parts = [...items].filter((item) => item.kind === "file").map((item) => {
    const entry = item.webkitGetAsEntry?.();
    return entry?.isDirectory ? filesUnder(entry) : [photoOf(item.getAsFile())];
  });
  await Promise.all(parts).then((found) => take(found.flat(), target), () => notify("That folder could not be read. Choose its photos instead."));
}

Object.assign(ACTIONS, {
  example: (button) => take([photoOf(dataBlob($("img", button).src), button.dataset.name)]),
  async paste() {
    try {
      const images = (await navigator.clipboard.read()).flatMap((item) => item.types.filter((type) => type.startsWith("image/")).slice(0, 1).map((type) => item.getType(type)));
      if (!images.length) return notify("The clipboard holds no image. Copy one first.");
      take((await Promise.all(images)).map((blob) => photoOf(blob, "pasted image")));
    } catch {
      notify("The browser did not share the clipboard. Press Ctrl+V or ⌘V, or choose the file.");
    }
  },
});

document.addEventListener("change", ({ target }) => {
  if (!target.matches(".intake input[type=file]") || !target.files.length) return;
  take([...target.files].map((file) => photoOf(file)), target);
  target.value = ""; // or the same file could not be chosen twice
});
document.addEventListener("paste", ({ clipboardData: { files } }) => files.length && take([...files].map((file) => photoOf(file))));

// Of what is dragged within the page, only an example is a photo to answer.
let dragged = null;
document.addEventListener("dragstart", ({ target }) => { dragged = target; });
document.addEventListener("dragend", () => { dragged = null; });
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  if (dragged?.isConnected) dragged.closest?.("[data-do=example]")?.click();
  else takeDropped(event);
});
