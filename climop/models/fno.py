"""The planar Fourier neural operator (Li et al. 2021), in one to three dimensions.

The truncated Fourier transform is one small real matrix for each axis. Padding an axis with
zeros only lengthens its waves' period, so it costs nothing.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from climop.errors import ClimopError
from climop.models.block import Block
from climop.models.config import ModelConfig
from climop.models.layers import Linear, mix_complex

# Unless the configuration says otherwise; the weights grow with its power of the dimensions.
DEFAULT_MODES = {1: 16, 2: 12, 3: 8}


@lru_cache(maxsize=32)
@torch.inference_mode(False)
def _matrices(
    points: int, padding: float, modes: int, real: bool, dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, Tensor]:
    """Return the forward and inverse DFT of an axis, on rows (index, real or imaginary).

    A real axis has wavenumbers from 0, the others both signs. Waves that the points cannot
    resolve are left out.
    """
    period = points * (1 + padding)
    k = np.arange(0 if real else 1 - modes, modes)[:, None]
    waves = np.exp(-2j * np.pi * k * np.arange(points) / period) * (2 * np.abs(k) < period)
    pair = np.stack([waves.real, waves.imag], axis=1)
    if real:
        forward, inverse = pair, pair * np.where(k == 0, 1, 2)[..., None]
    else:
        forward = inverse = np.stack([pair, np.stack([-waves.imag, waves.real], axis=1)], axis=-1)
    rows = 2 * len(k)
    return (
        torch.tensor(forward.reshape(rows, -1) / period, dtype=dtype, device=device),
        torch.tensor(inverse.reshape(rows, -1).T, dtype=dtype, device=device),
    )


class PlanarFilter(nn.Module):
    """Mix channels with one complex matrix for each wave vector."""

    def __init__(self, width: int, modes: int, paddings: Sequence[float]) -> None:
        super().__init__()
        self.modes, self.paddings = modes, tuple(paddings)
        waves = (2 * modes - 1,) * (len(paddings) - 1) + (modes,)
        self.weight = nn.Parameter(torch.randn(*waves, 2, width, width) * 0.2 / width**0.5)

    def forward(self, x: Tensor) -> Tensor:
        space, last = x.shape[:-2], len(self.paddings) - 1
        axes = [
            _matrices(points, padding, self.modes, axis == last, x.dtype, x.device)
            for axis, (points, padding) in enumerate(zip(space, self.paddings, strict=True))
        ]
        # Transform the last axis first. `h` is (earlier axes, row, later wavenumbers and channels);
        # each turn moves the real-or-imaginary index next to the axis that comes next.
        h = axes[last][0] @ x.reshape(math.prod(space[:last]), space[last], -1)
        for axis in reversed(range(last)):
            h = h.unflatten(1, (-1, 2)).transpose(1, 2)
            h = axes[axis][0] @ h.reshape(math.prod(space[:axis]), 2 * space[axis], -1)
        weight = self.weight.flatten(0, last).to(x.dtype)
        first = self.weight.shape[0]
        modal = h.view(first, 2, -1, *x.shape[-2:]).transpose(1, 2)
        mixed = mix_complex(modal.reshape(len(weight), 1, 2, *x.shape[-2:]), weight)
        h = mixed.view(modal.shape).transpose(1, 2).reshape(1, 2 * first, -1)
        for axis in range(last):
            waves = self.weight.shape[axis + 1]
            h = (axes[axis][1] @ h).view(math.prod(space[: axis + 1]), 2, waves, -1)
            h = h.transpose(1, 2).flatten(1, 2)
        return (axes[last][1] @ h).view(x.shape)


class FNO(nn.Module):
    """Encode each point, apply blocks that filter by wave vector, and decode each point.

    `periodic` says, for each axis of space, whether it wraps around. The network takes any
    number of points along each.
    """

    def __init__(
        self, config: ModelConfig, inputs: int, outputs: int, periodic: Sequence[bool]
    ) -> None:
        super().__init__()
        if len(periodic) not in DEFAULT_MODES:
            raise ClimopError(f"The FNO takes 1 to 3 axes of space, not {len(periodic)}.")
        self.periodic = tuple(periodic)
        self.position = config.position
        self.modes = config.modes or DEFAULT_MODES[len(periodic)]
        paddings = [0.0 if wraps else config.padding for wraps in periodic]
        positions = sum(1 + wraps for wraps in periodic) if config.position else 0
        self.encoder = Linear(inputs + positions, config.width)
        self.blocks = nn.ModuleList(
            Block(PlanarFilter(config.width, self.modes, paddings), config)
            for _ in range(config.depth)
        )
        self.decoder = Linear(config.width, outputs, gain=0.1)
        self.skip = Linear(inputs, outputs, gain=0)

    def _positions(self, x: Tensor) -> list[Tensor]:
        """Return channels (*space, batch, 1): a ramp for a bounded axis, a circle otherwise."""
        channels = []
        for axis, wraps in enumerate(self.periodic):
            points = x.shape[axis]
            angle = torch.arange(points, device=x.device) * (2 * math.pi / points)
            ramp = torch.linspace(-1, 1, points, device=x.device)
            for values in (angle.cos(), angle.sin()) if wraps else (ramp,):
                shape = [points if index == axis else 1 for index in range(x.ndim)]
                channels.append(values.to(x.dtype).view(shape).expand(*x.shape[:-1], 1))
        return channels

    def forward(self, x: Tensor) -> Tensor:
        """Map (batch, channel, *space) to the same layout."""
        x = x.movedim((0, 1), (-2, -1)).contiguous()
        h = self.encoder(torch.cat([x, *self._positions(x)], dim=-1) if self.position else x)
        for block in self.blocks:
            h = block(h)
        return (self.decoder(h) + self.skip(x)).movedim((-2, -1), (0, 1))
