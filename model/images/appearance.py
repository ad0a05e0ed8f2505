"""From a decoded image in any mode to the picture that a viewer shows."""

import io
import math
from functools import lru_cache

import numpy as np
from PIL import ExifTags, Image, ImageCms

from model.images.deep_grey import declared_white, eight_bit_grey, is_deep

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
NEARLY_WHITE = 240


def as_shown(image: Image.Image, side: int = KEPT_SIDE) -> Image.Image:
    """Return a new picture that is upright, opaque, sRGB and free of metadata. `image` is left as it is."""
    white = declared_white(image) if is_deep(image) else None
    image.load()
    profile = image.info.get("icc_profile")
    turn = _upright_turn(image)
    if is_deep(image):
        image = eight_bit_grey(image, white)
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


def _upright_turn(image: Image.Image) -> Image.Transpose | None:
    try:
        return UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # malformed EXIF raises any type, and viewers ignore it
        return None


def _opaque(layer: Image.Image) -> Image.Image:
    """Lay a transparent picture on white, or on black where white would hide it all."""
    picture = Image.new("RGB", layer.size, "white")
    picture.paste(layer, mask=layer)
    if np.min(picture.getextrema()) >= NEARLY_WHITE and layer.getbbox():
        picture.paste("black", (0, 0, *layer.size))
        picture.paste(layer, mask=layer)
    return picture


@lru_cache(maxsize=4)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Build the conversion to sRGB. Like a viewer, ignore a profile that is broken or not for this mode."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        return ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (OSError, ImageCms.PyCMSError):
        return None
