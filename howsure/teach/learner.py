"""The threads behind the page. They watch the folder, refit the model after each change, and rank the pile."""

import sys
import threading
import time
import traceback
from collections.abc import Sequence
from typing import NamedTuple

import torch
from starlette.exceptions import HTTPException

from howsure.engine import Engine
from howsure.teach.examiner import Examiner
from howsure.teach.folder.layout import training_manifest
from howsure.teach.folder.listing import PILE, Listing
from howsure.teach.folder.store import Store
from howsure.teach.methods import Classification, Inspection, Method
from howsure.teach.pile import Ranking, rank_pile
from model.bundle.schema import Metadata
from model.bundle.storage import Bundle
from model.classifier import Classifier
from model.errors import UserError
from training.bundling import build_bundle
from training.data.audit import Audit
from training.data.manifest import Row
from training.progress import Progress
from training.recipe import InspectionRecipe, PretrainedRecipe

PAUSE_SECONDS = 1  # between two looks at the folder, and between two rankings while photos are being embedded
BACKGROUND_SHARE = 0.1  # of the time, at most, goes to each of those in a large folder
SAVE_SECONDS = 60  # for the last change to be learnt


class Fitted(NamedTuple):
    """The model that came of the labelled photos at one moment, if one did."""

    learnt: object  # the listing's `to_learn`, or None if it must be fitted again
    bundle: Bundle | None = None
    audit: Audit | None = None
    rows: Sequence[Row] = ()  # the photos that could be learnt from
    fault: str = ""  # why there is no model, unless it is for want of photos
    number: int = 0  # counts the fits


class LearningEngine(Engine):
    """An engine that refuses to answer while there is no model."""

    def __init__(self, device: torch.device, needs: str = "photos of two classes") -> None:
        super().__init__(None)
        self.no_model = f"There is no model yet. It comes once the Teach tab has looked at {needs}."
        self.device = device
        self.ready = False

    @property
    def metadata(self) -> Metadata:
        if not self.ready:
            raise HTTPException(409, self.no_model)
        return super().metadata

    @property
    def device_name(self) -> str:
        return str(self.device)


class Learner:
    """One thread writes its attributes, each by replacing it or an item of it, and any thread may read them."""

    method: Method  # there once the backbone has been loaded

    def __init__(self, store: Store, engine: LearningEngine, recipe: PretrainedRecipe) -> None:
        self.store = store
        self.recipe = recipe
        self.engine = engine
        self.examiner = Examiner(store.root)
        self.fitted = Fitted(None)
        self.ranking = Ranking()
        self._rank_at = 0.0

    def load_backbone(self, progress: Progress) -> None:
        recipe, engine = self.recipe, self.engine
        if isinstance(recipe, InspectionRecipe):
            self.method = Inspection(recipe, engine, engine.device, progress)
        else:
            self.method = Classification(recipe, engine, engine.device, progress)

    def normal_class(self, listing: Listing) -> str | None:
        """Return the class of good parts, which `data.normal` names if it is set."""
        return getattr(self.recipe.data, "normal", None) or listing.normal_class

    def start(self, stop: threading.Event) -> list[threading.Thread]:
        threads = [threading.Thread(target=work, args=[stop], daemon=True) for work in (self._watch, self._learn)]
        for thread in threads:
            thread.start()
        return threads

    def latest_model(self) -> Bundle:
        """Wait until the folder has been learnt as it is now, and return that model."""
        self.store.look()
        deadline = time.monotonic() + SAVE_SECONDS
        while (fitted := self.fitted).learnt != self.store.listing.to_learn:
            if time.monotonic() > deadline:
                raise UserError("It is still learning the latest photos. Save when it has finished.")
            time.sleep(0.05)
        if not fitted.bundle:
            raise UserError(self.engine.no_model)
        return fitted.bundle

    def _watch(self, stop: threading.Event) -> None:
        spent = 0.0
        while not stop.wait(max(PAUSE_SECONDS, spent / BACKGROUND_SHARE)):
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
                self._publish(Fitted(self.store.listing.to_learn, fault=f"learning failed ({error})"))
            if not stop.is_set():
                self.store.changed.wait()

    def step(self) -> bool:
        """Do what is most urgent, and say whether there is more to do."""
        listing = self.store.listing
        self.examiner.take_up(listing)
        queue = self.examiner.queue
        if not queue or queue[0][0] not in listing.labelled:  # every labelled photo has been examined
            if is_stale := self.fitted.learnt != listing.to_learn:
                self._refit(listing)
            if is_stale or not queue or time.monotonic() > self._rank_at:
                self._rank(listing)
        if not queue:
            return False
        self.examiner.take_turn(self.method)
        return True

    def _refit(self, listing: Listing) -> None:
        try:
            manifest = training_manifest(self.store.root, listing, self.method.recipe)
            self.method.embed([(row.file, row.digest) for row in manifest.readable("train")])
            is_overtaken = self.store.listing is not listing  # some files may have moved while they were read
            fit = self.method.fit(manifest, self.normal_class(listing))
            bundle, audit = build_bundle(fit, self.method.recipe.answers) if fit else (None, None)
            self._publish(Fitted(None if is_overtaken else listing.to_learn, bundle, audit, manifest.rows))
        except UserError as error:
            self.store.look()
            if self.store.listing.labelled == listing.labelled:  # or it only met the folder in the middle of a change
                self._publish(Fitted(listing.to_learn, fault=str(error)))

    def _publish(self, fitted: Fitted) -> None:
        if bundle := fitted.bundle:
            self.engine.classifier = self.engine.in_turn(lambda: Classifier(bundle, self.engine.device)).result()
        self.engine.ready = bool(bundle)
        self.fitted = fitted._replace(number=self.fitted.number + 1)

    def _rank(self, listing: Listing) -> None:
        started = time.monotonic()
        waiting = {path: one.digest for path, one in self.examiner.examined.items() if path in listing.photos[PILE]}
        readable = {path: digest for path, digest in waiting.items() if digest}
        self.ranking = rank_pile(readable, self.fitted.rows, self.fitted.bundle, self.method)
        self._rank_at = started + max(PAUSE_SECONDS, (time.monotonic() - started) / BACKGROUND_SHARE)
