"""One answer as the page shows it.

It holds the map and the figures for every rival, so a change of rival needs no server, and nothing of the photo has
to be kept there.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from howsure.reports.markup import data_url
from howsure.web.rendering import render
from model.bundle.schema import Metadata
from model.images.preprocessing import Pixels
from model.networks.class_activation_map import Examination

PREVIEW_SIDE = 560
FOR_TOP, FOR_RIVAL = (0, 114, 255), (255, 128, 0)
MAX_OPACITY = 0.7


class Ranked(NamedTuple):
    number: int  # in the bundle's order of classes
    label: str
    probability: float
    raw: float


def answer_card(picture: Image.Image, pixels: Pixels, examination: Examination, metadata: Metadata) -> str:
    classes = zip(metadata.classes, examination.probabilities, examination.raw_probabilities, strict=True)
    top, *rivals = sorted((Ranked(k, *row) for k, row in enumerate(classes)), key=lambda entry: -entry.probability)
    left, upper, _, _ = metadata.preprocessing.box(*picture.size)
    preview = picture.copy()
    preview.thumbnail((PREVIEW_SIDE, PREVIEW_SIDE), Image.Resampling.BILINEAR)
    evidence = examination.evidence
    return render(
        "answer.html",
        prediction=examination.prediction,
        metadata=metadata,
        top=top,
        rivals=rivals,
        maps=[data_url(two_colour_map(evidence[top.number] - evidence[rival.number])) for rival in rivals],
        photo=data_url(preview, "jpeg"),
        aspect=picture.width / picture.height,
        inset=(100 * upper / picture.height, 100 * left / picture.width),
        seen=data_url(Image.fromarray(pixels)),
    )


def two_colour_map(margin: NDArray[np.float32]) -> Image.Image:
    """Both colours share one scale, so a rival with little in its favour shows little."""
    strength = np.abs(margin) / max(np.abs(margin).max(), 1e-9)
    colours = np.where(margin[..., None] >= 0, FOR_TOP, FOR_RIVAL)
    return Image.fromarray(np.dstack([colours, 255 * MAX_OPACITY * strength]).astype(np.uint8))
