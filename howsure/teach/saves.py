"""Saved models: a numbered bundle for each, none of which is ever written over."""

import io
import json
import shutil
import zipfile
from contextlib import suppress
from itertools import count
from pathlib import Path

from howsure.teach.store import writing_to
from model.bundle.storage import METADATA_FILE, Bundle, bundle_files, load_bundle, save_bundle


def saved_numbers(out: Path) -> list[int]:
    """The newest first."""
    with suppress(OSError):
        names = [file.parent.name for file in out.glob(f"*/{METADATA_FILE}")]
        return sorted((int(name) for name in names if name.isdecimal() and name == str(int(name))), reverse=True)
    return []


def fingerprint_of(folder: Path) -> str:
    """Of the photos and labels that a saved model learnt from."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return str(json.loads((folder / METADATA_FILE).read_bytes())["origin"]["data"]["fingerprint"])
    return ""


def save_next(bundle: Bundle, out: Path) -> int:
    with writing_to(str(out)):
        out.mkdir(parents=True, exist_ok=True)
        for number in count(max(saved_numbers(out), default=0) + 1):
            with suppress(FileExistsError):
                (folder := out / str(number)).mkdir()
                break
        try:
            save_bundle(bundle, folder)
        except OSError:
            shutil.rmtree(folder, ignore_errors=True)
            raise
    return number


def zipped(folder: Path) -> bytes:
    """To be passed on, so without the hashes of the owner's photos."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, part in bundle_files(load_bundle(folder), public=True).items():
            archive.writestr(name, part)
    return content.getvalue()
