"""Fourier spectra along circles of latitude, and of maps taken as images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from scipy import fft, sparse

from climop.analysis.spectra.harmonic import CIRCUMFERENCE
from climop.analysis.stream import average
from climop.data.flags import is_periodic
from climop.errors import ClimopError
from climop.sphere.grid import area_weights, wraps_around

_PER_CIRCUMFERENCE = {"long_name": "Waves per 40,030 km, the Earth's circumference"}


def taper(values: np.ndarray, *axes: int, shared: tuple[int, ...] = ()) -> np.ndarray:
    """Remove the line or plane along axes that are not periodic, and apply a Hann window.

    One fit serves all positions on the `shared` axes. The window's mean square is 1, so the
    variance of a stationary signal is kept.
    """
    over, window = tuple({*axes, *shared}), 1.0
    residual = values - values.mean(over, float, keepdims=True)
    for axis in axes:
        size = values.shape[axis]
        ramp = np.array((np.arange(size) + 0.5) / size - 0.5, ndmin=values.ndim).swapaxes(-1, axis)
        residual -= ramp * (residual * ramp).mean(over, keepdims=True) / np.mean(ramp**2)
        window = window * np.cos(np.pi * ramp) ** 2
    return residual * (window / np.sqrt(np.mean(window**2)))


def _axis(array: xr.DataArray, dim: Any) -> tuple[float, bool]:
    """Return the spacing of an axis, and whether it is periodic."""
    points = array[dim].values
    steps = np.abs(np.diff(points))
    if points.size < 4 or np.ptp(steps) > 0.05 * steps.mean():
        raise ClimopError(
            f"A Fourier spectrum needs four or more evenly spaced points in {dim}. "
            "Widen the region, or regrid with `climop ingest --grid`."
        )
    if dim == "longitude":
        return steps.mean(), wraps_around(points)
    return steps.mean(), is_periodic(array[dim])


def zonal_spectrum(array: xr.DataArray, keep: Sequence[str], window: bool) -> xr.Dataset:
    """Return ``row_power(latitude, wavenumber)``, and its area mean ``power(wavenumber)``.

    A row's powers sum to its mean square: the mean and the Nyquist wave count once.
    """
    spacing, periodic = _axis(array, "longitude")
    size = array.sizes["longitude"]
    waves = np.arange(size // 2 + 1)
    sides = np.where((waves == 0) | (2 * waves == size), 1, 2)

    def measure(maps: np.ndarray) -> dict[str, Any]:
        maps = taper(maps, -1) if window and not periodic else maps
        rows = sides * np.abs(fft.rfft(maps, norm="forward")) ** 2
        return {"row_power": (("latitude", "wavenumber"), rows)}

    result = average(measure, [array], keep, f"Zonal spectrum of {array.name}")
    latitude = array["latitude"].variable
    areas = xr.Variable("latitude", area_weights(latitude.values))
    result["power"] = (result["row_power"] * areas).sum("latitude")
    wavenumber = waves if periodic else waves * 360 / (size * spacing)
    circle = CIRCUMFERENCE * areas.values @ np.cos(np.radians(latitude.values))
    attrs = {"long_name": "Zonal wavenumber"}
    return _label(result, wavenumber, attrs, circle, "km").assign_coords(latitude=latitude)


def image_spectrum(array: xr.DataArray, keep: Sequence[str], window: bool) -> xr.Dataset:
    """Return ``image(wavenumber_y, wavenumber_x)``, and its sums over rings ``power(wavenumber)``.

    Distances east are those of the central latitude. Rings that reach past the shorter Nyquist
    wavenumber are kept, so that no power is lost, and marked as not ``complete``.
    """
    (dy, periodic_y), (dx, periodic_x) = (_axis(array, dim) for dim in array.dims[-2:])
    attrs, length, units = {"long_name": "Waves per unit length"}, 1.0, ""
    if "latitude" in array.dims:
        # Rows run southward, hence the sign.
        dy, dx = -dy / 360, dx / 360 * np.cos(np.radians(array["latitude"].values.mean()))
        attrs, length, units = _PER_CIRCUMFERENCE, CIRCUMFERENCE, "km"
    ky, kx = fft.fftfreq(array.shape[-2], dy), fft.fftfreq(array.shape[-1], dx)
    width = max(abs(ky[1]), kx[1])
    ring = np.floor(np.hypot(ky[:, None], kx).ravel() / width + 0.5 + 1e-9).astype(int)
    rings = sparse.csr_array((np.ones(ring.size), (np.arange(ring.size), ring)))
    open_axes = [axis for axis, wraps in ((-2, periodic_y), (-1, periodic_x)) if not wraps]

    def measure(maps: np.ndarray) -> dict[str, Any]:
        maps = taper(maps, *open_axes, shared=(-2, -1)) if window and open_axes else maps
        image = np.abs(fft.fft2(maps, norm="forward")) ** 2
        return {
            "power": (("wavenumber",), image.reshape(len(maps), -1) @ rings),
            "image": (("wavenumber_y", "wavenumber_x"), image),
        }

    result = average(measure, [array], keep, f"2D spectrum of {array.name}")
    wavenumber = np.round(width * np.arange(ring.max() + 1), 9)
    complete = wavenumber + width / 2 <= min(np.abs(ky).max(), np.abs(kx).max())
    result = _label(result, wavenumber, attrs, length, units).assign_coords(
        complete=("wavenumber", complete),
        wavenumber_y=("wavenumber_y", ky, attrs),
        wavenumber_x=("wavenumber_x", kx, attrs),
    )
    return result.sortby(["wavenumber_y", "wavenumber_x"])


def _label(
    result: xr.Dataset, wavenumber: np.ndarray, attrs: dict[str, str], length: float, units: str
) -> xr.Dataset:
    with np.errstate(divide="ignore"):
        wavelength = length / wavenumber
    return result.assign_coords(
        wavenumber=("wavenumber", wavenumber, attrs),
        wavelength=("wavenumber", wavelength, {"units": units}),
    )
