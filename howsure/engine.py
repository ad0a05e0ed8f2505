"""A classifier shared by many callers, with bounded work in flight.

A few threads decode. One thread runs the network, on all the images that are waiting for it at once.
"""

import hashlib
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import BinaryIO, NamedTuple, TypeVar

import numpy as np
from PIL import Image

from model.bundle.schema import Metadata
from model.classifier import Classifier, Examination
from model.drift import Observation, layout_of
from model.images.prefetch import DECODERS
from model.images.preprocessing import Pixels
from model.images.reader import read_image
from model.prediction import Prediction

Result = TypeVar("Result")
Answered = tuple[Prediction, Metadata]  # with the metadata of the model that answered


class Photo(NamedTuple):
    picture: Image.Image
    pixels: Pixels

    def observation(self, prediction: Prediction) -> Observation:
        """Reduce the photo and its answer to what the test for drift needs."""
        return Observation.of(prediction, layout_of(self.pixels))


def model_id(metadata: Metadata) -> str:
    """Return a short hash that tells one model from another, and stays the same when the server restarts."""
    return hashlib.sha256(metadata.model_dump_json(exclude={"held_out"}).encode()).hexdigest()[:16]


class Engine:
    """Decodes and answers photos. `classifier` may be set later, or replaced by one with the same preprocessing."""

    lends_gpu = False  # whether `examine_on_lent_gpu` is there to be called

    def __init__(self, classifier: Classifier | None) -> None:
        if classifier:
            self.classifier = classifier
        self._decoders = ThreadPoolExecutor(DECODERS, "decode")
        self._network = ThreadPoolExecutor(1, "network")
        self._waiting: deque[tuple[Pixels, Future[Answered]]] = deque()

    @property
    def metadata(self) -> Metadata:
        return self.classifier.metadata

    @property
    def device_name(self) -> str:
        return str(self.classifier.device)

    def warm_up(self) -> None:
        side = self.metadata.preprocessing.size
        self.examine(np.zeros((side, side, 3), np.uint8)).result()

    def close(self) -> None:
        for pool in (self._decoders, self._network):
            pool.shutdown(wait=False, cancel_futures=True)

    def read(self, file: BinaryIO) -> Future[Photo]:
        def decode() -> Photo:
            preprocessing = self.metadata.preprocessing
            picture = read_image(file, preprocessing.size)
            return Photo(picture, preprocessing.pixels(picture))

        return self._decoders.submit(decode)

    def in_turn(self, work: Callable[[], Result]) -> Future[Result]:
        """Run other work for the device between the answers, so that it never competes with one."""
        return self._network.submit(work)

    def examine(self, pixels: Pixels, rival: int | None = None) -> Future[tuple[Examination, Metadata]]:
        """Answer one photo in full. The answering model's metadata comes too, since it numbers the classes."""
        classifier = self.classifier
        return self._network.submit(lambda: (classifier.examine(pixels, rival), classifier.metadata))

    def examine_on_lent_gpu(self, pixels: Pixels) -> Examination:
        raise NotImplementedError

    def predict(self, pixels: Pixels) -> Future[Answered]:
        """Answer one photo, in a batch with any others that are waiting."""
        answer: Future[Answered] = Future()
        self._waiting.append((pixels, answer))
        self._network.submit(self._answer_waiting)
        return answer

    def _answer_waiting(self) -> None:
        classifier = self.classifier
        taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), classifier.batch_size))]
        wanted = [(pixels, answer) for pixels, answer in taken if answer.set_running_or_notify_cancel()]
        try:
            found = classifier.predict_pixels([pixels for pixels, _ in wanted])
        except Exception as error:  # or the callers would wait for ever
            for _, answer in wanted:
                answer.set_exception(error)
        else:
            for (_, answer), prediction in zip(wanted, found, strict=True):
                answer.set_result((prediction, classifier.metadata))
