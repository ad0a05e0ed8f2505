"""Finding segmentation masks that lie among their photos. A model would learn them, and be right about them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from model.images.appearance import KEPT_SIDE
from model.images.preprocessing import Preprocessing
from training.data.decoding import Identity, identify
from training.data.labels.names import Parts, folders_above, plain_split
from training.data.sources import Entry, File
from training.progress import Progress

# The gap between these two keeps one drawing from being taken for the photo of another.
MAX_MASK_DETAIL = 0.1
MIN_PHOTO_DETAIL = 0.2
MASK_FOLDER = re.compile(r"(?i)mask|segment|ground.?truth|annotation|^(gt|labels?)$")
PHOTO_WORDS = frozenset({"img", "image", "photo"})
SAMPLED = 8  # how many images are read from a folder that may hold only masks
Name = tuple[str, ...]  # the words and numbers in a file's name


def masks_among(images: Sequence[tuple[Entry, Identity]]) -> dict[int, File]:
    """Map the index of each mask to its photo. A mask is a few flat levels, with a photo's name and size."""
    flat = {index: image for index, image in enumerate(images) if image[1].detail <= MAX_MASK_DETAIL}
    if not flat:
        return {}
    photos = defaultdict(list)  # by split, class and name, and again with None for any class
    for entry, identity in images:
        if identity.detail >= MIN_PHOTO_DETAIL:
            for label in (entry.label, None):
                photos[entry.split, label, _name_of(entry.file)].append((entry.file, identity))
    masks = {}
    for index, (entry, identity) in flat.items():
        # The photo must be of the same class, or else this is a drawing that happens to have the same number.
        label = None if MASK_FOLDER.search(entry.label) else entry.label
        namesakes = (photo for name in _photo_names(entry.file) for photo in photos.get((entry.split, label, name), ()))
        if photo := next((file for file, other in namesakes if _same_size(identity, other)), None):
            masks[index] = photo
    return masks


def mask_folders(files: Sequence[File]) -> list[Parts]:
    """Find MVTec's `ground_truth/` beside `train/`, and any folder that is named for masks and holds only masks."""
    folders = {folder for file in files for folder in folders_above(file.parts)}
    named = [folder for folder in folders if MASK_FOLDER.search(folder[-1])]
    if not named:
        return []
    above_train = {folder[:-1] for folder in folders if plain_split(folder[-1]) == "train"}
    members: dict[Parts, list[File]] = {folder: [] for folder in named}
    by_name = defaultdict(list)
    for file in files:
        by_name[_name_of(file)].append(file)
        for folder in folders_above(file.parts) & members.keys():
            members[folder].append(file)
    mvtec = {folder for folder in named if folder[-1] == "ground_truth" and folder[:-1] in above_train}
    return [folder for folder in named if folder in mvtec or _holds_only_masks(folder, members[folder], by_name)]


def _holds_only_masks(folder: Parts, members: Sequence[File], by_name: Mapping[Name, list[File]]) -> bool:
    """Say whether a sample of a folder's images are all flat, and one has a photo of its name and size elsewhere."""
    has_photo = False
    for file, identity in _readable(members[:: 1 + len(members) // SAMPLED]):
        if identity.detail > MAX_MASK_DETAIL:
            return False
        namesakes = [other for name in _photo_names(file) for other in by_name.get(name, [])[:SAMPLED]]
        for _, photo in _readable([other for other in namesakes if folder not in folders_above(other.parts)]):
            if photo.detail >= MIN_PHOTO_DETAIL and _same_size(identity, photo):
                has_photo = True
    return has_photo


def _readable(files: Sequence[File]) -> list[tuple[File, Identity]]:
    identities = identify(files, Preprocessing(size=32, views=1), Progress())
    return [
        (file, identity) for file, identity in zip(files, identities, strict=True) if isinstance(identity, Identity)
    ]


def _name_of(file: File) -> Name:
    """Split a file's name into words and numbers, without a word such as `img`, which its mask's name would lack."""
    tokens = re.findall(r"[^\W\d_]+|\d+", PurePosixPath(file.parts[-1]).stem.casefold())
    return tuple(token for token in tokens if token not in PHOTO_WORDS)


def _photo_names(mask: File) -> Iterator[Name]:
    """Yield the names that a mask's photo may have: its own, and that without a word such as `mask` at one end."""
    name = _name_of(mask)
    yield name
    for cut in range(1, len(name)):
        if name[cut].isalpha():
            yield name[:cut]
        if name[cut - 1].isalpha():
            yield name[cut:]


def _same_size(one: Identity, other: Identity) -> bool:
    """Compare sizes. Large pictures shrink as they are read, each format by its own steps, so only shapes count."""
    if min(one.width, one.height, other.width, other.height) < KEPT_SIDE:
        return (one.width, one.height) == (other.width, other.height)
    return abs(one.width * other.height / (one.height * other.width) - 1) < 0.01
