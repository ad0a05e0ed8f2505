"""Giving each class one name that can be shown, and refusing names that cannot be trusted."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from urllib.parse import quote

from model.errors import UserError
from model.text import counted, listed, printable, quoted
from training.data.labels.inputs import LabelInputs
from training.data.labels.names import match_key, setting
from training.data.labels.readings import Reading
from training.progress import Progress

UNDECODED = re.compile("[\udc80-\udcff]")  # how Python keeps bytes that are not UTF-8
MAYBE_MISSING = ("NA", "None")  # R and Python write these for a missing value, but they are also common classes
MIN_CLASS_SHARE = 0.25  # of the labels, at which such a word is taken for a class without asking


def class_names(labels: Iterable[str], progress: Progress) -> dict[str, str]:
    """Map each label to its commonest spelling, with composed accents, so that a class has one name on every system."""
    spellings = defaultdict(list)
    for label, _ in sorted(Counter(labels).items(), key=lambda pair: (-pair[1], pair[0])):
        spellings[match_key(label)].append(label)
    names: dict[str, str] = {}
    for variants in spellings.values():
        name = (
            _percent_encoded(variants[0])
            if UNDECODED.search(variants[0])
            else unicodedata.normalize("NFC", variants[0])
        )
        names |= dict.fromkeys(variants, printable(name))
        if len(variants) > 1:
            progress.note(f"{listed(map(quoted, variants))} are taken as one class")
    return names


def require_readable(source: str, reading: Reading, inputs: LabelInputs) -> None:
    """Refuse class names in an old code page, which cannot be known, unless `data.groups` gives them others."""
    undecoded = sorted({_percent_encoded(label) for label in set(reading.labels.values()) if UNDECODED.search(label)})
    if unnamed := [name for name in undecoded if match_key(name) not in inputs.declared_classes]:
        offers = [setting(f"groups.class{number}", [name]) for number, name in enumerate(unnamed[:20], 1)]
        raise UserError(
            f"{len(unnamed)} class names in {source} are not UTF-8, so they cannot be known; unzip a zip where it was "
            f"made, save a table as 'CSV UTF-8', or add, with your own names for class1 and so on, {' '.join(offers)}"
        )


def require_no_stray_na(reading: Reading, folders: Reading, inputs: LabelInputs) -> None:
    """Ask whether `NA` or `None` in a few of a table's rows is a class or a missing label, unless that is settled."""
    settled = inputs.declared_classes | folders.classes
    counts = Counter(reading.labels.values())
    names = [name for name in MAYBE_MISSING if 0 < counts[name] < MIN_CLASS_SHARE * counts.total()]
    names = [name for name in names if match_key(name) not in settled]
    if names and reading.tables:
        strays = listed(f"{quoted(name)} for {counted(counts[name], 'image')}" for name in names)
        as_missing = setting("no_label", [*inputs.settings.no_label, *names])
        as_classes = " ".join(setting(f"groups.{name}", [name]) for name in names)
        raise UserError(
            f"{reading.origin} has {strays}; add {as_missing} if that means no label, or {as_classes} if it is a class"
        )


def _percent_encoded(label: str) -> str:
    return quote(label, errors="surrogateescape")
