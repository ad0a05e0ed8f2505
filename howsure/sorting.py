"""Copying photos into a folder for each class. Nothing is overwritten, moved or deleted."""

import filecmp
import re
import shutil
import unicodedata
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from model.prediction import Prediction, Verdict

# Separators, what Windows forbids or reserves, and the dots that would hide a folder or lead out of one.
UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|]|^[. ]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.IGNORECASE)
MAX_NAME_BYTES = 200


class Sorter:
    def __init__(self, root: Path, classes: Sequence[str]) -> None:
        root.mkdir(parents=True, exist_ok=True)
        self.root, self.folders = root, dict[str, str]()
        taken = {Verdict.UNCERTAIN.value, Verdict.UNFAMILIAR.value}
        for name in classes:
            safe = UNSAFE.sub("_", name.encode(errors="replace")[:MAX_NAME_BYTES].decode(errors="ignore")) or "_"
            choices = (safe + f" ({number})" * (number > 1) for number in count(1))
            self.folders[name] = next(choice for choice in choices if _folded(choice) not in taken)
            taken.add(_folded(self.folders[name]))

    def copy(self, file: Path, prediction: Prediction) -> None:
        """Another file of the same name gets a number. The same file again is left as it is."""
        sure = prediction.verdict == Verdict.CONFIDENT
        folder = self.root / (self.folders[prediction.top[0].label] if sure else prediction.verdict)
        folder.mkdir(exist_ok=True)
        for number in count(1):
            target = folder / f"{file.stem}{f' ({number})' * (number > 1)}{file.suffix}"
            try:
                target.touch(exist_ok=False)
            except FileExistsError:
                if target.is_file() and filecmp.cmp(file, target, shallow=False):
                    return
                continue
            try:
                shutil.copy2(file, target)
            except BaseException:
                target.unlink()
                raise
            return


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
