"""Where tensors live, in which number format, and how they get there."""

import ctypes
import platform
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from climop import ranks
from climop.errors import ClimopError

Precision = Literal["auto", "float32", "bf16"]

# glibc's M_TRIM_THRESHOLD, then M_MMAP_THRESHOLD twice: an old glibc refuses the larger value.
_HEAP_LIMITS = (-1, 2**30), (-3, 2**25), (-3, 2**28)


def choose_device(name: str = "auto") -> torch.device:
    """Return the device of this name, ready for work; ``auto`` is CUDA when present."""
    name = name.lower()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda":
        name = f"cuda:{ranks.local_number()}"
    present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if name not in present:
        raise ClimopError(f"There is no device '{name}' here. Choose from: {', '.join(present)}.")
    if name != "cpu":
        torch.cuda.set_device(name)
    elif platform.libc_ver()[0] == "glibc":
        # glibc hands each step's freed activations back to the kernel, and the next step then
        # spends up to a third of its time on page faults.
        for option, size in _HEAP_LIMITS:
            ctypes.CDLL(None).mallopt(option, size)
    return torch.device(name)


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    """Return a network's dtype; ``auto`` is bf16 only where the hardware has it natively."""
    if precision == "auto":
        if device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            features = torch.cpu.get_capabilities()
            native = any(features.get(name) for name in ("avx512_bf16", "amx_bf16"))
        precision = "bf16" if native else "float32"
    dtypes = {"float32": torch.float32, "bf16": torch.bfloat16}
    if precision not in dtypes:
        raise ClimopError(f"Unknown precision '{precision}'. Choose from: auto, float32, bf16.")
    return dtypes[precision]


def send(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Copy values to a device, without waiting for its queue."""
    tensor = torch.as_tensor(values)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def fetch(tensor: Tensor) -> np.ndarray:
    """Return a tensor's values. From a GPU they come through pinned memory, which is faster."""
    values = tensor.to("cpu", non_blocking=tensor.is_cuda)
    if tensor.is_cuda:
        torch.cuda.current_stream(tensor.device).synchronize()
    return values.numpy()
