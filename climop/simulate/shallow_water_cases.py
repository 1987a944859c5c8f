"""The initial flows and the mountains of the shallow-water experiments."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from climop.data.variables import GRAVITY
from climop.simulate.shallow_water_solver import ShallowWater
from climop.sphere import EARTH_RADIUS
from climop.sphere.harmonics import power

DEPTH = 10_000.0  # m
_MOUNTAIN_DAYS = (0, 8, 20, 26)  # when they start to rise, are full, start to sink, and are gone
_RESTORING = 1 / (4 * 86400)  # s-1


@dataclass(frozen=True)
class Case:
    """An experiment: its start, its usual length and grid, and its mountains, if any.

    The mountains have the zonal wavenumber `wave`, lie between 35°N and 85°N, and for a time are
    `height` metres high. `relaxation` is the rate (s-1) at which the flow returns to its start.
    """

    start: Callable[[ShallowWater, np.random.Generator], Tensor]
    days: float
    grid: str
    relaxation: float = 0.0
    wave: int = 0
    height: float = 0.0

    def floor(self, solver: ShallowWater) -> Callable[[float], Tensor]:
        """Return the modal geopotential of the bottom, as a function of seconds."""
        phi, lam = _angles(solver)
        ridge = np.sin(np.pi * np.clip((np.degrees(phi) - 35) / 50, 0, 1)) ** 2
        full = _modal(solver, GRAVITY * self.height * ridge * np.cos(self.wave * lam))
        phases = np.pi / 2 * np.array([0, 1, 1, 0])
        return lambda seconds: (
            full * np.sin(np.interp(seconds / 86400, _MOUNTAIN_DAYS, phases)) ** 2
        )


def _angles(solver: ShallowWater) -> tuple[np.ndarray, np.ndarray]:
    """Return the latitude and the longitude, from -π to π, of every cell."""
    lam = np.radians((solver.grid.longitude + 180) % 360 - 180)
    phi, lam = np.meshgrid(np.radians(solver.grid.latitude), lam, indexing="ij")
    return phi, lam


def _modal(solver: ShallowWater, field: np.ndarray) -> Tensor:
    return solver.sht.to_modal(torch.from_numpy(field))


def random_vorticity(solver: ShallowWater, rng: np.random.Generator, speed: float) -> Tensor:
    """Return a modal vorticity whose energy peaks near degree 8, with this RMS wind."""
    degree = np.arange(solver.sht.max_degree + 1.0)
    noise = np.tril(rng.standard_normal((degree.size, degree.size, 2)) @ [1, 1j])
    noise[:, 0] = np.sqrt(2) * noise[:, 0].real
    vorticity = torch.from_numpy(noise * (degree**2 / (1 + (degree / 9) ** 4))[:, None])
    energy = power(vorticity)[1:].numpy() @ (EARTH_RADIUS**2 / (degree[1:] * (degree[1:] + 1)))
    return vorticity * speed / np.sqrt(energy)


def _random(solver: ShallowWater, rng: np.random.Generator) -> Tensor:
    return solver.balanced(random_vorticity(solver, rng, 20), GRAVITY * DEPTH)


def _galewsky(solver: ShallowWater, rng: np.random.Generator) -> Tensor:
    """The unstable jet of Galewsky et al. (2004), and the bump that sets it off."""
    phi, lam = _angles(solver)
    south, north = np.pi / 7, np.pi / 2 - np.pi / 7
    inside = np.minimum((phi - south) * (phi - north), -1e-6)
    u = torch.from_numpy(80 * np.exp(1 / inside + 4 / (north - south) ** 2))
    state = solver.balanced(solver.sht.vorticity_divergence(u, 0 * u)[0], GRAVITY * DEPTH)
    bump = 120 * np.cos(phi) * np.exp(-((3 * lam) ** 2) - (15 * (np.pi / 4 - phi)) ** 2)
    state[2] += _modal(solver, GRAVITY * bump)
    return state


def _polar(solver: ShallowWater, rng: np.random.Generator) -> Tensor:
    """A cap of high vorticity within 60°N, around which the wind peaks near 40 m s-1."""
    phi, _ = _angles(solver)
    vorticity = _modal(solver, 1.5e-5 * np.tanh((np.degrees(phi) - 60) / 5))
    vorticity[0, 0] = 0
    return solver.balanced(vorticity, GRAVITY * DEPTH)


CASES = {
    "random": Case(_random, 10, "64x128"),
    "galewsky": Case(_galewsky, 6, "128x256"),
    "polar": Case(_polar, 36, "48x96", _RESTORING),
    "displacement": Case(_polar, 36, "48x96", _RESTORING, wave=1, height=5500),
    "split": Case(_polar, 36, "48x96", _RESTORING, wave=2, height=3500),
}
