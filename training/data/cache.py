"""What is slow to compute from an image, kept between runs. Losing any of it costs only time."""

import hashlib
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import PIL

from training.progress import Progress

CACHE_VERSION = 3  # raise it when the reader, the preprocessing or the hashes change what a file gives
MAX_CACHE_BYTES = 2 * 10**9
WAIT_SECONDS = 2  # for another process to finish writing
# These errors say nothing against the cache's file. Any other means that it is damaged.
TRANSIENT = ("BUSY", "LOCKED", "FULL", "READONLY", "CANTOPEN", "IOERR", "PERM", "NOMEM", "PROTOCOL")
FAULTS = (OSError, sqlite3.Error, UnicodeDecodeError)  # SQLite quotes a damaged schema in its message
USED_BYTES = """SELECT (page_count - freelist_count) * page_size
    FROM pragma_page_count(), pragma_freelist_count(), pragma_page_size()"""
DROP_OLDEST = "DELETE FROM kept WHERE rowid IN (SELECT rowid FROM kept ORDER BY rowid LIMIT 64)"


def cache_folder() -> Path:
    """Return the folder for all that howsure caches."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("HOWSURE_CACHE") or base / "howsure")


def cache_key(kind: str, content: bytes) -> bytes:
    """Make the key for one kind of value. It changes with Pillow's version, as decoded pixels may."""
    return hashlib.blake2b(f"{PIL.__version__} {kind}\0".encode() + content, digest_size=16).digest()


class Cache:
    """A store of values by key. A damaged value reads as missing, and after any other fault it is not used."""

    def __init__(self, progress: Progress) -> None:
        self._path = cache_folder() / "decoded" / f"cache-{CACHE_VERSION}.sqlite"
        self._progress = progress
        self._database: sqlite3.Connection | None = None
        with self._forgiving():
            self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)  # it holds thumbnails of private photos
            for version in range(CACHE_VERSION):
                with suppress(OSError):
                    self._path.with_name(f"cache-{version}.sqlite").unlink()
            self._database = sqlite3.connect(self._path, timeout=WAIT_SECONDS)
            self._database.execute("PRAGMA synchronous = OFF")
            self._database.execute("CREATE TABLE IF NOT EXISTS kept (key BLOB PRIMARY KEY, value BLOB, crc INTEGER)")

    def get(self, key: bytes) -> bytes | None:
        """Return the value of a key, if it is there and sound."""
        if self._database:
            with self._forgiving():
                row = self._database.execute("SELECT value, crc FROM kept WHERE key = ?", (key,)).fetchone()
                if row and isinstance(row[0], bytes) and zlib.crc32(key + row[0]) == row[1]:
                    return row[0]
        return None

    def put(self, items: Iterable[tuple[bytes, bytes]]) -> None:
        """Store values under their keys. Where the cache is full, the oldest values make room."""
        if self._database and (rows := [(key, value, zlib.crc32(key + value)) for key, value in items]):
            with self._forgiving(), self._database as database:
                database.executemany("INSERT OR REPLACE INTO kept VALUES (?, ?, ?)", rows)
                while database.execute(USED_BYTES).fetchone()[0] > MAX_CACHE_BYTES:
                    if not database.execute(DROP_OLDEST).rowcount:
                        break

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        """Turn a fault of the cache into a note, and delete its file if that is damaged."""
        try:
            yield
        except FAULTS as error:
            self._progress.note(f"the cache in {self._path.parent} cannot be used ({error}); going on without it")
            self.close()
            code = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
            if not isinstance(error, OSError) and not code.startswith(TRANSIENT):
                with suppress(OSError):
                    self._path.unlink()  # so that the next run starts a new one
