"""Read fields in blocks of bounded size, and average what is computed from them."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from climop.data import open_dataset, select_field
from climop.data.fields import LEADING, locate_fields, match_fields
from climop.data.files import Sources
from climop.data.times import Time, format_time, parse_time
from climop.errors import ClimopError, suggest
from climop.progress import progress_bar

Data = Sources | xr.DataArray
"""What an analysis takes: a Dataset, one labelled field, or anything `open_dataset` reads."""

BLOCK_VALUES = 2**21
HORIZONTAL = ("latitude", "longitude")
MIXED_UNITS = "those of each field"

_INHERITED = ("title", "simulated", "model", "caveats")


def as_dataset(data: Data, start: Time | None = None, end: Time | None = None) -> xr.Dataset:
    """Return `data` lazily in the dataset shape, from `start` to `end`."""
    if isinstance(data, xr.DataArray):
        data = data.to_dataset(name=data.name or "field")
    ds = data if isinstance(data, xr.Dataset) and _in_shape(data) else open_dataset(data)
    if start is None and end is None:
        return ds
    axis = "init_time" if "init_time" in ds.dims else "time"
    if axis not in ds.dims:
        raise ClimopError("The data has no time axis. Leave out the start and the end.")
    first = None if start is None else parse_time(start)
    last = None if end is None else parse_time(end, end=True)
    period = ds.sel({axis: slice(first, last)})
    if not period.sizes[axis]:
        raise ClimopError(f"No time lies in that period. The data covers {span(ds[axis].values)}.")
    return period


def _in_shape(ds: xr.Dataset) -> bool:
    if {"x", "y"} <= set(ds.dims):
        return True
    maps = [array for array in ds.values() if set(HORIZONTAL) <= set(array.dims)]
    return (
        bool(maps)
        and all(array.dims[-2:] == HORIZONTAL for array in maps)
        and all(set(array.dims[:-2]) <= set(LEADING) for array in maps)
        and bool((np.diff(ds["latitude"]) < 0).all() and (np.diff(ds["longitude"]) > 0).all())
    )


def require_sphere(data: xr.Dataset | xr.DataArray) -> None:
    """Refuse planar data, in an analysis that needs latitude and longitude."""
    if "x" in data.dims and "latitude" not in data.dims:
        axes = "y and x" if "y" in data.dims else "x alone"
        raise ClimopError(
            f"The data is planar, along {axes}, and this needs latitude and longitude. Only "
            "`spectra --method fft2`, with no --region, and `network lagrangian` take planar maps."
        )


def span(times: np.ndarray) -> str:
    """Spell the period that ascending times cover."""
    return " to ".join(dict.fromkeys(map(format_time, times[[0, -1]])))


def map_names(ds: xr.Dataset, wanted: Sequence[str] | None = None) -> list[str]:
    """List the fields that are maps and not static, or those of them that are `wanted`."""
    maps = {name: ds[variable] for name, (variable, _) in locate_fields(ds).items()}
    maps = {name: array for name, array in maps.items() if set(HORIZONTAL) <= set(array.dims)}
    if wanted:
        return match_fields([wanted] if isinstance(wanted, str) else wanted, maps)
    return [name for name, array in maps.items() if {"time", "lead_time"} & set(array.dims)]


def map_field(ds: xr.Dataset, name: str | None, planar: bool = False) -> xr.DataArray:
    """Return one field of maps, lazily. The name may be left out where there is only one."""
    if not planar:
        require_sphere(ds)
    if name is None:
        name, *others = locate_fields(ds)
        if others:
            raise ClimopError(f"Name a variable. Choose from: {name}, {', '.join(others)}.")
    array = select_field(ds, name)
    if planar and {"x", "y"} <= set(array.dims):
        return array.transpose(..., "y", "x")
    if planar and "x" in array.dims:
        raise ClimopError(f"{array.name} lies along x alone, and this needs maps on y and x.")
    if array.dims[-2:] != HORIZONTAL:
        raise ClimopError(f"{array.name} is not a latitude-longitude map. Choose another variable.")
    return array


def record_times(array: xr.DataArray) -> np.ndarray:
    """Return the times of a field that must be one record, perhaps of several members."""
    if array.dims[0] != "time" or array.sizes["time"] < 2:
        raise ClimopError(f"This needs {array.name} at several times along one time axis.")
    return array["time"].values


def blocks(*arrays: xr.DataArray, task: str = "") -> Iterator[tuple[dict[str, slice], list[Any]]]:
    """Yield slices of the leading dimensions, with the values there of arrays of one shape.

    A block keeps every dimension, and holds whole maps. A `task` shows as a progress bar.
    """
    first = arrays[0]
    room, cuts = BLOCK_VALUES // (first.shape[-2] * first.shape[-1]), {}
    for dim, size in reversed(list(first.sizes.items())[:-2]):
        step = max(min(room, size), 1)
        cuts[str(dim)] = [slice(at, min(at + step, size)) for at in range(0, size, step)]
        room //= size
    cuts = dict(reversed(cuts.items()))
    places = [dict(zip(cuts, part, strict=True)) for part in itertools.product(*cuts.values())]
    reads = ((at, [array.variable.isel(at).values for array in arrays]) for at in places)
    if not task:
        yield from reads
        return
    with progress_bar(task, len(places)) as advance:
        for read in reads:
            yield read
            advance()


def average(
    measure: Callable[..., Mapping[str, tuple[tuple[str, ...], np.ndarray]]],
    arrays: Sequence[xr.DataArray],
    keep: Sequence[str] = (),
    task: str = "",
) -> xr.Dataset:
    """Average a measure of maps over their leading dimensions.

    Parameters
    ----------
    measure
        Takes a stack of maps (map, row, column) from each array. Returns, by name, the
        dimensions of one map's result and the results of all the maps.
    arrays
        Fields of one shape, free of NaN.
    keep
        Dimensions not to average over. ``lead_time`` is always kept.
    """
    first = arrays[0]
    leading = [str(dim) for dim in first.dims[:-2]]
    for dim in keep:
        if dim not in leading:
            raise ClimopError(f"{first.name} has no dimension '{dim}'. {suggest(dim, leading)}")
    kept = [dim for dim in leading if dim in keep or dim == "lead_time"]
    summed = tuple(axis for axis, dim in enumerate(leading) if dim not in kept)
    count = int(np.prod([first.shape[axis] for axis in summed]))
    totals: dict[str, tuple[tuple[str, ...], np.ndarray]] = {}
    for at, values in blocks(*arrays, task=task):
        results = measure(*(block.reshape(-1, *block.shape[-2:]) for block in values))
        for name, (dims, result) in results.items():
            # NaN spreads to the result, which is far smaller than the maps.
            if not np.isfinite(result).all():
                raise masked(first)
            if name not in totals:
                shape = [*(first.sizes[dim] for dim in kept), *result.shape[1:]]
                totals[name] = (*kept, *dims), np.zeros(shape)
            result = result.reshape(values[0].shape[:-2] + result.shape[1:])
            totals[name][1][tuple(at[dim] for dim in kept)] += result.sum(summed, float) / count
    coords = {dim: first[dim].variable for dim in kept if dim in first.coords}
    return xr.Dataset(totals, coords, {"maps_averaged": count})


def masked(array: xr.DataArray) -> ClimopError:
    """Return the refusal of a field with holes."""
    return ClimopError(
        f"{array.name} has missing values, and filling them would add false power. Choose a "
        "--region that has none, with --method fft2 or zonal."
    )


def provenance(ds: xr.Dataset, analysis: str) -> dict[str, Any]:
    """Return the attributes of a result: its kind, and what must be said of its input."""
    attrs = {"analysis": analysis} | {key: ds.attrs[key] for key in _INHERITED if key in ds.attrs}
    for axis in {"time", "init_time"} & set(ds.dims):
        if ds[axis].dtype.kind == "M":
            attrs["period"] = span(ds[axis].values)
    return attrs


def field_units(result: xr.Dataset | xr.DataArray) -> dict[str, str]:
    """Return the attribute for values in each field's own units, which ``units(field)`` lists."""
    units = set(result["units"].values.tolist())
    return {"units": units.pop() if len(units) == 1 else MIXED_UNITS}
