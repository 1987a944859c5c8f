"""The memory that a step needs, so that a model too large for the machine is refused at once."""

import os

import torch
from rich.filesize import decimal

from climop.emulator.spec import Spec
from climop.errors import ClimopError


def working_bytes(spec: Spec, inputs: int) -> int:
    """Estimate what one member's step takes in float32, beside the saved tensors."""
    config, (rows, columns) = spec.model, spec.domain.shape
    times = spec.unfolded[1] if spec.unfolded else 1
    points = rows * columns * times + config.nodes * (config.arch == "graph")
    numbers = points * (4 * config.width + 6 * inputs)
    if grid := spec.domain.grid:
        degrees = grid.max_degree + 1
        # Up to five tables of Legendre functions, and a pair of matrices for each degree.
        numbers += 6 * degrees**2 * rows
        numbers += (
            (config.arch == "sfno") * 2 * (config.modes or degrees) * config.depth * config.width**2
        )
    return 4 * numbers


def check_memory(spec: Spec, inputs: int, device: torch.device) -> None:
    """Refuse a model whose step cannot fit the device."""
    if device.type == "cuda":
        present = torch.cuda.get_device_properties(device).total_memory
    else:
        present = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if (needed := working_bytes(spec, inputs)) > present:
        raise ClimopError(
            f"A step of {spec.name} on {spec.domain} needs about {decimal(needed)}, and {device} "
            f"has {decimal(present)}. Use a coarser grid, a smaller model or a larger machine."
        )
