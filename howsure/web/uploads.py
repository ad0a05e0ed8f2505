"""Where uploads lie for the few minutes that they are kept."""

import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PREFIX = "howsure-uploads-"
KEEP_SECONDS = 240
SWEEP_SECONDS = 20
CAPACITY_BYTES = 2 * 10**9


class Uploads:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.stored_bytes = 0  # as of the last sweep, plus what has arrived since
        self.after_sweep: Callable[[], None] = lambda: None
        self._in_use: list[Path] = []

    def holds(self, path: object) -> bool:
        return isinstance(path, str) and os.path.isabs(path) and self.folder in Path(os.path.normpath(path)).parents

    @contextmanager
    def kept(self, files: list[Path]) -> Iterator[None]:
        """Spare these files for as long as it takes to answer them."""
        self._in_use.extend(files)
        try:
            yield
        finally:
            for file in files:
                self._in_use.remove(file)

    def sweep(self) -> None:
        oldest, stored, spared = time.time() - KEEP_SECONDS, 0, set(self._in_use)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        os.utime(self.folder)  # tells other servers that this one is alive
        for entry in list(self.folder.iterdir()):
            with suppress(OSError):  # Gradio is renaming it, or filling it
                files = list(entry.iterdir()) if entry.is_dir() else [entry]
                untouched = entry.stat().st_mtime < oldest
                for file in files:
                    if file.stat().st_mtime < oldest and file not in spared:
                        file.unlink()
                    else:
                        stored += file.stat().st_size
                if untouched and entry.is_dir():
                    entry.rmdir()
        self.stored_bytes = stored
        self.after_sweep()


@contextmanager
def private_uploads() -> Iterator[Uploads]:
    """A folder of this server's own, which Gradio is told to use. It is swept, and removed at exit."""
    for left in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):  # by a server that was killed
        with suppress(OSError):
            if left.lstat().st_mtime < time.time() - KEEP_SECONDS:
                shutil.rmtree(left)
    uploads, stop = Uploads(Path(tempfile.mkdtemp(prefix=PREFIX)).resolve()), threading.Event()
    os.environ["GRADIO_TEMP_DIR"] = str(uploads.folder)

    def keep_sweeping() -> None:
        while not stop.wait(SWEEP_SECONDS):
            uploads.sweep()

    sweeper = threading.Thread(target=keep_sweeping, daemon=True)
    sweeper.start()
    try:
        yield uploads
    finally:
        stop.set()
        sweeper.join()
        shutil.rmtree(uploads.folder, ignore_errors=True)
