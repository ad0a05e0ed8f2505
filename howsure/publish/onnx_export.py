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
from model.prediction import MIN_SET_PROBABILITY
from model.scorer import Scorer


class _Served(nn.Module):
    def __init__(self, bundle: Bundle) -> None:
        super().__init__()
        views, self.temperature = bundle.metadata.preprocessing.views, bundle.metadata.calibration.temperature
        self.scorer = Scorer(bundle.network, bundle.familiarity, views, torch.device("cpu"), torch.float32)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        logits, familiarity, _ = self.scorer(images)
        return (logits / self.temperature).softmax(-1), familiarity


def export_onnx(bundle: Bundle, path: Path) -> None:
    if not importlib.util.find_spec("onnxscript"):
        raise UserError("export needs two more packages: pip install onnx onnxscript")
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
            output_names=["probabilities", "familiarity"],
            dynamic_shapes=({0: "batch"},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, which hold local paths
    facts = {
        "classes": metadata.classes,
        "preprocessing": metadata.preprocessing.model_dump()
        | {"resample": "bicubic, antialiased", "layout": "NCHW", "channels": "RGB", "range": [0, 1]},
        "calibration": metadata.calibration.model_dump() | {"min_set_probability": MIN_SET_PROBABILITY},
    }
    program.model.metadata_props.update({name: json.dumps(value) for name, value in facts.items()})
    write_atomically(path, program.model_proto.SerializeToString())
