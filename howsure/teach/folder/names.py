"""The names that classes and photos may have on disk, so that `train` reads the folder as the page shows it."""

import difflib
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress

from PIL import Image

from howsure.sorting import safe_name
from howsure.teach.folder.listing import PILE, is_model_chosen
from model.errors import UserError
from model.images.file_formats import FORMATS, SUFFIX
from model.images.finding import is_clutter
from model.text import printable
from training.data.labels.class_folders import folder_layout
from training.data.labels.names import BURST, MODEL_CHOSEN, WAITING, is_placeholder, match_key, plain_split, split_names

MAX_CLASS_LETTERS = 60
SIMILAR = 0.7  # the share of their letters that two names have in common, above which one may be a slip


def class_name(wanted: str, others: Iterable[str]) -> str:
    """Tidy the name of a new class, or raise `UserError` with the reason why it cannot be used."""
    name = unicodedata.normalize("NFC", " ".join(wanted.split()))
    if not match_key(name):
        raise UserError("Give the class a name.")
    if len(name) > MAX_CLASS_LETTERS:
        raise UserError(f"That name is too long. A class has {MAX_CLASS_LETTERS} letters at most.")
    if name != safe_name(name) or name != printable(name) or is_clutter(name):
        raise UserError(
            f"No folder can be called '{name}' on every computer. "
            'Leave out / \\ : * ? " < > | and a dot at either end, or choose another word.'
        )
    if is_placeholder(name) or name.lower() == MODEL_CHOSEN:
        raise UserError(f"Training would take '{name}' for photos with no label. Choose another word.")
    # `test` is a split as soon as it has two neighbours, and `bullet train` is one beside `test tube` alone.
    is_split = plain_split(name) not in ("", "train")
    for other in others:
        if match_key(other) == match_key(name):
            raise UserError(f"There is already a class '{other}'.")
        is_split = is_split or bool(split_names([name, other]))
    if is_split:
        raise UserError(
            f"Training would take '{name}' for photos that are set apart, not a class. Choose another word."
        )
    return name


def similar_class(name: str, classes: Iterable[str]) -> str | None:
    """Find a class whose name is nearly this one, such as its plural. Names that differ in a number are meant to."""
    numbers = re.findall(r"\d+", name)
    keys = {match_key(other).removesuffix("s"): other for other in classes if re.findall(r"\d+", other) == numbers}
    close = difflib.get_close_matches(match_key(name).removesuffix("s"), keys, 1, SIMILAR)
    return keys[close[0]] if close else None


def photo_name(given: str, content: bytes) -> str:
    """Make an upload's name safe. It always gets an image's extension, so that it is never taken for a table."""
    name = given.rpartition("/")[2]
    if suffix := SUFFIX.search(name):
        return safe_name(name[: suffix.start()]) + suffix[0]
    kind = "jpeg"
    with suppress(Exception):  # the reader mends some files that Pillow does not know
        kind = str(Image.open(io.BytesIO(content), formats=FORMATS).format).lower()
    return safe_name(name) + (f".{kind}" if kind != "jpeg" and SUFFIX.search(f".{kind}") else ".jpg")


def inner_folders(path: str, model_chosen: bool = False) -> list[str]:
    """List the folders that go with a photo wherever it is moved: its mark as the model's choice, and its burst."""
    folders = [MODEL_CHOSEN] if model_chosen or is_model_chosen(path) else []
    parts = path.split("/")
    if len(parts) > 2 and parts[-2].startswith(BURST):
        folders.append(safe_name(parts[-2]))
    return folders


def classes_by_folder(paths: Sequence[str]) -> list[str]:
    """Say where each photo of a dropped folder would go: to the class that `train` would see, or else to the pile."""
    folders = [tuple(path.split("/")[: -1 - len(inner_folders(path))]) for path in paths]
    labelled = {folder for folder in folders if WAITING.isdisjoint(map(str.lower, folder))}
    layout = folder_layout(labelled, ())
    places = {} if layout.doubt else layout.places
    return [(places[folder].label if folder in places else "") or PILE for folder in folders]
