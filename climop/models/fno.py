"""The planar Fourier neural operator (Li et al. 2021), in one to three dimensions.

The truncated Fourier transform is one small real matrix for each axis. Padding an axis with
zeros only lengthens its waves' period, so it costs nothing.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from climop.errors import ClimopError
from climop.models.block import Block
from climop.models.config import ModelConfig
from climop.models.layers import Linear, mix_complex, positions, transposed
from climop.sphere.constants import constant

# Unless the configuration says otherwise; the weights grow with its power of the dimensions.
DEFAULT_MODES = {1: 16, 2: 12, 3: 8}


@constant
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


@constant
def _resampling(source: int, target: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Return the matrix that moves between two periodic axes the waves that both resolve."""
    k = np.arange((min(source, target) + 1) // 2)[:, None]
    into, out_of = (np.exp(2j * np.pi * k * np.arange(n) / n) for n in (target, source))
    matrix = (into.T @ (out_of.conj() * np.where(k == 0, 1, 2))).real / source
    return torch.tensor(matrix, dtype=dtype, device=device)


def _resample(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Bring (*space, batch, channel) to another shape of space."""
    for axis, points in enumerate(shape):
        if points != x.shape[axis]:
            matrix = _resampling(x.shape[axis], points, x.dtype, x.device)
            rows = x.reshape(x.shape[:axis].numel(), x.shape[axis], -1)
            x = (matrix @ rows).view(*x.shape[:axis], points, *x.shape[axis + 1 :])
    return x


class FNO(nn.Module):
    """Encode each point, apply blocks that filter by wave vector, and decode each point.

    `periodic` says, for each axis of space, whether it wraps around. The network takes any
    number of points along each. With `config.inner_points` the blocks run on a coarser grid, and
    a linear path from input to output carries the scales that they lack.
    """

    def __init__(
        self, config: ModelConfig, inputs: int, outputs: int, periodic: Sequence[bool]
    ) -> None:
        super().__init__()
        if len(periodic) not in DEFAULT_MODES:
            raise ClimopError(f"The FNO takes 1 to 3 axes of space, not {len(periodic)}.")
        self.periodic, self.position = tuple(periodic), config.position
        self.modes = config.modes or DEFAULT_MODES[len(periodic)]
        self.limits = [config.inner_points if wraps else None for wraps in periodic]
        paddings = [0.0 if wraps else config.padding for wraps in periodic]
        extra = len(periodic) + sum(periodic) if config.position else 0
        self.encoder = Linear(inputs + extra, config.width)
        self.blocks = nn.ModuleList(
            Block(PlanarFilter(config.width, self.modes, paddings), config)
            for _ in range(config.depth)
        )
        self.decoder = Linear(config.width, outputs, gain=0.1)
        self.skip = Linear(inputs, outputs, gain=0)

    def forward(self, x: Tensor) -> Tensor:
        """Map (batch, channel, *space) to the same layout."""
        space, x = x.shape[2:], transposed(x, x.ndim - 2)
        h = _resample(x, [min(n, most or n) for n, most in zip(space, self.limits, strict=True)])
        h = self.encoder(torch.cat([h, *positions(h, self.periodic)], -1) if self.position else h)
        for block in self.blocks:
            h = block(h)
        return transposed(self.skip(x) + _resample(self.decoder(h), space), 2)


class SpaceTimeFNO(FNO):
    """An FNO with time as one more axis, which predicts all of its `times` at once.

    Its output channels run over fields, and within each over times.
    """

    def __init__(
        self, config: ModelConfig, inputs: int, outputs: int, periodic: Sequence[bool], times: int
    ) -> None:
        timed = config.model_copy(update={"position": True})
        super().__init__(timed, inputs, outputs // times, (False, *periodic))
        self.times = times

    def forward(self, x: Tensor) -> Tensor:
        """Map (batch, channel, *space) to the same layout."""
        x = x[:, :, None].expand(-1, -1, self.times, *x.shape[2:])
        return super().forward(x).flatten(1, 2)
