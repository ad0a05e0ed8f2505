"""Which device does the work, and at what precision."""

import platform
from contextlib import AbstractContextManager
from typing import Any

import torch

from model.errors import UserError


def pick_device(name: str | None = None) -> torch.device:
    """The named device, or the best one present."""
    present = ["cuda", *(f"cuda:{i}" for i in range(torch.cuda.device_count()))] if torch.cuda.is_available() else []
    present += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    choice = (name or "auto").strip().lower()
    if choice == "auto":
        return torch.device(present[0])
    if choice not in present:
        raise UserError(f"device '{name}' is not present; choose from {', '.join(['auto', *present])}")
    return torch.device(choice)


def fast_dtype(device: torch.device) -> torch.dtype:
    """bf16 where the hardware multiplies it natively. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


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
