"""Pictures and folders of them, made on the spot."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

EXAMPLES = Path(__file__).parent.parent / "howsure" / "examples"
CAT, COFFEE, ROCKET = (EXAMPLES / f"{name}.jpg" for name in ("cat", "coffee", "rocket"))
COLOURS = [(220, 40, 40), (40, 200, 40), (40, 40, 220), (220, 220, 40)]


def blot(kind, seed, side=32):
    """Grey clouds with a square in its class's colour. No two are near-copies."""
    generator = np.random.default_rng([kind, seed])
    clouds = Image.fromarray(generator.integers(30, 220, (12, 12), dtype=np.uint8))
    pixels = np.array(clouds.resize((side, side), Image.Resampling.BICUBIC).convert("RGB"))
    top, left = generator.integers(side // 2, size=2)
    pixels[top : top + side // 2, left : left + side // 2] = COLOURS[kind % len(COLOURS)]
    return Image.fromarray(pixels)


def class_folders(root, counts, first_seed=0, side=32):
    for kind, (name, count) in enumerate(counts.items()):
        (root / name).mkdir(parents=True, exist_ok=True)
        for seed in range(first_seed, first_seed + count):
            blot(kind, seed, side).save(root / name / f"{seed}.png")
    return root


def bursts(root, counts, frames, first_seed=0, kinds=None):
    """Each class has so many scenes, and each scene that many frames, between which the camera moves a little."""
    for kind, (name, count) in enumerate(counts.items()):
        (root / name).mkdir(parents=True, exist_ok=True)
        for seed in range(first_seed + 1000 * kind, first_seed + 1000 * kind + count):
            scene = np.asarray(blot(kind if kinds is None else kinds, seed, 80))
            for frame in range(frames):
                top, left = 2 * (frame % 3), 2 * (frame // 3)
                Image.fromarray(scene[top : top + 64, left : left + 64]).save(root / name / f"{seed}-{frame}.png")
    return root


def encoded(picture, kind="PNG", **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()
