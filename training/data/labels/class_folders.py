"""Each image's split and class, as far as its folders say them."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from model.text import listed
from training.data.labels.names import BURST, MODEL_CHOSEN, Parts, match_key, plain_split, split_names


class Place(NamedTuple):
    split: str
    label: str = ""
    depth: int = 0  # of the class's folder


class FolderLayout(NamedTuple):
    places: dict[Parts, Place]  # of each folder that holds images
    fault: str = ""  # why the folders alone will not do
    doubt: str = ""  # another way to read them, which only the user can rule out


def folder_layout(folders: Collection[Parts], known: Collection[str]) -> FolderLayout:
    """Find the split and the class of each folder. `known` classes are never taken for a split or a wrapper."""
    classes = set(map(match_key, known))
    depth = 0
    while not (splits := _splits(folders, depth, classes)) and _is_wrapper(folders, depth, classes):
        depth += 1
    doubt = "" if known else _doubt(folders, depth)
    if doubt or not splits:
        return FolderLayout(_splits_within_classes(folders, depth), doubt=doubt)
    named = [split for split in splits.values() if split != "unlabelled"]
    rest = "unlabelled" if "train" in named else "train"  # with no `train/`, the other folders train
    members = defaultdict(list)
    for folder in folders:
        members[splits.get(_name(folder, depth), rest)].append(folder)
    places = dict.fromkeys(members["unlabelled"], Place("train"))
    for split in ("train", "val", "test"):
        inner = depth if split == rest else depth + 1
        while _is_wrapper(members[split], inner, classes):
            inner += 1
        names = _names(members[split], inner)
        labels = set(map(match_key, names))
        # A lone folder of another name, as in `test/unknown/`, is no class. Beside one class of good parts it is one.
        if split != "train" and len(labels) == 1 and not labels & classes and (len(classes) > 1 or "unknown" in labels):
            names = set()
        places |= {f: Place(split, _name(f, inner) if _name(f, inner) in names else "", inner) for f in members[split]}
        if split == "train":
            classes |= labels
    return FolderLayout(places, f"two folders for one split: {listed(splits)}" if len(named) > len(set(named)) else "")


def _splits(folders: Collection[Parts], depth: int, known: Collection[str]) -> dict[str, str]:
    """Map the folders at this depth that are splits to their split."""
    inside = _subfolders(folders, depth)
    splits = split_names(sorted(inside))
    held_out = _held_out(inside)
    # If `test/` also has a folder named `train`, that name is a class and not a split.
    classes = {key for name in held_out for key in inside[name] if key != match_key(name)}
    if any(split == "train" and match_key(name) not in classes for name, split in splits.items()):
        return splits
    # With no `train/`, a `test` of loose images beside `control` alone is a class.
    among_classes = len(inside) - len(held_out) > 1
    held_out = {name: split for name, split in held_out.items() if inside[name] or among_classes}
    splits |= {name: split for name, split in held_out.items() if match_key(name) not in known}
    return {name: split for name, split in splits.items() if split != "train" and not _is_adjective(name, inside)}


def _doubt(folders: Collection[Parts], depth: int) -> str:
    """Describe the choice where `test` and one other folder may be two classes or two splits."""
    inside = _subfolders(folders, depth)
    if len(held_out := _held_out(inside)) != 1 or len(inside) != 2 or split_names(inside):
        return ""
    (name,) = held_out
    (other,) = inside.keys() - held_out
    in_other = {match_key(part) for folder in folders if _name(folder, depth) == other for part in folder[depth:]}
    if inside[name] & in_other or (not inside[name] and len(inside[other]) < 2):
        return ""
    return f"{name} beside {other}, with no class in common; if {name} is a split, rename {other} to train"


def _subfolders(folders: Collection[Parts], depth: int) -> dict[str, set[str]]:
    """Map each folder at this depth to those within it that could be classes."""
    inside: dict[str, set[str]] = {name: set() for name in _names(folders, depth)}
    for folder in folders:
        if _name(folder, depth) in inside and _names([folder], depth + 1):
            inside[folder[depth]].add(match_key(folder[depth + 1]))
    return inside


def _held_out(inside: dict[str, set[str]]) -> dict[str, str]:
    splits = {name: plain_split(name) for name in inside}
    return {
        name: split for name, split in splits.items() if split in ("val", "test") and not _is_adjective(name, inside)
    }


def _is_adjective(name: str, inside: dict[str, set[str]]) -> bool:
    """Say whether this is a class named `valid`: it lies beside `invalid`, or among classes and holds none of them."""
    siblings = set(map(match_key, inside)) if match_key(name) == "valid" else set()
    classes = [sibling for sibling in siblings if not plain_split(sibling)]
    if len(classes) == 1 and inside[name]:  # `photos/cat/` beside `valid/cat/`
        return classes == ["invalid"]
    return bool(classes) and not inside[name] & siblings


def _splits_within_classes(folders: Collection[Parts], depth: int) -> dict[Parts, Place]:
    """Place class folders, which may hold their own splits, as in `cat/train/` and `cat/test/`."""
    names = _names(folders, depth)
    splits = {name: plain_split(name) for name in _names(folders, depth + 1)}
    held_out = {
        name: split for name, split in splits.items() if split in ("val", "test") and "train" in splits.values()
    }
    labels = {folder: _name(folder, depth) if _name(folder, depth) in names else "" for folder in folders}
    return {f: Place(held_out.get(_name(f, depth + 1), "train"), label, depth) for f, label in labels.items()}


def _name(folder: Parts, depth: int) -> str:
    return folder[depth] if depth < len(folder) else ""


def _names(folders: Iterable[Parts], depth: int) -> set[str]:
    """Return the names at this depth that could be classes or splits. A level of nothing but bursts has none."""
    below = [folder[depth:] for folder in folders if len(folder) > depth and MODEL_CHOSEN not in folder[: depth + 1]]
    return set() if all(path[0].startswith(BURST) and len(path) == 1 for path in below) else {path[0] for path in below}


def _is_wrapper(folders: Collection[Parts], depth: int, known: Collection[str]) -> bool:
    """Say whether the one folder at this depth only holds other folders, and is no class."""
    names = _names(folders, depth)
    return len(names) == 1 and match_key(min(names)) not in known and bool(_names(folders, depth + 1))
