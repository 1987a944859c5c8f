"""Power by spherical harmonic degree and order, of scalars and of winds.

With orthonormal harmonics, the power at degree l is (|f_l0|² + 2 Σ_m |f_lm|²) / 4π. Over all
degrees it sums to the area mean of f².
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy import fft

from climop.analysis.matching import grid_of
from climop.analysis.stream import average
from climop.sphere import EARTH_RADIUS, Grid
from climop.sphere.harmonics import cross_power, folded_tables, harmonics, power

CIRCUMFERENCE = 2 * np.pi * EARTH_RADIUS / 1000  # km

# Orders in one batched product: enough to hide Python's overhead, few enough to stay in cache.
_ORDERS_IN_BAND = 6
# Table entries below this share of the largest, times the precision, cannot change a result.
_NEGLIGIBLE = 0.01


class _Band(NamedTuple):
    """Every second order of a range, at the degrees whose profiles have one symmetry."""

    orders: slice
    degrees: slice
    odd: int
    first_row: int
    table: np.ndarray  # (order, degree, row), scaled so that squared coefficients are powers


@lru_cache(maxsize=2)
def _bands(grid: Grid, max_degree: int, dtype: np.dtype) -> list[_Band]:
    parts, bands = folded_tables(grid, max_degree, "value", weighted=True), []
    for low in range(0, max_degree + 1, 2 * _ORDERS_IN_BAND):
        tables = list(islice(parts, 4 * _ORDERS_IN_BAND))
        for index in range(min(len(tables), 4)):
            first, odd, chosen = low + index // 2, index % 2, tables[index::4]
            stack = np.zeros((len(chosen), *chosen[0].shape), dtype)
            for k, part in enumerate(chosen):
                stack[k, k:] = part * np.sqrt((1 + (first + k > 0)) / (4 * np.pi)) / grid.nlon
            # High orders vanish towards the pole.
            size = np.abs(stack).max(axis=(0, 1), initial=0)
            row = int(np.argmax(size > _NEGLIGIBLE * np.finfo(dtype).eps * size.max()))
            orders, degrees = slice(first, first + 2 * len(chosen), 2), slice(first + odd, None, 2)
            bands.append(_Band(orders, degrees, odd, row, stack[..., row:].copy()))
    return bands


def map_power(
    maps: np.ndarray, grid: Grid, max_degree: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the power (map, degree) and (map, order) of maps (map, latitude, longitude).

    Coefficients are squared as they are computed, so they never stand in memory together.
    """
    size, half = harmonics(grid, max_degree).max_degree + 1, (grid.nlat + 1) // 2
    dtype = np.result_type(maps.dtype, np.float32)
    north, south = maps[:, :half].swapaxes(0, 1), maps[:, : -half - 1 : -1].swapaxes(0, 1)
    fold = np.empty(north.shape, dtype)
    by_degree, by_order = np.zeros((2, size, 2 * len(maps)), dtype)
    for odd, combine in enumerate((np.add, np.subtract)):
        combine(north, south, out=fold, dtype=dtype)
        # Transforming along the first axis of a view leaves (order, row, map) contiguous.
        waves = np.ascontiguousarray(fft.rfft(fold.transpose(2, 0, 1), axis=0)).view(dtype)
        for band in _bands(grid, size - 1, dtype):
            if band.odd == odd:
                squares = band.table @ waves[band.orders, band.first_row :]
                squares *= squares
                by_degree[band.degrees] += squares.sum(axis=0)
                by_order[band.orders] += np.ones(squares.shape[1], dtype) @ squares
    return (by_degree[:, ::2] + by_degree[:, 1::2]).T, (by_order[:, ::2] + by_order[:, 1::2]).T


def label_degrees(result: xr.Dataset) -> xr.Dataset:
    """Give a result its degrees, with their wavelengths 2πa / √(l(l + 1))."""
    degree = np.arange(result.sizes["degree"])
    with np.errstate(divide="ignore"):
        wavelength = CIRCUMFERENCE / np.sqrt(degree * (degree + 1))
    return result.assign_coords(
        degree=("degree", degree, {"long_name": "Spherical harmonic degree"}),
        wavelength=("degree", wavelength, {"units": "km"}),
    )


def power_spectrum(array: xr.DataArray, keep: Sequence[str], max_degree: int | None) -> xr.Dataset:
    """Return ``power(degree)`` and ``order_power(order)``."""
    grid = grid_of(array)

    def measure(maps: np.ndarray) -> dict[str, Any]:
        by_degree, by_order = map_power(maps, grid, max_degree)
        return {"power": (("degree",), by_degree), "order_power": (("order",), by_order)}

    result = label_degrees(average(measure, [array], keep, f"Spectrum of {array.name}"))
    return result.assign_coords(order=result["degree"].values)


def energy_spectrum(
    u: xr.DataArray, v: xr.DataArray, keep: Sequence[str], max_degree: int | None
) -> xr.Dataset:
    """Return kinetic energy by degree, its rotational and divergent parts, and enstrophy."""
    transform = harmonics(grid_of(u), max_degree)

    def measure(east: np.ndarray, north: np.ndarray) -> dict[str, Any]:
        modal = transform.vorticity_divergence(*_tensors(east, north))
        vorticity, divergence = (power(part).numpy() / 2 for part in modal)
        spectra = {
            "kinetic_energy": _as_energy(vorticity + divergence),
            "rotational": _as_energy(vorticity),
            "divergent": _as_energy(divergence),
            "enstrophy": vorticity,
        }
        return {name: (("degree",), values) for name, values in spectra.items()}

    return label_degrees(average(measure, [u, v], keep, "Kinetic energy"))


def flux_spectrum(
    u: xr.DataArray, v: xr.DataArray, keep: Sequence[str], max_degree: int | None
) -> xr.Dataset:
    """Return the energy and enstrophy that the rotational flow moves between degrees.

    The transfer into a degree is minus the cross-spectrum of ζ and u·∇ζ, and the flux past it,
    positive towards small scales, is minus the sum of the transfers up to it.
    """
    transform = harmonics(grid_of(u), max_degree)
    # A product of three fields is integrated exactly on half as many rows again.
    rows = 3 * transform.max_degree // 2 + 2
    fine = harmonics(Grid("gauss", rows, 2 * rows), transform.max_degree)

    def measure(east: np.ndarray, north: np.ndarray) -> dict[str, Any]:
        vorticity, _ = transform.vorticity_divergence(*_tensors(east, north))
        stream_x, stream_y = fine.gradient(fine.inverse_laplacian(vorticity))
        slope_x, slope_y = fine.gradient(vorticity)
        advection = fine.to_modal(stream_x * slope_y - stream_y * slope_x)
        enstrophy = -cross_power(vorticity, advection).numpy()
        spectra = {}
        for name, transfer in (("energy", _as_energy(enstrophy)), ("enstrophy", enstrophy)):
            spectra[f"{name}_transfer"] = ("degree",), transfer
            spectra[f"{name}_flux"] = ("degree",), -transfer.cumsum(axis=-1)
        return spectra

    return label_degrees(average(measure, [u, v], keep, "Spectral fluxes"))


def _tensors(*maps: np.ndarray) -> list[Any]:
    import torch

    return [torch.from_numpy(values.astype(np.float64)) for values in maps]


def _as_energy(enstrophy: np.ndarray) -> np.ndarray:
    degree = np.arange(1, enstrophy.shape[-1])
    return enstrophy * np.append(0, EARTH_RADIUS**2 / (degree * (degree + 1)))
