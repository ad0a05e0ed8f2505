"""The one way from a file to a picture: upright, sRGB, opaque and of moderate size, as a viewer shows it."""

import io
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import BinaryIO

import numpy as np
import pillow_heif
from PIL import Image, PngImagePlugin, UnidentifiedImageError

from model.errors import OversizedImage, UnreadableImage
from model.images.appearance import KEPT_SIDE, as_shown
from model.images.file_formats import DAMAGED, FORMATS, is_truncated_heif, why_unidentified
from model.images.mending import is_cut, may_be_cut, mended

MAX_BYTES = 50_000_000
MAX_PIXELS = 250_000_000
TOO_MANY_BYTES = f"the file is over the limit of {MAX_BYTES // 10**6} MB"
TOO_MANY_PIXELS = f"the image is over the limit of {MAX_PIXELS // 10**6} megapixels"
# A decode costs up to 12 bytes a declared pixel, so those past this size take turns.
LARGE_PIXELS = 25_000_000
_large_decode = threading.Lock()

ImageInput = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO | Image.Image | np.ndarray

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
# Pillow refuses at twice this number, wherever a format declares a size, and only warns below that.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
PngImagePlugin.MAX_TEXT_CHUNK = 16 * 2**20  # it bounds a colour profile too
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")  # remarks on odd metadata


def read_image(source: ImageInput, side: int = KEPT_SIDE) -> Image.Image:
    """Decode an image by its content, whatever its name, or raise `UnreadableImage` with the cause.

    A large picture shrinks, but its short side stays at least `side`, and at least `KEPT_SIDE`.
    """
    side = max(side, KEPT_SIDE)
    if isinstance(source, str | os.PathLike):
        with opened(source) as file:
            return _read(file, side)
    if isinstance(source, bytes | bytearray | memoryview):
        return _read(io.BytesIO(source), side)
    if isinstance(source, np.ndarray):
        return as_shown(_from_array(source), side)
    if isinstance(source, Image.Image):
        try:
            return as_shown(source, side)
        except OSError as error:
            raise UnreadableImage(DAMAGED) from error
    if isinstance(source, io.TextIOBase):
        raise TypeError("the file is open as text; open it with 'rb'")
    if not hasattr(source, "read"):
        hint = "; give several to predict_many" if isinstance(source, list | tuple) else ""
        kinds = "a path, bytes, an open file, a PIL image or an RGB array"
        raise TypeError(f"an image is {kinds}, not {type(source).__name__}{hint}")
    return _read(source if source.seekable() else io.BytesIO(source.read(MAX_BYTES + 1)), side)


def _from_array(values: np.ndarray) -> Image.Image:
    if values.dtype != np.uint8 or not values.size or values.ndim < 2 or values.shape[2:] not in ((), (3,), (4,)):
        raise UnreadableImage(f"an array must be uint8 of height x width x 3, not {values.dtype} of {values.shape}")
    return Image.fromarray(values)


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a regular file, or raise `UnreadableImage` with the cause. This never waits on a pipe."""
    try:
        if not os.path.isfile(path) and os.path.exists(path):
            raise UnreadableImage("not a regular file")
        with open(path, "rb") as file:
            yield file
    except OSError as error:
        raise UnreadableImage(str(error.strerror).lower()) from error


def _read(file: BinaryIO, side: int) -> Image.Image:
    """Check a file against the limits and decode it. If that fails, try to mend it."""
    length = file.seek(0, os.SEEK_END)
    if length == 0:
        raise UnreadableImage("the file is empty")
    if length > MAX_BYTES:
        raise OversizedImage(TOO_MANY_BYTES)
    if is_truncated_heif(file, length):
        raise UnreadableImage(DAMAGED)

    def decode(content: bytes) -> Image.Image:
        return _decode(Image.open(io.BytesIO(content), formats=FORMATS), side)

    try:
        image = Image.open(file, formats=FORMATS)
        shown = _decode(image, side)
        if image.format in ("JPEG", "MPO") and may_be_cut(image):
            file.seek(0)
            if is_cut(file.read(), "progressive" in image.info, decode):
                raise UnreadableImage(DAMAGED)
        return shown
    except UnreadableImage:
        raise
    except Image.DecompressionBombError as error:
        raise OversizedImage(TOO_MANY_PIXELS) from error
    except Exception as error:  # decoders raise most of the built-in types on a damaged file
        unidentified = isinstance(error, UnidentifiedImageError)
    file.seek(0)
    content = file.read()
    try:
        picture = mended(content, decode)
    except Exception:
        picture = None
    if picture is None:
        raise UnreadableImage(why_unidentified(content) if unidentified else DAMAGED)
    return picture


def _decode(image: Image.Image, side: int) -> Image.Image:
    """Decode an opened image. `info["encoding"]` of the result says how the file was saved."""
    encoding = repr((image.format, image.size, getattr(image, "quantization", None)))
    with _large_decode if image.width * image.height > LARGE_PIXELS else nullcontext():
        image.draft(None, (side, side))  # JPEG decodes at a half, a quarter or an eighth of the size
        picture = as_shown(image, side)
    picture.info["encoding"] = encoding
    return picture
