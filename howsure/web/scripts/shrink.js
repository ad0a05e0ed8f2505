// A photo as it is sent: small, upright and without its metadata. Whatever the browser might read differently from
// the server's reader goes as it is.
const SENT_SIDE = Math.max(672, 2 * MODEL_SIDE), LOSSLESS_SIDE = 336, MAX_SHRUNK_PIXELS = 120e6;

function jpegFacts(bytes) {
  const view = new DataView(bytes.buffer), facts = { tagged: false };
  for (let at = 2; (at = bytes.indexOf(0xff, at)) >= 0 && at + 1 < bytes.length; ) {
    const marker = bytes[at + 1];
    if (marker === 0xd9) return facts.colours === 3 || facts.colours === 1 ? facts : null;
    if (marker < 0xc0 || marker === 0xff || (marker >= 0xd0 && marker <= 0xd8)) { at += 1; continue; }
    if (marker <= 0xc2) Object.assign(facts, { height: view.getUint16(at + 5), width: view.getUint16(at + 7), colours: bytes[at + 9] });
    facts.tagged ||= marker === 0xe1 || marker === 0xed; // EXIF, XMP or IPTC
    at += 2 + view.getUint16(at + 2);
  }
  return null; // cut short
}

function pngFacts(bytes) {
  const view = new DataView(bytes.buffer), chunks = new Set();
  for (let at = 8; at + 12 <= bytes.length; at += 12 + view.getUint32(at)) chunks.add(String.fromCharCode(...bytes.subarray(at + 4, at + 8)));
  const ownGamma = ["gAMA", "cHRM", "cICP"].some((name) => chunks.has(name)) && !chunks.has("sRGB") && !chunks.has("iCCP");
  if (bytes[24] !== 8 || ownGamma || chunks.has("acTL") || !chunks.has("IEND")) return null;
  return { width: view.getUint32(16), height: view.getUint32(20), tagged: chunks.has("eXIf"), mayBeClear: true };
}

// Against fingerprinting, some browsers give noise for whatever is read from a canvas. Others nudge it by a level, which is harmless.
function canvasReadsBack() {
  const known = new ImageData(Uint8ClampedArray.from({ length: 256 }, (_, at) => (at % 4 === 3 ? 255 : at)), 8);
  try {
    const pen = document.createElement("canvas").getContext("2d");
    pen.putImageData(known, 0, 0);
    return pen.getImageData(0, 0, 8, 8).data.every((value, at) => Math.abs(value - known.data[at]) <= 3);
  } catch {
    return false;
  }
}

// The picture on a canvas, with at most `side` pixels on its short side.
function drawn(picture, width, height, side, canvas = document.createElement("canvas")) {
  const scale = Math.min(1, side / Math.min(width, height));
  const pen = Object.assign(canvas, { width: Math.round(width * scale), height: Math.round(height * scale) }).getContext("2d");
  pen.imageSmoothingQuality = "high";
  pen.drawImage(picture, 0, 0, canvas.width, canvas.height);
  return canvas;
}

const dataBlob = (url) => new Blob([Uint8Array.from(atob(url.split(",")[1]), (letter) => letter.charCodeAt(0))], { type: url.slice(5, url.indexOf(";")) });
// `toBlob` waits for the page to be idle, which a page with a running camera seldom is.
const encoded = (canvas, type) => dataBlob(canvas.toDataURL(type, 0.92));

async function shrunk(file, facts) {
  if ((Math.min(facts.width, facts.height) <= SENT_SIDE && !facts.tagged) || !canvasReadsBack()) return file;
  const bitmap = await createImageBitmap(file, { imageOrientation: "from-image" });
  const canvas = drawn(bitmap, bitmap.width, bitmap.height, SENT_SIDE), { width, height } = canvas;
  bitmap.close();
  const clear = facts.mayBeClear && canvas.getContext("2d").getImageData(0, 0, width, height).data.some((value, at) => at % 4 === 3 && value < 250);
  return clear ? file : encoded(canvas, Math.min(width, height) <= LOSSLESS_SIDE ? "image/png" : "image/jpeg");
}

// `blob` is what to send, and `showable` whether the browser shows the file as the server reads it.
async function prepare(file) {
  try {
    const bytes = new Uint8Array(file.size > 4 * MAX_BYTES ? 0 : await file.arrayBuffer());
    const facts = bytes[0] === 0xff && bytes[1] === 0xd8 ? jpegFacts(bytes) : bytes[0] === 0x89 && bytes[1] === 0x50 ? pngFacts(bytes) : null;
    if (facts && facts.width * facts.height <= MAX_SHRUNK_PIXELS) return { blob: await shrunk(file, facts), showable: true };
  } catch {} // the server says what is wrong with it
  return { blob: file, showable: false };
}

// Only the latest is kept: a photo on show is sent again for each rival, and thousands would fill a phone's memory.
let lastPrepared = {};
function prepared({ file }) {
  if (lastPrepared.file !== file) lastPrepared = { file, result: prepare(file) };
  return lastPrepared.result;
}
