"""Where a network runs, and in which number format."""

from typing import Literal

import torch
from torch import nn

from climop.errors import ClimopError

Precision = Literal["auto", "float32", "bf16"]


def choose_device(name: str = "auto") -> torch.device:
    """Return the device of this name; ``auto`` is CUDA when present."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if name not in present and f"{name}:0" not in present:
        raise ClimopError(f"There is no device '{name}' here. Choose from: {', '.join(present)}.")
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


def freeze(network: nn.Module, dtype: torch.dtype) -> nn.Module:
    """Fix the weights in place, interpolated and cast once instead of at every step."""
    for module in network.modules():
        if hasattr(module, "bake"):
            module.bake()  # type: ignore[operator]
    return network.eval().requires_grad_(False).to(dtype)
