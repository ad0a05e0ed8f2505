"""Segmentation masks that lie among their photos. A model would learn them, and be right about them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from model.images.appearance import KEPT_SIDE
from training.data.decoding import Identity
from training.data.entries import Entry
from training.data.sources import File

MAX_MASK_DETAIL, MIN_PHOTO_DETAIL = 0.1, 0.2  # apart, so that of two drawings neither is the other's photo
MASK_FOLDER = re.compile(r"(?i)mask|segment|ground.?truth|annotation|^(gt|labels?)$")
PHOTO_WORDS = frozenset({"img", "image", "photo"})


def masks_among(images: Sequence[tuple[Entry, Identity]]) -> dict[int, File]:
    """The photo of each image that is a few flat levels and has a photo's name and size."""
    flat = [number for number, (_, found) in enumerate(images) if found.detail <= MAX_MASK_DETAIL]
    photos, masks = defaultdict(list), {}
    for entry, found in images if flat else ():
        if found.detail >= MIN_PHOTO_DETAIL:
            for label in (entry.label, None):
                photos[entry.split, label, _tokens(entry)].append((entry, found))
    for number in flat:
        entry, found = images[number]
        # In another class it is a drawing that happens to have the same number.
        label = None if MASK_FOLDER.search(entry.label) else entry.label
        namesakes = (photo for name in _within(_tokens(entry)) for photo in photos.get((entry.split, label, name), ()))
        if photo := next((other for other, its in namesakes if _same_size(found, its)), None):
            masks[number] = photo.file
    return masks


def _tokens(entry: Entry) -> tuple[str, ...]:
    tokens = re.findall(r"[^\W\d_]+|\d+", PurePosixPath(entry.file.parts[-1]).stem.casefold())
    return tuple(token for token in tokens if token not in PHOTO_WORDS)


def _within(tokens: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """The name, and what is left of it without a word such as `mask` at one end. A bare number makes another name."""
    yield tokens
    for cut in range(1, len(tokens)):
        if tokens[cut].isalpha():
            yield tokens[:cut]
        if tokens[cut - 1].isalpha():
            yield tokens[cut:]


def _same_size(one: Identity, other: Identity) -> bool:
    """Large pictures shrink as they are read, each format by its own steps, so only their shapes can be compared."""
    if min(one.width, one.height, other.width, other.height) < KEPT_SIDE:
        return (one.width, one.height) == (other.width, other.height)
    return abs(one.width * other.height / (one.height * other.width) - 1) < 0.01
