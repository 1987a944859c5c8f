"""The spherical Fourier neural operator (Bonev et al. 2023), on real matrix products."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from climop.models.block import Block
from climop.models.config import ModelConfig
from climop.models.layers import Linear, affine, mix_complex, transposed
from climop.sphere import Grid
from climop.sphere.matrix_transform import Basis, Role, basis, expand, fastest_groups, project

# Derivatives on the unit sphere are scaled by this, so that weather's are of order one.
GRADIENT_SCALE = 0.125
_DERIVATIVES: tuple[Role, ...] = ("east", "north")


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
        *parts, _ = weights.split([*sizes, len(weights) - sum(sizes)])
        mixed = []
        for band, weight in zip(bands, parts, strict=True):
            modal = band.view(-1, 2, len(analysis.fourier), len(weight), *x.shape[2:]).movedim(3, 0)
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
        # Coefficients pass between the two grids, so both must order them alike.
        nlon = math.gcd(self.grid.nlon, self.inner.nlon)
        groups = fastest_groups(nlon, self.degrees, like.dtype, like.device)
        return basis(grid, self.degrees, role, like.dtype, like.device, groups)

    def _encode(self, x: Tensor) -> Tensor:
        coarse = self.inner is not self.grid
        if not (coarse or self.gradients):
            return self.encoder(x)
        bands = project(x.flatten(2), self._basis(self.grid, "analysis", x))

        def field(role: Role) -> Tensor:
            return expand(bands, self._basis(self.inner, role, x)).view(-1, x.shape[-1])

        value, *slopes = self.encoder.weight.to(x.dtype).split(x.shape[-1], dim=1)
        h = affine(field("synthesis") if coarse else x.flatten(0, 2), value, self.encoder.bias)
        for role, weight in zip(_DERIVATIVES, slopes, strict=False):
            h = h.addmm_(field(role), weight.T, alpha=GRADIENT_SCALE)
        return h.view(self.inner.nlon, self.inner.nlat, x.shape[2], -1)

    def forward(self, x: Tensor) -> Tensor:
        """Map (batch, channel, latitude, longitude) to the same layout."""
        x = transposed(x.movedim(2, 0), 1)
        h = self._encode(x)
        context = self._basis(self.inner, "analysis", h), self._basis(self.inner, "synthesis", h)
        for block in self.blocks:
            h = block(h, *context)
        y = self.decoder(h)
        if self.inner is not self.grid:
            y = expand(project(y.flatten(2), context[0]), self._basis(self.grid, "synthesis", y))
        y = self.skip(x).add_(y.view(*x.shape[:-1], -1))
        return y.permute(2, 3, 1, 0).contiguous()
