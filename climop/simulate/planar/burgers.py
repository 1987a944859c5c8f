"""Burgers' equation u_t + (u² / 2)_x = ν u_xx, on a circle of length 2π."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from climop.simulate.planar.samples import axis, check_range, write_samples
from climop.simulate.planar.stepping import integrate

_WAVES, _LONGEST_STEP = 128, 0.005


def random_velocity(rngs: Sequence[np.random.Generator], points: int, rough: bool) -> Tensor:
    """Draw (sample, x) from N(0, 625 (-Δ + 25)⁻²), without its mean. Any grid has the same draw.

    Δ is that of the unit circle, as in the published data, or with `rough` that of this one.
    """
    length = 2 * np.pi if rough else 1.0
    k = 2 * np.pi / length * np.arange(1, _WAVES + 1)
    white = np.stack([rng.standard_normal((_WAVES, 2)) @ [1, 1j] for rng in rngs])
    waves = np.pad(white * 25 / (k**2 + 25) / np.sqrt(2 * length), ((0, 0), (1, 0)))
    return torch.from_numpy(np.fft.irfft(waves, points, norm="forward"))


def solve_burgers(u: Tensor, viscosity: float, time: float = 1.0) -> Tensor:
    """Advance (sample, x) pseudo-spectrally, with the two-thirds rule."""
    points = u.shape[-1]
    k = torch.arange(points // 2 + 1, dtype=u.dtype)
    slope = -0.5j * k * (3 * k < points)

    def tendency(waves: Tensor) -> Tensor:
        return slope * torch.fft.rfft(torch.fft.irfft(waves, points).square())

    # The speed never grows, by the maximum principle.
    longest = min(6 / (points * max(u.abs().max().item(), 1e-9)), _LONGEST_STEP)
    waves = integrate(torch.fft.rfft(u), viscosity * k**2, tendency, time, longest)
    return torch.fft.irfft(waves, points)


def simulate_burgers(
    out: str | Path,
    samples: int = 1000,
    *,
    points: int = 256,
    viscosity: float = 0.1,
    rough: bool = False,
    seed: int = 0,
    overwrite: bool = False,
) -> xr.Dataset:
    """Write pairs of a random velocity ``u0`` and the velocity ``u1`` one time unit later.

    The solver refines the grid until it resolves the shocks. The same call continues a store.

    Parameters
    ----------
    rough
        Take the covariance's Laplacian on the circle of length 2π, not on the unit circle as the
        published data does. The starts then have five times as many strong waves.
    seed
        With its number, this alone decides a sample's start, on any grid.
    """
    check_range("points", points, 8, 16384)
    check_range("viscosity", viscosity, 0.005, 100)
    refine = int(np.ceil(max(50 / viscosity, 4 * _WAVES) / points))

    def solve(rngs: list[np.random.Generator]) -> list[Tensor]:
        start = random_velocity(rngs, refine * points, rough)
        return [u[:, ::refine] for u in (start, solve_burgers(start, viscosity))]

    return write_samples(
        out,
        f"burgers --points {points} --viscosity {viscosity:g}" + " --rough" * rough,
        xr.Dataset(coords={"x": axis("x", points, 2 * np.pi, True)}),
        {
            "u0": {"long_name": "velocity at time 0", "role": "input"},
            "u1": {"long_name": "velocity at time 1", "role": "output"},
        },
        solve,
        refine * points,
        samples,
        seed,
        overwrite,
    )
