"""Which device does the work, and at what precision."""

import os
import platform
import re
from contextlib import AbstractContextManager
from typing import Any

import torch

from model.errors import UserError


def pick_device(name: str | None = None) -> torch.device:
    """Return the named device, or the best one that this torch can run on."""
    cards = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    faults = {f"cuda:{card}": _why_no_kernels(card) for card in cards}
    present = [card for card, fault in faults.items() if not fault]
    if "cuda:0" in present:
        present.insert(0, "cuda")
    present += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    choice = (name or "auto").strip().lower()
    if choice == "auto":
        return torch.device(present[0])
    if choice not in present:
        cause = faults.get("cuda:0" if choice == "cuda" else choice) or "is not present"
        raise UserError(f"device '{name}' {cause}; choose from {', '.join(['auto', *present])}")
    return torch.device(choice)


def _why_no_kernels(card: int) -> str | None:
    """Say why torch cannot run on a card. Kernels suit later cards of their generation, and PTX all later ones."""
    major, minor = torch.cuda.get_device_capability(card)
    built = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    earlier = [(kind, int(number)) for kind, number in built if int(number) <= 10 * major + minor]
    if not built or any(kind == "compute" or number // 10 == major for kind, number in earlier):
        return None
    age, version = ("new", "12.8 or later") if earlier else ("old", "12.6")
    return f"is too {age} for this torch's CUDA; install a build for CUDA {version}"


def training_dtype(device: torch.device) -> torch.dtype:
    """Choose bf16 where the hardware multiplies it natively. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        can_tell = device.type == "cpu" and hasattr(torch.cpu, "get_capabilities")  # older releases lack it
        native = can_tell and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if native and os.environ.get("HOWSURE_BF16") != "0" else torch.float32


def computing_in(dtype: torch.dtype, device: torch.device) -> AbstractContextManager[Any]:
    """Return a context in which layers run at the precision `dtype`."""
    if device.type == "cuda":
        torch.backends.cudnn.allow_tf32 = False  # or cuDNN rounds float32 to 10 bits. This holds for the process.
    reduced = dtype != torch.float32
    return torch.autocast(device.type, dtype if reduced else None, enabled=reduced)


def describe(device: torch.device, dtype: torch.dtype) -> str:
    """Name the hardware and the precision, for people to read."""
    if device.type == "cuda":
        name = torch.cuda.get_device_name(device)
    elif device.type == "mps":
        name = "Apple GPU"
    else:
        name = f"{platform.machine()} CPU with {torch.backends.cpu.get_cpu_capability()}"
        name += f", threads: {torch.get_num_threads()}"
    return f"{name}, {str(dtype).removeprefix('torch.')}"
