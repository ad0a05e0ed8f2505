"""What the folder holds at one moment. A path is within the folder, and is written with `/`."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from model.images.finding import find_images, is_clutter
from training.data.labels.names import WAITING, match_key

PILE = "_unlabelled"


class Stamp(NamedTuple):
    """It changes whenever the file does. Of two photos, the one that came to its place later has the greater."""

    changed: int
    modified: int
    size: int


def home_of(path: str) -> str:
    """A photo's class folder, or `PILE` if it waits for one, as a photo that lies loose does too."""
    *folders, _ = path.split("/")
    return folders[0] if folders and WAITING.isdisjoint(map(str.lower, folders)) else PILE


@dataclass(frozen=True)
class Listing:
    classes: list[str]  # folders, with photos or without
    found: dict[str, Stamp | str]  # each photo, or why something was passed over

    @classmethod
    def of(cls, root: Path) -> Self:
        return cls(_class_folders(root), dict(_found(root, root)))

    def refreshed(self, root: Path, paths: Sequence[str]) -> "Listing":
        """Looks only at these files and folders."""
        found, folders = self.found.copy(), tuple(f"{path}/" for path in paths if path in self.classes)
        for path in [*paths, *(path for path in (found if folders else ()) if path.startswith(folders))]:
            found.pop(path, None)
        for path in paths:
            found.update(_found(root, root / path))
        return Listing(_class_folders(root), found)

    @cached_property
    def photos(self) -> dict[str, dict[str, Stamp]]:
        """By class, and for `PILE`."""
        homes: dict[str, dict[str, Stamp]] = defaultdict(dict, {name: {} for name in (*self.classes, PILE)})
        for path, stamp in self.found.items():
            if isinstance(stamp, Stamp):
                homes[home_of(path)][path] = stamp
        return dict(homes)

    @cached_property
    def labelled(self) -> dict[str, Stamp]:
        return {path: stamp for name in self.classes for path, stamp in self.photos[name].items()}

    @cached_property
    def passed_over(self) -> dict[str, str]:
        return {path: why for path, why in self.found.items() if isinstance(why, str)}

    @property
    def filled(self) -> list[str]:
        return [name for name in self.classes if self.photos[name]]

    def folder_for(self, label: str) -> str | None:
        """As in training, case and underscores make no other class."""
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


def _found(root: Path, place: Path) -> Iterator[tuple[str, Stamp | str]]:
    start = len(os.path.join(root, ""))
    for name, fault in find_images(place, links=False) if os.path.isdir(place) else [(str(place), "")]:
        try:
            status = os.lstat(name)
        except OSError:  # it has gone
            continue
        yield name[start:].replace(os.sep, "/"), fault or Stamp(status.st_ctime_ns, status.st_mtime_ns, status.st_size)
