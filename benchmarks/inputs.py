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
    """Enlarged, with a camera's grain, so that the file is as large as a real one."""
    grain = np.random.default_rng(seed).integers(-8, 9, (size[1], size[0], 1), dtype=np.int16)
    pixels, file = np.asarray(picture.convert("RGB").resize(size)) + grain, io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=88)
    return file.getvalue()


def photo(size: tuple[int, int], seed: int = 0) -> bytes:
    """Each seed shows another part of an example."""
    examples = sorted((ROOT / "howsure" / "examples").glob("*.jpg"))
    left, top = np.random.default_rng(seed).integers(120, size=2).tolist()
    return grainy_jpeg(Image.open(examples[seed % len(examples)]).crop((left, top, left + 240, top + 180)), size, seed)


def photo_folder(folder: Path, size: tuple[int, int], count: int) -> list[Path]:
    folder.mkdir(parents=True)
    contents, files = [photo(size, seed) for seed in range(min(count, 12))], []
    for number in range(count):
        files.append(folder / f"{number}.jpg")
        files[-1].write_bytes(contents[number % len(contents)])
    return files


def pretrained_bundle(folder: Path, name: str = "flowers") -> Path:
    howsure.train(real_data() / "few" / name / "train", folder / name)
    return folder / name
