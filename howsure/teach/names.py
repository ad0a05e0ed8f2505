"""The names that classes and photos may have on disk, so that `train` reads the folder as the page shows it."""

import io
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress

from PIL import Image

from howsure.sorting import safe_name
from howsure.teach.listing import PILE
from model.errors import UserError
from model.images.file_formats import FORMATS, SUFFIX
from model.images.finding import is_clutter
from model.text import printable
from training.data.labels.class_folders import folder_layout
from training.data.labels.names import BURST, WAITING, match_key, plain_split, split_names

MAX_CLASS_LETTERS = 60


def class_name(wanted: str, others: Iterable[str]) -> str:
    """Tidied, or refused with the reason."""
    name = unicodedata.normalize("NFC", " ".join(wanted.split()))
    if not match_key(name):
        raise UserError("Give the class a name.")
    if len(name) > MAX_CLASS_LETTERS:
        raise UserError(f"That name is too long. A class has {MAX_CLASS_LETTERS} letters at most.")
    if name != safe_name(name) or name != printable(name) or is_clutter(name):
        raise UserError(
            f"No folder can be called “{name}” on every computer. "
            'Leave out / \\ : * ? " < > | and a dot at either end, or choose another word.'
        )
    # `test` is a split as soon as it has two neighbours, and `bullet train` is one beside `test tube` alone.
    is_split = plain_split(name) not in ("", "train")
    for other in others:
        if match_key(other) == match_key(name):
            raise UserError(f"There is already a class “{other}”.")
        is_split = is_split or bool(split_names([name, other]))
    if is_split:
        raise UserError(
            f"Training would take “{name}” for photos that are set apart, not a class. Choose another word."
        )
    return name


def photo_name(given: str, content: bytes) -> str:
    """Its own, as far as that is safe. It always ends as an image's does, so that it is never taken for a table."""
    name = given.rpartition("/")[2]
    if suffix := SUFFIX.search(name):
        return safe_name(name[: suffix.start()]) + suffix[0]
    kind = "jpeg"
    with suppress(Exception):  # the reader mends some files that Pillow does not know
        kind = str(Image.open(io.BytesIO(content), formats=FORMATS).format).lower()
    return safe_name(name) + (f".{kind}" if kind != "jpeg" and SUFFIX.search(f".{kind}") else ".jpg")


def burst_of(path: str) -> str:
    """The folder that makes a photo one subject with its neighbours, if it lies in one."""
    parts = path.split("/")
    return safe_name(parts[-2]) if len(parts) > 2 and parts[-2].startswith(BURST) else ""


def classes_by_folder(paths: Sequence[str]) -> list[str]:
    """Where each photo of a dropped folder would go: to the class that `train` would see, or else to the pile."""
    folders = [tuple(path.split("/")[: -2 if burst_of(path) else -1]) for path in paths]
    labelled = {folder for folder in folders if WAITING.isdisjoint(map(str.lower, folder))}
    layout = folder_layout(labelled, ())
    places = {} if layout.doubt else layout.places
    return [(places[folder].label if folder in places else "") or PILE for folder in folders]
