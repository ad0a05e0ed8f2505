"""A model's results as SVG and HTML, for the page and the reports alike.

They are markup and not pictures, so names stay text in any script, and they follow the reader's colour scheme.
This module places the marks; `templates/charts.html` draws them.
"""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from model.bundle.schema import Epoch, HeldOut
from model.text import share
from model.uncertainty import Bin, Estimate

LEFT, RIGHT, TOP, BOTTOM = 52, 348, 10, 222  # the plot's edges in a 360 by 266 drawing


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: list[float]
    style: str  # a format specification for the ticks

    @classmethod
    def around(cls, title: str, values: Sequence[float], style: str = "g", finest: float = 1e-3) -> "Axis":
        """Choose about five round ticks that hold all the values."""
        low, high = min(values), max(values)
        rough = max((high - low) / 5, finest)
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough * (1 - 1e-9))
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        return cls(title, [index * step for index in range(min(first, last - 1), last + 1)], style)

    def place(self, value: float, start: float, end: float) -> float:
        """Find where a value lies in the drawing, between the positions of the first and the last tick."""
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
    """Plot accuracy against confidence, with the temperature and without it."""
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


def trade_off(curve: Sequence[tuple[float, float]], confident: float | None, wrong: Estimate | None) -> Chart:
    """Plot the error rate against the share of answers that are accepted, and mark where the confident ones lie."""
    series = [Series("Surest answers first", [Point(*point) for point in curve])]
    if confident and wrong:
        note = f"{share(confident)} confident, {share(wrong.value)} of them wrong"
        series.append(Series("Confident answers", [Point(confident, wrong.value, 6, note)], joined=False))
    errors = [point.y for line in series for point in line.points]
    across = Axis.around("Share of answers accepted", (0, 1), ".0%")
    up = Axis.around("Share of those that are wrong", [0, 0.01, *errors], ".0%", finest=0.01)
    return Chart("Accepting more answers", across, up, series)


def held_out_trade_off(held_out: HeldOut) -> Chart:
    """Plot that trade-off from a model's own record, which counts answers by ranges of confidence."""
    curve = []
    accepted = wrong = 0
    for found in reversed(held_out.ranges):
        accepted += found.count
        wrong += found.count - found.correct
        if found.count:
            curve.append((accepted / held_out.count, wrong / accepted))
    return trade_off(curve, held_out.confident.value if held_out.confident else None, held_out.confident_wrong)


def training_curves(curve: list[Epoch]) -> list[Chart]:
    """Plot the accuracy and the losses of each epoch, for a network that was trained from scratch."""
    radius = 2.5 if len(curve) <= 30 else 0

    def series(name: str, field: str) -> Series:
        return Series(name, [Point(row.number, getattr(row, field), radius) for row in curve])

    if not curve:
        return []
    epochs = Axis.around("Epoch", (0, len(curve)), finest=1)
    accuracy = series("Held-out, one view", "held_out_accuracy")
    losses = [series("Held-out cross-entropy", "held_out_loss"), series("Training loss", "train_loss")]
    top1 = Axis.around("Accuracy", [point.y for point in accuracy.points], ".0%", finest=0.01)
    loss = Axis.around("Loss", [0, *(point.y for line in losses for point in line.points)])
    return [Chart("Accuracy in training", epochs, top1, [accuracy]), Chart("Loss in training", epochs, loss, losses)]


class ClassRow(NamedTuple):
    number: int
    name: str
    images: int
    right: int
    rivals: list[tuple[str, int]]  # what it was most often called instead


def class_rows(classes: Sequence[str], confusion: Sequence[Sequence[int]]) -> list[ClassRow]:
    """Make a table row for each class that has images, the hardest first."""
    rows = []
    for number, counts in enumerate(confusion):
        wrong = ((classes[other], count) for other, count in enumerate(counts) if count and other != number)
        rivals = heapq.nlargest(3, wrong, lambda rival: rival[1])
        rows.append(ClassRow(number, classes[number], sum(counts), counts[number], rivals))
    return sorted((row for row in rows if row.images), key=lambda row: row.right / row.images)
