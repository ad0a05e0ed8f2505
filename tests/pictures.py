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


def encoded(picture, kind="PNG", **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()
