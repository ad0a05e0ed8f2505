"""From a picture to the small square that the network sees."""

import math
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field

from model.record import Record

Pixels = NDArray[np.uint8]  # (side, side, 3), or a stack of those


class Preprocessing(Record):
    size: int = Field(ge=8, le=518)
    views: Literal[1, 2, 6]
    # The part that is kept has the picture's aspect ratio to this power: 0 is a centre square, 1 the whole picture.
    squash: float = Field(default=0.5, ge=0, le=1)

    def box(self, width: int, height: int) -> tuple[float, float, float, float]:
        """Return the part of a picture that the network sees: left, top, right, bottom."""
        short = min(width, height)
        kept_width, kept_height = (min(side, short * math.pow(side / short, self.squash)) for side in (width, height))
        left, top = (width - kept_width) / 2, (height - kept_height) / 2
        return left, top, width - left, height - top

    def pixels(self, picture: Image.Image) -> Pixels:
        """Crop and resize a picture for the network."""
        return np.asarray(picture.resize((self.size, self.size), Image.Resampling.BICUBIC, self.box(*picture.size)))
