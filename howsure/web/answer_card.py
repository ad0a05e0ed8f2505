"""One answer as the page shows it, in full, as a tile of the gallery, or for a live frame."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from PIL import Image

from howsure.engine import Photo
from howsure.formats import part_outcome
from howsure.maps import photo_with_map, two_colour_map
from howsure.reports.markup import data_url, thumbnail_url
from howsure.web.rendering import render
from model.bundle.schema import Metadata
from model.classifier import Examination
from model.prediction import SURE, TOP, Prediction, Verdict

PREVIEW_SIDE = 640
SEEN_SIDE = 128
NAMED_CLASSES = 3  # in a heading; the rest are counted
NEGLIGIBLE = 0.01


class Ranked(NamedTuple):
    number: int | None  # in the order of the classes; None for "none of these"
    label: str
    probability: float
    raw: float | None = None


def answer_card(photo: Photo, examination: Examination, metadata: Metadata) -> str:
    """Render one answer in full."""
    picture, pixels = photo
    prediction = examination.prediction
    if metadata.calibration.inspection:
        return render(
            "part.html",
            prediction=prediction,
            metadata=metadata,
            outcome=part_outcome(prediction, metadata),
            photo=thumbnail_url(picture, PREVIEW_SIDE),
            mapped=thumbnail_url(photo_with_map(picture, examination.evidence, metadata), PREVIEW_SIDE),
            aspect=picture.width / picture.height,
        )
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
    """Choose what a heading names, likeliest first. It never passes over "none of these" for a less likely class."""
    in_set = set(prediction.prediction_set)
    none = prediction.none_of_these
    members = [entry for entry in ranked if entry.label in in_set]
    shown = members if len(members) <= NAMED_CLASSES + 1 else members[:NAMED_CLASSES]
    named = [entry.label for entry in shown]
    candidates = named.copy()
    if len(members) == 1 or none > min(1 - SURE, max(shown[-1].probability, NEGLIGIBLE)):
        candidates.insert(sum(entry.probability >= none for entry in shown), "“none of these”")
    return {"named": named, "unnamed": len(members) - len(named), "candidates": candidates, "sure": SURE}


def live_frame(prediction: Prediction, metadata: Metadata) -> dict[str, str]:
    """Render the answer to a camera's frame. The heading holds no number or runner-up, so that it stays steady."""
    if metadata.calibration.inspection:
        outcome = part_outcome(prediction, metadata)
        return {"verdict": outcome.tone, "heading": outcome.heading, "html": ""}
    ranked = [Ranked(number, entry.label, entry.probability) for number, entry in enumerate(prediction.top)]
    heading = {
        Verdict.CONFIDENT: f"Confident: {ranked[0].label}",
        Verdict.UNCERTAIN: f"Uncertain: perhaps {ranked[0].label}",
        Verdict.UNFAMILIAR: "Unfamiliar",
    }[prediction.verdict]
    html = render("bars.html", bars=_bars(ranked, prediction))
    return {"verdict": prediction.verdict, "heading": heading, "html": html}


def _bars(ranked: Sequence[Ranked], prediction: Prediction) -> list[Ranked]:
    """List the likeliest classes with "none of these" in its place among them."""
    none = Ranked(None, "none of these", prediction.none_of_these)
    return sorted([*ranked[:TOP], none], key=lambda entry: -entry.probability)


def tile(photo: Photo, prediction: Prediction, metadata: Metadata) -> str:
    """Render one answer as a tile of the gallery."""
    if metadata.calibration.inspection:
        return render("part_tile.html", outcome=part_outcome(prediction, metadata), photo=thumbnail_url(photo.picture))
    return render("tile.html", prediction=prediction, photo=thumbnail_url(photo.picture))
