"""Which device does the work, and at what precision."""

import platform
import re
from contextlib import AbstractContextManager
from typing import Any

import torch

from model.errors import UserError


def pick_device(name: str | None = None) -> torch.device:
    """The named device, or the best one that this torch can run on."""
    cards = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    usable = [f"cuda:{card}" for card in cards if _has_kernels(card)]
    present = ["cuda"] * ("cuda:0" in usable) + usable + ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    choice = (name or "auto").strip().lower()
    if choice == "auto":
        return torch.device(present[0])
    if choice not in present:
        too_old = choice.startswith("cuda") and len(usable) < len(cards)
        cause = "is too old for this torch's CUDA; install a build for CUDA 12.6" if too_old else "is not present"
        raise UserError(f"device '{name}' {cause}; choose from {', '.join(['auto', *present])}")
    return torch.device(choice)


def _has_kernels(card: int) -> bool:
    """Builds for CUDA 13 dropped Pascal and Volta, yet still report such a card as available."""
    built = [int(found[1]) for name in torch.cuda.get_arch_list() if (found := re.match(r"sm_(\d+)", name))]
    major, minor = torch.cuda.get_device_capability(card)
    return 10 * major + minor >= min(built, default=0)


def training_dtype(device: torch.device) -> torch.dtype:
    """bf16 where the hardware multiplies it natively. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        can_tell = device.type == "cpu" and hasattr(torch.cpu, "get_capabilities")  # older releases lack it
        native = can_tell and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if native else torch.float32


def serving_dtype(device: torch.device) -> torch.dtype:
    """Float32 on a CPU, where bf16's rounding would make an answer depend on its batch."""
    return torch.float32 if device.type == "cpu" else training_dtype(device)


def computing_in(dtype: torch.dtype, device: torch.device) -> AbstractContextManager[Any]:
    reduced = dtype != torch.float32
    return torch.autocast(device.type, dtype if reduced else None, enabled=reduced)


def describe(device: torch.device, dtype: torch.dtype) -> str:
    if device.type == "cuda":
        name = torch.cuda.get_device_name(device)
    elif device.type == "mps":
        name = "Apple GPU"
    else:
        name = f"{platform.machine()} CPU with {torch.backends.cpu.get_cpu_capability()}"
        name += f", threads: {torch.get_num_threads()}"
    return f"{name}, {str(dtype).removeprefix('torch.')}"
