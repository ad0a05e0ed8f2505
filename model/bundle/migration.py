"""Reading the metadata of an older format as today's."""

import math
from typing import Any

from torch import Tensor

from model.uncertainty import mean_of, wilson

Fields = dict[str, Any]


def migrated(fields: Fields) -> Fields:
    """Bring the fields of `bundle.json` up to today's format, one format at a time.

    The weights need no change. Format 2 keeps its image hashes among them, under the names that they have today.
    """
    version = fields["format_version"]
    try:
        for step in (_from_1, _from_2, _from_3)[version - 1 :]:
            fields = step(fields)
    except (KeyError, TypeError, AttributeError, ValueError, ZeroDivisionError) as error:
        raise ValueError(f"bundle.json lacks a part of format {version}: {error}") from error
    return fields


def _from_1(fields: Fields) -> Fields:
    """Migrate format 1, which had two cutoffs on the OOD score, and knew its images only by a sample.

    The ranking, the closed-set probabilities and the sets stay. Verdicts near the cutoffs change, since they now follow
    from the probabilities: "none of these" has only to beat the top class, and it takes from the 90% that is confident.
    """
    calibration = fields["calibration"]
    held_out = fields["held_out"]
    origin = fields["origin"]
    unfamiliar, confident = calibration.pop("familiarity_cutoff"), calibration.pop("confident_cutoff")
    # The curve passes a half at the first cutoff and a tenth at the second, unless that takes a slope over 1. The score
    # is in log-odds, so such a slope would claim more than it knows.
    slope = math.log(9) / max(confident - unfamiliar, math.log(9))
    synthetic_score = unfamiliar - math.log(99) / slope
    calibration["none_of_these"] = {"prior": 0.1, "slope": slope, "even_at": unfamiliar, "far": synthetic_score}
    width = 1 / max(1, len(held_out["bins"]))
    held_out["ranges"] = [
        {"low": k * width, "high": min(1, (k + 1) * width), "count": found["count"], "correct": found["correct"]}
        for k, found in enumerate(held_out["bins"])
    ]
    origin["data"]["sampled"] = {name: origin["data"].pop(name) for name in ("markers", "test_cutoffs")}
    origin["seconds"] = sum(epoch["seconds"] for epoch in origin["curve"])
    return fields


def _from_2(fields: Fields) -> Fields:
    """Migrate format 2, whose folds left out single photos and not subjects, and whose embedding had one form."""
    held_out, architecture = fields["held_out"], fields["architecture"]
    counts = [sum(row) for row in held_out["confusion"]]
    top1 = wilson(sum(row[k] for k, row in enumerate(held_out["confusion"])), sum(counts)).model_dump()
    held_out["subjects"] = counts
    if held_out.get("out_of_fold"):
        held_out |= {"top1": None, "same_subjects": top1}
    else:
        held_out["top1"] = top1
    if architecture.get("kind") == "pretrained":
        widths = architecture.pop("widths")
        poolings = ["mean"] if architecture["last_width"] == widths[-1] else ["token", "mean"]
        parts = [(pooling, block) for block in (-7, -5, -3, -1) for pooling in poolings][-len(widths) :]
        architecture["parts"] = [
            {"pooling": pooling, "block": block, "width": width}
            for (pooling, block), width in zip(parts, widths, strict=True)
        ]
    return fields


def _from_3(fields: Fields) -> Fields:
    """Migrate format 3, which kept no recalls, class sizes or cross-validated scores."""
    curve = fields["calibration"]["none_of_these"]
    curve["synthetic_score"] = curve.pop("far")
    for promise in fields["calibration"].get("catch", {}).values():
        del promise["cost"]
    fields["origin"].pop("method", None)
    if (architecture := fields["architecture"]).get("kind") == "pretrained":
        # Format 2's OOD score was a plain cosine. Format 3 kept it as a first term, whose weight was 1 or else 0.
        cosine, *architecture["ood_weights"] = architecture.get("ood_weights", (1, 0, 0, 0))
        legacy = {"random_features": architecture.pop("random_features", 0), "plain_cosine": bool(cosine)}
        architecture["legacy"] = {name: value for name, value in legacy.items() if value}
    held_out = fields["held_out"]
    fields["class_images"], recalls = [], []
    for number, (row, subjects) in enumerate(zip(held_out["confusion"], held_out["subjects"], strict=True)):
        fields["class_images"].append(max(sum(row), subjects))  # the least that it can have been
        independent = min(sum(row), subjects)
        recalls.append(wilson(row[number] / sum(row) * independent, independent) if independent else None)
    if held_out["top1"]:
        held_out["recalls"] = [recall and recall.model_dump() for recall in recalls]
        held_out["balanced"] = mean_of([recall for recall in recalls if recall]).model_dump()
    return fields | {"format_version": 4}


def migrated_tensors(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Drop the empty arrays that formats 2 and 3 stored for a head with no random Fourier features."""
    unused = ("network.classify.frequencies", "network.classify.phases")
    return {name: tensor for name, tensor in tensors.items() if tensor.numel() or name not in unused}
