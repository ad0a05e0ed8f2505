"""One answer as the page shows it, in full or as a tile of the gallery."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from howsure.engine import Photo
from howsure.reports.markup import data_url, thumbnail_url
from howsure.web.rendering import render
from model.bundle.schema import Metadata
from model.classifier import Examination
from model.prediction import SURE, TOP, Prediction

PREVIEW_SIDE, SEEN_SIDE = 480, 128
FOR_TOP, FOR_RIVAL = (0, 114, 255), (255, 128, 0)
MAX_OPACITY = 0.7


class Ranked(NamedTuple):
    number: int | None  # in the bundle's order of classes; None for "none of these"
    label: str
    probability: float
    raw: float


def answer_card(photo: Photo, examination: Examination, metadata: Metadata) -> str:
    (picture, pixels), prediction = photo, examination.prediction
    ranked = [
        Ranked(k, metadata.classes[k], examination.probabilities[k], examination.raw_probabilities[k])
        for k in examination.ranking
    ]
    none, seen = Ranked(None, "none of these", prediction.none_of_these, 0), Image.fromarray(pixels)
    left, upper, _, _ = metadata.preprocessing.box(*picture.size)
    return render(
        "answer.html",
        prediction=prediction,
        metadata=metadata,
        sure=SURE,
        ranked=ranked,
        rival=ranked[examination.ranking.index(examination.rival)],
        bars=sorted([*ranked[:TOP], none], key=lambda entry: -entry.probability),
        map=data_url(two_colour_map(examination.evidence)),
        photo=thumbnail_url(picture, PREVIEW_SIDE),
        aspect=picture.width / picture.height,
        inset=(100 * upper / picture.height, 100 * left / picture.width),
        seen=data_url(seen) if seen.width <= SEEN_SIDE else thumbnail_url(seen, SEEN_SIDE),
    )


def tile(photo: Photo, prediction: Prediction) -> str:
    return render("tile.html", prediction=prediction, photo=thumbnail_url(photo.picture))


def two_colour_map(margin: NDArray[np.float32]) -> Image.Image:
    """Both colours share one scale, so a rival with little in its favour shows little."""
    strength = np.abs(margin) / max(np.abs(margin).max(), 1e-9)
    colours = np.where(margin[..., None] >= 0, FOR_TOP, FOR_RIVAL)
    return Image.fromarray(np.dstack([colours, 255 * MAX_OPACITY * strength]).astype(np.uint8))
