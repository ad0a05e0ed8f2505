"""Decoding a listing once, in parallel, into a cache that notices changed files."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL
from numpy.typing import NDArray
from PIL import Image

from model.atomic import replacing
from model.errors import UnreadableImage
from model.images.preprocessing import Pixels, Preprocessing
from model.images.reader import read_image
from training.data.sources import Listing, cache_folder
from training.progress import Progress

CACHE_VERSION = 1  # raise it when the reader or the preprocessing changes what a file decodes to
CHUNK = 64
SMALL_FILE_BYTES = 8000


@dataclass(frozen=True)
class Decoded:
    listing: Listing
    pixels: Pixels  # a row for every item, mapped from the cache
    digests: dict[int, bytes]  # row -> hash of the picture, for the rows that could be read

    @property
    def failures(self) -> int:
        return len(self.listing.items) - len(self.digests)


def decode(listing: Listing, preprocessing: Preprocessing, progress: Progress) -> Decoded:
    """Only new and changed files are decoded. An unreadable one is named and skipped."""
    side = preprocessing.size
    layout = np.dtype([("stamp", "V16"), ("digest", "V16"), ("read", "?"), ("pixels", np.uint8, (side, side, 3))])
    if not listing.items:
        return Decoded(listing, np.zeros(0, layout)["pixels"], {})
    stamps = [_stamp(item) for item in listing.items]
    path = _cache_path(listing, preprocessing)
    old = np.load(path, mmap_mode="r") if path.exists() else np.zeros(0, layout)
    if old["stamp"].tolist() == stamps:  # a file that failed is tried again, to name its cause or find it mended
        failed = np.flatnonzero(~old["read"]).tolist()
        causes = [_failure(listing.items[row]) for row in failed]
        if all(causes):
            for row, cause in zip(failed, causes, strict=True):
                progress.note(f"{listing.name(row)}: {cause}; skipped")
            return _decoded(listing, old)
    known = {stamp: row for row, stamp in enumerate(old["stamp"].tolist()) if old["read"][row]}
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)  # it holds thumbnails of the user's photos
    with replacing(path) as partial:
        table = np.lib.format.open_memmap(partial, "w+", layout, (len(stamps),))
        missing = [row for row, stamp in enumerate(stamps) if stamp not in known]
        for row, stamp in enumerate(stamps):
            if stamp in known:
                table[row] = old[known[stamp]]
        table["stamp"] = stamps
        _fill(table, missing, listing, preprocessing, progress)
        table.flush()
        del table, old  # Windows cannot replace a mapped file
    return _decoded(listing, np.load(path, mmap_mode="r"))


def _fill(
    table: NDArray[np.void], rows: list[int], listing: Listing, preprocessing: Preprocessing, progress: Progress
) -> None:
    pixels, digests, read = (np.asarray(table[name]) for name in ("pixels", "digest", "read"))

    def fill_chunk(chunk: list[int]) -> list[str]:
        notes = []
        for row in chunk:
            try:
                picture = _picture(listing.items[row])
            except UnreadableImage as error:
                notes.append(f"{listing.name(row)}: {error}; skipped")
                continue
            pixels[row] = preprocessing.pixels(picture)
            digests[row], read[row] = _hash(repr(picture.size).encode() + picture.tobytes()), True
        return notes

    chunks = [rows[start : start + CHUNK] for start in range(0, len(rows), CHUNK)]
    # Decoders release the interpreter's lock, but on thumbnails there is so little to decode that threads only fight.
    sample = [listing.items[row] for row in rows[:: max(1, len(rows) // 100)]]
    large = any(isinstance(item, Path) and item.is_file() and item.stat().st_size > SMALL_FILE_BYTES for item in sample)
    pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1) if large else 1)
    try:
        with progress.task("Reading images", len(rows)) as advance:
            for chunk, notes in zip(chunks, pool.map(fill_chunk, chunks), strict=True):
                advance(len(chunk))
                for note in notes:
                    progress.note(note)
    finally:
        pool.shutdown(cancel_futures=True)


def _decoded(listing: Listing, table: NDArray[np.void]) -> Decoded:
    digests = table["digest"].tolist()
    return Decoded(listing, table["pixels"], {row: digests[row] for row in np.flatnonzero(table["read"]).tolist()})


def _picture(item: Path | Pixels) -> Image.Image:
    return read_image(item) if isinstance(item, Path) else Image.fromarray(item)


def _failure(item: Path | Pixels) -> str | None:
    try:
        _picture(item)
    except UnreadableImage as error:
        return str(error)
    return None


def _hash(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=16).digest()


def _stamp(item: Path | Pixels) -> bytes:
    """Changes whenever the item does. The change time catches a file replaced with its date kept."""
    if not isinstance(item, Path):
        return _hash(item.tobytes())
    try:
        status = item.stat()
    except OSError:
        return bytes(16)
    return _hash(repr((os.path.abspath(item), status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())


def _cache_path(listing: Listing, preprocessing: Preprocessing) -> Path:
    """One file for a folder at a size, so that a changed folder replaces its entry."""
    key = repr((CACHE_VERSION, PIL.__version__, listing.place, preprocessing.size, preprocessing.squash))
    return cache_folder() / "decoded" / f"{_hash(key.encode()).hex()}.npy"
