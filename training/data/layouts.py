"""From the paths of a source's files to each image's split and class."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from model.errors import UnreadableImage, UserError
from model.images.finding import find_images, is_clutter
from model.text import printable
from training.data.label_file import NoLabelColumns, path_key, read_labels
from training.data.sources import DOWNLOADS, LABEL_FILE, File, list_files
from training.progress import Progress
from training.recipe import Labels

SPLIT_WORDS = {
    "train": "train(ing)?",
    "val": "val|valid|validation",
    "test": "test(ing)?",
    "unlabelled": "pred(ict(ions?)?)?|unlabell?ed",
}
EXPECTED = (
    "expected FOLDER/<class>/<images>, FOLDER/train/<class>/<images> with val/ and test/ alike, "
    f"or a {LABEL_FILE} of file_name,label"
)


class Entry(NamedTuple):
    file: File
    split: str  # train, val, test or unrelated
    label: str  # empty where it has none
    subject: str = ""  # the name that the user gave it, if any


def match_key(name: str) -> str:
    """Class names match whatever their case, and with spaces or underscores."""
    return unicodedata.normalize("NFC", name).casefold().replace("_", " ").strip()


def list_entries(source: str, settings: Labels, progress: Progress, known: Collection[str] = ()) -> list[Entry]:
    """A source with no splits is all `train`. `known` classes are never taken for a wrapping folder."""
    files, keys = _with_listed_labels(list_files(source), progress), set(map(match_key, known))
    depth = 0
    while not (splits := split_folders(_folders(files, depth))) and _is_wrapper(files, depth, keys):
        depth += 1
    if not splits:
        _note_empty_folders(source, files, depth, progress)
        return _with_one_spelling(_labelled(files, "train", depth), progress)
    if len(kinds := [kind for kind in splits.values() if kind != "unlabelled"]) > len(set(kinds)):
        raise UserError(f"{source} has two folders for one split: {', '.join(splits)}; {EXPECTED}")
    members = defaultdict(list)
    for file in files:
        members[splits.get(_folder(file, depth), "unlabelled")].append(file)
    entries = [Entry(file, "train", "") for file in members["unlabelled"]]
    for split in ("train", "val", "test"):
        inner = depth + 1
        while _is_wrapper(members[split], inner, keys):
            inner += 1
        _note_empty_folders(source, members[split], inner, progress)
        found = _labelled(members[split], split, inner)
        labels = {match_key(entry.label) for entry in found} - {""}
        if split == "train" and found and not labels:
            raise UserError(f"{source} has images straight in {' and '.join(splits)}, so no classes; {EXPECTED}")
        if split != "train" and keys and len(labels) == 1 and not labels & keys:  # as in test/unknown/
            found = [entry._replace(label="") for entry in found]
        entries += found
        keys |= labels if split == "train" else set()
    return _with_one_spelling(entries, progress)


def list_unrelated(source: str, leave_out: Sequence[str] = ()) -> list[Entry]:
    """Images of no known class, less those whose own folder is named in `leave_out`. A download gives its `train`."""
    unwanted = set(map(match_key, leave_out))
    entries = [
        Entry(file, "unrelated", "unrelated")
        for file in list_files(source)
        if file.parts[-1].lower() != LABEL_FILE
        and match_key(_folder(file, len(file.parts) - 2)) not in unwanted
        and not (source in DOWNLOADS and file.parts[0] == "test")
    ]
    if not entries:
        raise UserError(f"no unrelated images in {source}")
    return entries


def relabelled(entries: Iterable[Entry], groups: Mapping[str, Sequence[str]], classes: Collection[str]) -> list[Entry]:
    """Under coarse labels, and spelt as in `classes`. A class in no group keeps its name."""
    coarse = {match_key(fine): group for group, members in groups.items() for fine in members}
    spelling = {match_key(name): name for name in classes}
    names: dict[str, str] = {}
    for entry in (entries := list(entries)):
        if entry.label not in names:
            name = coarse.get(match_key(entry.label), entry.label)
            names[entry.label] = name if name in classes else spelling.get(match_key(name), name)
    return [
        entry if names[entry.label] == entry.label else entry._replace(label=names[entry.label]) for entry in entries
    ]


def split_folders(names: Collection[str]) -> dict[str, str]:
    """Those that are splits, and which. One `train` among other folders is a class."""
    found = {}
    for name in names:
        words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
        for kind, pattern in SPLIT_WORDS.items():
            if len(rest := [word for word in words if not re.fullmatch(pattern, word)]) < len(words):
                found[name] = kind, tuple(rest)
    if len(found) == len(names) == 1:
        return {name: kind for name, (kind, rest) in found.items() if not rest and kind != "unlabelled"}
    # Among other folders, splits are named alike: `seg_train` and `seg_test`, but not `bullet train` and `test tube`.
    alike = Counter(rest for _, rest in set(found.values()))
    splits = {name: kind for name, (kind, rest) in found.items() if len(found) == len(names) or alike[rest] > 1}
    return splits if len(set(splits.values())) > 1 else {}


def _folder(file: File, depth: int) -> str:
    return file.parts[depth] if 0 <= depth < len(file.parts) - 1 else ""


def _folders(files: Iterable[File], depth: int) -> list[str]:
    return sorted({_folder(file, depth) for file in files} - {""})


def _is_wrapper(files: Sequence[File], depth: int, known: Collection[str]) -> bool:
    folders = _folders(files, depth)
    return len(folders) == 1 and match_key(folders[0]) not in known and bool(_folders(files, depth + 1))


def _note_empty_folders(source: str, files: Sequence[File], depth: int, progress: Progress) -> None:
    """Those that lie among the class folders."""
    above = next((file.parts[:depth] for file in files if _folder(file, depth)), None)
    if above is not None and (home := Path(source, *above).expanduser()).is_dir():
        used = set(_folders(files, depth))
        empty = [f for f in sorted(home.iterdir()) if f.is_dir() and f.name not in used and not is_clutter(f.name)]
        for folder in (folder for folder in empty if not next(find_images(folder), None)):
            progress.note(f"{folder}: this class has no images; left out")


def _labelled(files: Iterable[File], split: str, depth: int) -> list[Entry]:
    return [Entry(file, split, _folder(file, depth)) for file in files]


def _with_one_spelling(entries: list[Entry], progress: Progress) -> list[Entry]:
    """The commonest. macOS stores accents decomposed, and the same class should have one name everywhere."""
    spellings = defaultdict(list)
    for label, _ in sorted(Counter(entry.label for entry in entries).items(), key=lambda row: (-row[1], row[0])):
        spellings[match_key(label)].append(label)
    names: dict[str, str] = {}
    for twins in spellings.values():
        names |= dict.fromkeys(twins, printable(unicodedata.normalize("NFC", twins[0])))
        if len(twins) > 1:
            progress.note(f"{' and '.join(map(repr, twins))} are taken as one class")
    return [entry._replace(label=names[entry.label]) for entry in entries]


def _with_listed_labels(files: list[File], progress: Progress) -> list[File]:
    """The images beside a label file, as if they lay in class folders."""
    images = [file for file in files if file.parts[-1].lower() != LABEL_FILE]
    tables = [file for file in files if file.parts[-1].lower() == LABEL_FILE]
    unlisted, listed = {path_key("/".join(file.parts)): file for file in images} if tables else {}, []
    by_path, homes = dict(unlisted), []
    for table in tables:
        home = table.parts[:-1]
        try:
            rows = read_labels(table)
        except NoLabelColumns as error:
            if len(_folders(images, len(home))) < 2 and len(_folders(images, len(home) - 1)) < 2:  # no classes either
                raise
            progress.note(f"{error}; the folders give the classes")
            continue
        homes.append(home)
        splits = split_folders({path[0] for path, _ in rows if len(path) > 1})
        for path, label in rows:
            key = path_key("/".join((*home, *path)))
            missing = UnreadableImage(f"listed in {LABEL_FILE}, but not there")
            file = by_path.get(key) or File(table.name[: -len(LABEL_FILE)] + "/".join(path), key, missing)
            unlisted.pop(key, None)
            split = path[:1] if path[0] in splits else ()
            listed.append(file._replace(parts=(*home, *split, *[label] * bool(label), path[-1])))
    if not homes:
        return images
    for file in unlisted.values():
        home = max((home for home in homes if file.parts[: len(home)] == home), key=len, default=file.parts[:-1])
        listed.append(file._replace(parts=(*home, file.parts[-1])))
    return listed
