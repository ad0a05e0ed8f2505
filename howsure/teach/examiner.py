"""Reading and embedding the folder's photos, a few at a time, so that nothing else has to wait long."""

import time
from collections import deque
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from howsure.teach.folder.layout import file_at
from howsure.teach.folder.listing import PILE, Listing, Stamp
from howsure.teach.methods import Method
from model.errors import UnreadableImage, UserError
from training.data.decoding import identify
from training.progress import Progress

TURN_SECONDS = 0.15  # an answer waits for one turn of embedding at most
MOST_A_TURN = 64


class Examined(NamedTuple):
    stamp: Stamp
    digest: bytes = b""  # of its picture
    fault: str = ""  # why it cannot be read


class Examiner:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.examined: dict[str, Examined] = {}
        self.queue: deque[tuple[str, Stamp]] = deque()
        self._listing: Listing | None = None
        self._turn_size = 1

    def take_up(self, listing: Listing) -> None:
        """Forget the photos that have gone, and queue the new ones: first the labelled, then the pile at random."""
        if listing is not self._listing:
            self._listing = listing
            self.examined = {path: one for path, one in self.examined.items() if listing.found.get(path) == one.stamp}
            labelled, waiting = (
                [photo for photo in photos.items() if photo[0] not in self.examined]
                for photos in (listing.labelled, listing.photos[PILE])
            )
            self.queue = deque(labelled + sorted(waiting, key=hash))

    def take_turn(self, method: Method) -> None:
        """Examine as many photos as fit in a turn."""
        started = time.monotonic()
        photos = dict(islice(self.queue, self._turn_size))
        files = [file_at(self.root, path) for path in photos]
        examined, readable = {}, []
        for path, file, found in zip(
            photos, files, identify(files, method.recipe.preprocessing, Progress()), strict=True
        ):
            if isinstance(found, UnreadableImage):
                examined[path] = Examined(photos[path], fault=str(found))
            else:
                examined[path] = Examined(photos[path], found.digest)
                readable.append((file, found.digest))
        with suppress(UserError):  # one of them has just changed, so they stay in the queue
            method.embed(readable)
            self.examined.update(examined)
            for _ in photos:
                self.queue.popleft()
        would_fit = int(len(photos) * TURN_SECONDS / (time.monotonic() - started + 1e-6))
        self._turn_size = max(2, min(would_fit, 2 * self._turn_size, MOST_A_TURN))
