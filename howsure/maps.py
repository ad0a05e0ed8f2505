"""Drawing a model's map, for the page and for `predict --maps`."""

import io
import os
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from howsure.sorting import safe_name
from model.atomic import write_under_free_name
from model.bundle.schema import Metadata

FOR_TOP = (0, 114, 255)
FOR_RIVAL = (255, 128, 0)
FOR_FLAW = (255, 0, 170)  # few parts are magenta
MAX_OPACITY = 0.7
FULL_FLAW = 5  # how far past the threshold a place is drawn in full colour, in standard deviations of good parts


def two_colour_map(margin: NDArray[np.float32]) -> Image.Image:
    """Colour the evidence for two classes. They share one scale, so a rival with little in its favour shows little."""
    strength = np.abs(margin) / max(np.abs(margin).max(), 1e-9)
    colours = np.where(margin[..., None] >= 0, FOR_TOP, FOR_RIVAL)
    return Image.fromarray(np.dstack([colours, 255 * MAX_OPACITY * strength]).astype(np.uint8))


def flaw_map(excess: NDArray[np.float32]) -> Image.Image:
    """Colour the places that are past an inspection model's threshold. The scale is the same for every photo."""
    strength = np.clip(np.nan_to_num(excess) / FULL_FLAW, 0, 1)
    colours = np.broadcast_to(FOR_FLAW, (*excess.shape, 3))
    return Image.fromarray(np.dstack([colours, 255 * MAX_OPACITY * strength]).astype(np.uint8))


def photo_with_map(picture: Image.Image, values: NDArray[np.float32], metadata: Metadata) -> Image.Image:
    """Draw the map that `Classifier.explain` gave over its photo."""
    if metadata.calibration.inspection:
        layer = flaw_map(values)
    else:
        layer = two_colour_map(values)
        picture = picture.convert("L")  # the photo's own colours would be taken for the map's
    layer = layer.resize(picture.size, Image.Resampling.BICUBIC)
    return Image.alpha_composite(picture.convert("RGBA"), layer).convert("RGB")


class MapWriter:
    """Writes a picture for each photo into folders that mirror those of the photos. It overwrites nothing."""

    def __init__(self, root: Path, photos: Sequence[str]) -> None:
        root.mkdir(parents=True, exist_ok=True)
        self.root = root
        levels = zip(*map(_folders_of, photos), strict=False)
        self._shared_folders = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))

    def write(self, photo: str, picture: Image.Image) -> None:
        """Save `picture` as a JPEG under the name of `photo`."""
        folder = self.root.joinpath(*map(safe_name, _folders_of(photo)[self._shared_folders :]))
        folder.mkdir(parents=True, exist_ok=True)
        encoded = io.BytesIO()
        picture.save(encoded, "JPEG", quality=90)
        write_under_free_name(folder / f"{safe_name(Path(photo).stem)}.jpg", encoded.getvalue())


def _folders_of(photo: str) -> tuple[str, ...]:
    return Path(os.path.abspath(photo)).parent.parts
