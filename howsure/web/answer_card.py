"""One answer as the page shows it, in full, as a tile of the gallery, or for a live frame."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from howsure.engine import Photo
from howsure.reports.markup import data_url, thumbnail_url
from howsure.web.rendering import render
from model.bundle.schema import Metadata
from model.classifier import Examination
from model.prediction import SURE, TOP, Prediction, Verdict

PREVIEW_SIDE, SEEN_SIDE = 640, 128
FOR_TOP, FOR_RIVAL = (0, 114, 255), (255, 128, 0)
MAX_OPACITY = 0.7
NAMED_CLASSES = 3  # in a heading; the rest are counted
NEGLIGIBLE = 0.01


class Ranked(NamedTuple):
    number: int | None  # in the order of the classes; None for "none of these"
    label: str
    probability: float
    raw: float | None = None


def answer_card(photo: Photo, examination: Examination, metadata: Metadata) -> str:
    (picture, pixels), prediction = photo, examination.prediction
    ranked = [
        Ranked(k, metadata.classes[k], examination.probabilities[k], examination.raw_probabilities[k])
        for k in examination.ranking
    ]
    seen = Image.fromarray(pixels)
    left, upper, _, _ = metadata.preprocessing.box(*picture.size)
    return render(
        "answer.html",
        prediction=prediction,
        metadata=metadata,
        ranked=ranked,
        rival=ranked[examination.ranking.index(examination.rival)],
        bars=_bars(ranked, prediction),
        map=data_url(two_colour_map(examination.evidence)),
        photo=thumbnail_url(picture, PREVIEW_SIDE),
        aspect=picture.width / picture.height,
        inset=(100 * upper / picture.height, 100 * left / picture.width),
        seen=data_url(seen) if seen.width <= SEEN_SIDE else thumbnail_url(seen, SEEN_SIDE),
        **verdict_values(prediction, ranked),
    )


def verdict_values(prediction: Prediction, ranked: Sequence[Ranked]) -> dict[str, Any]:
    """What a heading names, likeliest first. It never passes over "none of these" for a class that is less likely."""
    in_set, none = set(prediction.prediction_set), prediction.none_of_these
    members = [entry for entry in ranked if entry.label in in_set]
    shown = members if len(members) <= NAMED_CLASSES + 1 else members[:NAMED_CLASSES]
    named = [entry.label for entry in shown]
    candidates = named.copy()
    if len(members) == 1 or none > min(1 - SURE, max(shown[-1].probability, NEGLIGIBLE)):
        candidates.insert(sum(entry.probability >= none for entry in shown), "“none of these”")
    return {"named": named, "unnamed": len(members) - len(named), "candidates": candidates, "sure": SURE}


def live_frame(prediction: Prediction) -> dict[str, str]:
    """Its heading holds no figure and no runner-up, so that it changes only when the verdict does."""
    ranked = [Ranked(number, entry.label, entry.probability) for number, entry in enumerate(prediction.top)]
    heading = {
        Verdict.CONFIDENT: f"Confident: {ranked[0].label}",
        Verdict.UNCERTAIN: f"Uncertain: perhaps {ranked[0].label}",
        Verdict.UNFAMILIAR: "Unfamiliar",
    }[prediction.verdict]
    html = render("bars.html", bars=_bars(ranked, prediction))
    return {"verdict": prediction.verdict, "heading": heading, "html": html}


def _bars(ranked: Sequence[Ranked], prediction: Prediction) -> list[Ranked]:
    none = Ranked(None, "none of these", prediction.none_of_these)
    return sorted([*ranked[:TOP], none], key=lambda entry: -entry.probability)


def tile(photo: Photo, prediction: Prediction) -> str:
    return render("tile.html", prediction=prediction, photo=thumbnail_url(photo.picture))


def two_colour_map(margin: NDArray[np.float32]) -> Image.Image:
    """Both colours share one scale, so a rival with little in its favour shows little."""
    strength = np.abs(margin) / max(np.abs(margin).max(), 1e-9)
    colours = np.where(margin[..., None] >= 0, FOR_TOP, FOR_RIVAL)
    return Image.fromarray(np.dstack([colours, 255 * MAX_OPACITY * strength]).astype(np.uint8))
