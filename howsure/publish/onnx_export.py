"""A model as one ONNX file that needs nothing of howsure."""

import importlib.util
import json
import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from model.atomic import write_atomically
from model.bundle.schema import Metadata
from model.bundle.storage import Bundle
from model.cpu.frozen_transformer import is_exact_gelu
from model.errors import UserError
from model.networks.convnet import ConvNorm
from model.prediction import SURE, UNUSABLE, VERDICTS, judge
from model.scorer import Scorer, Scores

OPSET = 18
OVERSHOOT = 0.1  # how far past 0 and 1 a pixel may lie, as it does after bicubic resizing in floats


class _Graph(nn.Module):
    """All that the file computes, from pixels to verdicts."""

    def __init__(self, bundle: Bundle) -> None:
        super().__init__()
        self.calibration = bundle.metadata.calibration
        views = bundle.metadata.preprocessing.views
        self.scorer = Scorer(bundle.network, bundle.ood_score, views, torch.device("cpu"), torch.float32, portable=True)
        _work_around_runtime_bugs(self.scorer)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        logits, familiarity = self.scorer(images.clamp(0, 1))[0].averaged()
        in_range = ((images - 0.5).abs() < 0.5 + OVERSHOOT).float().flatten(1).amin(1) > 0
        familiarity = familiarity.where(in_range, -UNUSABLE)  # so pixels on another scale are unfamiliar
        found = judge(Scores(logits, familiarity), self.calibration, torch.float32)
        return found.probabilities, familiarity, found.none_of_these, found.in_set, found.verdict


class _GeluForOpenCV(nn.Module):
    """The exact GELU. OpenCV crashes on the order in which torch multiplies its factors, so this has another."""

    def forward(self, values: Tensor) -> Tensor:
        return values * ((values / 2**0.5).erf() + 1) * 0.5


def _work_around_runtime_bugs(network: nn.Module) -> None:
    """Swap two kinds of layer for others that compute the same, because some runtimes optimise them wrongly."""
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if isinstance(parent, ConvNorm) and isinstance(layer, nn.MaxPool2d):
                # OpenVINO moves an activation from behind a single max-pool to before it, which is wrong for SiLU.
                parent.add_module(name, nn.Sequential(*(nn.MaxPool2d(k, ceil_mode=True) for k in [(2, 1), (1, 2)])))
            elif is_exact_gelu(layer):
                parent.add_module(name, _GeluForOpenCV())


def export_onnx(bundle: Bundle, path: Path) -> None:
    """Write a model as an ONNX file that takes a batch of any size."""
    if not importlib.util.find_spec("onnxscript"):
        raise UserError("export needs two more packages: pip install onnx 'onnxscript>=0.6'")
    if path.suffix.lower() != ".onnx":
        raise UserError(f"the file's name must end in .onnx, and {path} does not")
    path.parent.mkdir(parents=True, exist_ok=True)
    side = bundle.metadata.preprocessing.size
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # torch's remarks on its own internals
        program = torch.onnx.export(
            _Graph(bundle).eval(),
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
    program.model.metadata_props.update(
        {name: json.dumps(value) for name, value in _onnx_metadata(bundle.metadata).items()}
    )
    write_atomically(path, program.model_proto.SerializeToString())


def _onnx_metadata(metadata: Metadata) -> dict[str, object]:
    """Collect what a program needs to know to prepare the file's input and to read its outputs."""
    curve = metadata.calibration.none_of_these
    rules = {
        "min_set_probability": min(SURE, metadata.calibration.confident_at),
        "familiarity_cutoff": curve.score_at(0.5),
        "confident_cutoff": curve.score_at(1 - SURE),
    }
    if metadata.calibration.inspection:
        rules["confident_cutoff"] = metadata.calibration.inspection.threshold
    pixels = {"resample": "bicubic, antialiased", "layout": "NCHW", "channels": "RGB", "range": [0, 1]}
    facts: dict[str, object] = {
        "classes": metadata.classes,
        "verdicts": VERDICTS,
        "preprocessing": metadata.preprocessing.model_dump() | pixels,
        "calibration": metadata.calibration.model_dump() | rules,
    }
    if backbone := getattr(metadata.architecture, "backbone", None):
        facts["backbone"] = backbone.model_dump(include={"licence", "credit"})
    return facts
