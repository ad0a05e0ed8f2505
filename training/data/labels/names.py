"""What the names of classes, folders, tables and columns say."""

import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Collection

Parts = tuple[str, ...]  # a file's folders and its own name, within the source

SPLIT_WORDS = {
    "train": "train(ing)?",
    "val": "val|valid|validation",
    "test": "test(ing)?",
    "unlabelled": "pred(ict(ions?)?)?|unlabell?ed",
}
FILLER_WORDS = frozenset({"set", "data", "dataset", "images", "imgs", "photos"})
BURST = "burst-"  # begins the name of a folder of one subject's photos
WAITING = frozenset({"_unlabelled", "_unlabeled"})  # folders of photos that wait for a label
MODEL_CHOSEN = "_model-chosen"  # a folder, within a class, of photos that a model picked for labelling
LISTED = 8


def match_key(name: str) -> str:
    """Names match whatever their case, and with spaces or underscores."""
    return unicodedata.normalize("NFC", name).casefold().replace("_", " ").strip()


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def plain_split(name: str) -> str:
    """The split that a name such as `Test`, `val_images` or `test1` is, or nothing for one such as `test tube`."""
    name = unicodedata.normalize("NFKC", name)
    said = " ".join(word for word in words(name) if word not in FILLER_WORDS) if name.isascii() else ""
    return next((kind for kind, pattern in SPLIT_WORDS.items() if re.fullmatch(pattern, said)), "")


def split_names(names: Collection[str]) -> dict[str, str]:
    """Those that are splits, and which. One `train` among other names is a class."""
    found = {}
    for name in names:
        said = words(name)
        for kind, pattern in SPLIT_WORDS.items():
            if len(rest := [word for word in said if not re.fullmatch(pattern, word)]) < len(said):
                found[name] = kind, tuple(rest)
    if len(found) == len(names) == 1:
        return {name: kind for name, (kind, rest) in found.items() if not rest and kind != "unlabelled"}
    # Among other names, splits are named alike: `seg_train` and `seg_test`, but not `bullet train` and `test tube`.
    alike = Counter(rest for _, rest in set(found.values()))
    splits = {name: kind for name, (kind, rest) in found.items() if len(found) == len(names) or alike[rest] > 1}
    return splits if len(set(splits.values())) > 1 else {}


def listed(names: Collection[str], most: int = LISTED) -> str:
    return ", ".join([*list(names)[:most], *[f"and {len(names) - most:,} more"] * (len(names) > most)])


def setting(key: str, value: str) -> str:
    """As it is to be typed."""
    return f"--set {shlex.quote(f'data.{key}={value}')}"
