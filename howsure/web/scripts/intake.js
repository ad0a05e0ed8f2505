// Every way in, for both tabs: choosing, dropping, pasting, the camera and the examples.
const inGallery = () => Boolean($("#many")?.offsetParent);
const photoOf = (file, name = file.webkitRelativePath || file.name) => ({ file, name });

function notify(text, tab = $(inGallery() ? "#many" : "#one")) {
  Object.assign($(".notice", tab), { textContent: text, hidden: !text });
}

// Gradio builds a tab only when it is first opened.
async function openTab(name) {
  $(`#${name}-tab-button`)?.click();
  for (let tries = 0; !$(`#${name}`)?.offsetParent && tries < 200; tries += 1) await new Promise((resolve) => setTimeout(resolve, 20));
}

async function take(given) {
  // As on the command line, a folder's clutter and documents are passed over. They never leave the device.
  const inFolder = ({ name }) => name.includes("/");
  const tidy = given.filter((photo) => !inFolder(photo) || !photo.name.split("/").some((part) => part.startsWith(".") || CLUTTER.includes(part.toLowerCase())));
  const photos = tidy.filter((photo) => !inFolder(photo) || IMAGE_NAME.test(photo.name) || photo.file.type.startsWith("image/"));
  const many = inGallery() || photos.length > 1, tab = many ? "many" : "one", others = tidy.length - photos.length;
  await openTab(tab);
  notify(!photos.length ? "There is no image in that. Choose a photo, or a folder of photos." : others ? `Files that are not named as images were passed over: ${others}.` : "", $(`#${tab}`));
  if (many) addToGallery(photos);
  else if (photos.length) showOne(photos[0]);
}

async function filesUnder(entry) {
  const name = entry.fullPath.slice(1), promised = (start) => new Promise(start);
  if (entry.isFile) return [photoOf(await promised((done, fail) => entry.file(done, fail)).catch(() => new File([], name)), name)];
  const reader = entry.createReader(), found = [];
  for (let part; (part = await promised((done, fail) => reader.readEntries(done, fail))).length; ) found.push(...part);
  return (await Promise.all(found.sort((a, b) => a.name.localeCompare(b.name)).map(filesUnder))).flat();
}

async function takeDropped({ items }) {
  const parts = [...items].filter((item) => item.kind === "file").map((item) => {
    const entry = item.webkitGetAsEntry?.();
    return entry?.isDirectory ? filesUnder(entry) : [photoOf(item.getAsFile())];
  });
  await Promise.all(parts).then((found) => take(found.flat()), () => notify("That folder could not be read. Choose its photos instead."));
}

const ACTIONS = {
  stop: stopGallery,
  resume: resumeGallery,
  clear: clearGallery,
  csv: downloadCsv,
  close: (button) => button.closest("dialog").close(),
  filter(button) {
    gallery.kind = button.dataset.kind;
    draw();
  },
  example(button) {
    const bytes = Uint8Array.from(atob($("img", button).src.split(",")[1]), (letter) => letter.charCodeAt(0));
    take([photoOf(new File([bytes], button.dataset.name))]);
  },
  async paste() {
    try {
      const images = (await navigator.clipboard.read()).flatMap((item) => item.types.filter((type) => type.startsWith("image/")).slice(0, 1).map((type) => item.getType(type)));
      if (!images.length) return notify("The clipboard holds no image. Copy one first.");
      take((await Promise.all(images)).map((blob) => photoOf(blob, "pasted image")));
    } catch {
      notify("The browser did not share the clipboard. Press Ctrl+V or ⌘V, or choose the file.");
    }
  },
  async webcam() {
    try {
      const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment", width: { ideal: 1280 } } });
      $("#webcam video").srcObject = stream;
      $("#webcam").onclose = () => stream.getTracks().forEach((track) => track.stop());
      $("#webcam").showModal();
      $("#webcam").scrollIntoView({ block: "nearest" });
    } catch {
      notify("No camera could be opened. It needs your permission, and HTTPS or localhost. You can choose a photo instead.");
    }
  },
  async capture() {
    const video = $("#webcam video"), canvas = Object.assign(document.createElement("canvas"), { width: video.videoWidth, height: video.videoHeight });
    if (!canvas.width) return;
    canvas.getContext("2d").drawImage(video, 0, 0);
    $("#webcam").close();
    take([photoOf(await toBlob(canvas), `camera ${new Date().toLocaleTimeString()}`)]);
  },
};

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-do]"), link = target.closest("[data-route]");
  if (button) ACTIONS[button.dataset.do](button);
  if (link) link.href = route(link.dataset.route);
});
document.addEventListener("change", ({ target }) => {
  if (target.matches("select.rival")) showRival(target);
  if (target.matches("#class-filter")) {
    gallery.label = target.value;
    draw();
  }
  if (target.matches(".intake input") && target.files.length) {
    take([...target.files].map((file) => photoOf(file)));
    target.value = ""; // or the same file could not be chosen twice
  }
});
document.addEventListener("paste", ({ clipboardData: { files } }) => $("#one") && files.length && take([...files].map((file) => photoOf(file))));
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  if ($("#one")) takeDropped(event.dataTransfer);
});
