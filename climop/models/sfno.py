"""The spherical Fourier neural operator (Bonev et al. 2023), on real matrix products."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from climop.models.block import Block, Linear, mix_complex
from climop.models.config import ModelConfig
from climop.sphere import Grid
from climop.sphere.matrix_transform import Basis, Role, basis, expand, project

# Derivatives on the unit sphere are scaled by this, so that weather's are of order one.
GRADIENT_SCALE = 0.125


def _interpolation(degrees: int, knots: int) -> Tensor:
    """Return the hat functions (degree, knot) of knots that crowd towards degree 0."""
    position = (np.arange(degrees) / (degrees - 1)) ** (2 / 3) * (knots - 1)
    return torch.tensor(np.maximum(1 - np.abs(position[:, None] - np.arange(knots)), 0)).float()


class SphericalFilter(nn.Module):
    """Mix channels with one complex matrix for each degree.

    The imaginary part shifts waves in longitude, which lets them propagate.
    """

    hats: Tensor | None

    def __init__(self, width: int, degrees: int, knots: int | None) -> None:
        super().__init__()
        count = min(knots or degrees, degrees)
        self.weight = nn.Parameter(torch.randn(count, 2, width, width) * 0.2 / width**0.5)
        hats = _interpolation(degrees, count) if count < degrees else None
        self.register_buffer("hats", hats, persistent=False)

    def matrices(self) -> Tensor:
        """Return the weights (degree, real or imaginary, in, out)."""
        return self.weight if self.hats is None else torch.tensordot(self.hats, self.weight, 1)

    def bake(self) -> None:
        """Interpolate the weights for good."""
        self.weight, self.hats = nn.Parameter(self.matrices(), requires_grad=False), None

    def forward(self, x: Tensor, analysis: Basis, synthesis: Basis) -> Tensor:
        bands = project(x.flatten(2), analysis)
        sizes = [band.shape[1] for band in bands]
        weights = self.matrices().to(x.dtype)
        mixed = []
        for band, weight in zip(bands, weights[: sum(sizes)].split(sizes), strict=True):
            modal = band.transpose(0, 1).view(len(weight), -1, 2, *x.shape[2:])
            mixed.append(
                mix_complex(modal, weight).view(len(weight), len(band), -1).transpose(0, 1)
            )
        return expand(mixed, synthesis).view(x.shape)


class SFNO(nn.Module):
    """Encode each point, apply blocks that filter by degree, and decode each point.

    With `config.inner_latitudes`, the blocks run on a coarser Gauss grid. A linear path from
    input to output always runs on the full grid, and carries the scales that the blocks lack.
    Give `config.modes` to load the weights on another grid.
    """

    def __init__(self, config: ModelConfig, inputs: int, outputs: int, grid: Grid) -> None:
        super().__init__()
        rows = config.inner_latitudes
        self.grid = grid
        self.inner = Grid("gauss", rows, 2 * rows) if rows and rows < grid.nlat else grid
        resolved = min(grid.max_degree, self.inner.max_degree) + 1
        self.modes = config.modes or resolved
        self.degrees = min(self.modes, resolved)
        self.gradients = config.gradients
        self.encoder = Linear(inputs * (3 if config.gradients else 1), config.width)
        self.blocks = nn.ModuleList(
            Block(SphericalFilter(config.width, self.modes, config.knots), config)
            for _ in range(config.depth)
        )
        self.decoder = Linear(config.width, outputs, gain=0.1)
        self.skip = Linear(inputs, outputs, gain=0)

    def _basis(self, grid: Grid, role: Role, like: Tensor) -> Basis:
        return basis(grid, self.degrees, role, like.dtype, like.device)

    def _move(self, x: Tensor, source: Grid, target: Grid, roles: Sequence[Role]) -> list[Tensor]:
        """Return `x`, or its derivatives, on the target grid."""
        bands = project(x.flatten(2), self._basis(source, "analysis", x))
        fields = [expand(bands, self._basis(target, role, x)) for role in roles]
        return [field.unflatten(2, x.shape[2:]) for field in fields]

    def forward(self, x: Tensor) -> Tensor:
        """Map (batch, channel, latitude, longitude) to the same layout."""
        x = x.permute(2, 3, 0, 1).contiguous()
        coarse = self.inner != self.grid
        roles: list[Role] = ["synthesis"] if coarse else []
        roles += ["east", "north"] if self.gradients else []
        features = [] if coarse else [x]
        features += self._move(x, self.grid, self.inner, roles) if roles else []
        if self.gradients:
            features[1:] = [derivative * GRADIENT_SCALE for derivative in features[1:]]
        h = self.encoder(torch.cat(features, dim=-1) if self.gradients else features[0])
        context = self._basis(self.inner, "analysis", h), self._basis(self.inner, "synthesis", h)
        for block in self.blocks:
            h = block(h, *context)
        y = self.decoder(h)
        if coarse:
            (y,) = self._move(y, self.inner, self.grid, ["synthesis"])
        return (y + self.skip(x)).permute(2, 3, 0, 1)
