"""From a decoded image in any mode to the picture that a viewer shows."""

import io
import math
from functools import lru_cache

import numpy as np
from PIL import ExifTags, Image, ImageCms

# Pictures shrink to no less than this on their short side: ample for display and for most networks.
KEPT_SIDE = 336
UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
DEPTHS = (8, 10, 12, 14, 16, 24, 32)  # instruments store fewer bits than their files have room for
FLOAT_SLACK = 1.1  # resampling overshoots a range a little
NEARLY_WHITE = 240


def as_shown(image: Image.Image, side: int = KEPT_SIDE) -> Image.Image:
    """A new RGB picture with no metadata. `image` is left as it is."""
    image.load()
    profile, turn = image.info.get("icc_profile"), _turn(image)
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        image = _eight_bit_grey(image)
    if image.has_transparency_data:
        image = _opaque(image if image.mode == "RGBA" else image.convert("RGBA"))
    elif image.mode not in ("RGB", "CMYK", "L"):
        image = image.convert("RGB")
    # The second term bounds the long side of a ribbon, whose short side may be a single pixel.
    factor = max(min(image.size) // side, math.ceil(max(image.size) / (24 * side)))
    if turn is not None:
        image = image.transpose(turn)
    if factor > 1:
        image = image.reduce(factor)
    transform = _to_srgb(profile, image.mode) if profile and image.mode != "L" else None
    picture = transform.apply(image) if transform else image.convert("RGB")
    picture.info = {}
    return picture


def _turn(image: Image.Image) -> Image.Transpose | None:
    try:
        return UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # malformed EXIF raises any type, and viewers ignore it
        return None


def _opaque(layer: Image.Image) -> Image.Image:
    """On white, or on black where white would hide it all."""
    picture = Image.new("RGB", layer.size, "white")
    picture.paste(layer, mask=layer)
    if np.min(picture.getextrema()) >= NEARLY_WHITE and layer.getbbox():
        picture.paste("black", (0, 0, *layer.size))
        picture.paste(layer, mask=layer)
    return picture


def _eight_bit_grey(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns a 16-bit picture white."""
    values, tags = np.asarray(image), getattr(image, "tag_v2", {})
    low, high = _range(values)
    if tags.get(ExifTags.Base.BitsPerSample) == (12,):
        low, high = 0, 4095
    if tags.get(ExifTags.Base.PhotometricInterpretation) == 0:  # white is zero
        low, high = high, low
    grey, step = np.empty(values.shape, np.uint8), math.ceil(len(values) / 32)
    for top in range(0, len(values), step):  # in bands, as a float copy of the whole would be large
        scaled = (values[top : top + step].astype(float) - low) * (255 / (high - low))
        grey[top : top + step] = np.nan_to_num(scaled).clip(0, 255).round()
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def _range(values: np.ndarray) -> tuple[float, float]:
    """Black and white: the narrowest usual range that the values fit."""
    floats = values.dtype.kind == "f"
    finite = np.isfinite(values) if floats else True
    low, high = float(values.min(where=finite, initial=0)), float(values.max(where=finite, initial=0))
    slack, tops = (FLOAT_SLACK, [1]) if floats else (1, [])
    for top in tops + [2**bits - 1 for bits in DEPTHS]:
        if low >= (1 - slack) * high and high <= slack * top:
            return 0, top
    reach = 2 ** math.ceil(math.log2(max(-low, high)))  # signed values keep zero in the middle
    return -reach, reach


@lru_cache(maxsize=4)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is broken or not for this mode, which viewers ignore too."""
    try:
        source, target = ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
        return ImageCms.buildTransform(source, target, mode, "RGB", flags=ImageCms.Flags.NOCACHE)
    except (OSError, ImageCms.PyCMSError):
        return None
