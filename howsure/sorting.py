"""Copying photos into a folder for each class. Nothing is overwritten, moved or deleted."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, count
from pathlib import Path

from model.atomic import folded, same_content, write_under_free_name
from model.prediction import Prediction, Verdict

# Separators, what Windows forbids or reserves, and the dots that would hide a folder or lead out of one.
UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|]|^[. ]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.IGNORECASE)
MAX_NAME_BYTES = 200
NUMBER = re.compile(r"( \(\d+\))+$")


def safe_name(name: str) -> str:
    """Turn a name into one that every file system takes, and that is neither hidden nor a path."""
    return UNSAFE.sub("_", name.encode(errors="replace")[:MAX_NAME_BYTES].decode(errors="ignore")) or "_"


class Sorter:
    """Copies a confident photo into its class's folder, and any other into the folder of its verdict."""

    def __init__(self, root: Path, classes: Sequence[str]) -> None:
        root.mkdir(parents=True, exist_ok=True)
        self.root = root
        self.folders: dict[str, str] = {}
        taken = {Verdict.UNCERTAIN.value, Verdict.UNFAMILIAR.value}
        for name in classes:
            choices = chain([safe_name(name)], (f"{safe_name(name)} ({number})" for number in count(2)))
            self.folders[name] = next(choice for choice in choices if folded(choice) not in taken)
            taken.add(folded(self.folders[name]))
        self._earlier_copies = defaultdict(list)  # by their names without any number
        for file in root.glob("*/*"):
            self._earlier_copies[NUMBER.sub("", file.stem)].append(file)

    def copy(self, file: Path, prediction: Prediction) -> list[Path]:
        """Copy a photo, with a number if its name is taken. Return the copies that earlier runs put elsewhere."""
        sure = prediction.verdict == Verdict.CONFIDENT
        folder = self.root / (self.folders[prediction.top[0].label] if sure else prediction.verdict)
        folder.mkdir(exist_ok=True)
        write_under_free_name(folder / file.name, file)
        namesakes = self._earlier_copies[NUMBER.sub("", file.stem)]
        return [other for other in namesakes if other.parent != folder and same_content(other, file)]
