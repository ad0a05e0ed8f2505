"""From a SOURCE to lists of labelled images, with nothing decoded yet."""

import os
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from model.errors import UserError
from model.images.finding import find_images, visible
from model.images.preprocessing import Pixels
from model.images.reader import SUFFIXES
from model.text import printable
from training.progress import Progress

DOWNLOADS = ("cifar10", "cifar100")
SPLIT_FOLDERS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


@dataclass(frozen=True)
class Listing:
    """One split. An item is a file, or the pixels of a downloaded image."""

    place: str  # where it came from, which names its entry in the cache
    items: list[Path | Pixels] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)

    def name(self, index: int) -> str:
        item = self.items[index]
        return str(item) if isinstance(item, Path) else f"image {index} ({self.labels[index]})"

    def grouped(self, groups: Mapping[str, Sequence[str]]) -> "Listing":
        """The same images under coarse labels. A class in no group keeps its name."""
        coarse = {match_key(fine): group for group, members in groups.items() for fine in members}
        renamed = {label: coarse.get(match_key(label), label) for label in set(self.labels)}
        return Listing(self.place, self.items, [renamed[label] for label in self.labels])


def match_key(name: str) -> str:
    """Class names match whatever their case, and with spaces or underscores."""
    return unicodedata.normalize("NFC", name).casefold().replace("_", " ").strip()


def cache_folder() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("HOWSURE_CACHE") or base / "howsure")


def list_source(source: str, progress: Progress) -> dict[str, Listing]:
    """Listings under `train`, `val` and `test`, or under `all` alone where the folder has no splits."""
    if source in DOWNLOADS:
        return _download(source)
    root = _folder(source)
    entries = [Path(entry.path) for entry in visible(root) if entry.is_dir()]
    named = [(SPLIT_FOLDERS[path.name.lower()], path) for path in entries if path.name.lower() in SPLIT_FOLDERS]
    # A folder `train` that holds pictures of trains is a class; a split holds class folders.
    if not any(entry.is_dir() for _, path in named for entry in visible(path)):
        return {"all": _list_classes(root, progress)}
    splits = dict(named)
    if len(splits) < len(named):
        raise UserError(f"{root} has two folders for one split: {', '.join(path.name for _, path in named)}")
    for path in sorted(set(entries) - set(splits.values())):
        progress.note(f"{path}: not a train, val or test folder; left out")
    return {split: _list_classes(path, progress) for split, path in splits.items()}


def list_unrelated(source: str, leave_out: Sequence[str] = ()) -> Listing:
    """Images of no known class, less those whose own folder is named in `leave_out`."""
    if source in DOWNLOADS:
        listing = _download(source)["train"]
    else:
        files = list(find_images(_folder(source)))
        listing = Listing(os.path.abspath(source), [*files], [file.parent.name for file in files])
    unwanted = set(map(match_key, leave_out))
    kept = [index for index, label in enumerate(listing.labels) if match_key(label) not in unwanted]
    if not kept:
        raise UserError(f"no unrelated images in {source}")
    return Listing(f"unrelated {listing.place}", [listing.items[index] for index in kept], ["unrelated"] * len(kept))


def _folder(source: str) -> Path:
    path = Path(source).expanduser()
    if not path.is_dir():
        raise UserError(f"'{source}' is not a folder, nor one of {', '.join(DOWNLOADS)}")
    return path


def _list_classes(root: Path, progress: Progress) -> Listing:
    listing, loose = Listing(os.path.abspath(root)), 0
    for entry in visible(root):
        if not entry.is_dir():
            loose += Path(entry.name).suffix.lower() in SUFFIXES
            continue
        files = list(find_images(Path(entry.path)))
        if not files:
            progress.note(f"{entry.path}: this class has no images; left out")
        listing.items.extend(files)
        # macOS stores accents decomposed, and the same class should have one name everywhere.
        listing.labels.extend([printable(unicodedata.normalize("NFC", entry.name))] * len(files))
    if loose:
        progress.note(f"{root}: {loose} images lie in no class folder; left out")
    return listing


def _download(name: str) -> dict[str, Listing]:
    from torchvision import datasets  # slow to import, and only this needs it

    loader = datasets.CIFAR10 if name == "cifar10" else datasets.CIFAR100
    try:
        parts = {split: loader(cache_folder(), train=split == "train", download=True) for split in ("train", "test")}
    except (OSError, RuntimeError) as error:
        raise UserError(f"could not download {name} ({error}); give a folder of its images instead") from error
    return {
        split: Listing(f"{name} {split}", list(part.data), [part.classes[target] for target in part.targets])
        for split, part in parts.items()
    }
