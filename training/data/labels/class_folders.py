"""Each image's split and class, as far as its folders say them."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from model.text import listed
from training.data.labels.names import BURST, Parts, match_key, plain_split, split_names


class Place(NamedTuple):
    split: str
    label: str = ""
    depth: int = 0  # of the class's folder
    is_set_aside: bool = False  # it lies beside `train/`, in no split


class FolderLayout(NamedTuple):
    places: dict[Parts, Place]  # of each folder that holds images
    fault: str = ""  # why the folders alone will not do
    doubt: str = ""  # another way to read them, which only the user can rule out


class _Level:
    """The folders at one depth of a source, which may be splits, classes, or a wrapper around them."""

    def __init__(self, folders: Collection[Parts], depth: int) -> None:
        self.folders = folders
        self.depth = depth
        paths = [folder[depth:] for folder in folders if len(folder) > depth]
        if all(map(_is_burst, paths)):  # they are subjects, and neither classes nor splits
            paths = []
        self.children: dict[str, set[str]] = {path[0]: set() for path in paths}  # the keys of the folders in each
        for path in paths:
            if path[1:] and not _is_burst(path[1:]):
                self.children[path[0]].add(match_key(path[1]))
        self.names = set(self.children)

    def deeper(self) -> "_Level":
        return _Level(self.folders, self.depth + 1)

    def name_in(self, folder: Parts) -> str:
        """Return the name that a folder's path has at this level, or "" if it has none."""
        return folder[self.depth] if self.names and self.depth < len(folder) else ""

    def is_wrapper(self, classes: Collection[str]) -> bool:
        """Say whether this level is one folder that only holds other folders, and is none of `classes`."""
        return len(self.names) == 1 and match_key(min(self.names)) not in classes and bool(self.deeper().names)

    def held_out(self) -> dict[str, str]:
        """Map the folders that are plainly named as a validation or test split to that split."""
        splits = {name: plain_split(name) for name in self.names if not self.is_class_named_valid(name)}
        return {name: split for name, split in splits.items() if split in ("val", "test")}

    def is_class_named_valid(self, name: str) -> bool:
        """Say whether a folder is a class `valid`: it lies beside `invalid`, or among classes and holds none."""
        if match_key(name) != "valid":
            return False
        siblings = set(map(match_key, self.names))
        classes = [sibling for sibling in siblings if not plain_split(sibling)]
        if len(classes) == 1 and self.children[name]:  # as in `photos/cat/` beside `valid/cat/`
            return classes == ["invalid"]
        return bool(classes) and not self.children[name] & siblings


def folder_layout(folders: Collection[Parts], known: Collection[str]) -> FolderLayout:
    """Find the split and the class of each folder. `known` classes are never taken for a split or a wrapper."""
    classes = set(map(match_key, known))
    top = _Level(folders, 0)
    while not (splits := _splits(top, classes)) and top.is_wrapper(classes):
        top = top.deeper()
    doubt = "" if known else _doubt(top)
    if doubt or not splits:
        return FolderLayout(_place_classes(top), doubt=doubt)
    labelled = [split for split in splits.values() if split != "unlabelled"]
    fault = f"two folders for one split: {listed(splits)}" if len(labelled) > len(set(labelled)) else ""
    return FolderLayout(_place_splits(top, splits, classes), fault)


def _splits(level: _Level, classes: Collection[str]) -> dict[str, str]:
    """Map the folders of this level that are splits to their split."""
    splits = split_names(sorted(level.names))
    held_out = level.held_out()
    # If `test/` also has a folder named `train`, that name is a class and not a split.
    held_out_classes = {key for name in held_out for key in level.children[name] if key != match_key(name)}
    if any(split == "train" and match_key(name) not in held_out_classes for name, split in splits.items()):
        return splits
    # There is no `train/`. A `test` of loose images beside only one other folder, such as `control`, is a class.
    among_classes = len(level.names) - len(held_out) > 1
    for name, split in sorted(held_out.items()):
        if (level.children[name] or among_classes) and match_key(name) not in classes:
            splits[name] = split
    return {name: split for name, split in splits.items() if split != "train" and not level.is_class_named_valid(name)}


def _doubt(level: _Level) -> str:
    """Describe the choice where `test` and one other folder may be two classes or two splits."""
    held_out = level.held_out()
    if len(held_out) != 1 or len(level.names) != 2 or split_names(level.names):
        return ""
    (test,) = held_out
    (other,) = level.names - {test}
    paths = [folder[level.depth :] for folder in level.folders if level.name_in(folder) == other]
    share_a_class = any(match_key(name) in level.children[test] for path in paths for name in path)
    are_two_classes = not level.children[test] and len(level.children[other]) < 2
    if share_a_class or are_two_classes:
        return ""
    return f"{test} beside {other}, with no class in common; if {test} is a split, rename {other} to train"


def _place_classes(top: _Level) -> dict[Parts, Place]:
    """Place the folders where the top level is the classes. These may hold splits, as in `cat/train/`, `cat/test/`."""
    inner = top.deeper()
    splits = {name: plain_split(name) for name in inner.names}
    held_out = {}
    if "train" in splits.values():
        held_out = {name: split for name, split in splits.items() if split in ("val", "test")}
    return {f: Place(held_out.get(inner.name_in(f), "train"), top.name_in(f), top.depth) for f in top.folders}


def _place_splits(top: _Level, splits: dict[str, str], classes: set[str]) -> dict[Parts, Place]:
    """Place the folders where the top level has splits. Its other folders train, unless there is a `train/`."""
    others = "unlabelled" if "train" in splits.values() else "train"
    members = defaultdict(list)
    for folder in top.folders:
        members[splits.get(top.name_in(folder), others)].append(folder)
    places = dict.fromkeys(members["unlabelled"], Place("train", is_set_aside=True))
    for split in ("train", "val", "test"):
        level = _Level(members[split], top.depth if split == others else top.depth + 1)
        while level.is_wrapper(classes):
            level = level.deeper()
        keys = set(map(match_key, level.names))
        if split == "train":
            classes = classes | keys
        # A lone folder of a new name, as in `test/unknown/`, is no class. But beside only good parts it is a fault.
        is_unlabelled = len(keys) == 1 and not keys & classes and (len(classes) > 1 or keys == {"unknown"})
        places |= {f: Place(split, "" if is_unlabelled else level.name_in(f), level.depth) for f in level.folders}
    return places


def _is_burst(path: Parts) -> bool:
    return len(path) == 1 and path[0].startswith(BURST)
