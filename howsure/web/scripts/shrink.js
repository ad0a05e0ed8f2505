// A photo as it is sent: small, upright and without its metadata. Whatever the browser might read differently from
// the server's reader goes as it is.
const SENT_SIDE = Math.max(672, 2 * MODEL_SIDE);
const LOSSLESS_SIDE = 336; // a picture this small is sent as PNG
const MAX_SHRUNK_PIXELS = 120e6;
const CANVAS_NOISE = 3; // levels by which some browsers nudge what is read from a canvas, against fingerprinting
// Nonsense for a JPEG decoder, with every restart marker in it, so that it is taken wherever the real data stopped.
const NONSENSE = Array.from({ length: 332 }, (_, at) => 7 + 3 * (at % 83));
const JPEG_FILLER = [0, 1, 2, 3, 4, 5, 6, 7].flatMap((restart) => [...NONSENSE, 0xff, 0xd0 + restart]);

// Reads a JPEG's size, whether it has metadata, and where its end marker is. Returns null if only the server should read it.
function jpegFacts(bytes) {
  const view = new DataView(bytes.buffer);
  const facts = { hasMetadata: false };
  const finished = new Set(); // the colour components whose last scan has begun
  for (let at = 2; (at = bytes.indexOf(0xff, at)) >= 0 && at + 1 < bytes.length; ) {
    const marker = bytes[at + 1];
    if (marker === 0xd9) return [1, 3].includes(facts.colours) && finished.size === facts.colours ? { ...facts, endMarker: at } : null;
    if (marker < 0xc0 || marker === 0xff || (marker >= 0xd0 && marker <= 0xd8)) { at += 1; continue; }
    const next = at + 2 + view.getUint16(at + 2);
    if (marker <= 0xc2) Object.assign(facts, { height: view.getUint16(at + 5), width: view.getUint16(at + 7), colours: bytes[at + 9], progressive: marker === 0xc2 });
    facts.hasMetadata ||= marker === 0xe1 || marker === 0xed; // EXIF, XMP or IPTC
    const isLastScan = marker === 0xda && (!facts.progressive || (bytes[next - 2] === 63 && (bytes[next - 1] & 0x0f) === 0));
    if (isLastScan) for (let component = at + 5; component < next - 3; component += 2) finished.add(bytes[component]);
    at = next;
  }
  return null; // it has no end marker
}

// Reads a PNG's size and whether it has metadata. Returns null if only the server should read it.
function pngFacts(bytes) {
  const view = new DataView(bytes.buffer);
  const chunks = new Set();
  for (let at = 8; at + 12 <= bytes.length; at += 12 + view.getUint32(at)) chunks.add(String.fromCharCode(...bytes.subarray(at + 4, at + 8)));
  const ownGamma = ["gAMA", "cHRM", "cICP"].some((name) => chunks.has(name)) && !chunks.has("sRGB") && !chunks.has("iCCP");
  if (bytes[24] !== 8 || ownGamma || chunks.has("acTL") || !chunks.has("IEND")) return null;
  return { width: view.getUint32(16), height: view.getUint32(20), hasMetadata: chunks.has("eXIf") };
}

// Checks that a canvas gives back what was drawn. Against fingerprinting, some browsers give only noise.
function canvasReadsBack() {
  const known = new ImageData(Uint8ClampedArray.from({ length: 256 }, (_, at) => (at % 4 === 3 ? 255 : at)), 8);
  try {
    const pen = document.createElement("canvas").getContext("2d");
    pen.putImageData(known, 0, 0);
    return areAlike(pen.getImageData(0, 0, 8, 8).data, known.data);
  } catch {
    return false;
  }
}

const areAlike = (values, others) => values.every((value, at) => Math.abs(value - others[at]) <= CANVAS_NOISE);
const pixelsOf = (canvas, x = 0, y = 0, width = canvas.width, height = canvas.height) => canvas.getContext("2d").getImageData(x, y, width, height).data;

// Draws a picture on a canvas, with at most `side` pixels on its short side.
function drawn(picture, width, height, side, canvas = document.createElement("canvas")) {
  const scale = Math.min(1, side / Math.min(width, height));
  const pen = Object.assign(canvas, { width: Math.round(width * scale), height: Math.round(height * scale) }).getContext("2d");
  // Plain smoothing reads only the four nearest pixels, so a step of more than a half would skip the others and alias.
  const source = scale < 0.5 && !("imageSmoothingQuality" in pen) ? drawn(picture, width, height, 2 * side) : picture;
  pen.imageSmoothingQuality = "high";
  pen.drawImage(source, 0, 0, canvas.width, canvas.height);
  return canvas;
}

// Decodes a file, and draws it upright at the size that is sent.
async function decodeToCanvas(file) {
  const bitmap = await createImageBitmap(file, { imageOrientation: "from-image" });
  const canvas = drawn(bitmap, bitmap.width, bitmap.height, SENT_SIDE);
  bitmap.close();
  return canvas;
}

// A browser decodes a JPEG whose data stops before its end marker, and paints the rest grey. So if a corner has no
// colour, this tries what the server's reader tries: more data before the marker changes only a picture that was cut.
async function isCutJpeg(file, endMarker, canvas) {
  const corners = [0, canvas.width - 1].flatMap((x) => [0, canvas.height - 1].map((y) => pixelsOf(canvas, x, y, 1, 1)));
  if (!corners.some(([red, green, blue]) => areAlike([red, blue], [green, green]))) return false;
  const filled = new Blob([file.slice(0, endMarker), new Uint8Array([...JPEG_FILLER, 0xff, 0xd9])]);
  return !areAlike(pixelsOf(canvas), pixelsOf(await decodeToCanvas(filled)));
}

const dataBlob = (url) => new Blob([Uint8Array.from(atob(url.split(",")[1]), (letter) => letter.charCodeAt(0))], { type: url.slice(5, url.indexOf(";")) });
// Encodes a canvas at once. `toBlob` waits for the page to be idle, which a page with a running camera seldom is.
const encoded = (canvas, type) => dataBlob(canvas.toDataURL(type, 0.92));

// Resolves to the shrunk photo, or to the file itself if shrinking would gain nothing, or would hide transparency or damage.
async function shrunk(file, facts) {
  if ((Math.min(facts.width, facts.height) <= SENT_SIDE && !facts.hasMetadata) || !canvasReadsBack()) return file;
  const canvas = await decodeToCanvas(file);
  const needsServer = facts.endMarker
    ? await isCutJpeg(file, facts.endMarker, canvas)
    : pixelsOf(canvas).some((value, at) => at % 4 === 3 && value < 250);
  return needsServer ? file : encoded(canvas, Math.min(canvas.width, canvas.height) <= LOSSLESS_SIDE ? "image/png" : "image/jpeg");
}

// Resolves to `blob`, which is what to send, and `showable`, which is whether the browser shows the file as the server reads it.
async function prepare(file) {
  try {
    const bytes = new Uint8Array(file.size > 4 * MAX_BYTES ? 0 : await file.arrayBuffer());
    const facts = bytes[0] === 0xff && bytes[1] === 0xd8 ? jpegFacts(bytes) : bytes[0] === 0x89 && bytes[1] === 0x50 ? pngFacts(bytes) : null;
    if (facts && facts.width * facts.height <= MAX_SHRUNK_PIXELS) return { blob: await shrunk(file, facts), showable: true };
  } catch {} // the server says what is wrong with it
  return { blob: file, showable: false };
}

// Prepares a photo, and keeps only the latest: one on show is sent again for each rival, and thousands would fill a phone's memory.
let lastPrepared = {};
function prepared({ file }) {
  if (lastPrepared.file !== file) lastPrepared = { file, result: prepare(file) };
  return lastPrepared.result;
}
