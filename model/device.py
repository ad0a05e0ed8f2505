"""Which device does the work, and at what precision."""

import ctypes
import platform
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

import torch

from model.errors import UserError

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -2, -3, -4  # from malloc.h
REUSED_BYTES = 15 * 2**20  # Pillow holds a large picture in blocks of 16 MiB, and those must go back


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


def keep_freed_memory() -> None:
    """Stop glibc from handing large blocks back to the kernel, which would zero them anew for every batch.

    This holds for the whole process, so it is for commands that run batches and then exit.
    """
    _tune_allocator({M_MMAP_MAX: 0, M_TRIM_THRESHOLD: 2**31 - 1})


def reuse_small_blocks() -> None:
    """As `keep_freed_memory`, within a bound: enough for a pass through the network, but not for a large photo."""
    _tune_allocator({M_MMAP_THRESHOLD: REUSED_BYTES, M_TOP_PAD: 64 * 2**20, M_TRIM_THRESHOLD: 128 * 2**20})


def _tune_allocator(settings: Mapping[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for parameter, value in settings.items():
            ctypes.CDLL(None).mallopt(parameter, value)
