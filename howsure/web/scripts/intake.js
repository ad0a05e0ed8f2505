// Every way in: choosing, dropping, pasting and the examples. Photos go to the tab on show, if it is marked `data-takes`,
// through the function that TAKERS has for its id. That is also given the element at which they came in.
const TAKERS = {};
const photoOf = (file, name = file.webkitRelativePath || file.name) => ({ file, name });

// How a file begins in each format that the server reads.
const IMAGE_SIGNATURES = [
  /^\xff\xd8\xff/, // JPEG
  /^\x89PNG/,
  /^RIFF....WEBP/s,
  /^....ftyp(avi[fs]|hei[cmsx]|hev[cmsx]|m[is]f1)/s, // AVIF and HEIC
  /^GIF8[79]a/,
  /^BM.{13}\0\0\0/s,
  /^(II[*+]\0|MM\0[*+])/, // TIFF
  /^P[1-6f]\s+(#.*\s+)*\d+\s+\d/, // PPM and its relatives
  /^(\0\0\0\x0cjP {2}|\xff\x4f\xff\x51)/, // JPEG 2000
];
const NAMED_IN_NOTICE = 20;

const inFolder = ({ name }) => name.includes("/");
const isClutter = ({ name }) => name.split("/").some((part) => part.startsWith(".") || CLUTTER.includes(part.toLowerCase()));

// As on the command line, a file is an image if its name or its content says so.
async function isImage({ name, file }) {
  if (IMAGE_NAME.test(name) || file.type.startsWith("image/")) return true;
  const bytes = await file.slice(0, 512).arrayBuffer().catch(() => []);
  const start = String.fromCharCode(...new Uint8Array(bytes));
  return IMAGE_SIGNATURES.some((signature) => signature.test(start));
}

// Hands photos to a tab. A folder's clutter and documents are passed over, and never leave the device.
async function take(given, from) {
  const shown = shownTab()?.id ?? "one";
  const photos = [];
  const others = [];
  for (const photo of given) {
    if (!inFolder(photo)) photos.push(photo);
    else if (!isClutter(photo)) ((await isImage(photo)) ? photos : others).push(photo);
  }
  const tabName = shown === "one" && photos.length > 1 ? "many" : shown;
  const tab = await openTab(tabName);
  if (!photos.length) return notify("There is no image in that. Choose a photo, or a folder of photos.", tab);
  notify(passedOver(others), tab, { lasting: true });
  TAKERS[tabName](photos, from);
}

// Says which files were passed over, or nothing if none was.
function passedOver(files) {
  if (!files.length) return "";
  const names = files.slice(0, NAMED_IN_NOTICE).map(({ name }) => name);
  if (files.length > names.length) names.push(`and ${files.length - names.length} more`);
  return [`Files that are not images were passed over: ${files.length}.`, ...names].join("\n");
}

// Lists the files in a dropped folder, at any depth.
async function filesUnder(entry) {
  const name = entry.fullPath.slice(1);
  const promised = (start) => new Promise(start);
  if (entry.isFile) return [photoOf(await promised((done, fail) => entry.file(done, fail)).catch(() => new File([], name)), name)];
  const reader = entry.createReader();
  const found = [];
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
