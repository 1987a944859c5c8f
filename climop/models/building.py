"""Make the network that a configuration names, and fix it for running."""

from collections.abc import Sequence

import torch
from torch import nn

from climop.errors import ClimopError, suggest
from climop.models.afno import AFNO
from climop.models.config import ARCHITECTURES, ModelConfig
from climop.models.deeponet import DeepONet
from climop.models.fno import FNO, SpaceTimeFNO
from climop.models.graph import GraphNetwork
from climop.models.plugins import VARIABLE, Plugin, registered
from climop.models.sfno import SFNO, SphericalFilter
from climop.sphere import Grid

_SPHERICAL = {"sfno": SFNO, "graph": GraphNetwork}
_PLANAR = {"fno": FNO, "afno": AFNO, "deeponet": DeepONet}


def build_network(
    config: ModelConfig,
    inputs: int,
    outputs: int,
    periodic: Sequence[bool],
    grid: Grid | None = None,
    times: int | None = None,
) -> nn.Module:
    """Return an untrained network.

    `periodic` says which axes of space wrap around, and `grid` is given if they cover the globe.
    `times` is given if the outputs are fields at that many successive times.
    """
    if config.arch in _SPHERICAL:
        if grid is None:
            raise ClimopError(
                f"--arch {config.arch} needs a Gauss or equiangular grid of the whole globe. "
                "For a region or a plane, use --arch fno."
            )
        return _SPHERICAL[config.arch](config, inputs, outputs, grid)
    if config.arch == "fno" and times:
        return SpaceTimeFNO(config, inputs, outputs, periodic, times)
    if config.arch in _PLANAR:
        return _PLANAR[config.arch](config, inputs, outputs, periodic)
    if config.arch not in registered():
        raise ClimopError(
            f"Unknown architecture '{config.arch}'. "
            f"{suggest(config.arch, [*ARCHITECTURES, *registered()])} For a network of your own, "
            f"name the file that registers it in {VARIABLE}."
        )
    try:
        return Plugin(registered()[config.arch](inputs, outputs, **config.options), outputs)
    except TypeError as error:
        raise ClimopError(f"Cannot build '{config.arch}' with model.options: {error}") from error


def freeze(network: nn.Module, dtype: torch.dtype) -> nn.Module:
    """Fix the weights in place, interpolated and cast once instead of at every step."""
    for module in network.modules():
        if isinstance(module, SphericalFilter):
            module.bake()
    network.eval().requires_grad_(False)
    return network if isinstance(network, Plugin) else network.to(dtype)
