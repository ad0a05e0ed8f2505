"""What the benchmarks run on."""

import io
import os
from pathlib import Path

import numpy as np
from PIL import Image

import howsure
from benchmarks.apps import ROOT

PHONE = (4000, 3000)


def real_data() -> Path:
    if not (folder := os.environ.get("HOWSURE_TEST_DATA")):
        raise SystemExit("this benchmark needs HOWSURE_TEST_DATA; see docs/development.md")
    return Path(folder)


def grainy_jpeg(picture: Image.Image, size: tuple[int, int], seed: int) -> bytes:
    """Enlarge a picture and add a camera's grain, so that its JPEG is as large as a real one."""
    grain = np.random.default_rng(seed).integers(-8, 9, (size[1], size[0], 1), dtype=np.int16)
    pixels = np.asarray(picture.convert("RGB").resize(size)) + grain
    file = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=88)
    return file.getvalue()


def photo(size: tuple[int, int], seed: int = 0) -> bytes:
    """Make a JPEG of the given size. Each seed shows another part of an example photo."""
    examples = sorted((ROOT / "howsure" / "examples").glob("*.jpg"))
    left, top = np.random.default_rng(seed).integers(120, size=2).tolist()
    return grainy_jpeg(Image.open(examples[seed % len(examples)]).crop((left, top, left + 240, top + 180)), size, seed)


def photo_folder(folder: Path, size: tuple[int, int], count: int) -> list[Path]:
    """Fill a new folder with `count` files, which repeat at most twelve photos."""
    folder.mkdir(parents=True)
    contents = [photo(size, seed) for seed in range(min(count, 12))]
    files = [folder / f"{number}.jpg" for number in range(count)]
    for number, file in enumerate(files):
        file.write_bytes(contents[number % len(contents)])
    return files


def pretrained_bundle(folder: Path, name: str = "flowers") -> Path:
    """Train a model on one of the small real sets, and return its folder."""
    howsure.train(real_data() / "few" / name / "train", folder / name)
    return folder / name
