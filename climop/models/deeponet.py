"""DeepONet (Lu et al. 2021): a branch reads the input at sensors, and a trunk makes a basis."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from climop.models.block import Block
from climop.models.config import ModelConfig
from climop.models.layers import Linear

DEFAULT_SENSORS = {1: 64, 2: 16}
_HARMONICS = 8


def _mlp(inputs: int, outputs: int, config: ModelConfig, gain: float) -> nn.Sequential:
    blocks = (Block(None, config) for _ in range(config.depth))
    return nn.Sequential(Linear(inputs, config.width), *blocks, Linear(config.width, outputs, gain))


class DeepONet(nn.Module):
    """output(p) = Σ_k branch_k(input) trunk_k(p), with as many terms as the width.

    A sensor is the input's mean over one cell of an even lattice. The grid of the input is the
    one that the network was built for, and the points of the output are free.
    """

    def __init__(
        self, config: ModelConfig, inputs: int, outputs: int, periodic: Sequence[bool]
    ) -> None:
        super().__init__()
        self.periodic, self.width = tuple(periodic), config.width
        self.modes = config.modes or DEFAULT_SENSORS[len(periodic)]
        self.branch = _mlp(inputs * self.modes ** len(periodic), outputs * self.width, config, 0.1)
        self.trunk = _mlp(2 * _HARMONICS * len(periodic), self.width, config, 1.0)

    def query(self, x: Tensor, points: Tensor) -> Tensor:
        """Return (batch, channel, point), given (batch, channel, *space) and (point, axis).

        A point's coordinates run from 0 to 1 along a bounded axis, or around a periodic one.
        """
        pool = functional.adaptive_avg_pool1d if x.ndim == 3 else functional.adaptive_avg_pool2d
        terms = self.branch(pool(x, self.modes).flatten(1)).view(len(x), -1, self.width)
        k = torch.arange(1, _HARMONICS + 1, device=x.device)
        angles = [
            p[:, None] * k * (1 + wraps) for p, wraps in zip(points.T, self.periodic, strict=True)
        ]
        waves = [wave(torch.pi * angle) / k for angle in angles for wave in (torch.cos, torch.sin)]
        return terms @ self.trunk(torch.cat(waves, dim=1).to(x.dtype)).T / self.width**0.5

    def forward(self, x: Tensor) -> Tensor:
        """Map (batch, channel, *space) to the same layout."""
        axes = [
            torch.arange(n, device=x.device) / (n - 1 + wraps)
            for n, wraps in zip(x.shape[2:], self.periodic, strict=True)
        ]
        points = torch.stack(torch.meshgrid(*axes, indexing="ij"), dim=-1).flatten(0, -2)
        return self.query(x, points).unflatten(2, x.shape[2:])
