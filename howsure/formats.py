"""Answers for many files as lines of text: a table, JSON Lines or CSV."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from model.prediction import Prediction
from model.text import percent, printable


class Answer(NamedTuple):
    file: str
    prediction: Prediction | None = None
    error: str = ""

    @classmethod
    def of(cls, file: str, outcome: Prediction | Exception) -> "Answer":
        """Make the answer for a file from its prediction, or from the error that it raised."""
        return cls(file, outcome) if isinstance(outcome, Prediction) else cls(file, error=str(outcome))


def jsonl_lines(answers: Iterable[Answer], _classes: Sequence[str], _top: int) -> Iterator[str]:
    for file, prediction, error in answers:
        yield json.dumps({"file": file} | (prediction.model_dump(mode="json") if prediction else {"error": error}))


def csv_lines(answers: Iterable[Answer], classes: Sequence[str], top: int) -> Iterator[str]:
    return csv_table(answers, min(top, len(classes)))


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


def table_lines(answers: Iterable[Answer], classes: Sequence[str], top: int) -> Iterator[str]:
    """Yield a table for a terminal. Its widths come from the classes, so that no row waits for the next."""
    longest = sorted(len(printable(name)) for name in classes)[-top:]
    width = sum(length + len(" 00.0%*  ") for length in longest)
    yield f"{'verdict':12}{'none':8}{'most likely (* in the set)':{width}} file"
    for file, prediction, error in answers:
        if prediction:
            likeliest = []
            for entry in prediction.top:
                star = "*" if entry.label in prediction.prediction_set else ""
                likeliest.append(f"{printable(entry.label)} {percent(entry.probability)}{star}")
            none = percent(prediction.none_of_these)
            yield f"{prediction.verdict:12}{none:8}{'  '.join(likeliest):{width}} {printable(file)}"
        else:
            yield f"{'error':20}{error:{width}} {printable(file)}"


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
