"""Two-dimensional Navier-Stokes on the unit torus: w_t + V·∇w = ν Δw + f, for the vorticity w."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from climop.simulate.planar.samples import axis, check_range, write_samples
from climop.simulate.planar.stepping import integrate

# One unit of time is written as one day from this date.
START = np.datetime64("2001-01-01", "s")
_DRAWN_POINTS, _LONGEST_STEP = 64, 0.125


def _wavenumbers(points: int) -> tuple[Tensor, Tensor]:
    frequencies = torch.fft.fftfreq(points, dtype=torch.float64), torch.arange(points // 2 + 1)
    return 2 * torch.pi * points * frequencies[0][:, None], 2 * torch.pi * frequencies[1].double()


def initial_vorticity(white: Tensor, points: int) -> Tensor:
    """Colour white noise (..., y, x) to N(0, 7³ (-Δ + 49)^-2.5), less its mean, on any grid.

    That is the covariance of the published data; its paper writes 7^1.5 for the 7³.
    """
    drawn = white.shape[-1]
    ky, kx = _wavenumbers(drawn)
    deviation = 7**1.5 * (kx**2 + ky**2 + 49) ** -1.25
    deviation[0, 0] = 0
    waves = torch.fft.rfft2(white, norm="ortho") * deviation.to(white.dtype)
    kept = (min(drawn, points) + 1) // 2
    padded = waves.new_zeros(*white.shape[:-2], points, points // 2 + 1)
    padded[..., range(1 - kept, kept), :kept] = waves[..., range(1 - kept, kept), :kept]
    return torch.fft.irfft2(padded, (points, points), norm="forward")


def standard_forcing(points: int) -> Tensor:
    """Return 0.1 (sin + cos)(2π (x + y))."""
    angle = 2 * torch.pi * torch.arange(points) / points
    return 0.1 * ((angle[:, None] + angle).sin() + (angle[:, None] + angle).cos())


class NavierStokes:
    """A pseudo-spectral solver with the two-thirds rule, in the dtype of its forcing (y, x)."""

    def __init__(self, forcing: Tensor, viscosity: float) -> None:
        self.shape, self._forcing = forcing.shape, torch.fft.rfft2(forcing)
        ky, kx = _wavenumbers(len(forcing))
        self._cutoff = 2 * torch.pi * len(forcing) / 3
        squared, kept = kx**2 + ky**2, (kx < self._cutoff) & (ky.abs() < self._cutoff)
        self.decay = (viscosity * squared).to(forcing)
        stream = kept / squared.clamp(min=1)
        self._wind = torch.stack([1j * ky * stream, -1j * kx * stream]).to(self._forcing)
        self._stress = (torch.stack([kx * ky, kx**2 - ky**2]) * kept).to(self._forcing)

    def _velocity(self, waves: Tensor) -> tuple[Tensor, ...]:
        return tuple(torch.fft.irfft2(waves * factor, self.shape) for factor in self._wind)

    def _advection(self, waves: Tensor) -> Tensor:
        """Return f - V·∇w in Basdevant's form, which takes four transforms instead of five."""
        u, v = self._velocity(waves)
        tendency = self._forcing.addcmul(self._stress[0], torch.fft.rfft2((v - u) * (v + u)))
        return tendency.addcmul_(self._stress[1], torch.fft.rfft2(u * v))

    def tendency(self, w: Tensor) -> Tensor:
        """Return w_t for (..., y, x). This is differentiable."""
        waves = torch.fft.rfft2(w)
        return torch.fft.irfft2(self._advection(waves) - self.decay * waves, self.shape)

    def advance(self, w: Tensor, span: float = 1.0) -> Tensor:
        """Return (..., y, x) a time `span` later, which should be at most about 1."""
        waves = torch.fft.rfft2(w)
        u, v = self._velocity(waves)
        speed = (u.abs() + v.abs()).nan_to_num(0, 0).max().item()
        longest = min(2.4 / (self._cutoff * speed + 1e-9), _LONGEST_STEP)
        waves = integrate(waves, self.decay, self._advection, span, longest)
        return torch.fft.irfft2(waves, self.shape)


def simulate_navier_stokes(
    out: str | Path,
    samples: int = 1000,
    *,
    points: int = 64,
    viscosity: float = 1e-3,
    times: int = 50,
    refine: int | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> xr.Dataset:
    """Write trajectories of the vorticity ``vort`` at times 1, 2, ..., with the static ``source``.

    A unit of time is written as a day. The same call continues an interrupted store.

    Parameters
    ----------
    refine
        The solver's cells for each one written. By default its grid has 64 points at a viscosity
        of 1e-3, and grows with the inverse root of the viscosity.
    seed
        With its number, this alone decides a sample's start, on any grid.
    """
    check_range("points", points, 8, 2048)
    check_range("viscosity", viscosity, 1e-6, 1)
    check_range("times", times, 2, 10_000)
    stride = max(int(np.ceil(2 / viscosity**0.5 / points)), 1) if refine is None else refine
    check_range("refine", stride, 1, 4096 // points)
    forcing = standard_forcing(stride * points)
    solver = NavierStokes(forcing, viscosity)

    def solve(rngs: Sequence[np.random.Generator]) -> list[Tensor]:
        white = np.stack([rng.standard_normal((_DRAWN_POINTS,) * 2, np.float32) for rng in rngs])
        w = initial_vorticity(torch.from_numpy(white), len(forcing))
        kept = w.new_empty(len(w), times, points, points)
        for into in kept.unbind(1):
            w = solver.advance(w)
            into.copy_(w[:, ::stride, ::stride])
        return [kept]

    coords = {name: axis(name, points, 1, True) for name in "yx"}
    static = {"source": (("y", "x"), forcing[::stride, ::stride].numpy(), {"units": "1"})}
    days = START + np.timedelta64(86400, "s") * np.arange(1, times + 1)
    return write_samples(
        out,
        f"navier-stokes --points {points} --viscosity {viscosity:g} --times {times} "
        f"--refine {stride}",
        xr.Dataset(static, {"time": days, **coords}),
        {"vort": {"long_name": "vorticity"}},
        solve,
        forcing.numel(),
        samples,
        seed,
        overwrite,
    )
