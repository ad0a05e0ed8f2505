"""Damaged JPEG and PNG files. One is read if its pixels are all there, and refused if it lacks a part of them."""

import re
import struct
import zlib
from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image, ImageChops

MAX_MISSING = 0.03  # of a JPEG's area
BLOCK = 18  # pixels that one lost byte can spoil each way: a coding unit, and the colour that bleeds from it
END = b"\xff\xd9"
# Nonsense, with every restart marker in it so that a decoder takes it wherever the data stopped.
FILLER = b"".join(bytes(range(7, 255, 3)) * 4 + bytes([0xFF, 0xD0 + restart]) for restart in range(8))
MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
MAX_PARTS = 100_000  # segments or chunks, which bounds the time spent on a file of nothing else

Decoder = Callable[[bytes], Image.Image]


def mended(content: bytes, decode: Decoder) -> Image.Image | None:
    """Decode a damaged file without its damaged parts. Return None if a real part of the picture is missing."""
    if content.startswith(b"\x89PNG"):
        return decode(content[:8] + b"".join(_needed_chunks(content)) + b"\0\0\0\0IEND\xaeB`\x82")
    if content.startswith(b"\xff\xd8") and (scans := _through_last_scan(content)):
        picture = decode(scans + END)
        return picture if _differ_little(picture, decode(scans + FILLER + END)) else None
    return None


def may_be_cut(jpeg: Image.Image) -> bool:
    """Look for signs that a JPEG's data ended early. It then decodes with no error, but blurred or with a grey end."""
    corner = np.atleast_1d(np.asarray(jpeg.getpixel((jpeg.width - 1, jpeg.height - 1))))
    return "progressive" in jpeg.info or bool((abs(corner - 128) <= 1).all())


def is_cut(jpeg: bytes, progressive: bool, decode: Decoder) -> bool:
    """Say whether more data before the end marker would change a real part of the picture."""
    if progressive and _through_last_scan(jpeg):  # at worst it lacks the finest detail
        return False
    scans = jpeg[: jpeg.rfind(END)]
    return not _differ_little(decode(scans + END), decode(scans + FILLER + END))


def _needed_chunks(png: bytes) -> Iterator[bytes]:
    """Yield the chunks that hold a PNG's pixels, and the intact ones that affect how it looks."""
    start = 8
    for _ in range(MAX_PARTS):
        if start + 12 > len(png):
            return
        length, kind = struct.unpack_from(">I4s", png, start)
        chunk = png[start : start + length + 12]
        start += length + 12
        intact = zlib.crc32(chunk[4:-4]).to_bytes(4) == chunk[-4:]
        if kind in (b"IHDR", b"PLTE", b"IDAT") or (intact and kind in (b"tRNS", b"iCCP", b"eXIf")):
            yield chunk


def _through_last_scan(jpeg: bytes) -> bytes | None:
    """Cut a JPEG after its last scan. Return None unless each colour component's last scan has begun."""
    start = 2
    components = 0
    finished = set[int]()
    for _ in range(MAX_PARTS):
        marker = MARKER.search(jpeg, start)
        if 0 < components <= len(finished):
            return jpeg[: marker.start()] if marker else jpeg.removesuffix(b"\xff")
        if not marker or marker[0] == END:
            break
        start = marker.end() + int.from_bytes(jpeg[marker.end() : marker.end() + 2])
        body = jpeg[marker.end() + 2 : start]
        if marker[0][1] in (0xC0, 0xC1, 0xC2):  # the frame's header
            components = body[5]
        elif marker[0][1] == 0xDA and body[-2] == 63 and not body[-1] & 0x0F:  # a scan of the last bits
            finished.update(body[1:-3:2])
    return None


def _differ_little(first: Image.Image, second: Image.Image) -> bool:
    """Say whether little is missing, from two decodings with different endings. They differ where data is missing."""
    box = ImageChops.difference(first, second).getbbox()
    if not box:
        return True
    left, top, right, bottom = box
    width, height = first.size
    # The picture may have been turned upright since, so the lost corner is the nearest one.
    across, down = min(width - left, right), min(height - top, bottom)
    if min(across, down) <= BLOCK:
        missing = across * down
    else:  # whole rows of blocks are lost
        missing = down * width if right - left >= bottom - top else across * height
    return missing <= max(MAX_MISSING * width * height, BLOCK**2)
