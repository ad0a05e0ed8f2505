"""A classifier shared by many callers, with bounded work in flight.

A few threads decode. One thread runs the network, on all the images that are waiting for it at once.
"""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from model.classifier import Classifier
from model.errors import UnreadableImage
from model.images.preprocessing import Pixels
from model.images.reader import read_image
from model.networks.class_activation_map import Examination
from model.prediction import Prediction

DECODES = min(4, os.cpu_count() or 1)


class Engine:
    def __init__(self, classifier: Classifier) -> None:
        self.classifier, self.metadata = classifier, classifier.metadata
        self._batch_size = classifier.scorer.batch_size(self.metadata.preprocessing.size)
        self._decoders = ThreadPoolExecutor(DECODES, "decode")
        self._network = ThreadPoolExecutor(1, "network")
        self._waiting: deque[tuple[Pixels, Future[Prediction]]] = deque()

    @property
    def device_name(self) -> str:
        return str(self.classifier.device)

    def warm_up(self) -> None:
        side = self.metadata.preprocessing.size
        self._network.submit(self.classifier.examine, np.zeros((side, side, 3), np.uint8)).result()

    def close(self) -> None:
        for pool in (self._decoders, self._network):
            pool.shutdown(wait=False, cancel_futures=True)

    def picture(self, source: Path) -> Image.Image:
        return self._decoders.submit(read_image, source).result()

    def pixels(self, source: Path | BinaryIO) -> Future[Pixels]:
        return self._decoders.submit(lambda: self.metadata.preprocessing.pixels(read_image(source)))

    def examine(self, pixels: Pixels) -> Examination:
        return self._network.submit(self.classifier.examine, pixels).result()

    def predict(self, pixels: Pixels) -> Future[Prediction]:
        answer: Future[Prediction] = Future()
        self._waiting.append((pixels, answer))
        self._network.submit(self._answer_waiting)
        return answer

    def predict_files(self, files: Iterable[Path]) -> Iterator[tuple[Path, Prediction | UnreadableImage]]:
        """In order, and in constant memory. The next batch is decoded while this one is in the network."""
        remaining = iter(files)

        def start_batch() -> list[tuple[Path, Future[Pixels]]]:
            return [(file, self.pixels(file)) for file in islice(remaining, self._batch_size)]

        following = start_batch()
        while batch := following:
            decoded = [_outcome(pixels) for _, pixels in batch]
            following = start_batch()
            readable = [pixels for pixels in decoded if not isinstance(pixels, UnreadableImage)]
            found = iter(self._network.submit(self.classifier.predict_pixels, readable).result())
            for (file, _), pixels in zip(batch, decoded, strict=True):
                yield file, pixels if isinstance(pixels, UnreadableImage) else next(found)

    def _answer_waiting(self) -> None:
        taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), self._batch_size))]
        wanted = [(pixels, answer) for pixels, answer in taken if answer.set_running_or_notify_cancel()]
        try:
            found = self.classifier.predict_pixels([pixels for pixels, _ in wanted])
        except Exception as error:  # or the callers would wait for ever
            for _, answer in wanted:
                answer.set_exception(error)
        else:
            for (_, answer), prediction in zip(wanted, found, strict=True):
                answer.set_result(prediction)


def _outcome(pixels: Future[Pixels]) -> Pixels | UnreadableImage:
    try:
        return pixels.result()
    except UnreadableImage as error:
        return UnreadableImage(*error.args)  # without the traceback, whose frames hold the decoded picture
