"""Saved models. Each has a numbered folder of its own, which is never written over."""

import hashlib
import io
import json
import os
import shutil
import threading
import zipfile
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from howsure.teach.folder.store import writing_to
from model.atomic import move
from model.bundle.schema import Metadata
from model.bundle.storage import METADATA_FILE, Bundle, bundle_files, load_bundle, save_bundle
from training.data.labels.names import match_key

SOURCE_FILE, PARTIAL = ".taught-from", ".saving-"
COMPARED = ("architecture", "classes", "preprocessing", "calibration", "held_out")


class Saves:
    """The models in `out` that were taught from the folder `root`. Other folders may save there too."""

    def __init__(self, out: Path, root: Path) -> None:
        self.out = out
        self._source = hashlib.sha256(os.fsencode(root)).hexdigest().encode()  # a model folder may be passed on
        self._lock = threading.Lock()
        for leftover in out.glob(f"{PARTIAL}*"):  # of a server that was killed
            shutil.rmtree(leftover, ignore_errors=True)

    def numbers(self, classes: list[str]) -> list[int]:
        """List the models, the newest first. One of 0.5.0 does not name its folder, and is known by its classes."""
        own = []
        for number in self._all_numbers():
            try:
                is_own = (self.out / str(number) / SOURCE_FILE).read_bytes() == self._source
            except OSError:
                is_own = set(map(match_key, self._fields(number).get("classes", []))) == set(map(match_key, classes))
            if is_own:
                own.append(number)
        return own

    def holds(self, number: int, metadata: Metadata) -> bool:
        """Say whether a saved model is this one: fitted on the same photos, and with the same results."""
        saved, now = self._fields(number), metadata.model_dump(mode="json", include=set(COMPARED))
        fingerprint = saved.get("origin", {}).get("data", {}).get("fingerprint")
        return fingerprint == metadata.origin.data.fingerprint and all(saved.get(key) == now[key] for key in COMPARED)

    def save(self, bundle: Bundle) -> int:
        """Save a model under the next number, unless it is the one that was saved last. Return its number."""
        with self._lock, writing_to(str(self.out)):
            for latest in self.numbers(bundle.metadata.classes)[:1]:
                if self.holds(latest, bundle.metadata):
                    return latest
            partial = self.out / f"{PARTIAL}{os.getpid()}"
            try:
                save_bundle(bundle, partial)
                (partial / SOURCE_FILE).write_bytes(self._source)
                for number in count(max(self._all_numbers(), default=0) + 1):
                    with suppress(FileExistsError):
                        move(partial, self.out / str(number))
                        break
                return number
            finally:
                shutil.rmtree(partial, ignore_errors=True)

    def zipped(self, number: int) -> bytes:
        """Pack a model to be passed on, and so without the hashes of the owner's photos."""
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for name, part in bundle_files(load_bundle(self.out / str(number)), public=True).items():
                archive.writestr(name, part)
        return content.getvalue()

    def _all_numbers(self) -> list[int]:
        names = [file.parent.name for file in self.out.glob(f"*/{METADATA_FILE}")]
        return sorted((int(name) for name in names if name.isdecimal() and name == str(int(name))), reverse=True)

    def _fields(self, number: int) -> dict[str, Any]:
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads((self.out / str(number) / METADATA_FILE).read_bytes()))
        return {}
