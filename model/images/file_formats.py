"""Which formats are read, and the true cause where a file is not."""

import re
import struct
from typing import BinaryIO

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "BMP", "TIFF", "PPM", "JPEG2000")
FORMAT_NAMES = "JPEG, PNG, WebP, AVIF, HEIC, GIF, BMP, TIFF, PPM, PGM or JPEG 2000"
# A file with one of these is taken for an image, so one that cannot be read is named and not passed over.
SUFFIX = re.compile(
    r"\.(jp[eg]|jpeg|jfif|png|webp|avif|hei[cf]|hif|gif|bmp|tiff?|p[bgnp]m|jp[2fx]|j2[ck]"
    r"|svg|jxl|dng|cr[23w]|nef|nrw|arw|orf|raf|rw2|pef|srw|psd|tga|exr|hdr|dcm|qoi|pcx)\Z",
    re.IGNORECASE,
)
DAMAGED = "the image is truncated or damaged"
UNSUPPORTED = {
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "camera raw": rb"II\*\0....CR|IIR[OS]|MMOR|IIU\0|FUJIFILMCCD-RAW|....ftypcrx |II\x1a\0\0\0HEAPCCDR",
    "Photoshop's format": rb"8BPS",
    "a high-dynamic-range format": rb"v/1\x01|#\?RADIANCE",
    "DICOM": rb".{128}DICM",
    "QOI": rb"qoif",
    "this kind of AVIF or HEIC": rb"....ftyp(avi[fs]|hei[cxms]|m[is]f1)",
}
KNOWN = rb"\xff\xd8|\x89PNG|GIF8|RIFF....WEBP|\0\0\0\x0cjP  |\xff\x4f\xff\x51"


def is_truncated_heif(file: BinaryIO, length: int) -> bool:
    """Say whether an AVIF or HEIC declares more than it holds. Its decoder would paint the rest green."""
    file.seek(0)
    if file.read(8)[4:] != b"ftyp":
        return False
    start = 0
    for _ in range(64):  # the picture is among the first few
        file.seek(start)
        size, kind, long_size = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
        start += long_size if size == 1 else size
        if start >= length or not size:
            return start > length and kind in (b"ftyp", b"meta", b"mdat")  # phones append trailers that are no boxes
    return False


def why_unidentified(content: bytes) -> str:
    """Explain to a user why Pillow did not recognise a file."""
    head = content[:2048]
    if b"<svg" in head.lower() and b"<html" not in head.lower():
        return "SVG is unsupported, as a drawing with no pixels; save it as PNG first"
    for name, signature in UNSUPPORTED.items():
        if re.match(signature, head, re.DOTALL):
            return f"{name} is unsupported; save the picture as JPEG or PNG"
    if re.match(rb"II[*+]\0|MM\0[*+]", head) and _has_tiff_directory(content):
        return "this kind of TIFF (raw, float colour, many bands or the like) is unsupported; save it as JPEG or PNG"
    if re.match(KNOWN + rb"|II[*+]\0|MM\0[*+]", head, re.DOTALL):
        return DAMAGED
    return f"not an image in a known format ({FORMAT_NAMES})"


def _has_tiff_directory(content: bytes) -> bool:
    order = "<" if content.startswith(b"II") else ">"
    pointer, count, entry = ("8xQ", "Q", 20) if b"+" in content[2:4] else ("4xI", "H", 12)
    try:
        (start,) = struct.unpack_from(order + pointer, content)
        (entries,) = struct.unpack_from(order + count, content, start)
    except (struct.error, OverflowError):
        return False
    return bool(entries and start + entries * entry < len(content))
