"""The low frequencies of a picture, whose signs describe its layout and survive resizing and compression."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SIDE = 32
FREQUENCIES = 12  # along each axis
BIT_BYTES = FREQUENCIES**2 // 8
# The first rows of the orthonormal discrete cosine transform.
BASIS = np.cos(np.pi / SIDE * np.outer(np.arange(FREQUENCIES), np.arange(SIDE) + 0.5)) * np.sqrt(2 / SIDE)
BASIS[0] /= np.sqrt(2)


def shrunk(picture: Image.Image) -> Image.Image:
    """Shrink a picture to the square that is hashed."""
    return picture.resize((SIDE, SIDE), Image.Resampling.BICUBIC)


def low_frequencies(small: Image.Image) -> NDArray[np.float64]:
    """Compute the (FREQUENCIES, FREQUENCIES) lowest cosine coefficients of a shrunk picture, in grey."""
    return BASIS @ np.asarray(small.convert("L")) @ BASIS.T


def hash_bits(coefficients: NDArray[np.float64]) -> NDArray[np.uint8]:
    """Pack, for each row of flattened coefficients, one bit for whether each is at least the median."""
    median = np.sort(coefficients)[..., [FREQUENCIES**2 // 2]]
    return np.packbits(coefficients >= median, axis=-1)
