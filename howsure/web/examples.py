"""The photos that the page offers. Each is encoded anew, so none of its metadata is published."""

import io
import sys
from collections import defaultdict
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from model.bundle.schema import Metadata
from model.errors import UnreadableImage, UserError
from model.images.finding import find_images
from model.images.reader import read_image
from model.text import printable

BUILT_IN = Path(__file__).parents[1] / "examples"
BUILT_IN_CLASSES = {"airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"}
MAX_EXAMPLES = 12
SIDE = 560


class Example(NamedTuple):
    name: str
    jpeg: bytes


def built_in_examples(metadata: Metadata) -> list[Example]:
    """Return our own photos for a model of CIFAR-10's classes, and none for any other."""
    files = sorted(BUILT_IN.glob("*.jpg")) if set(metadata.classes) == BUILT_IN_CLASSES else []
    return [Example(file.stem, file.read_bytes()) for file in files]


def read_examples(folder: str) -> list[Example]:
    """Read and shrink the owner's example photos. Sub-folders take turns, so a folder of classes shows several."""
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise UserError(f"--examples takes a folder, and {folder} is not one")
    by_folder = defaultdict(list)
    for found in find_images(root):
        by_folder[Path(found.path).parent].append(Path(found.path))
    examples: list[Example] = []
    for file in (file for turn in zip_longest(*by_folder.values()) for file in turn if file):
        if len(examples) == MAX_EXAMPLES:
            print(f"{printable(folder)}: only the first {MAX_EXAMPLES} examples are used", file=sys.stderr)
            break
        try:
            picture = read_image(file)
        except UnreadableImage as error:
            print(printable(f"{file}: {error}; left out"), file=sys.stderr)
            continue
        picture.thumbnail((SIDE, SIDE))
        encoded = io.BytesIO()
        picture.save(encoded, "JPEG", quality=92, subsampling=0 if max(picture.size) < SIDE else 2)
        examples.append(Example(str(len(examples) + 1), encoded.getvalue()))
    if not examples:
        raise UserError(f"no readable images in {folder}")
    return examples
