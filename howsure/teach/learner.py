"""What goes on behind the page: looking at photos, refitting the head after each change, and ranking the pile."""

import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import torch
from starlette.exceptions import HTTPException
from torch import Tensor

from howsure.engine import Engine
from howsure.teach.listing import PILE, Listing, Stamp
from howsure.teach.pile import margins, teaching_order
from howsure.teach.reading import class_entries, training_set
from howsure.teach.store import Store
from model.bundle.schema import Metadata
from model.bundle.storage import Bundle
from model.classifier import Classifier
from model.errors import UnreadableImage, UserError
from model.networks.ood_score import NearestClass
from model.networks.pretrained import Head, PretrainedNetwork
from model.prediction import Verdict, judge
from training.bundling import build_bundle
from training.data.audit import Audit
from training.data.decoding import identify
from training.data.manifest import Row
from training.data.sources import File
from training.distributed import Process
from training.pretrained.embeddings import embed_rows, synthetic_embeddings
from training.pretrained.head import scores_of
from training.pretrained.look_alikes import with_look_alikes
from training.pretrained.ridge import BLOCK
from training.pretrained.train_head import fit_on_embeddings
from training.progress import Progress
from training.recipe import PretrainedRecipe

TURN_SECONDS, TURN_PHOTOS = 0.15, (2, 64)  # an answer waits for one turn of embedding at most
LOOK_SECONDS, RANK_SECONDS = 1, 2
LOOKING_SHARE = 0.1  # of the time, at most, goes to watching a large folder
LIKELIEST = 9  # one for each number key
NO_MODEL = "There is no model yet. It comes once the Teach tab has looked at photos of two classes."


class Lesson(NamedTuple):
    """What came of the labelled photos at one moment."""

    labelled: dict[str, Stamp] | None
    bundle: Bundle | None = None
    audit: Audit | None = None
    fault: str = ""  # why there is no bundle, unless it is for want of photos
    number: int = 0


class Guess(NamedTuple):
    probability: float  # of the likeliest
    verdict: Verdict
    margin: float
    likeliest: list[str]


class Seen(NamedTuple):
    stamp: Stamp
    digest: bytes = b""
    fault: str = ""


class LearningEngine(Engine):
    """It answers only while there is a model."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(None)
        self.device, self.ready = device, False

    @property
    def metadata(self) -> Metadata:
        if not self.ready:
            raise HTTPException(409, NO_MODEL)
        return super().metadata

    @property
    def device_name(self) -> str:
        return str(self.device)


class Learner:
    """One thread writes its attributes, each by replacing it or an item of it, and any may read them."""

    extractor: PretrainedNetwork  # these two are needed only from the first step
    recipe: PretrainedRecipe

    def __init__(self, store: Store, engine: LearningEngine) -> None:
        self.store, self.engine = store, engine
        self.lesson = Lesson(None)
        self.ranked: dict[str, Guess] = {}  # the pile's photos, in the order that teaches most
        self.seen: dict[str, Seen] = {}
        self.unseen: deque[tuple[str, Stamp]] = deque()  # labelled ones first
        self._embeddings: dict[bytes, Tensor] = {}
        self._guesses: dict[bytes, Guess] = {}
        self._listing: Listing | None = None
        self._turn, self._rank_at = TURN_PHOTOS[0], 0.0

    def start(self, stop: threading.Event) -> list[threading.Thread]:
        threads = [threading.Thread(target=work, args=[stop], daemon=True) for work in (self._watch, self._learn)]
        for thread in threads:
            thread.start()
        return threads

    def _watch(self, stop: threading.Event) -> None:
        spent = 0.0
        while not stop.wait(max(LOOK_SECONDS, spent / LOOKING_SHARE)):
            started = time.thread_time()
            self.store.look()
            spent = time.thread_time() - started
        self.store.changed.set()  # for the other thread to see that it is to stop

    def _learn(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self.store.changed.clear()
            try:
                if self.step():
                    continue
            except Exception as error:  # or the page would say "learning" for ever
                traceback.print_exc(file=sys.stderr)
                self._publish(Lesson(self.store.listing.labelled, fault=f"learning failed ({error})"))
            if not stop.is_set():
                self.store.changed.wait()

    def step(self) -> bool:
        """Does what is most urgent, and says whether there is more."""
        if (listing := self.store.listing) is not self._listing:
            self._take_up(listing)
        if not (self.unseen and self.unseen[0][0] in listing.labelled) and self.lesson.labelled != listing.labelled:
            self._refit(listing)
            self._rank(listing)
        elif not self.unseen or time.monotonic() > self._rank_at:
            self._rank(listing)
        if not self.unseen:
            return False
        self._look_at([self.unseen[place] for place in range(min(self._turn, len(self.unseen)))])
        return True

    def _take_up(self, listing: Listing) -> None:
        photos = listing.labelled | listing.photos[PILE]
        self._listing = listing
        self.seen = {path: seen for path, seen in self.seen.items() if photos.get(path) == seen.stamp}
        self.unseen = deque(photo for photo in photos.items() if photo[0] not in self.seen)

    def _look_at(self, photos: Sequence[tuple[str, Stamp]]) -> None:
        started, rows, seen = time.monotonic(), [], {}
        files = [File(str(self.store.root / path), tuple(path.split("/"))) for path, _ in photos]
        identities = identify(files, self.recipe.preprocessing, Progress())
        for (path, stamp), file, found in zip(photos, files, identities, strict=True):
            if isinstance(found, UnreadableImage):
                seen[path] = Seen(stamp, fault=str(found))
            else:
                seen[path] = Seen(stamp, found.digest)
                rows.append(Row(0, file, "train", "", found, 0, 0, 0, 0))
        with suppress(UserError):  # one of them has just changed, so they are looked at again
            self._embed(rows)
            self.seen.update(seen)
            for _ in photos:
                self.unseen.popleft()
        fitting = int(len(photos) * TURN_SECONDS / (time.monotonic() - started + 1e-6))
        self._turn = max(TURN_PHOTOS[0], min(fitting, 2 * self._turn, TURN_PHOTOS[1]))

    def _embed(self, rows: Sequence[Row]) -> None:
        if new := [row for row in rows if row.digest not in self._embeddings]:
            process, preprocessing = Process(self.engine.device), self.recipe.preprocessing
            found = self.engine.in_turn(lambda: embed_rows(new, self.extractor, preprocessing, process, Progress()))
            self._embeddings.update(zip((row.digest for row in new), found.result(), strict=True))

    def _stacked(self, digests: Sequence[bytes]) -> Tensor:
        return torch.stack([self._embeddings[digest] for digest in digests])

    def _refit(self, listing: Listing) -> None:
        recipe, device = self.recipe, self.engine.device
        try:
            images = training_set(class_entries(self.store.root, listing, recipe), recipe)
            self._embed(images.readable("train"))
        except UserError as error:
            self.store.look()
            if self.store.listing.labelled == listing.labelled:  # or it only met the folder in the middle of a change
                self._publish(Lesson(listing.labelled, fault=str(error)))
            return
        labelled = listing.labelled if self.store.listing is listing else None  # or it is read once more
        if len(images.classes) < 2:
            self._publish(Lesson(labelled))
            return
        synthetic = synthetic_embeddings(self.extractor, recipe.preprocessing, device, Progress())

        def embed(rows: Sequence[Row]) -> Tensor:
            return self._stacked([row.digest for row in rows])

        embeddings = embed(images.of("train"))
        if recipe.data.finds_look_alikes:
            images = with_look_alikes(images, images.of("train"), embeddings, self.extractor.spec)
        fit = fit_on_embeddings(images, recipe, self.extractor, embeddings, synthetic, embed)
        self._publish(Lesson(labelled, *build_bundle(fit, recipe.answers)))

    def _publish(self, lesson: Lesson) -> None:
        if lesson.bundle:
            self.engine.classifier = Classifier(lesson.bundle, self.engine.device)
        self.engine.ready = bool(lesson.bundle)
        self.lesson, self._guesses = lesson._replace(number=self.lesson.number + 1), {}

    def _rank(self, listing: Listing) -> None:
        bundle, self._rank_at = self.lesson.bundle, time.monotonic() + RANK_SECONDS
        if not bundle:
            self.ranked = {}
            return
        head = bundle.network.classify
        assert isinstance(head, Head) and isinstance(bundle.ood_score, NearestClass)
        paths = [path for path in listing.photos[PILE] if path in self.seen and self.seen[path].digest]
        digests = [self.seen[path].digest for path in paths]
        new, classes = [digest for digest in digests if digest not in self._guesses], bundle.metadata.classes
        for block in (new[start : start + BLOCK] for start in range(0, len(new), BLOCK)):
            scores = scores_of(self._stacked(block), head, bundle.ood_score)
            judged = judge(scores, bundle.metadata.calibration)
            chances, numbers = (part.tolist() for part in judged.probabilities.topk(min(len(classes), LIKELIEST)))
            parts = zip(block, chances, numbers, judged.verdicts, margins(scores.logits).tolist(), strict=True)
            for digest, (chance, *_), likeliest, verdict, margin in parts:
                self._guesses[digest] = Guess(chance, verdict, margin, [classes[number] for number in likeliest])
        guesses = [self._guesses[digest] for digest in digests]
        order = teaching_order(
            torch.tensor([guess.margin for guess in guesses]),
            lambda rows: head.standardise(self._stacked([digests[row] for row in rows])),
        )
        self.ranked = {paths[row]: guesses[row] for row in order}
