"""Made-up parts for inspection: a mottled plate with two studs, and the flaws that it can have."""

import numpy as np
from PIL import Image

SIDE = 64
FLAW = slice(16, 32), slice(32, 48)  # where a stain lies: one patch of the tiny backbone
STAINS = {"rust": (230, 60, 20), "blue": (20, 40, 230), "mould": (30, 220, 60)}


def part(seed, flaw=None):
    """Draw a good part, or one with a stain, or one whose stud is `missing` or `misplaced`."""
    generator = np.random.default_rng(seed)
    mottle = Image.fromarray(generator.integers(108, 132, (16, 16), dtype=np.uint8))
    pixels = np.array(mottle.resize((SIDE, SIDE), Image.Resampling.BICUBIC).convert("RGB"))
    pixels[:16, :16] = 245
    if flaw != "missing":
        left = 16 if flaw == "misplaced" else 48
        pixels[48:, left : left + 16] = 245
    if flaw in STAINS:
        pixels[FLAW] = STAINS[flaw]
    return Image.fromarray(pixels)


def part_folders(root, counts, first_seed=0):
    """Fill a folder for each class. Every class but `good` is named after its flaw."""
    for number, (name, count) in enumerate(counts.items()):
        (root / name).mkdir(parents=True, exist_ok=True)
        for seed in range(first_seed + 1000 * number, first_seed + 1000 * number + count):
            part(seed, name).save(root / name / f"{seed}.png")
    return root
