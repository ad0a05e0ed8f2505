"""`howsure predict`: files and folders in, a line for each image out."""

import glob
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from howsure.formats import FORMATTERS, Answer
from howsure.sorting import Sorter
from model.classifier import Classifier
from model.drift import DriftWatch, layout_of, measure_drift
from model.errors import UnreadableImage
from model.images.finding import VIDEO_SUFFIXES, Found, find_images, videos_note
from model.images.preprocessing import Pixels
from model.prediction import TOP
from model.text import printable


def print_answers(
    paths: Sequence[Path], classifier: Classifier, output_format: str, sort_into: Path | None, top: int = TOP
) -> int:
    """Print an answer for each image, and return how many inputs failed."""
    failures = 0
    sorter = Sorter(sort_into, classifier.metadata.classes) if sort_into else None
    # When sorting, the list is made first, or the copies could be found and copied again.
    files: Iterable[Found] = list(_files(paths, sort_into)) if sorter else _files(paths, None)

    layouts: dict[str, str] = {}  # of the images that wait for their answer
    watch = DriftWatch()

    def pixels(file: Found) -> Pixels:
        if file.error:
            raise UnreadableImage(file.error)
        found = classifier.pixels(file.path)
        layouts[file.path] = layout_of(found)
        return found

    def answers() -> Iterator[Answer]:
        nonlocal failures
        for file, outcome in classifier.outcomes(files, pixels, top):
            answer = Answer.of(file.path, outcome)
            failures += not answer.prediction
            if answer.prediction and (layout := layouts.pop(file.path, None)):
                watch.add(answer.prediction, layout)
            try:
                if sorter and answer.prediction:
                    for other in sorter.copy(Path(file.path), answer.prediction):
                        print(printable(f"{file.path}: an earlier copy is still at {other}"), file=sys.stderr)
            except OSError as error:
                failures += 1
                print(printable(f"{file.path}: not copied: {error.strerror}"), file=sys.stderr)
            yield answer

    for line in FORMATTERS[output_format](answers(), classifier.metadata.classes, top):
        print(line, flush=True)
    drift = measure_drift(watch.sample, classifier.metadata)
    if drift and drift.detected:
        print(drift, file=sys.stderr)
    return failures


def _files(paths: Sequence[Path], sort_into: Path | None) -> Iterator[Found]:
    """Yield the given files and the images in the given folders, then say how many videos those folders held."""
    videos = 0
    for given in map(str, paths):
        # Windows' shells leave `*.jpg` to the program.
        for path in [given] if os.path.lexists(given) else sorted(glob.glob(given)) or [given]:
            if not os.path.isdir(path):
                yield Found(path)
                continue
            empty = True
            nested = sort_into and Path(path).resolve() in sort_into.resolve().parents
            for found in find_images(path, VIDEO_SUFFIXES):
                if found.path.lower().endswith(VIDEO_SUFFIXES):
                    videos += 1
                elif not (sort_into and nested and Path(found.path).resolve().is_relative_to(sort_into.resolve())):
                    empty = False
                    yield found._replace(path=found.path.removeprefix(f".{os.sep}"))
            if empty:
                yield Found(path, "no images in this folder")
    if videos:
        print(videos_note(videos), file=sys.stderr)
