"""Answers for many files as lines of text: a table, JSON Lines or CSV."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from model.bundle.schema import Metadata
from model.prediction import Prediction, Verdict
from model.text import percent, printable

NONE_WIDTH = len("none of these  ")


class Answer(NamedTuple):
    file: str
    prediction: Prediction | None = None
    error: str = ""

    @classmethod
    def of(cls, file: str, outcome: Prediction | Exception) -> "Answer":
        """Make the answer for a file from its prediction, or from the error that it raised."""
        return cls(file, outcome) if isinstance(outcome, Prediction) else cls(file, error=str(outcome))


class Outcome(NamedTuple):
    """An inspection model's answer in words."""

    tone: Literal["pass", "fail"]
    reason: str

    @property
    def heading(self) -> str:
        return f"{self.tone.capitalize()}: {self.reason}"


def part_outcome(prediction: Prediction, metadata: Metadata) -> Outcome:
    """Say whether a part passes, and why."""
    assert metadata.calibration.inspection
    top = prediction.top[0].label
    is_normal = top == metadata.classes[metadata.calibration.inspection.normal]
    if prediction.verdict == Verdict.CONFIDENT:
        return Outcome("pass" if is_normal else "fail", top)
    if prediction.verdict == Verdict.UNFAMILIAR:
        return Outcome("fail", "unknown flaw" if len(metadata.classes) > 1 else "looks flawed")
    return Outcome("fail", "borderline" if is_normal else f"perhaps {top}")


def jsonl_lines(answers: Iterable[Answer], _metadata: Metadata, _top: int) -> Iterator[str]:
    for file, prediction, error in answers:
        yield json.dumps({"file": file} | (prediction.model_dump(mode="json") if prediction else {"error": error}))


def csv_lines(answers: Iterable[Answer], metadata: Metadata, top: int) -> Iterator[str]:
    return csv_table(answers, min(top, len(metadata.classes)))


def csv_table(answers: Iterable[Answer], ranks: int) -> Iterator[str]:
    """Yield a header and a row for each answer, with columns for its `ranks` likeliest classes."""
    ranked = [f"{name}_{rank + 1}" for rank in range(ranks) for name in ("label", "probability")]
    yield csv_line(["file", "verdict", "prediction_set", *ranked, "error", "none_of_these"])
    for file, prediction, error in answers:
        cells = [""] * (2 + len(ranked))
        if prediction:
            likeliest = [cell for entry in prediction.top for cell in (inert(entry.label), repr(entry.probability))]
            cells = [prediction.verdict, " | ".join(map(inert, prediction.prediction_set)), *likeliest]
        yield csv_line([inert(file), *cells, inert(error), repr(prediction.none_of_these) if prediction else ""])


def table_lines(answers: Iterable[Answer], metadata: Metadata, top: int) -> Iterator[str]:
    """Yield a table for a terminal. Its widths come from the classes, so that no row waits for the next."""
    lengths = sorted(len(printable(name)) for name in metadata.classes)
    inspects = metadata.calibration.inspection is not None
    if inspects:
        heading = "result"
        width = len("Fail: unknown flaw") + lengths[-1]
    else:
        heading = "none of these  likeliest classes (* is not ruled out)"
        width = max(len(heading), NONE_WIDTH + sum(length + len(" 00.0%*  ") for length in lengths[-top:]))
    yield f"{'verdict':12}{heading:{width}} file"
    for file, prediction, error in answers:
        if prediction:
            result = part_outcome(prediction, metadata).heading if inspects else _probabilities(prediction)
            yield f"{prediction.verdict:12}{printable(result):{width}} {printable(file)}"
        else:
            yield f"{'error':12}{error:{width}} {printable(file)}"


def _probabilities(prediction: Prediction) -> str:
    """Write "none of these" and the likeliest classes, with a star on those that are in the prediction set."""
    likeliest = []
    for entry in prediction.top:
        star = "*" if entry.label in prediction.prediction_set else ""
        likeliest.append(f"{printable(entry.label)} {percent(entry.probability)}{star}")
    return f"{percent(prediction.none_of_these):{NONE_WIDTH}}{'  '.join(likeliest)}"


FORMATTERS = {"table": table_lines, "jsonl": jsonl_lines, "csv": csv_lines}


def inert(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    In much of Europe a semicolon also starts a cell, so the text after one is treated in the same way.
    """
    return re.sub(r"(^|;)(?=[\s\"]*[-=+@])", r"\1'", printable(text))


def csv_line(cells: Sequence[str]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(cells)
    return line.getvalue()
