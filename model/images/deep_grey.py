"""Grey images of more than eight bits, as instruments write them."""

import math
import re

import numpy as np
from PIL import ExifTags, Image

DEPTHS = (8, 10, 12, 14, 16, 24, 32)  # instruments store fewer bits than their files have room for
FLOAT_SLACK = 1.1  # resampling overshoots a range a little
STRAY_SHARE, STRAY_PIXELS = 0.0005, 8  # hot and dead pixels: up to this share of a frame, or this many of a small one
FULL = 2**16 - 1


def is_deep(image: Image.Image) -> bool:
    return image.mode in ("I", "F") or image.mode.startswith("I;16")


def declared_white(image: Image.Image) -> int | None:
    """Return the value of white, if the file states it. Call this before `load`, after which Pillow forgets."""
    tags = getattr(image, "tag_v2", {})
    tiles = getattr(image, "tile", [])
    if tags.get(ExifTags.Base.BitsPerSample) == (12,):
        return 4095
    if image.mode.startswith("I;16") and 0 < (most := np.max(tags.get(ExifTags.Base.MaxSampleValue, 0))) < FULL:
        return next(2**bits - 1 for bits in DEPTHS if most < 2**bits)
    if image.format == "PPM" and image.mode == "I" and tiles and tiles[0].codec_name != "raw":
        return FULL  # Pillow scales from the declared maximum
    if image.format == "PNG" and (file := getattr(image, "fp", None)):
        file.seek(0)
        if declared := re.search(rb"\0\0\0\x01sBIT([\x08-\x0f])", file.read(min(tiles[0].offset, 2**16))):
            # PNG has such samples shifted up to fill 16 bits, but not every camera does so.
            bits = ord(declared[1])
            values = np.asarray(image)
            shifted = np.mean(values % 2 ** (16 - bits) <= (values >> bits) + 1) > 0.99
            return FULL if shifted else 2**bits - 1
    return None


def eight_bit_grey(image: Image.Image, white: int | None) -> Image.Image:
    """Scale a deep image to eight bits. Pillow's own conversion clips at 255, which turns a 16-bit picture white."""
    values = np.asarray(image)
    low, high = (0, white) if white else _range(values)
    if getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0:  # white is zero
        low, high = high, low
    grey = np.empty(values.shape, np.uint8)
    step = math.ceil(len(values) / 32)
    for top in range(0, len(values), step):  # in bands, as a float copy of the whole would be large
        scaled = (values[top : top + step].astype(float) - low) * (255 / (high - low))
        grey[top : top + step] = np.nan_to_num(scaled).clip(0, 255).round()
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def _range(values: np.ndarray) -> tuple[float, float]:
    """Return the values of black and white: the narrowest usual range that all but a few stray values fit."""
    floats = values.dtype.kind == "f"
    counted = values[np.isfinite(values)] if floats else values.flatten()
    if not counted.size:
        return 0, 1
    stray = max(int(STRAY_SHARE * counted.size), min(STRAY_PIXELS, counted.size // 100))
    counted.partition([stray, -1 - stray])
    low, high = min(0.0, float(counted[stray])), max(0.0, float(counted[-1 - stray]))
    slack, tops = (FLOAT_SLACK, [1]) if floats else (1, [])
    for top in tops + [2**bits - 1 for bits in DEPTHS]:
        if low >= (1 - slack) * high and high <= slack * top:
            return 0, top
    reach = 2 ** math.ceil(math.log2(max(-low, high)))  # signed values keep zero in the middle
    return -reach, reach
