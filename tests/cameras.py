"""Made-up photos from fixed cameras."""

import numpy as np
from PIL import Image, ImageDraw

SIZE = (192, 144)
RED, GREEN, BLUE = (200, 40, 40), (40, 130, 40), (40, 40, 220)  # the first two are about equally bright


def room(seed):
    clouds = np.random.default_rng(seed).integers(50, 190, size=(12, 12, 3), dtype=np.uint8)
    return Image.fromarray(clouds).resize(SIZE, Image.Resampling.BICUBIC)


def frame(seed, colour, *, camera=0, radius=6, moves=0, light=0.15):
    """Photograph a disc in a room, with sensor noise. The disc's place and the light vary by `moves` and `light`."""
    generator = np.random.default_rng([seed, camera, *colour])
    picture = room(camera)
    ImageDraw.Draw(picture).circle(tuple(generator.uniform(-moves, moves, 2) + np.array([100, 70])), radius, colour)
    lit = np.asarray(picture) * generator.uniform(1 - light, 1 + light) + generator.normal(0, 3, (*SIZE[::-1], 1))
    return Image.fromarray(lit.clip(0, 255).astype(np.uint8))


def shoot(folder, count, colour, *, first_seed=0, **options):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in range(first_seed, first_seed + count):
        frame(seed, colour, **options).save(folder / f"{options.get('camera', 0)}-{seed}.jpg", quality=85)


# Ways to save a copy of a picture.
COPIES = {
    "halved": lambda picture, path: picture.reduce(2).save(path, quality=85),
    "compressed": lambda picture, path: picture.save(path, quality=45),
    "saved again": lambda picture, path: picture.save(path, quality=85),
    "mirrored": lambda picture, path: picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(path, quality=85),
    "turned": lambda picture, path: picture.transpose(Image.Transpose.ROTATE_90).save(path, quality=85),
}
