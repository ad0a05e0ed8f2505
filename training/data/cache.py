"""What is slow to compute from an image, kept between runs. Losing any of it costs only time."""

import hashlib
import os
import sqlite3
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import PIL

from training.progress import Progress

CACHE_VERSION = 2  # raise it when the reader, the preprocessing or the hashes change what a file gives


def cache_folder() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("HOWSURE_CACHE") or base / "howsure")


def cache_key(kind: str, content: bytes) -> bytes:
    return hashlib.blake2b(f"{PIL.__version__} {kind}\0".encode() + content, digest_size=16).digest()


class Cache:
    """A damaged value reads as a missing one, and a full disk stops the writing but not the run."""

    def __init__(self, progress: Progress) -> None:
        self._path = cache_folder() / "decoded" / f"cache-{CACHE_VERSION}.sqlite"
        self._progress, self._writable = progress, True
        self._database: sqlite3.Connection | None = None
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)  # it holds thumbnails of private photos
            self._database = sqlite3.connect(self._path, timeout=60)
            self._database.execute("PRAGMA synchronous = OFF")
            self._database.execute("CREATE TABLE IF NOT EXISTS kept (key BLOB PRIMARY KEY, value BLOB, crc INTEGER)")
        except (OSError, sqlite3.Error) as error:
            self._fail(error)

    def get(self, key: bytes) -> bytes | None:
        try:
            row = self._database and self._database.execute("SELECT * FROM kept WHERE key = ?", (key,)).fetchone()
        except sqlite3.Error as error:
            self._fail(error)
            return None
        return row[1] if row and isinstance(row[1], bytes) and zlib.crc32(key + row[1]) == row[2] else None

    def put(self, items: Iterable[tuple[bytes, bytes]]) -> None:
        if self._database and self._writable:
            try:
                with self._database:
                    rows = [(key, value, zlib.crc32(key + value)) for key, value in items]
                    self._database.executemany("INSERT OR REPLACE INTO kept VALUES (?, ?, ?)", rows)
            except sqlite3.Error as error:
                self._fail(error)

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    def _fail(self, error: Exception) -> None:
        if self._writable:
            self._progress.note(f"the cache in {self._path.parent} cannot be used ({error}); going on without it")
        self._writable = False
        if type(error) is sqlite3.DatabaseError:  # damaged, so the next run starts a new one
            self.close()
            with suppress(OSError):
                self._path.unlink()
