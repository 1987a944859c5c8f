"""The shallow-water equations on the sphere, in vorticity ζ, divergence δ and geopotential depth Φ.

    ζ_t = -∇·(ηV),   δ_t = k·∇×(ηV) - ∇²(K + Φ + Φs),   Φ_t = -∇·(ΦV),   η = ζ + f

The step is a leapfrog with implicit gravity waves, and the filter of Williams (2009).
"""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from climop.sphere import EARTH_RADIUS, Grid
from climop.sphere.grid import ROTATION
from climop.sphere.harmonics import harmonics

_DAMPING_SECONDS = 3 * 3600  # of the highest degree, under ∇⁸
_FILTER, _FILTER_SHARE = 0.1, 0.53
_FASTEST_WIND = 130.0  # m s-1


class ShallowWater:
    """A solver on a Gauss grid, truncated so that quadratic terms do not alias.

    A state is modal, with shape (3, ..., degree, order), and holds ζ, δ and Φ.
    """

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.sht = harmonics(grid, min((grid.nlon - 1) // 3, (2 * grid.nlat - 1) // 3))
        degree = torch.arange(self.sht.max_degree + 1, dtype=torch.float64)[:, None]
        self._minus_laplacian = degree * (degree + 1) / EARTH_RADIUS**2
        self._damping = (
            self._minus_laplacian / self._minus_laplacian.max()
        ) ** 4 / _DAMPING_SECONDS
        self._coriolis = torch.from_numpy(2 * ROTATION * np.cos(grid.colatitude))[:, None]

    def balanced(self, vorticity: Tensor, mean_geopotential: float) -> Tensor:
        """Return the state with this modal vorticity whose divergence is zero, and stays so."""
        state = torch.stack([vorticity, 0 * vorticity, 0 * vorticity])
        state[2] = self.sht.inverse_laplacian(self._explicit(state, 0)[1])
        state[2, ..., 0, 0] = mean_geopotential * np.sqrt(4 * np.pi)
        return state

    def _explicit(self, state: Tensor, reference: float) -> Tensor:
        """Return the tendencies, without the gravity waves on the depth `reference`."""
        u, v = self.sht.wind(state[0], state[1])
        vorticity, depth = self.sht.to_nodal(state[::2])
        carried = torch.stack([vorticity + self._coriolis, depth - reference])
        curl, divergence = self.sht.vorticity_divergence(carried * u, carried * v)
        energy = self._minus_laplacian * self.sht.to_modal((u * u + v * v) / 2)
        return torch.stack([-divergence[0], curl[0] + energy, -divergence[1]])

    def tendency(self, state: Tensor) -> Tensor:
        """Return a state's rate of change over a flat bottom. This is differentiable."""
        still = torch.zeros_like(state[2])
        gravity = torch.stack([still, self._minus_laplacian * state[2], still])
        return self._explicit(state, 0) + gravity - self._damping * state

    def run(
        self,
        state: Tensor,
        interval: float,
        floor: Callable[[float], Tensor],
        relaxation: float = 0,
    ) -> Iterator[Tensor]:
        """Yield the state now and after every `interval` seconds, without end.

        `floor` gives the modal geopotential Φs of the bottom at a time in seconds. The flow
        is drawn back to its start at the rate `relaxation` (s-1), as radiation restores a vortex.
        """
        steps = int(np.ceil(interval * _FASTEST_WIND * self.sht.max_degree / EARTH_RADIUS))
        dt, wave = interval / steps, self._minus_laplacian
        reference = float(self.sht.to_nodal(state[2]).max())

        def leap(old: Tensor, now: Tensor, span: float, time: float) -> Tensor:
            tendency = self._explicit(now, reference) + relaxation * (state - old)
            new, half = old + span * tendency, span / 2
            depth = new[2] - half * reference * old[1]
            new[1] += wave * (half * (old[2] + depth) + span * floor(time))
            new[1] /= 1 + half**2 * reference * wave
            new[2] = depth - half * reference * new[1]
            return new / (1 + span * self._damping)

        yield state
        old, now, count = state, leap(state, leap(state, state, dt / 2, 0), dt, dt / 2), 1
        while True:
            if count % steps == 0:
                yield now
            new = leap(old, now, 2 * dt, count * dt)
            wobble = _FILTER / 2 * (old - 2 * now + new)
            old, now = now + _FILTER_SHARE * wobble, new - (1 - _FILTER_SHARE) * wobble
            count += 1
