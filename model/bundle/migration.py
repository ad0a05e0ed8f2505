"""An older format's `bundle.json`, as today's. Nothing else knows of older formats."""

import math
from typing import Any

Fields = dict[str, Any]


def migrated(fields: Fields) -> Fields:
    try:
        return _from_1(fields) if fields["format_version"] == 1 else fields
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"bundle.json lacks a part of format 1: {error}") from error


def _from_1(fields: Fields) -> Fields:
    """Format 1 had two cutoffs on the OOD score, and knew its images only by a sample."""
    calibration, held_out, origin = fields["calibration"], fields["held_out"], fields["origin"]
    unfamiliar, confident = calibration.pop("familiarity_cutoff"), calibration.pop("confident_cutoff")
    # The curve passes a half at the first cutoff and a tenth at the second, so the verdicts turn where they did.
    # The score is in log-odds, so a slope over 1 would claim more than it knows.
    slope = math.log(9) / max(confident - unfamiliar, math.log(9))
    far = unfamiliar - math.log(99) / slope
    calibration["none_of_these"] = {"prior": 0.1, "slope": slope, "even_at": unfamiliar, "far": far}
    width = 1 / max(1, len(held_out["bins"]))
    held_out["ranges"] = [
        {"low": k * width, "high": min(1, (k + 1) * width), "count": found["count"], "correct": found["correct"]}
        for k, found in enumerate(held_out["bins"])
    ]
    origin["data"]["sampled"] = {name: origin["data"].pop(name) for name in ("markers", "test_cutoffs")}
    origin["seconds"] = sum(epoch["seconds"] for epoch in origin["curve"])
    return fields | {"format_version": 2}
