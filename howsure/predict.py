"""`howsure predict`: files and folders in, a line for each image out."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from howsure.engine import Engine
from howsure.formats import FORMATTERS, Answer
from model.classifier import Classifier
from model.images.finding import find_images


def print_answers(paths: Sequence[Path], classifier: Classifier, layout: str) -> int:
    """Returns how many inputs failed."""
    failures, barren = 0, set()

    def files() -> Iterator[Path]:
        for path in paths:
            found = find_images(path) if path.is_dir() else iter([path])
            first = next(found, None)
            if first is None:
                barren.add(path)
            yield first or path
            yield from found

    def answers(engine: Engine) -> Iterator[Answer]:
        nonlocal failures
        for file, outcome in engine.predict_files(files()):
            answer = Answer.of(str(file), outcome)
            failures += bool(answer.error)
            yield answer._replace(error="no images in this folder") if file in barren else answer

    with closing(Engine(classifier)) as engine:
        for line in FORMATTERS[layout](answers(engine), classifier.metadata.classes):
            print(line, flush=True)
    return failures
