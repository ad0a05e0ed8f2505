"""A folder of independent photos, remade in the shapes that real folders have. No file's name tells its subject."""

import random
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageEnhance, ImageOps

from model.images.finding import find_images
from model.images.reader import read_image


def _moved(picture: Image.Image, draw: random.Random, strength: float) -> Image.Image:
    """Turn, crop and relight a picture: at full strength, by up to 15 degrees, a quarter and a quarter."""
    turned = picture.rotate(15 * strength * draw.uniform(-1, 1), Image.Resampling.BICUBIC)
    width, height = picture.size
    left, top, right, bottom = (draw.uniform(0, strength / 8) for _ in range(4))
    box = left * width, top * height, (1 - right) * width, (1 - bottom) * height
    cropped = turned.resize(picture.size, Image.Resampling.BICUBIC, box)
    return ImageEnhance.Brightness(cropped).enhance(1 + strength * draw.uniform(-0.25, 0.25))


def _augmented(picture: Image.Image, draw: random.Random) -> Image.Image:
    return _moved(ImageOps.mirror(picture) if draw.random() < 0.5 else picture, draw, 1)


class Shape(NamedTuple):
    """How a folder is remade: so many photos, each in so many changed versions."""

    photos: int  # of a class
    each: int
    change: Callable[[Image.Image, random.Random], Image.Image]


SHAPES = {
    "augmented": Shape(15, 3, _augmented),
    "bursts": Shape(5, 8, lambda picture, draw: _moved(picture, draw, 0.6)),
    "three": Shape(3, 1, lambda picture, _: picture),
}


def remake(train: Path, shape: Shape, out: Path) -> Path:
    """Write the class folders of `train` to `out` in another shape."""
    draw = random.Random(0)
    for folder in sorted(train.iterdir()):
        (out / folder.name).mkdir(parents=True)
        for found in draw.sample(sorted(file.path for file in find_images(folder)), shape.photos):
            for _ in range(shape.each):
                changed = shape.change(read_image(found), draw)
                changed.save(out / folder.name / f"{draw.getrandbits(48):x}.jpg", quality=92)
    return out
