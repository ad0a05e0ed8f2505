"""The one way from a file to a picture: upright, sRGB, opaque and of moderate size, as a viewer shows it."""

import io
import math
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pillow_heif
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from model.errors import OversizedImage, UnreadableImage

MAX_BYTES = 50_000_000
MAX_PIXELS = 250_000_000
TOO_MANY_BYTES = f"the file is over the limit of {MAX_BYTES // 10**6} MB"
TOO_MANY_PIXELS = f"the image is over the limit of {MAX_PIXELS // 10**6} megapixels"
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "BMP", "TIFF")
FORMAT_NAMES = "JPEG, PNG, WebP, AVIF, HEIC, GIF, BMP or TIFF"
SUFFIXES = frozenset(".jpg .jpeg .jpe .jfif .png .webp .avif .heic .heif .hif .gif .bmp .tif .tiff".split())  # noqa: SIM905
# Pictures shrink to no less than this on their short side: ample for the largest network input and for display.
KEPT_SIDE = 336
# A decode costs up to 12 bytes a pixel, so those past this size take turns.
LARGE_PIXELS = 25_000_000
_large_decode = threading.Lock()

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
# Pillow refuses at twice this figure, wherever a format declares a size, and only warns below that.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")  # remarks on odd metadata


def read_image(source: Path | BinaryIO) -> Image.Image:
    """Decode a file by its content, whatever its name. Raises `UnreadableImage` with the cause."""
    if not isinstance(source, Path):
        return _read(source)
    try:
        if source.exists() and not source.is_file():
            raise UnreadableImage("not a regular file")
        with source.open("rb") as file:
            return _read(file)
    except OSError as error:
        raise UnreadableImage(str(error.strerror).lower()) from error


def _read(file: BinaryIO) -> Image.Image:
    length = file.seek(0, os.SEEK_END)
    if length == 0:
        raise UnreadableImage("the file is empty")
    if length > MAX_BYTES:
        raise OversizedImage(TOO_MANY_BYTES)
    file.seek(0)
    head = file.read(2048)
    file.seek(0)
    try:
        image = Image.open(file, formats=FORMATS)
        image.draft(None, (KEPT_SIDE, KEPT_SIDE))  # JPEG decodes at a half, a quarter or an eighth of the size
        with _large_decode if image.width * image.height > LARGE_PIXELS else nullcontext():
            return _as_shown(image)
    except Image.DecompressionBombError as error:
        raise OversizedImage(TOO_MANY_PIXELS) from error
    except UnidentifiedImageError as error:
        raise UnreadableImage(_why_unidentified(head)) from error
    except Exception as error:  # decoders raise most of the built-in types on a damaged file
        raise UnreadableImage("the image is truncated or damaged") from error


def _why_unidentified(head: bytes) -> str:
    if b"<svg" in head.lower() and b"<html" not in head.lower():
        return "SVG is a drawing with no pixels; save it as PNG first"
    brand = head[4:12] in (b"ftypavif", b"ftypheic", b"ftypheix", b"ftypmif1") or head[8:12] == b"WEBP"
    if brand or head.startswith((b"\xff\xd8", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")):
        return "the image is truncated or damaged"
    return f"not an image in a known format ({FORMAT_NAMES})"


def _as_shown(image: Image.Image) -> Image.Image:
    image.load()
    profile = image.info.get("icc_profile")
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        image = _eight_bit_grey(image)
    if image.has_transparency_data:
        layer = image if image.mode == "RGBA" else image.convert("RGBA")
        image = Image.new("RGB", layer.size, "white")
        image.paste(layer, mask=layer)
    elif image.mode not in ("RGB", "CMYK", "L"):
        image = image.convert("RGB")
    # The second term bounds the long side of a ribbon, whose short side may be a single pixel.
    factor = max(min(image.size) // KEPT_SIDE, math.ceil(max(image.size) / (24 * KEPT_SIDE)))
    if factor > 1:
        image = image.reduce(factor)
    transform = _to_srgb(profile, image.mode) if profile and image.mode != "L" else None
    picture = transform.apply(image) if transform else image.convert("RGB")
    picture.info = {}
    return picture


def _eight_bit_grey(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns a 16-bit picture white."""
    values = np.asarray(image)
    full_scale = 65535
    if image.mode in ("I", "F"):  # these declare no range, so take the usual one that the values fit
        full_scale = next((top for top in (1, 255, 65535) if np.nanmax(values) <= top), 2**31 - 1)
    grey = np.empty(values.shape, np.uint8)
    for rows in _bands(len(values)):
        grey[rows] = np.nan_to_num(values[rows] * (255 / full_scale)).clip(0, 255).round()
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def _bands(height: int) -> Iterator[slice]:
    step = math.ceil(height / 32)
    return (slice(top, top + step) for top in range(0, height, step))


@lru_cache(maxsize=4)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is broken or not for this mode, which viewers ignore too."""
    try:
        source, target = ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
        return ImageCms.buildTransform(source, target, mode, "RGB", flags=ImageCms.Flags.NOCACHE)
    except (OSError, ImageCms.PyCMSError):
        return None
