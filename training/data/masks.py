"""Finding segmentation masks that lie among their photos. A model would learn them, and be right about them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from model.images.appearance import KEPT_SIDE
from model.images.preprocessing import Preprocessing
from model.text import listed
from training.data.decoding import Identity, identify
from training.data.labels.names import Parts
from training.data.sources import Entry, File
from training.progress import Progress

# The gap between these two keeps one drawing from being taken for the photo of another.
MAX_MASK_DETAIL = 0.1
MIN_PHOTO_DETAIL = 0.2
MASK_FOLDER = re.compile(r"(?i)mask|segment|ground.?truth|annotation|^(gt|labels?)$")
PHOTO_WORDS = frozenset({"img", "image", "photo"})
SAMPLED = 8  # images of a folder that may hold only masks


def masks_among(images: Sequence[tuple[Entry, Identity]]) -> dict[int, File]:
    """Map the place of each mask to its photo. A mask is a few flat levels, with a photo's name and size."""
    flat = [number for number, (_, found) in enumerate(images) if found.detail <= MAX_MASK_DETAIL]
    photos = defaultdict(list)
    for entry, found in images if flat else ():
        if found.detail >= MIN_PHOTO_DETAIL:
            for label in (entry.label, None):
                photos[entry.split, label, _tokens(entry.file)].append((entry, found))
    masks = {}
    for number in flat:
        entry, found = images[number]
        # In another class it is a drawing that happens to have the same number.
        label = None if MASK_FOLDER.search(entry.label) else entry.label
        namesakes = (photo for name in _photo_names(entry.file) for photo in photos.get((entry.split, label, name), ()))
        if photo := next((other for other, its in namesakes if _same_size(found, its)), None):
            masks[number] = photo.file
    return masks


def mask_folders(files: Sequence[File]) -> Iterator[Parts]:
    """Yield the folders that are named for masks and, by a sample of their images, hold nothing else."""
    named = {name for name in {name for file in files for name in file.parts[:-1]} if MASK_FOLDER.search(name)}
    members = defaultdict(list)
    by_name = defaultdict(list)
    for file in files if named else ():
        by_name[_tokens(file)].append(file)
        for depth in (depth for depth, name in enumerate(file.parts[:-1], 1) if name in named):
            members[file.parts[:depth]].append(file)
    for folder, inside in members.items():
        sample = inside[:: 1 + len(inside) // SAMPLED]
        namesakes = (other for file in sample for name in _photo_names(file) for other in by_name[name][:SAMPLED])
        photos = [file for file in namesakes if file.parts[: len(folder)] != folder]
        found = identify(sample + photos, Preprocessing(size=32, views=1), Progress()) if photos else []
        if found and all(isinstance(its, Identity) and its.detail <= MAX_MASK_DETAIL for its in found[: len(sample)]):
            entries = [
                Entry(file, "train", "masks" if k < len(sample) else "") for k, file in enumerate(sample + photos)
            ]
            images = [(entry, its) for entry, its in zip(entries, found, strict=True) if isinstance(its, Identity)]
            if any(number < len(sample) for number in masks_among(images)):
                yield folder


def without_ground_truth(entries: list[Entry], progress: Progress) -> list[Entry]:
    """Drop the folders that are named for masks and hold no labelled image, as MVTec's `ground_truth/` is."""
    labelled = {name for entry in entries if entry.label for name in entry.file.parts[:-1]}
    others = {name for entry in entries if not entry.label for name in entry.file.parts[:-1]} - labelled
    if not labelled or not (masks := set(filter(MASK_FOLDER.search, others))):
        return entries
    progress.note(f"{listed(sorted(masks), limit=3)}: taken for masks, with no class; passed over")
    return [entry for entry in entries if masks.isdisjoint(entry.file.parts[:-1])]


def _tokens(file: File) -> tuple[str, ...]:
    tokens = re.findall(r"[^\W\d_]+|\d+", PurePosixPath(file.parts[-1]).stem.casefold())
    return tuple(token for token in tokens if token not in PHOTO_WORDS)


def _photo_names(mask: File) -> Iterator[tuple[str, ...]]:
    """Yield the names that a mask's photo may have: its own, and that without a word such as `mask` at one end."""
    yield (tokens := _tokens(mask))
    for cut in range(1, len(tokens)):
        if tokens[cut].isalpha():
            yield tokens[:cut]
        if tokens[cut - 1].isalpha():
            yield tokens[cut:]


def _same_size(one: Identity, other: Identity) -> bool:
    """Compare sizes. Large pictures shrink as they are read, each format by its own steps, so only shapes count."""
    if min(one.width, one.height, other.width, other.height) < KEPT_SIDE:
        return (one.width, one.height) == (other.width, other.height)
    return abs(one.width * other.height / (one.height * other.width) - 1) < 0.01
