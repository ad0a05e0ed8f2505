"""Each image's split and class, as far as its folders tell them."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from training.data.labels.names import BURST, Parts, match_key, plain_split, split_names


class Place(NamedTuple):
    split: str
    label: str = ""
    depth: int = 0  # of the class's folder


class Layout(NamedTuple):
    places: dict[Parts, Place]  # of each folder that holds images
    fault: str = ""  # why the folders alone will not do
    doubt: str = ""  # another way to read them, which only the user can rule out


def folder_layout(folders: Collection[Parts], known: Collection[str]) -> Layout:
    """A source with no splits is all `train`. `known` classes are never taken for a split or a wrapping folder."""
    keys, depth = set(map(match_key, known)), 0
    while not (splits := _splits(folders, depth, keys)) and _is_wrapper(folders, depth, keys):
        depth += 1
    doubt = "" if known else _doubt(folders, depth)
    if doubt or not splits:
        return Layout(_split_within_classes(folders, depth), doubt=doubt)
    # Beside class folders there is no `train/`, and those are the training images.
    kinds, members = [kind for kind in splits.values() if kind != "unlabelled"], defaultdict(list)
    others = "unlabelled" if "train" in kinds else "train"
    for folder in folders:
        members[splits.get(_name(folder, depth), others)].append(folder)
    fault = f"two folders for one split: {', '.join(splits)}" * (len(kinds) > len(set(kinds)))
    places = dict.fromkeys(members["unlabelled"], Place("train"))
    for split in ("train", "val", "test"):
        inner = depth + (split != others)
        while _is_wrapper(members[split], inner, keys):
            inner += 1
        labels = set(map(match_key, _names(members[split], inner)))
        if split == "train" and members[split] and not labels and split != others:
            fault = f"images straight in {' and '.join(splits)}, so no classes"
        unknown = split != "train" and keys and len(labels) == 1 and not labels & keys  # as in test/unknown/
        places |= {folder: Place(split, "" if unknown else _name(folder, inner), inner) for folder in members[split]}
        keys |= labels if split == "train" else set()
    return Layout(places, fault)


def _splits(folders: Collection[Parts], depth: int, known: Collection[str]) -> dict[str, str]:
    inside = _inside(folders, depth)
    splits, keys, held = split_names(inside), set(map(match_key, inside)), _held_back(inside)
    # A `train` that `test/` holds too is the vehicle.
    repeated = {key for name in held for key in inside[name] & keys if key != match_key(name)}
    if any(kind == "train" and match_key(name) not in repeated for name, kind in splits.items()):
        return splits
    # With no `train/`, `test` beside `control` alone is a class.
    among_classes = len(inside) - len(held) > 1
    beside = {name: kind for name, kind in held.items() if inside[name] or among_classes}
    beside = {name: kind for name, kind in beside.items() if match_key(name) not in known}
    return {name: kind for name, kind in (splits | beside).items() if kind != "train" and not _paired(name, inside)}


def _doubt(folders: Collection[Parts], depth: int) -> str:
    """With folders inside them, `test` and one other may be two classes, or two splits."""
    inside = _inside(folders, depth)
    if len(held := _held_back(inside)) != 1 or len(inside) != 2 or split_names(inside):
        return ""
    (name,), (other,) = held, inside.keys() - held
    met = {match_key(part) for folder in folders if _name(folder, depth) == other for part in folder[depth:]}
    if inside[name] & met or (not inside[name] and len(inside[other]) < 2):
        return ""
    return f"{name} beside {other}, with no class in common; if {name} is a split, rename {other} to train"


def _inside(folders: Collection[Parts], depth: int) -> dict[str, set[str]]:
    """What each folder at this depth holds that could be a class."""
    inside: dict[str, set[str]] = {name: set() for name in _names(folders, depth)}
    for folder in folders:
        if (name := _name(folder, depth + 1)) and not name.startswith(BURST):
            inside[folder[depth]].add(match_key(name))
    return inside


def _held_back(names: Collection[str]) -> dict[str, str]:
    return {name: kind for name in names if (kind := plain_split(name)) in ("val", "test") and not _paired(name, names)}


def _paired(name: str, names: Iterable[str]) -> bool:
    """`valid` beside `invalid` is a class."""
    return f"in{match_key(name)}" in map(match_key, names)


def _split_within_classes(folders: Collection[Parts], depth: int) -> dict[Parts, Place]:
    """As in `cat/train/` and `cat/test/`."""
    kinds = {name: plain_split(name) for name in _names(folders, depth + 1)}
    held = {name: kind for name, kind in kinds.items() if kind in ("val", "test") and "train" in kinds.values()}
    return {f: Place(held.get(_name(f, depth + 1), "train"), _name(f, depth), depth) for f in folders}


def _name(folder: Parts, depth: int) -> str:
    return folder[depth] if depth < len(folder) else ""


def _names(folders: Iterable[Parts], depth: int) -> list[str]:
    return sorted({_name(folder, depth) for folder in folders} - {""})


def _is_wrapper(folders: Collection[Parts], depth: int, known: Collection[str]) -> bool:
    names = _names(folders, depth)
    return len(names) == 1 and match_key(names[0]) not in known and bool(_names(folders, depth + 1))
