"""What the names of classes, folders, tables and columns say."""

import json
import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence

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
# `NA`, `None` and `unknown` are not here, because they are often real classes.
PLACEHOLDER = re.compile(r"(un|not[ -]?)label+ed|no[ -]?labels?|nan|null|n/a|<na>|#n/a|#[a-z/0]+[!?]|\?+|-+")
STORAGE_FOLDER = re.compile(
    r"(mon|tues|wednes|thurs|fri|satur|sun)day|20\d\d\W?\d\d\W?\d\d"
    r"|(.*\b)?(part|batch|chunk|shard|images?|img|data|folder|session|shoot)\W*\d+"
)


def folders_above(parts: Parts) -> set[Parts]:
    """Return the paths of all the folders that a file or a folder lies within."""
    return {parts[:depth] for depth in range(1, len(parts))}


def match_key(name: str) -> str:
    """Normalise a name, so that names match whatever their case, and with spaces or underscores."""
    return unicodedata.normalize("NFC", name).casefold().replace("_", " ").replace("\N{NO-BREAK SPACE}", " ").strip()


def words(name: str) -> list[str]:
    """Split a name such as `imageID_2` into its words, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def is_placeholder(name: str) -> bool:
    """Say whether a cell or a folder, such as `#N/A` or `no_label`, stands for a missing label."""
    return bool(PLACEHOLDER.fullmatch(match_key(name)))


def is_storage(folder: str) -> bool:
    """Say whether a folder's name, such as `part_1` or `monday`, only says where images were put."""
    return bool(STORAGE_FOLDER.fullmatch(match_key(folder)))


def plain_split(name: str) -> str:
    """Return the split that a name such as `Test`, `val_images` or `test1` means, or "" for one such as `test tube`."""
    name = unicodedata.normalize("NFKC", name)
    core = " ".join(word for word in words(name) if word not in FILLER_WORDS) if name.isascii() else ""
    return next((split for split, pattern in SPLIT_WORDS.items() if re.fullmatch(pattern, core)), "")


def split_names(names: Collection[str]) -> dict[str, str]:
    """Map those of these sibling names that are splits to their split. One `train` among other names is a class."""
    splits = {}
    other_words = {}
    for name in names:
        for split, pattern in SPLIT_WORDS.items():
            rest = tuple(word for word in words(name) if not re.fullmatch(pattern, word))
            if len(rest) < len(words(name)):
                splits[name] = split
                other_words[name] = rest
    if len(names) == 1:
        return {name: split for name, split in splits.items() if not other_words[name] and split != "unlabelled"}
    if len(splits) < len(names):
        # Among other names, splits are named alike: `seg_train` and `seg_test`, but not `bullet train` and `test tube`.
        forms = {(splits[name], other_words[name]) for name in splits}
        uses = Counter(rest for _, rest in forms)
        splits = {name: split for name, split in splits.items() if uses[other_words[name]] > 1}
    return splits if len(set(splits.values())) > 1 else {}


def setting(key: str, value: str | Sequence[str]) -> str:
    """Write a `data` setting as it is to be typed in a shell."""
    # Text that `--set` would read as a number or a flag is quoted as JSON, as a list is.
    is_bare_word = isinstance(value, str) and not re.match(r"[-+]?\d|(true|false|inf|nan)$", value)
    text = value if is_bare_word else json.dumps(value, ensure_ascii=False)
    return f"--set {shlex.quote(f'data.{key}={text}')}"
