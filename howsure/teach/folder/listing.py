"""What the folder holds at one moment. A path is relative to the folder, and is written with `/`."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple, Self

from model.images.file_formats import SUFFIX
from model.images.finding import Found, find_images, holds_image, is_clutter
from training.data.labels.names import MODEL_CHOSEN, WAITING, match_key

PILE, OWN = "_unlabelled", ".howsure"
NORMAL = f"{OWN}/normal"  # holds the name of the class of good parts, for inspection


class Stamp(NamedTuple):
    """The facts about a file that change whenever it is written to or replaced."""

    modified: int
    changed: int
    inode: int
    size: int

    @property
    def version(self) -> str:
        return f"{abs(hash(self)):x}"


def home_of(path: str) -> str:
    """Return a photo's class folder, or `PILE` if it has none yet. A photo that lies loose has none."""
    return _home_of_folder(path.rpartition("/")[0])


@lru_cache(4096)
def _home_of_folder(folder: str) -> str:
    return folder.partition("/")[0] if folder and WAITING.isdisjoint(folder.lower().split("/")) else PILE


def is_model_chosen(path: str) -> bool:
    return f"/{MODEL_CHOSEN}/" in f"/{path}"


@dataclass(frozen=True)
class Listing:
    classes: list[str]  # folders, with photos or without
    found: dict[str, Stamp | str]  # each photo, or why something was passed over
    normal: str = ""  # the class that a person has named as the good parts

    @classmethod
    def of(cls, root: Path) -> Self:
        return cls(_class_folders(root), dict(_list_photos(root, root)), _named_normal(root))

    def refreshed(self, root: Path, paths: Sequence[str]) -> "Listing":
        """Return a listing in which only these files and folders have been looked at again."""
        classes = _class_folders(root)
        found = self.found.copy()
        unknown = [path for path in paths if found.pop(path, None) is None]
        if folders := tuple(f"{path}/" for path in unknown if not os.path.isfile(root / path)):
            found = {path: stamp for path, stamp in found.items() if not path.startswith(folders)}
        for path in paths:
            # Where the disk ignores case or accents, a class is still found under the spelling that it had before.
            if home_of(f"{path}/") in (PILE, *classes) or ("/" not in path and os.path.isfile(root / path)):
                found.update(_list_photos(root, root / path))
        return Listing(classes, found, _named_normal(root))

    @cached_property
    def photos(self) -> dict[str, dict[str, Stamp]]:
        """Group the photos by class, with the others under `PILE`."""
        homes: dict[str, dict[str, Stamp]] = defaultdict(dict, {name: {} for name in (*self.classes, PILE)})
        for path, stamp in self.found.items():
            if isinstance(stamp, Stamp):
                homes[home_of(path)][path] = stamp
        return dict(homes)

    @cached_property
    def labelled(self) -> dict[str, Stamp]:
        return {path: stamp for name in self.classes for path, stamp in self.photos[name].items()}

    @property
    def to_learn(self) -> object:
        """Return all that decides the model, to tell whether it must be fitted again."""
        return self.labelled, self.normal_class

    @property
    def normal_class(self) -> str | None:
        return self.classes[0] if len(self.classes) == 1 else self.folder_for(self.normal)

    @cached_property
    def model_chosen_count(self) -> int:
        return sum(map(is_model_chosen, self.labelled))

    @cached_property
    def passed_over(self) -> dict[str, str]:
        return {path: why for path, why in self.found.items() if isinstance(why, str)}

    @property
    def classes_with_photos(self) -> list[str]:
        return [name for name in self.classes if self.photos[name]]

    def version_of(self, path: str) -> str:
        """Return a short text that changes whenever the photo does. It is empty if there is no such photo."""
        stamp = self.found.get(path)
        return stamp.version if isinstance(stamp, Stamp) else ""

    def folder_for(self, label: str) -> str | None:
        """Find the folder of a class. As in training, case and underscores make no difference."""
        return label if label in self.photos else self._folders.get(match_key(label))

    @cached_property
    def _folders(self) -> dict[str, str]:
        return {match_key(name): name for name in self.classes}


def _class_folders(root: Path) -> list[str]:
    try:
        with os.scandir(root) as entries:
            names = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
    except OSError:
        return []
    return sorted((name for name in names if not is_clutter(name) and name.lower() not in WAITING), key=match_key)


def _named_normal(root: Path) -> str:
    try:
        return os.fsdecode((root / NORMAL).read_bytes())
    except OSError:
        return ""


def _list_photos(root: Path, place: Path) -> Iterator[tuple[str, Stamp | str]]:
    start = len(os.path.join(root, ""))
    if os.path.isdir(place):
        found = list(find_images(place, links=False))
    else:
        found = [Found(str(place))] if SUFFIX.search(place.name) or holds_image(str(place)) else []
    for name, fault in found:
        try:
            status = os.lstat(name)
        except OSError:  # it has gone
            continue
        stamp = Stamp(status.st_mtime_ns, status.st_ctime_ns, status.st_ino, status.st_size)
        yield name[start:].replace(os.sep, "/"), fault or stamp
