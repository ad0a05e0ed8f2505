"""A bundle as one ONNX file that needs nothing of howsure."""

import importlib.util
import json
import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from model.atomic import write_atomically
from model.bundle.storage import Bundle
from model.errors import UserError
from model.networks.pretrained import PretrainedSpec
from model.prediction import SURE, VERDICTS, judge
from model.scorer import Scorer

OPSET = 18


class _Served(nn.Module):
    def __init__(self, bundle: Bundle) -> None:
        super().__init__()
        self.calibration = bundle.metadata.calibration
        self.scorer = Scorer(
            bundle.network,
            bundle.ood_score,
            bundle.metadata.preprocessing.views,
            torch.device("cpu"),
            torch.float32,
            portable=True,
        )

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        found = judge(scores := self.scorer(images)[0].averaged(), self.calibration, torch.float32)
        return found.probabilities, scores.familiarity, found.none_of_these, found.in_set, found.verdict


def export_onnx(bundle: Bundle, path: Path) -> None:
    if not importlib.util.find_spec("onnxscript"):
        raise UserError("export needs two more packages: pip install onnx 'onnxscript>=0.6'")
    if path.suffix.lower() != ".onnx":
        raise UserError(f"the file's name must end in .onnx, and {path} does not")
    path.parent.mkdir(parents=True, exist_ok=True)
    metadata, side = bundle.metadata, bundle.metadata.preprocessing.size
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # torch's remarks on its own internals
        program = torch.onnx.export(
            _Served(bundle).eval(),
            (torch.zeros(2, 3, side, side),),
            input_names=["images"],
            output_names=["probabilities", "familiarity", "none_of_these", "prediction_set", "verdict"],
            opset_version=OPSET,
            dynamic_shapes=({0: "batch"},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, which hold local paths
    curve = metadata.calibration.none_of_these
    # The last two are the scores at which "none of these" has a half and a tenth.
    rules = {
        "min_set_probability": SURE,
        "familiarity_cutoff": curve.even_at,
        "confident_cutoff": curve.score_at(1 - SURE),
    }
    facts: dict[str, object] = {
        "classes": metadata.classes,
        "verdicts": VERDICTS,
        "preprocessing": metadata.preprocessing.model_dump()
        | {"resample": "bicubic, antialiased", "layout": "NCHW", "channels": "RGB", "range": [0, 1]},
        "calibration": metadata.calibration.model_dump() | rules,
    }
    if isinstance(metadata.architecture, PretrainedSpec):
        facts["backbone"] = metadata.architecture.backbone.model_dump(include={"licence", "credit"})
    program.model.metadata_props.update({name: json.dumps(value) for name, value in facts.items()})
    write_atomically(path, program.model_proto.SerializeToString())
