"""From sigma levels to pressure levels, and below the ground as ECMWF does it.

The formulae below the ground are those of Trenberth, Berry and Buja (1993), "Vertical
interpolation and truncation of model-coordinate data", NCAR/TN-396.

Columns run from the top down along the first axis. NumPy and JAX arrays both work, so the model
compiles these functions with its step, and they need no JAX themselves.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from climop.data.variables import GRAVITY

GAS_CONSTANT = 287.04  # J kg-1 K-1, dry air
LAPSE_RATE = 0.0065  # K m-1
LAPSE_EXPONENT = LAPSE_RATE * GAS_CONSTANT / GRAVITY  # T ∝ p^exponent at the standard lapse rate

Array = Any


@dataclass(frozen=True)
class Columns:
    """The thermal structure of columns of air on sigma levels.

    Attributes
    ----------
    sigma : (level,) NumPy array
        Pressure over surface pressure, ascending and below 1.
    t, z : (level, ...) arrays
        Temperature (K) and geopotential (m2 s-2).
    sp, zs : (...) arrays
        Surface pressure (Pa) and surface geopotential (m2 s-2).
    """

    sigma: np.ndarray
    t: Array
    z: Array
    sp: Array
    zs: Array

    @property
    def _xp(self) -> Any:
        return self.sp.__array_namespace__()

    @property
    def _thickness(self) -> list[float]:
        """The depth in ln p from each level to the next, or to the ground."""
        return np.diff(np.log(self.sigma), append=0.0).tolist()

    @property
    def _ground_temperature(self) -> Array:
        return self.t[-1] * (1 + LAPSE_EXPONENT * (1 / float(self.sigma[-1]) - 1))

    def _fractions(self, pressure: float) -> list[Array]:
        """How much of each layer lies above `pressure`, in ln p."""
        log_sigma = self._xp.log(pressure / self.sp)
        return [
            self._xp.clip((log_sigma - top) / thickness, 0, 1)
            for top, thickness in zip(np.log(self.sigma).tolist(), self._thickness, strict=True)
        ]

    def interpolate(self, field: Array, pressure: float, ground: Array | None = None) -> Array:
        """Interpolate `field` to `pressure` (Pa), linearly in ln p and constant past the ends.

        `ground` is the field's value at the surface; by default, that of the lowest level.
        """
        values = [*field, field[-1] if ground is None else ground]
        return values[0] + sum(
            fraction * (values[k + 1] - values[k])
            for k, fraction in enumerate(self._fractions(pressure))
        )

    def temperature(self, pressure: float) -> Array:
        """Temperature (K) at `pressure` (Pa).

        Below the ground it follows the standard lapse rate, eased under ground higher than 2 km
        so that sea level is no warmer than 298 K.
        """
        xp, ground = self._xp, self._ground_temperature
        height = self.zs / GRAVITY
        excess = xp.maximum(ground + LAPSE_RATE * height - 298.0, 0)
        warming = LAPSE_RATE * height - xp.clip((height - 2000) / 500, 0, 1) * excess
        eased = GAS_CONSTANT * xp.maximum(warming, 0) / xp.maximum(self.zs, 1)
        y = xp.where(height < 2000, LAPSE_EXPONENT, eased) * xp.log(pressure / self.sp)
        below = ground * (1 + y + y**2 / 2 + y**3 / 6)
        return xp.where(pressure > self.sp, below, self.interpolate(self.t, pressure, ground))

    def geopotential(self, pressure: float) -> Array:
        """Geopotential (m2 s-2) at `pressure` (Pa), which must lie below the top level.

        Temperature is linear in ln p between levels, so hydrostatic balance makes geopotential
        a parabola there.
        """
        xp, t = self._xp, [*self.t, self._ground_temperature]
        above = self.interpolate(self.z, pressure, self.zs) + GAS_CONSTANT / 2 * sum(
            (t[k + 1] - t[k]) * self._thickness[k] * fraction * (1 - fraction)
            for k, fraction in enumerate(self._fractions(pressure))
        )
        ground, exponent = self._underground()
        depth = xp.log(pressure / self.sp)
        y = exponent * depth
        below = self.zs - GAS_CONSTANT * ground * depth * (1 + y / 2 + y**2 / 6)
        return xp.where(depth > 0, below, above)

    def sea_level_pressure(self) -> Array:
        """Mean sea-level pressure (Pa)."""
        ground, exponent = self._underground()
        x = self.zs / (GAS_CONSTANT * ground)
        y = exponent * x
        return self.sp * self._xp.exp(x * (1 - y / 2 + y**2 / 3))

    def _underground(self) -> tuple[Array, Array]:
        """The top temperature and d ln T / d ln p of the air imagined below the ground.

        Very warm and very cold columns are moderated, lest mountains leave false lows and highs.
        """
        xp, ground = self._xp, self._ground_temperature
        too_warm = ground + LAPSE_RATE * self.zs / GRAVITY > 290.5
        capped = GAS_CONSTANT * xp.maximum(290.5 - ground, 0) / xp.maximum(self.zs, 1)
        exponent = xp.where(too_warm, xp.minimum(capped, LAPSE_EXPONENT), LAPSE_EXPONENT)
        return (ground + xp.clip(ground, 255.0, 290.5)) / 2, exponent
