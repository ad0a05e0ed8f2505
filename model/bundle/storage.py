"""A trained model on disk: `bundle.json` and `weights.safetensors` in one folder."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from pydantic import ValidationError
from torch import Tensor, nn

from model.atomic import write_atomically
from model.bundle.migration import migrated
from model.bundle.schema import FORMAT_VERSION, Metadata
from model.errors import UserError, faults
from model.networks.architecture import build
from model.networks.network import Network

METADATA_FILE, WEIGHTS_FILE = "bundle.json", "weights.safetensors"
SHIPPED = Path(__file__).resolve().parents[2] / "weights"
HASH_BYTES = 21
Hashes = NDArray[np.uint8]  # (N, HASH_BYTES), perceptual


def _no_hashes() -> Hashes:
    return np.zeros((0, HASH_BYTES), np.uint8)


@dataclass(frozen=True)
class Seen:
    """The images that a model must not be scored on."""

    trained: Hashes = field(default_factory=_no_hashes)
    calibrated: Hashes = field(default_factory=_no_hashes)


@dataclass(frozen=True)
class Bundle:
    metadata: Metadata
    network: Network
    ood_score: nn.Module
    seen: Seen


def _stored(name: str, tensor: Tensor) -> Tensor:
    """Filters, backbones and random features are nearly all of the size, and lose nothing that shows in float16."""
    halve = name.endswith(("conv.weight", "frequencies")) or ("backbone." in name and tensor.ndim > 1)
    dtype = torch.float16 if halve and tensor.is_floating_point() else tensor.dtype
    return tensor.detach().to("cpu", dtype).contiguous()


def round_as_stored(network: Network) -> None:
    """Make a network what it will be once saved and loaded, so that it is calibrated as it will be served."""
    network.load_state_dict({name: _stored(name, tensor) for name, tensor in network.state_dict().items()})


def _parts(bundle: Bundle) -> nn.Module:
    return nn.ModuleDict({"network": bundle.network, "familiarity": bundle.ood_score})


def save_bundle(bundle: Bundle, folder: Path) -> None:
    """The JSON file goes last and holds the weights' checksum, so a folder is a whole bundle or none."""
    tensors = {name: _stored(name, tensor) for name, tensor in _parts(bundle).state_dict().items()}
    tensors |= {f"seen.{name}": torch.tensor(hashes) for name, hashes in vars(bundle.seen).items()}
    weights = safetensors.torch.save(tensors)
    fields = bundle.metadata.model_dump(mode="json") | {"weights_sha256": hashlib.sha256(weights).hexdigest()}
    lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in fields.items())
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / WEIGHTS_FILE, weights)
    write_atomically(folder / METADATA_FILE, f"{{\n{lines}\n}}\n".encode())


def load_bundle(folder: Path | str | None = None) -> Bundle:
    """The bundle in `folder`, or the shipped one."""
    folder = Path(folder).expanduser() if folder else SHIPPED
    if not folder.is_dir():
        raise UserError(f"no model folder at {folder}")
    if not (folder / METADATA_FILE).exists():
        raise UserError(f"{folder} is not a bundle: it has no {METADATA_FILE}. If training was cut short, run it again")
    try:
        return _load(folder)
    except ValidationError as error:
        raise UserError(f"bundle {folder} is damaged: {METADATA_FILE}: {faults(error)}") from error
    except ValueError as error:
        raise UserError(f"bundle {folder} is damaged: {error}") from error
    except OSError as error:
        raise UserError(f"bundle {folder} cannot be read: {Path(error.filename).name}: {error.strerror}") from error


def _load(folder: Path) -> Bundle:
    try:
        fields = json.loads((folder / METADATA_FILE).read_bytes())
    except ValueError as error:
        raise ValueError(f"{METADATA_FILE} is not valid JSON") from error
    version = fields.get("format_version") if isinstance(fields, dict) else None
    if not isinstance(version, int) or version < 1:
        raise ValueError(f"{METADATA_FILE} has no format version")
    if version > FORMAT_VERSION:
        raise UserError(
            f"bundle {folder} has format version {version}, newer than this howsure's {FORMAT_VERSION}; upgrade howsure"
        )
    weights = (folder / WEIGHTS_FILE).read_bytes()
    if hashlib.sha256(weights).hexdigest() != fields.pop("weights_sha256", None):
        raise ValueError(f"{WEIGHTS_FILE} does not match its checksum")
    metadata = Metadata.model_validate(migrated(fields))
    network, ood_score = build(metadata.architecture, len(metadata.classes), metadata.preprocessing.size)
    try:
        tensors = safetensors.torch.load(weights)
        seen = {part: tensors.pop(name).numpy() for part in vars(Seen()) if (name := f"seen.{part}") in tensors}
        bundle = Bundle(metadata, network, ood_score, Seen(**seen))
        _parts(bundle).eval().load_state_dict(tensors)
    except (RuntimeError, safetensors.SafetensorError) as error:
        raise ValueError(f"{WEIGHTS_FILE} does not fit the architecture and classes in {METADATA_FILE}") from error
    return bundle
