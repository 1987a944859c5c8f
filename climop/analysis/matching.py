"""Bring two fields to the same grid and the same times."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from climop.analysis.stream import HORIZONTAL, span
from climop.data.lazy import Positions, as_index, lazy_variable
from climop.data.record import same_axis
from climop.data.times import seconds, time_step
from climop.data.variables import PERIOD, describe
from climop.errors import ClimopError
from climop.sphere import Grid, harmonics

Labelled = xr.DataArray | xr.Dataset


def grid_of(array: Labelled) -> Grid:
    """Recognise the global grid of a field."""
    return Grid.from_coordinates(array["latitude"].values, array["longitude"].values)


def is_global(array: Labelled) -> bool:
    """Tell whether a field lies on a grid that has harmonic transforms."""
    try:
        grid_of(array)
    except ClimopError:
        return False
    return True


def coarser(first: Labelled, second: Labelled) -> Labelled:
    """Return whichever of two has the wider rows, or else the first."""
    return max(first, second, key=lambda item: np.abs(np.diff(item["latitude"])).mean().round(6))


def regrid(
    values: np.ndarray, source: Labelled, target: Labelled, spectral: bool = False
) -> np.ndarray:
    """Move maps between grids as an emulator does, or if `spectral` by truncation where it can."""
    if all(same_axis(axis, source[axis].values, target[axis].values) for axis in HORIZONTAL):
        return values
    import torch

    from climop.emulator.domain import Domain

    start, end = Domain.of(source), Domain.of(target)
    if spectral and start.grid and end.grid and not np.isnan(values).any():
        return harmonics.regrid(torch.tensor(values), start.grid, end.grid).numpy()
    return end.take(values, start)


def meaning(array: xr.DataArray, step: np.timedelta64 | None = None) -> dict[str, Any]:
    """Return what a field's values are. A total that states no period covers one `step`."""
    period = array.attrs.get(PERIOD, 0)
    if not period and describe(str(array.name)).accumulated:
        step = time_step(array["time"].values) if step is None and "time" in array.dims else step
        period = 0 if step is None else seconds(step)
    return {key: array.attrs.get(key, "") for key in ("units", "cell_methods")} | {PERIOD: period}


def unlike(first: Mapping[Any, Any], second: Mapping[Any, Any]) -> str:
    """Say how the `meaning` of two fields differs, if it does."""
    for key in ("units", PERIOD):
        if first.get(key) and second.get(key) and first[key] != second[key]:
            return f"{key} {first[key]} against {second[key]}"
    means = ["time: mean" in attrs.get("cell_methods", "") for attrs in (first, second)]
    return "time means against snapshots" if means[0] != means[1] else ""


def on_grid(array: xr.DataArray, target: Labelled, spectral: bool = False) -> xr.DataArray:
    """Return a field on the grid of `target`, lazily, by way of `regrid`."""

    def read(at: Positions) -> np.ndarray:
        index = {dim: as_index(positions) for dim, positions in at.items()}
        rows, columns = (index.pop(axis) for axis in HORIZONTAL)
        values = regrid(array.variable.isel(index).values, array, target, spectral)
        return values[..., rows, :][..., columns]

    horizontal = {axis: target[axis].variable for axis in HORIZONTAL}
    sizes = {str(d): n for d, n in array.sizes.items()} | {a: c.size for a, c in horizontal.items()}
    coords: dict[Any, Any] = {**array.drop_vars(HORIZONTAL).coords, **horizontal}
    data = lazy_variable(sizes, array.dtype, read, array.attrs)
    return xr.DataArray(data, coords, name=array.name)


def valid_times(forecast: Labelled) -> xr.DataArray:
    """Return the times that a run, or forecasts from many starts, stand for."""
    if {"init_time", "lead_time"} <= set(forecast.coords):
        return forecast["init_time"] + forecast["lead_time"]
    if "time" not in forecast.dims:
        raise ClimopError("The forecast has no time axis to match with the truth's.")
    return forecast["time"]


def with_truth(forecast: xr.DataArray, truth: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    """Return the starts or times of a forecast that can be verified, and the truth in its shape."""
    if truth.dims != ("time", *HORIZONTAL):
        raise ClimopError(f"The truth of {truth.name} must be one record along time, no ensemble.")
    known, valid = truth["time"].values, valid_times(forecast)
    covered = valid.isin(known).all(valid.dims[1:])
    if not covered.any():
        raise ClimopError(
            f"The truth covers {span(known)}, and no forecast can be verified by it: they stand "
            f"for {span(np.unique(valid))}. Give data of that period."
        )
    forecast = forecast.isel({valid.dims[0]: np.flatnonzero(covered)})
    rows = valid_times(forecast).variable
    rows = xr.Variable(rows.dims, np.searchsorted(known, rows.values))
    rows = rows.set_dims(dict(list(forecast.sizes.items())[:-2]))

    def read(at: Positions) -> np.ndarray:
        wanted = rows.values[np.ix_(*list(at.values())[:-2])]
        held, places = np.unique(wanted, return_inverse=True)
        index = {"time": as_index(held)} | {axis: as_index(at[axis]) for axis in HORIZONTAL}
        return truth.variable.isel(index).values[places.reshape(wanted.shape)]

    sizes = {str(d): n for d, n in (*rows.sizes.items(), *list(truth.sizes.items())[1:])}
    coords: dict[Any, Any] = {
        **forecast.drop_vars(HORIZONTAL).coords,
        **{a: truth[a].variable for a in HORIZONTAL},
    }
    data = lazy_variable(sizes, truth.dtype, read, truth.attrs)
    return forecast, xr.DataArray(data, coords, name=truth.name)
