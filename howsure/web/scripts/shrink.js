// A photo as it is sent: small, upright and without its metadata. Whatever the browser might read differently from
// the server's reader goes as it is.
const SENT_SIDE = 672, LOSSLESS_SIDE = 336, MAX_SHRUNK_PIXELS = 120e6;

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

function toBlob(canvas) {
  const type = Math.min(canvas.width, canvas.height) <= LOSSLESS_SIDE ? "image/png" : "image/jpeg";
  return new Promise((resolve) => canvas.toBlob(resolve, type, 0.92));
}

async function shrunk(file) {
  if (file.size > 4 * MAX_BYTES) return file;
  try {
    const bytes = new Uint8Array(await file.arrayBuffer());
    const facts = bytes[0] === 0xff && bytes[1] === 0xd8 ? jpegFacts(bytes) : bytes[0] === 0x89 && bytes[1] === 0x50 ? pngFacts(bytes) : null;
    const scale = facts && Math.min(1, SENT_SIDE / Math.min(facts.width, facts.height));
    if (!facts || (scale === 1 && !facts.tagged) || facts.width * facts.height > MAX_SHRUNK_PIXELS) return file;
    const bitmap = await createImageBitmap(file, { imageOrientation: "from-image" });
    const canvas = Object.assign(document.createElement("canvas"), { width: Math.round(bitmap.width * scale), height: Math.round(bitmap.height * scale) });
    const pen = canvas.getContext("2d");
    pen.imageSmoothingQuality = "high";
    pen.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
    bitmap.close();
    const clear = facts.mayBeClear && pen.getImageData(0, 0, canvas.width, canvas.height).data.some((value, at) => at % 4 === 3 && value < 250);
    return (!clear && (await toBlob(canvas))) || file;
  } catch {
    return file;
  }
}
