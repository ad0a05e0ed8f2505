"""From a SOURCE to its files, with nothing decoded yet."""

import io
import os
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from PIL import Image

from model.errors import UnreadableImage, UserError
from model.images.file_formats import SUFFIX
from model.images.finding import find_images, holds_image, is_clutter
from model.images.preprocessing import Pixels
from model.images.reader import MAX_BYTES, opened, read_image
from training.data.archives import ZipMember, zip_members
from training.data.cache import cache_folder
from training.data.labels.names import Parts, plain_split

DOWNLOADS = ("cifar10", "cifar100")
NO_CLASS = "without a class"
REPEATED_SHARE = 0.9  # a folder is a repeat only if this share of its files have namesakes outside it
COMPARED = 32  # how many of those are compared, byte for byte


class MissingImage(UnreadableImage):
    """A label table lists an image that is not there."""


class File(NamedTuple):
    """A file of a source: on disk, in a zip or in a download. `content` is an error if it cannot be read."""

    name: str  # as the user would find it
    parts: Parts
    content: ZipMember | Pixels | UnreadableImage | None = None  # None for a file on disk, at `name`

    def read(self, limit: int = MAX_BYTES) -> bytes | Pixels:
        """Read what the file holds at this moment."""
        if isinstance(self.content, UnreadableImage):
            raise self.content
        if self.content is None:
            with opened(self.name) as file:
                return file.read(min(os.fstat(file.fileno()).st_size, limit + 1))
        return self.content.read(limit) if isinstance(self.content, ZipMember) else self.content

    def picture(self) -> Image.Image:
        return read_image(self.name if self.content is None else self.read())

    def stamp(self) -> tuple[bytes, int] | None:
        """Return something that changes whenever the file does, and the file's size."""
        if isinstance(self.content, UnreadableImage):
            return None
        if not isinstance(self.content, ZipMember | None):
            return self.content.tobytes(), self.content.size
        path = self.name if self.content is None else str(self.content.archive.filename)
        try:
            status = os.stat(path)
        except OSError:
            return None
        # The change time catches a file that was replaced with its date kept.
        facts = (os.path.abspath(self.name), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if self.content:
            info = self.content.info
            return repr((facts, info.header_offset, info.CRC)).encode(), info.file_size
        return repr(facts).encode(), status.st_size


class Entry(NamedTuple):
    """An image with what its source says about it."""

    file: File
    split: str  # train, val, test or unrelated
    label: str  # empty where it has none
    subject: str = ""  # a name that it shares with the other images of one thing, if the source gives any
    fault: str = ""  # why it has no label, unless it simply lies loose


def list_files(source: str, also: tuple[str, ...] = ()) -> list[File]:
    """List every image of a folder, a zip or a download, and the files that end in one of `also`."""
    if source in DOWNLOADS:
        return list(_download(source))
    path = os.path.expanduser(source)
    if os.path.isdir(path):
        start = len(os.path.join(path, ""))
        return [
            File(name, tuple(name[start:].split(os.sep)), UnreadableImage(error) if error else None)
            for name, error in find_images(path, also)
        ]
    if os.path.isfile(path) and (path.lower().endswith(".zip") or zipfile.is_zipfile(path)):
        return [
            File("/".join((path, *parts)), parts, member)
            for parts, member in zip_members(path)
            if not any(map(is_clutter, parts))
            and (SUFFIX.search(parts[-1]) or parts[-1].lower().endswith(also) or _holds_image(member))
        ]
    hint = "; for a label table, give the folder that holds it and the images" if os.path.isfile(path) else ""
    raise UserError(f"'{source}' is not a folder or a zip, nor one of {', '.join(DOWNLOADS)}{hint}")


def are_copies(files: Sequence[File]) -> bool:
    """Say whether these files hold the same bytes."""
    try:
        first = files[0].read()
        return isinstance(first, bytes) and all(file.read() == first for file in files[1:])
    except UnreadableImage:
        return False


def repeated_folders(files: Sequence[File]) -> list[Parts]:
    """Find folders that hold again what lies beside them, as `flowers/flowers/` or a `copy/` of the classes does."""
    contents: dict[Parts, dict[str, File]] = defaultdict(dict)  # each folder's own files, by name
    for file in files:
        contents[file.parts[:-1]][file.parts[-1]] = file
    in_any_case = {_casefolded(folder): own_files for folder, own_files in reversed(contents.items())}
    sizes = Counter[Parts]()
    namesakes = defaultdict[Parts, list[tuple[File, File]]](list)  # each folder's files, paired with those they repeat
    for folder, own_files in contents.items():
        path = _casefolded(folder)
        if in_any_case[path] is not own_files:  # as with `images/` beside `Images/`
            namesakes[folder] += _paired(own_files, in_any_case[path])
        for depth, name in enumerate(path):
            ancestor = folder[: depth + 1]
            sizes[ancestor] += len(own_files)
            # An innermost folder may be a class that holds copies of the loose files beside it, and is no repeat.
            if ancestor != folder or name in path[:depth]:
                namesakes[ancestor] += _paired(own_files, in_any_case.get(path[:depth] + path[depth + 1 :], {}))
    repeats = []
    for folder, pairs in namesakes.items():
        is_split = plain_split(folder[-1]) and folder[-1].casefold() not in _casefolded(folder[:-1])
        has_namesakes = len(pairs) >= REPEATED_SHARE * sizes[folder]
        if has_namesakes and not is_split and all(map(are_copies, pairs[:: 1 + len(pairs) // COMPARED])):
            repeats.append(folder)
    return repeats


def source_name(source: str) -> str:
    """Name a source without the folders above it, since reports get passed around."""
    return Path(os.path.abspath(source)).name


def _casefolded(folder: Parts) -> Parts:
    return tuple(map(str.casefold, folder))


def _paired(ours: dict[str, File], theirs: dict[str, File]) -> list[tuple[File, File]]:
    return [(file, theirs[name]) for name, file in ours.items() if name in theirs]


def _holds_image(member: ZipMember) -> bool:
    try:
        return holds_image(io.BytesIO(member.read()))
    except UnreadableImage:
        return False


def _download(name: str) -> Iterator[File]:
    """Download CIFAR through torchvision, and yield its images as though they lay in class folders."""
    from torchvision import datasets  # slow to import, and only this needs it

    loader = datasets.CIFAR10 if name == "cifar10" else datasets.CIFAR100
    folder = cache_folder()
    try:
        with FileLock(folder / f"{name}.lock"):  # one process downloads while the others wait
            splits = {split: loader(folder, train=split == "train", download=True) for split in ("train", "test")}
    except (OSError, RuntimeError) as error:
        raise UserError(f"could not download {name} ({error}); give a folder of its images instead") from error
    for split, images in splits.items():
        for number, (pixels, target) in enumerate(zip(images.data, images.targets, strict=True)):
            parts = (split, images.classes[target], str(number))
            yield File("/".join((name, *parts)), parts, pixels)
