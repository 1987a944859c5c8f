"""The seasonal cycle as a smooth fit, and anomalies about it."""

import numpy as np
import xarray as xr

from climop.analysis.stream import blocks, record_times
from climop.data.lazy import Positions, as_index, lazy_variable
from climop.data.times import TIME_DTYPE
from climop.sphere.insolation import YEAR_DAYS, cycle_waves

DAY = 86400
YEAR = YEAR_DAYS * DAY
HARMONICS = 3


def covers_year(times: np.ndarray) -> bool:
    """Tell whether times fall in all parts of the year, so that seasons can be fitted."""
    phase = np.unique(_seconds(times) % YEAR)
    return bool(np.diff(phase, append=phase[0] + YEAR).max() < 35 * DAY)


def _seconds(times: np.ndarray) -> np.ndarray:
    return times.astype(TIME_DTYPE).astype(np.int64)


def _terms(times: np.ndarray) -> dict[str, np.ndarray]:
    """Return every term that a fit may have, by name, at `times`."""
    seconds = _seconds(times)

    def waves(name: str, period: float, count: int) -> dict[str, np.ndarray]:
        # Phases count from 1970, which the coefficients in saved climates rely on.
        values = np.moveaxis(cycle_waves(seconds % period / period, count), -1, 0)
        names = [f"{name} {shape} {k}" for k in range(1, count + 1) for shape in ("cos", "sin")]
        return dict(zip(names, values, strict=True))

    annual, daily = waves("annual", YEAR, HARMONICS), waves("daily", DAY, 2)
    mixed = {f"{d}, {a}": daily[d] * annual[a] for d in daily for a in list(annual)[:2]}
    return {"mean": np.ones(times.shape), **annual, **daily, **mixed, "trend": seconds / YEAR}


def basis(names: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the named terms at `times`, along a new last axis."""
    terms = _terms(times)
    return np.stack([terms[name] for name in names], axis=-1)


def seasonal_cycle(array: xr.DataArray, seasons: bool = True, trend: bool = False) -> xr.DataArray:
    """Fit each point of a record by least squares, in one pass.

    Parameters
    ----------
    array
        Maps along ``time``. Members are pooled, and a point that is ever NaN stays so.
    seasons
        Fit three annual harmonics, and the daily cycle if there are four times of day or more.
        A record that does not cover the year gets its mean alone.
    trend
        Fit a straight line too.

    Returns
    -------
    xarray.DataArray
        The coefficients (term, latitude, longitude), for `climatology_at`.
    """
    times = record_times(array)
    wanted = {"mean": True, "trend": trend, "annual": seasons and covers_year(times)}
    wanted["daily"] = wanted["annual"] and np.unique(_seconds(times) % DAY).size >= 4
    names = np.array([name for name in _terms(times[:1]) if wanted[name.split()[0]]])
    design = basis(names, times)
    # Six-hourly times cannot see one of the half-daily waves; the cut leaves it at zero.
    solver = np.linalg.pinv(design, rcond=1e-10)
    fit = np.zeros((names.size, array.shape[-2] * array.shape[-1]))
    for at, (values,) in blocks(array):
        maps = values.reshape(len(values), -1, fit.shape[1]).sum(axis=1, dtype=float)
        fit += solver[:, at["time"]] @ maps
    fit /= np.prod(array.shape[1:-2])
    horizontal = array.dims[-2:]
    coords = {"term": names} | {dim: array[dim].variable for dim in horizontal}
    return xr.DataArray(
        fit.reshape(-1, *array.shape[-2:]), coords, ("term", *horizontal), array.name, array.attrs
    )


def climatology_at(cycle: xr.DataArray, times: np.ndarray) -> np.ndarray:
    """Return the maps (..., latitude, longitude) of a fitted cycle at times of any shape."""
    return np.tensordot(basis(cycle["term"].values, times), cycle.values, 1)


def anomalies(array: xr.DataArray, cycle: xr.DataArray | None = None) -> xr.DataArray:
    """Return a record less a fitted cycle, by default its own, lazily."""
    fit = seasonal_cycle(array) if cycle is None else cycle
    times = record_times(array)

    def read(at: Positions) -> np.ndarray:
        index = {dim: as_index(positions) for dim, positions in at.items()}
        normal = climatology_at(fit.isel(index, missing_dims="ignore"), times[at["time"]])
        normal = np.expand_dims(normal, tuple(range(1, array.ndim - 2)))
        return array.variable.isel(index).values - normal.astype(dtype)

    dtype = np.result_type(array.dtype, np.float32)
    sizes = {str(dim): size for dim, size in array.sizes.items()}
    return xr.DataArray(
        lazy_variable(sizes, dtype, read, array.attrs), array.coords, name=array.name
    )
