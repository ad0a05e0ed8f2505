"""A model's figures as SVG and HTML, for the page and the reports alike.

They are markup and not pictures, so names stay text in any script, and they follow the reader's colour scheme.
This module places the marks; `templates/charts.html` draws them.
"""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from model.bundle.schema import Epoch
from model.uncertainty import Bin

LEFT, RIGHT, TOP, BOTTOM = 52, 348, 10, 222  # the plot's edges in a 360 by 266 drawing


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: list[float]
    style: str  # a format specification for the ticks

    @classmethod
    def around(cls, title: str, values: Sequence[float], style: str = "g", finest: float = 1e-3) -> "Axis":
        """About five round ticks that hold all the values."""
        low, high = min(values), max(values)
        rough = max((high - low) / 5, finest)
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough * (1 - 1e-9))
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        return cls(title, [index * step for index in range(min(first, last - 1), last + 1)], style)

    def place(self, value: float, start: float, end: float) -> float:
        return round(start + (end - start) * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 1)


class Point(NamedTuple):
    x: float
    y: float
    radius: float = 0
    note: str = ""


class Series(NamedTuple):
    name: str
    points: list[Point]
    joined: bool = True


@dataclass(frozen=True)
class Chart:
    title: str
    across: Axis
    up: Axis
    series: list[Series]
    diagonal: bool = False

    def x(self, value: float) -> float:
        return self.across.place(value, LEFT, RIGHT)

    def y(self, value: float) -> float:
        return self.up.place(value, BOTTOM, TOP)


def reliability(bins: list[Bin], raw_bins: list[Bin]) -> Chart:
    most = max(b.count for b in (*bins, *raw_bins))

    def points(found: list[Bin]) -> list[Point]:
        return [
            Point(b.confidence, b.correct / b.count, 2 + 7 * (b.count / most) ** 0.4, f"{b.correct} of {b.count} right")
            for b in found
            if b.count
        ]

    return Chart(
        "Reliability",
        Axis.around("Confidence", (0, 1), ".0%"),
        Axis.around("Share right", (0, 1), ".0%"),
        [Series("Calibrated", points(bins), joined=False), Series("Raw softmax", points(raw_bins), joined=False)],
        diagonal=True,
    )


def training_curves(curve: list[Epoch]) -> list[Chart]:
    def series(name: str, field: str) -> Series:
        return Series(name, [Point(row.number, getattr(row, field), 2.5 * (len(curve) <= 30)) for row in curve])

    if not curve:
        return []
    epochs = Axis.around("Epoch", (0, len(curve)), finest=1)
    accuracy = series("Held-out, one view", "held_out_accuracy")
    losses = [series("Held-out cross-entropy", "held_out_loss"), series("Training loss", "train_loss")]
    top1 = Axis.around("Top-1", [point.y for point in accuracy.points], ".0%", finest=0.01)
    loss = Axis.around("Loss", [0, *(point.y for line in losses for point in line.points)])
    return [Chart("Accuracy in training", epochs, top1, [accuracy]), Chart("Loss in training", epochs, loss, losses)]


class ClassRow(NamedTuple):
    name: str
    images: int
    right: int
    rivals: list[tuple[str, int]]  # what it was most often called instead


def class_rows(classes: Sequence[str], confusion: Sequence[Sequence[int]]) -> list[ClassRow]:
    """Those that have images, the hardest first."""
    rows = []
    for number, counts in enumerate(confusion):
        wrong = ((classes[other], count) for other, count in enumerate(counts) if count and other != number)
        rows.append(ClassRow(classes[number], sum(counts), counts[number], heapq.nlargest(3, wrong, lambda r: r[1])))
    return sorted((row for row in rows if row.images), key=lambda row: row.right / row.images)
