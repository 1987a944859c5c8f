"""Bring the variables of one file into the dataset shape, without reading their values."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from climop.data import variables
from climop.data.axes import name_axes, order_axis
from climop.data.fields import ABSENT, LEADING, canonical_field, join_field, levels_of, split_field
from climop.data.lazy import Positions, as_index, lazy_variable, take
from climop.data.times import time_step
from climop.data.units import conversion
from climop.errors import ClimopError

_HORIZONTAL = ("latitude", "longitude")
_STALE = ("valid_range", "valid_min", "valid_max", "actual_range", "coordinates", "grid_mapping")
_HEIGHTS = {"t": (2, "t2m"), "u": (10, "u10"), "v": (10, "v10")}


@dataclass(frozen=True)
class Piece:
    """What one file holds of one variable.

    Attributes
    ----------
    array
        The lazy values, in the dataset shape.
    origin
        The file, for messages.
    preliminary
        Whether it is ERA5T, for each of its times.
    time_bounds
        For means, the start and end of each.
    packing
        The step to which its values were rounded.
    chunk_starts, chunk_levels
        The times at which the file's chunks begin, and how many levels a chunk holds.
    fault
        Why it cannot be used. That matters only if the variable is asked for.
    """

    array: xr.DataArray
    origin: str
    preliminary: np.ndarray = field(default_factory=lambda: np.zeros(1, bool))
    time_bounds: np.ndarray | None = None
    packing: float = 0.0
    chunk_starts: np.ndarray | None = None
    chunk_levels: int = 1
    fault: str = ""

    @cached_property
    def fields(self) -> list[str]:
        """The names of its fields."""
        return [join_field(str(self.array.name), level) for level in levels_of(self.array)]


def split_pieces(ds: xr.Dataset, origin: str, units: Mapping[str, str]) -> list[Piece]:
    """Split a dataset in any layout into pieces.

    Parameters
    ----------
    ds
        Its times may be encoded; its values must be unpacked.
    origin
        The path of its file, which may name a level that the file does not.
    units
        The units of variables, by either name, in place of those that the file states.
    """
    units = {name.lower(): text for name, text in units.items()}
    try:
        ds = name_axes(ds)
        if "status" in ds.coords and "flag_meanings" in ds["status"].attrs:
            status = ds["status"]
            if status.dims == ("time",):
                ds = ds.assign_coords(expver=xr.where(status == 2, 5, 1))
            ds = ds.drop_vars("status").isel({status.dims[0]: status.values != 0})
        bounds = {coord.attrs.get("bounds") for coord in ds.variables.values()}
        ds = ds.drop_vars([name for name in ds.data_vars if name in bounds])
        versions = [ds.isel(expver=i) for i in range(ds.sizes.get("expver", 0))] or [ds]
        return [piece for version in versions for piece in _pieces(version, origin, units)]
    except ClimopError as error:
        raise ClimopError(f"Cannot use {origin}. {error}") from error


def _pieces(ds: xr.Dataset, origin: str, units: Mapping[str, str]) -> Iterator[Piece]:
    ordered = {
        axis: order_axis(axis, ds[axis])
        for axis in ("time", "member", "level", *_HORIZONTAL)
        if axis in ds.coords and ds[axis].dims in ((), (axis,)) and ds[axis].size
    }
    for name, array in ds.rename(_precipitation(ds)).data_vars.items():
        mapped = set(_HORIZONTAL) <= set(array.dims)
        # Text, and the dummy integers that carry a projection's attributes, are no fields.
        if array.dtype.kind not in ("biuf" if array.ndim else "f"):
            continue
        if mapped and not set(_HORIZONTAL) <= set(ordered):
            raise ClimopError("Its latitude and longitude have no values.")
        known, level = _identify(str(name), array, origin) if mapped else (None, None)
        axes = dict(ordered)
        if level is not None:
            axes["level"] = order_axis("level", xr.DataArray(level))
        elif "level" not in (array.coords if known and known.kind == "level" else array.dims):
            axes.pop("level", None)
        if "member" not in array.dims:
            axes.pop("member", None)
        static = known is not None and known.kind == "static"
        if static and "time" in array.dims:
            array = array.isel(time=0)
        if static or ("time" in ds.dims and "time" not in array.dims):
            axes.pop("time", None)
        axes = {a: v for a, v in axes.items() if a in array.dims or a in ("time", "level")}
        stated = units.get(str(name).lower(), units.get(known.name) if known else None)
        piece = _convert(array, known, axes, stated, origin)
        if "expver" in array.coords and "time" in axes:
            versions = np.atleast_1d(array["expver"].values.astype(str))
            flags = np.broadcast_to(np.strings.lstrip(versions, "0") == "5", axes["time"][1].shape)
            piece = replace(piece, preliminary=flags[axes["time"][1]])
        if "time_bounds" in ds.coords and "time" in axes:
            bounds = ds["time_bounds"].values.reshape(-1, 2)[axes["time"][1]]
            piece = replace(piece, time_bounds=bounds)
        yield piece


def _identify(
    name: str, array: xr.DataArray, origin: str
) -> tuple[variables.Variable | None, float | None]:
    """Return a map's entry in the table, and its level if only a name gives that."""
    known = variables.find("tp" if _period(name) else name)
    if "level" in array.dims:
        return (known if known and known.kind == "level" else None), None
    if known is None:
        variable, level = split_field(canonical_field(name))
        return (
            (variables.find(variable) or variables.describe(variable), level)
            if level
            else (None, None)
        )
    if known.kind != "level" or "level" in array.coords:
        return known, None
    height, near_surface = _HEIGHTS.get(known.name, (0, ""))
    if height and re.search(rf"\b{height} ?m\b", str(array.attrs.get("long_name", ""))):
        return variables.VARIABLES[near_surface], None
    spellings = "|".join((name.lower(), known.name, known.era5_name))
    hint = re.search(
        rf"(?<![a-z0-9])(?:{spellings})_?(\d+)(hpa)?(?![a-z0-9])", Path(origin).stem.lower()
    )
    # In a file's name, u10 is the wind at 10 m and u_1 a part number; leave those alone.
    if hint and int(hint[1]) in variables.PRESSURE_LEVELS and (hint[2] or int(hint[1]) > 100):
        return known, float(hint[1])
    if known.name == "z" and _is_orography(array):
        return variables.VARIABLES["zs"], None
    return known, None


def _is_orography(array: xr.DataArray) -> bool:
    """Tell the surface geopotential, which ERA5 also calls ``z``, from a map at an unsaid level."""
    if "GRIB_typeOfLevel" in array.attrs:
        return array.attrs["GRIB_typeOfLevel"] == "surface"
    if set(array.dims) - {"time", *_HORIZONTAL}:
        return False
    if array.sizes.get("time", 1) > 1:
        first, last = array.isel(time=0).values, array.isel(time=-1).values
        return bool(np.allclose(first, last, atol=2) or np.isnan(first + last).all())
    # Mountains rise far above the lowest ground; no pressure surface varies so.
    return bool(array.max() > 10 * abs(array.min()))


def _convert(
    array: xr.DataArray,
    known: variables.Variable | None,
    axes: Mapping[str, tuple[np.ndarray, np.ndarray]],
    stated: str | None,
    origin: str,
) -> Piece:
    name = str(array.name)
    attrs = {k: v for k, v in array.attrs.items() if not k.startswith("GRIB_") and k not in _STALE}
    if stated:
        attrs["units"] = stated
    scale, offset, fault = 1.0, 0.0, ""
    if known and known.units and str(attrs.get("units", "")).strip():
        if linear := conversion(str(attrs["units"]), known):
            (scale, offset), attrs = linear, attrs | known.attrs
        else:
            fault = (
                f"{name} in {origin} is in '{attrs['units']}', which does not convert to "
                f"'{known.units}'. Correct that with --units {name}=UNITS, or leave it out with "
                "--variables."
            )
    if known and known.accumulated:
        attrs |= _period(name)
        if attrs.get(variables.PERIOD) == 0:
            fault = (
                f"{name} in {origin} is a total at step 0 of a forecast, where it is always zero. "
                "Leave it out with --variables."
            )

    if "level" in axes and ABSENT in attrs:
        present = ~np.isin(axes["level"][0], attrs.pop(ABSENT))
        axes = {**axes, "level": (axes["level"][0][present], axes["level"][1][present])}
    # A lone depth or height says nothing that the variable's name does not.
    lone = [d for d, n in array.sizes.items() if n == 1 and d not in (*LEADING, *_HORIZONTAL)]
    array = array.squeeze(lone) if "latitude" in array.dims else array
    sizes = {str(dim): size for dim, size in array.sizes.items()}
    sizes |= {axis: len(values) for axis, (values, _) in axes.items()}
    rank = {dim: i - len(LEADING) for i, dim in enumerate(LEADING)} | {
        "latitude": 1,
        "longitude": 2,
    }
    sizes = dict(sorted(sizes.items(), key=lambda item: rank.get(item[0], 0)))

    dtype = np.dtype(np.float64 if array.dtype == np.float64 else np.float32)
    orders = {axis: order for axis, (_, order) in axes.items()}
    read = partial(_read, array.variable, orders, scale, offset, dtype, origin)
    coords: dict[Any, Any] = {
        key: coord.variable
        for key, coord in array.coords.items()
        if coord.dims and not set(coord.dims) & set(axes)
    }
    coords |= {axis: values for axis, (values, _) in axes.items()}
    data = lazy_variable(sizes, dtype, read, attrs)
    packing = abs(scale * float(array.encoding.get("scale_factor", 0)))
    converted = xr.DataArray(data, coords, name=known.name if known else name)
    chunks = array.encoding.get("preferred_chunks", {})
    starts = axes["time"][0][:: chunks.get("time", 1)] if "time" in axes else None
    return Piece(
        converted,
        origin,
        packing=packing,
        chunk_starts=starts,
        chunk_levels=chunks.get("level", 1),
        fault=fault,
    )


def _precipitation(ds: xr.Dataset) -> dict[str, str]:
    """Of WeatherBench 2's totals over several periods, name the shortest as precipitation."""
    sums = (re.fullmatch(r"total_precipitation_(\d+)hr", str(name)) for name in ds.data_vars)
    hours = min((int(match[1]) for match in sums if match), default=0)
    hourly = (
        hours and "time" in ds.dims and time_step(np.unique(ds["time"])) == np.timedelta64(1, "h")
    )
    if not hours or (hourly and "total_precipitation" in ds):
        return {}
    sampled = (
        {"total_precipitation": "total_precipitation_1hr"} if "total_precipitation" in ds else {}
    )
    return sampled | {f"total_precipitation_{hours}hr": f"tp_{hours}hr"}


def _period(name: str) -> dict[str, int]:
    """Return how long a total covers, where its name says so."""
    hours = re.fullmatch(r"tp_(\d+)hr", name)
    return {variables.PERIOD: 3600 * int(hours[1])} if hours else {}


def _read(
    source: xr.Variable,
    orders: Mapping[str, np.ndarray],
    scale: float,
    offset: float,
    dtype: np.dtype,
    origin: str,
    at: Positions,
) -> np.ndarray:
    """Read in the file's own order, which is fast, and rearrange in memory."""
    indexers, within = {}, {}
    for dim in map(str, source.dims):
        wanted = orders[dim][at[dim]] if dim in orders else at[dim]
        held = np.unique(wanted) if dim in LEADING else np.arange(wanted.min(), wanted.max() + 1)
        indexers[dim], within[dim] = as_index(held), np.searchsorted(held, wanted)
    try:
        values = source.isel(indexers).values
    except (RuntimeError, OSError) as error:
        raise ClimopError(f"{origin} is damaged ({error}). Fetch it again.") from error
    for axis, positions in enumerate(within.values()):
        values = take(values, axis, positions)
    if (scale, offset) != (1, 0):
        values = values.astype(np.float64) * scale + offset
    block = xr.Variable(source.dims, values.astype(dtype, copy=False))
    return block.set_dims({dim: len(positions) for dim, positions in at.items()}).values
