"""The wavenumber-frequency spectrum of the tropics (Wheeler and Kiladis 1999)."""

import numpy as np
import xarray as xr
from scipy import fft

from climop.analysis.regions import Region
from climop.analysis.spectra.fourier import taper
from climop.analysis.stream import masked, record_times
from climop.data.times import time_step
from climop.errors import ClimopError
from climop.sphere.grid import wraps_around

SEGMENT_DAYS, STRIDE_DAYS = 96, 36
_BAND = Region("15°S to 15°N", -15, 15)


def wheeler_kiladis(array: xr.DataArray) -> xr.Dataset:
    """Return ``power(symmetry, frequency, wavenumber)``, its ``background`` and their ``ratio``.

    Eastward waves have positive wavenumbers. The powers sum to the mean square of the
    detrended, tapered segments. No segment spans a gap.
    """
    times = record_times(array)
    band = _BAND.crop(array)
    latitude, columns = band["latitude"].values, band.sizes["longitude"]
    if not (wraps_around(band["longitude"]) and np.allclose(latitude, -latitude[::-1], atol=1e-3)):
        raise ClimopError("A Wheeler-Kiladis spectrum needs the whole belt from 15°S to 15°N.")
    firsts, size = _segments(times)
    members = list(np.ndindex(band.shape[1:-2]))
    total = np.zeros((2, size // 2 + 1, columns))
    for first in firsts:
        for member in members:
            segment = band.variable[(slice(first, first + size), *member)].values
            if not np.isfinite(segment).all():
                raise masked(array)
            for row, mirror in zip(
                segment.swapaxes(0, 1), segment.swapaxes(0, 1)[::-1], strict=True
            ):
                parts = taper(np.stack([row + mirror, row - mirror]) / 2, 1)
                # The inverse transform in longitude puts eastward waves at positive wavenumbers.
                total += np.abs(fft.ifft(fft.rfft(parts, axis=1, norm="forward"), axis=2)) ** 2
    total[:, 1 : (size + 1) // 2] *= 2
    power = fft.fftshift(total, axes=2) / (len(firsts) * len(members) * latitude.size)
    dims = ("symmetry", "frequency", "wavenumber")
    coords = {
        "symmetry": ["symmetric", "antisymmetric"],
        "frequency": ("frequency", np.arange(size // 2 + 1) / SEGMENT_DAYS, {"units": "day-1"}),
        "wavenumber": np.arange(columns) - columns // 2,
    }
    result = xr.Dataset({"power": (dims, power)}, coords, {"segments": len(firsts)})
    result["background"] = dims[1:], _background(power.mean(axis=0))
    return result.assign(ratio=result["power"] / result["background"])


def _segments(times: np.ndarray) -> tuple[list[int], int]:
    """Return where the unbroken segments start, and their length in steps."""
    step, day = time_step(times), np.timedelta64(1, "D")
    firsts: list[int] = []
    if step is not None and step <= day:
        size, stride = (int(days * day // step) for days in (SEGMENT_DAYS, STRIDE_DAYS))
        for run in np.split(np.arange(times.size), np.flatnonzero(np.diff(times) != step) + 1):
            firsts += range(run[0], run[-1] + 2 - size, stride)
    if not firsts:
        raise ClimopError(
            f"A Wheeler-Kiladis spectrum needs {SEGMENT_DAYS} unbroken days, at a step of a day "
            "or less. Give a longer record."
        )
    return firsts, size


def _background(power: np.ndarray) -> np.ndarray:
    """Smooth by 1-2-1 passes: 10 in frequency, and in wavenumber 10, rising to 40 with it."""
    from scipy.ndimage import convolve1d

    kernel, smooth = np.array([0.25, 0.5, 0.25]), power[1:].copy()
    passes = np.clip(10 * np.ceil(np.arange(1, len(power)) / SEGMENT_DAYS / 0.1), 10, 40)
    for done in range(40):
        smooth[passes > done] = convolve1d(smooth[passes > done], kernel, axis=1, mode="wrap")
    for _ in range(10):
        smooth = convolve1d(smooth, kernel, axis=0, mode="nearest")
    # Detrending has emptied frequency zero, so it has no background.
    return np.vstack([np.full(power.shape[1], np.nan), smooth])
