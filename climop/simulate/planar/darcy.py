"""Darcy's law -∇·(a ∇u) = f on the unit square, with u = 0 on its edge."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import xarray as xr
from torch import Tensor
from torch.nn import functional

from climop.errors import HealthError
from climop.simulate.planar.samples import axis, check_range, write_samples

_WAVES = 421
_TOLERANCE, _MOST_ITERATIONS = 1e-6, 1000


def random_permeability(rngs: Sequence[np.random.Generator], points: int) -> Tensor:
    """Draw (sample, y, x): 12 where N(0, (-Δ + 9)⁻²), less its mean, is positive, and 3 elsewhere.

    Δ has no flux through the edge. Any grid has the same draw.
    """
    k = torch.arange(_WAVES, dtype=torch.float64) * torch.pi
    cosines = torch.cos(torch.linspace(0, 1, points, dtype=k.dtype)[:, None] * k)
    cosines[:, 1:] *= 2**0.5
    deviation = 1 / (k[:, None] ** 2 + k**2 + 9)
    deviation[0, 0] = 0
    white = torch.from_numpy(np.stack([rng.standard_normal(deviation.shape) for rng in rngs]))
    return torch.where(cosines @ (white * deviation) @ cosines.T >= 0, 12.0, 3.0)


def solve_darcy(a: Tensor, source: Tensor | float = 1.0) -> Tensor:
    """Return u (sample, y, x) by second-order differences, on nodes that include the edge.

    Conjugate gradients are preconditioned by the plain Laplacian, which sine waves invert. The
    number of iterations then follows the contrast of `a` alone, not the size of the grid.
    """
    cells = a.shape[-1] - 1
    across, along = (a[:, 1:, 1:-1] + a[:, :-1, 1:-1]) / 2, (a[:, 1:-1, 1:] + a[:, 1:-1, :-1]) / 2
    angle = torch.arange(1, cells, dtype=torch.float64) * torch.pi / cells
    sines = (torch.sin(angle[:, None] * torch.arange(1, cells)) * (2 / cells) ** 0.5).to(a.dtype)
    eigenvalues = (4 * torch.sin(angle / 2) ** 2).to(a.dtype)

    def apply(inner: Tensor) -> Tensor:
        u = functional.pad(inner, (1, 1, 1, 1))
        flux = across * u[:, :, 1:-1].diff(dim=1), along * u[:, 1:-1].diff(dim=2)
        return -flux[0].diff(dim=1) - flux[1].diff(dim=2)

    def dot(first: Tensor, second: Tensor) -> Tensor:
        return (first * second).sum((1, 2), keepdim=True).clamp(min=1e-36)

    residual = (source * torch.ones_like(a))[:, 1:-1, 1:-1] / cells**2
    u, direction, sizes = torch.zeros_like(residual), torch.zeros_like(residual), []
    for _ in range(_MOST_ITERATIONS):
        smooth = sines @ (sines @ residual @ sines / (eigenvalues[:, None] + eigenvalues)) @ sines
        sizes.append(dot(residual, smooth))
        if (sizes[-1] <= _TOLERANCE**2 * sizes[0]).all():
            return functional.pad(u, (1, 1, 1, 1))
        direction = smooth + direction * sizes[-1] / sizes[-2:][0]
        image = apply(direction)
        step = sizes[-1] / dot(direction, image)
        u, residual = u + step * direction, residual - step * image
    raise HealthError("Darcy's equation did not converge. The permeability must be positive.")


def simulate_darcy(
    out: str | Path,
    samples: int = 1000,
    *,
    points: int = 85,
    refine: int | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> xr.Dataset:
    """Write pairs of a random permeability ``a`` and the pressure ``head`` under a unit source.

    The same call continues an interrupted store.

    Parameters
    ----------
    refine
        The solver's cells for each one written. By default its grid has at least the 421 points
        of the published data.
    seed
        With its number, this alone decides a sample's permeability, on any grid.
    """
    check_range("points", points, 8, 2048)
    stride = -(-420 // (points - 1)) if refine is None else refine
    check_range("refine", stride, 1, 4096 // points)
    fine = stride * (points - 1) + 1

    def solve(rngs: list[np.random.Generator]) -> list[Tensor]:
        a = random_permeability(rngs, fine)
        return [field[:, ::stride, ::stride] for field in (a, solve_darcy(a))]

    return write_samples(
        out,
        f"darcy --points {points} --refine {stride}",
        xr.Dataset(coords={name: axis(name, points, 1, False) for name in "yx"}),
        {
            "a": {"long_name": "permeability", "role": "input"},
            "head": {"long_name": "pressure", "role": "output"},
        },
        solve,
        fine**2,
        samples,
        seed,
        overwrite,
    )
