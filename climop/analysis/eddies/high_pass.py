"""Remove the gyres and the seasonal swelling from sea-surface height."""

from functools import cache

import numpy as np
from scipy import fft, special

from climop.analysis.flow.mesh import Mesh
from climop.sphere import EARTH_RADIUS

_REACH = 3  # the kernel's radius, in wavelengths
_TOP = 1.75  # the highest frequency that it passes, in cycles per wavelength
_SAMPLES = 256  # table entries per wavelength, and per cycle
_MIN_WEIGHT = 0.05


@cache
def _kernel() -> np.ndarray:
    """Tabulate the kernel by meridional distance and zonal frequency.

    It is the ideal circular low-pass J1(2πr)/r under a Lanczos window, r in wavelengths.
    """
    y = np.arange(_REACH * _SAMPLES + 1)[:, None] / _SAMPLES
    dx = 1 / 16
    x = np.arange(dx / 2, _REACH, dx)
    r = np.hypot(x, y)
    kernel = np.where(r < _REACH, special.j1(2 * np.pi * r) / r * np.sinc(r / _REACH), 0)
    frequency = np.arange(int(_TOP * _SAMPLES) + 1) / _SAMPLES
    return 2 * dx * kernel @ np.cos(2 * np.pi * np.outer(x, frequency))


def high_pass(height: np.ndarray, mesh: Mesh, wavelength: float) -> np.ndarray:
    """Keep the scales of a map below `wavelength` (m), alike in all directions and latitudes.

    The mean that is removed is taken over water only. Water too narrow to have one is NaN.
    Each row is convolved through its zonal waves, of which the low-pass holds few.
    """
    valid = np.isfinite(height)
    circle = round(360 / mesh.column_step)
    y = EARTH_RADIUS * mesh.phi[:, 0] / wavelength
    per_wave = wavelength / (circle * mesh.dx[:, 0])
    count = min(int(_TOP / per_wave.min()), circle // 2) + 1
    waves = fft.rfft(np.stack([np.where(valid, height, 0), valid]), circle)[..., :count]
    waves *= np.abs(np.gradient(y))[:, None]
    smooth = np.zeros_like(waves)
    for row in np.flatnonzero(valid.any(axis=1)):
        near = np.flatnonzero(np.abs(y - y[row]) < _REACH)
        kept = min(int(_TOP / per_wave[row]) + 1, count)
        distance = np.rint(np.abs(y[near] - y[row]) * _SAMPLES).astype(int)
        frequency = np.rint(np.arange(kept) * per_wave[row] * _SAMPLES).astype(int)
        weights = _kernel()[distance][:, frequency]
        smooth[:, row, :kept] = (waves[:, near[0] : near[-1] + 1, :kept] * weights).sum(axis=1)
    total, weight = fft.irfft(smooth, circle)[..., : mesh.longitude.size]
    # A map that is itself smaller than the kernel has low weights throughout.
    enough = weight > _MIN_WEIGHT * weight.max()
    return height - total / np.where(enough, weight, np.nan)
