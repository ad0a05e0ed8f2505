"""Giving each class one name that can be shown."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from urllib.parse import quote

from model.errors import UserError
from model.text import listed, printable, quoted
from training.data.labels.names import match_key, setting
from training.progress import Progress

UNDECODED = re.compile("[\udc80-\udcff]")


def class_names(labels: Iterable[str], progress: Progress) -> dict[str, str]:
    """Map each label to its commonest spelling, with composed accents, so that a class has one name on every system."""
    spellings = defaultdict(list)
    for label, _ in sorted(Counter(labels).items(), key=lambda pair: (-pair[1], pair[0])):
        spellings[match_key(label)].append(label)
    names: dict[str, str] = {}
    for twins in spellings.values():
        name = _as_bytes(twins[0]) if UNDECODED.search(twins[0]) else unicodedata.normalize("NFC", twins[0])
        names |= dict.fromkeys(twins, printable(name))
        if len(twins) > 1:
            progress.note(f"{listed(map(quoted, twins))} are taken as one class")
    return names


def require_readable(source: str, labels: Iterable[str], grouped: Collection[str]) -> None:
    """Refuse class names in an old code page, which cannot be known, unless `data.groups` gives them others."""
    undecoded = sorted({_as_bytes(label) for label in set(labels) if UNDECODED.search(label)})
    if unnamed := [name for name in undecoded if match_key(name) not in grouped]:
        offers = [setting(f"groups.class{number}", [name]) for number, name in enumerate(unnamed[:20], 1)]
        raise UserError(
            f"{len(unnamed)} class names in {source} are not UTF-8, so they cannot be known; unzip a zip where it was "
            f"made, save a table as 'CSV UTF-8', or add, with your own names for class1 and so on, {' '.join(offers)}"
        )


def _as_bytes(label: str) -> str:
    return quote(label, errors="surrogateescape")
