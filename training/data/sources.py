"""From a SOURCE to its files, with nothing decoded yet."""

import io
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from PIL import Image

from model.errors import OversizedImage, UnreadableImage, UserError
from model.images.file_formats import SUFFIX
from model.images.finding import find_images, holds_image, is_clutter
from model.images.preprocessing import Pixels
from model.images.reader import MAX_BYTES, TOO_MANY_BYTES, opened, read_image
from training.data.cache import cache_folder

DOWNLOADS = ("cifar10", "cifar100")
LABEL_FILE = "metadata.csv"


class ZipMember(NamedTuple):
    archive: zipfile.ZipFile
    info: zipfile.ZipInfo

    def read(self) -> bytes:
        if self.info.file_size > MAX_BYTES:
            raise OversizedImage(TOO_MANY_BYTES)
        try:
            with self.archive.open(self.info) as member:
                return member.read(MAX_BYTES)
        except Exception as error:  # each compressor raises a type of its own
            raise UnreadableImage("the zip is damaged, encrypted or of an unsupported kind") from error


class File(NamedTuple):
    name: str  # as the user would find it
    parts: tuple[str, ...]  # its folders and its own name, within the source
    content: ZipMember | Pixels | UnreadableImage | None = None  # None for a file on disk, at `name`

    def read(self) -> bytes | Pixels:
        """What it holds at this moment."""
        if isinstance(self.content, UnreadableImage):
            raise self.content
        if self.content is None:
            with opened(self.name) as file:
                return file.read(min(os.fstat(file.fileno()).st_size, MAX_BYTES + 1))
        return self.content.read() if isinstance(self.content, ZipMember) else self.content

    def picture(self) -> Image.Image:
        return read_image(self.name if self.content is None else self.read())

    def stamp(self) -> tuple[bytes, int] | None:
        """Something that changes whenever the file does, and its size."""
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


def list_files(source: str) -> list[File]:
    """Every image and label file of a folder, a zip or a download."""
    if source in DOWNLOADS:
        return list(_download(source))
    path = os.path.expanduser(source)
    if os.path.isdir(path):
        start = len(os.path.join(path, ""))
        return [
            File(name, tuple(name[start:].split(os.sep)), UnreadableImage(error) if error else None)
            for name, error in find_images(path, also=(LABEL_FILE,))
        ]
    if os.path.isfile(path) and (path.lower().endswith(".zip") or zipfile.is_zipfile(path)):
        return list(_members(path))
    raise UserError(f"'{source}' is not a folder or a zip, nor one of {', '.join(DOWNLOADS)}")


def source_name(source: str) -> str:
    """Without the folders above it, since reports get passed around."""
    return Path(os.path.abspath(source)).name


def _members(path: str) -> Iterator[File]:
    try:
        archive = zipfile.ZipFile(path, metadata_encoding="utf-8")  # macOS writes UTF-8 without saying so
    except zipfile.BadZipFile as error:
        raise UserError(f"{path} is a damaged or incomplete zip") from error
    except UnicodeDecodeError as error:
        raise UserError(f"the names in {path} are not UTF-8; unzip it and give the folder") from error
    for info in sorted(archive.infolist(), key=lambda info: info.filename):
        parts = tuple(part for part in info.filename.replace("\\", "/").split("/") if part not in ("", "."))
        if parts and not info.filename.endswith(("/", "\\")) and not any(map(is_clutter, parts)):
            member = ZipMember(archive, info)
            if SUFFIX.search(parts[-1]) or parts[-1].lower() == LABEL_FILE or _holds_image(member):
                yield File("/".join((path, *parts)), parts, member)


def _holds_image(member: ZipMember) -> bool:
    try:
        return holds_image(io.BytesIO(member.read()))
    except UnreadableImage:
        return False


def _download(name: str) -> Iterator[File]:
    from torchvision import datasets  # slow to import, and only this needs it

    loader, folder = datasets.CIFAR10 if name == "cifar10" else datasets.CIFAR100, cache_folder()
    try:
        with FileLock(folder / f"{name}.lock"):  # one process downloads while the others wait
            splits = {split: loader(folder, train=split == "train", download=True) for split in ("train", "test")}
    except (OSError, RuntimeError) as error:
        raise UserError(f"could not download {name} ({error}); give a folder of its images instead") from error
    for split, images in splits.items():
        for number, (pixels, target) in enumerate(zip(images.data, images.targets, strict=True)):
            parts = (split, images.classes[target], str(number))
            yield File("/".join((name, *parts)), parts, pixels)
