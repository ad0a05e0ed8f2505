"""All that a run needs to go on from the end of an epoch, in one safetensors file."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from model.atomic import write_atomically
from model.bundle.schema import Epoch
from model.errors import UserError
from model.record import Record
from training.recipe import Recipe

CHECKPOINT_FILE = "checkpoint.safetensors"


class RunState(Record):
    """How far a run has come. Random numbers need no saving, as each epoch seeds its own."""

    recipe: Recipe
    fingerprint: str
    curve: list[Epoch]


def save_checkpoint(
    path: Path, state: RunState, parts: Mapping[str, nn.Module], optimizers: Sequence[torch.optim.Optimizer]
) -> None:
    """Write the run's state, its modules and its optimizers, with a checksum."""
    tensors = {f"{key}/{name}": tensor for key, part in parts.items() for name, tensor in part.state_dict().items()}
    for number, optimizer in enumerate(optimizers):
        for index, slots in optimizer.state_dict()["state"].items():
            tensors |= {f"{number}/{index}.{slot}": tensor for slot, tensor in slots.items()}
    dense = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    described = state.model_dump_json()
    write_atomically(path, safetensors.torch.save(dense, {"state": described, "sha256": _checksum(described, dense)}))


def _checksum(state: str, tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(state.encode())
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].numpy().tobytes())
    return digest.hexdigest()


def read_state(path: Path) -> RunState:
    """Read how far a run has come, and refuse a damaged checkpoint."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            facts = file.metadata() or {}
            if (
                _checksum(facts["state"], {name: file.get_tensor(name) for name in list(file.keys())})
                != facts["sha256"]
            ):
                raise ValueError("the checksum does not match")
            return RunState.model_validate_json(facts["state"])
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise UserError(f"{path} is damaged, or is no checkpoint of this howsure; delete it to start again") from error


def restore(path: Path, parts: Mapping[str, nn.Module], optimizers: Sequence[torch.optim.Optimizer]) -> None:
    """Load a checkpoint into the modules and optimizers that it was saved from."""
    owned: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in safetensors.torch.load(path.read_bytes()).items():
        owner, name = key.split("/")
        owned[owner][name] = tensor
    for key, part in parts.items():
        part.load_state_dict(owned[key])
    for number, optimizer in enumerate(optimizers):
        slots: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for name, tensor in owned[str(number)].items():
            index, slot = name.split(".")
            # The layout decides the order of sums, so it must be the one that an unbroken run has.
            slots[int(index)][slot] = tensor.to(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor
        optimizer.load_state_dict(optimizer.state_dict() | {"state": slots})
