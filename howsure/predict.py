"""`howsure predict`: files and folders in, a line for each image out."""

import glob
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from PIL import Image

from howsure.formats import FORMATTERS, Answer
from howsure.maps import MapWriter, photo_with_map
from howsure.sorting import Sorter
from model.classifier import Classifier
from model.drift import DriftWatch, layout_of, measure_drift
from model.errors import UnreadableImage
from model.images.finding import VIDEO_SUFFIXES, Found, find_images, videos_note
from model.images.prefetch import prefetched
from model.images.preprocessing import Pixels
from model.images.reader import read_image
from model.prediction import TOP, Prediction
from model.text import printable


def print_answers(
    paths: Sequence[Path],
    classifier: Classifier,
    output_format: str,
    sort_into: Path | None,
    top: int = TOP,
    maps: Path | None = None,
) -> int:
    """Print an answer for each image, and return how many inputs failed."""
    failures = 0
    sorter = Sorter(sort_into, classifier.metadata.classes) if sort_into else None
    outputs = [folder for folder in (sort_into, maps) if folder]
    # When anything is written, the list is made first, or what was written could be found and answered too.
    files: Iterable[Found] = list(_files(paths, outputs)) if outputs else _files(paths, [])
    map_writer = MapWriter(maps, [file.path for file in files if not file.error]) if maps else None
    layouts: dict[str, str] = {}  # of the images that wait for their answer
    watch = DriftWatch()
    preprocessing = classifier.metadata.preprocessing

    def read(file: Found) -> tuple[Image.Image, Pixels]:
        if file.error:
            raise UnreadableImage(file.error)
        picture = read_image(file.path, preprocessing.size)
        pixels = preprocessing.pixels(picture)
        layouts[file.path] = layout_of(pixels)
        return picture, pixels

    def outcomes_with_maps(writer: MapWriter) -> Iterator[tuple[Found, Prediction | UnreadableImage]]:
        """Answer the files one at a time, and write each one's map."""
        nonlocal failures
        for [(file, photo)] in prefetched(read, files, 1):
            if isinstance(photo, UnreadableImage):
                yield file, photo
                continue
            picture, pixels = photo
            prediction, values = classifier.explain_pixels(pixels, picture.size, top)
            try:
                writer.write(file.path, photo_with_map(picture, values, classifier.metadata))
            except OSError as error:
                failures += 1
                print(printable(f"{file.path}: its map was not written: {error.strerror}"), file=sys.stderr)
            yield file, prediction

    def answers() -> Iterator[Answer]:
        nonlocal failures
        plain = classifier.outcomes(files, lambda file: read(file)[1], top)
        for file, outcome in outcomes_with_maps(map_writer) if map_writer else plain:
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

    for line in FORMATTERS[output_format](answers(), classifier.metadata, top):
        print(line, flush=True)
    drift = measure_drift(watch.sample, classifier.metadata)
    if drift and drift.detected:
        print(drift, file=sys.stderr)
    return failures


def _files(paths: Sequence[Path], outputs: Sequence[Path]) -> Iterator[Found]:
    """Yield the given files and the images in the given folders, then say how many videos those folders held."""
    videos = 0
    for given in map(str, paths):
        # Windows' shells leave `*.jpg` to the program.
        for path in [given] if os.path.lexists(given) else sorted(glob.glob(given)) or [given]:
            if not os.path.isdir(path):
                yield Found(path)
                continue
            empty = True
            nested = [folder.resolve() for folder in outputs if Path(path).resolve() in folder.resolve().parents]
            for found in find_images(path, VIDEO_SUFFIXES):
                if found.path.lower().endswith(VIDEO_SUFFIXES):
                    videos += 1
                elif not any(Path(found.path).resolve().is_relative_to(folder) for folder in nested):
                    empty = False
                    yield found._replace(path=found.path.removeprefix(f".{os.sep}"))
            if empty:
                yield Found(path, "no images in this folder")
    if videos:
        print(videos_note(videos), file=sys.stderr)
