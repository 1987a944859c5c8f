"""Fields: the maps, such as ``z500`` and ``msl``, that a dataset holds by variable and level."""

import re
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from climop.data import variables
from climop.data.lazy import Positions, as_index, lazy_variable
from climop.data.times import TIME_DTYPE
from climop.errors import ClimopError, suggest

ABSENT = "absent_levels"
"""The attribute that lists the levels, in hPa, at which a variable is NaN by design."""

LEADING = ("sample", "init_time", "lead_time", "time", "member", "level")
"""The dimensions that come before the horizontal ones, in their order."""

AXIS_ATTRS = {
    "latitude": {"units": "degrees_north", "standard_name": "latitude"},
    "longitude": {"units": "degrees_east", "standard_name": "longitude"},
    "level": {"units": "hPa", "standard_name": "air_pressure", "positive": "down"},
}


def _on_levels(name: str) -> bool:
    return variables.describe(name).kind == "level"


def join_field(variable: str, level: float | None) -> str:
    """Name a variable at a level in hPa.

    That is ``z500``, or ``u_10hPa`` where the short form is taken (``u10`` is the wind at 10 m)
    or the variable is not in the table.
    """
    if level is None:
        return variable
    short = f"{variable}{level:g}"
    if _on_levels(variable) and variable.isalpha() and variables.find(short) is None:
        return short
    return f"{variable}_{level:g}hPa"


def split_field(name: str) -> tuple[str, float | None]:
    """Split ``z500`` into ``("z", 500)``. ``t2m``, ``u10`` and ``co2`` have no level."""
    number = r"(\d+(?:\.\d+)?)"
    match = re.fullmatch(rf"(.+)_{number}hpa", name, re.IGNORECASE)
    if match is None and name not in variables.VARIABLES:
        match = re.fullmatch(rf"([a-z]+){number}", name)
        match = match if match and _on_levels(match[1]) else None
    if match is None:
        return name, None
    level = float(match[2])
    return match[1], int(level) if level.is_integer() else level


def canonical_field(name: str) -> str:
    """Respell ``Z500``, ``geopotential_500`` or ``2t`` as climop does; keep a name it lacks."""
    if known := variables.find(name.strip()):
        return known.name
    match = re.fullmatch(r"(.+?)[_@]?(\d+(?:\.\d+)?)(?:hpa)?", name.strip(), re.IGNORECASE)
    if match and (known := variables.find(match[1])) and known.kind == "level":
        return join_field(known.name, float(match[2]))
    return name.strip()


def levels_of(array: xr.DataArray) -> list[float | None]:
    """Return the levels at which a variable has data, or ``[None]`` if it has no such axis."""
    if "level" not in array.dims:
        return [None]
    absent = np.atleast_1d(array.attrs.get(ABSENT, []))
    return [level for level in array["level"].values.tolist() if level not in absent]


def locate_fields(ds: xr.Dataset) -> dict[str, tuple[str, float | None]]:
    """Map the name of each field of `ds` to its variable and level."""
    return {
        join_field(str(name), level): (str(name), level)
        for name, array in ds.data_vars.items()
        for level in levels_of(array)
    }


def field_names(ds: xr.Dataset) -> list[str]:
    """List the fields of a dataset, static ones and scalar series too, without absent levels."""
    return list(locate_fields(ds))


def match_fields(wanted: Iterable[str], available: Iterable[str]) -> list[str]:
    """Find the `wanted` names among fields, in any spelling; ``z`` stands for all its levels."""
    available = list(available)
    found: list[str] = []
    for name in wanted:
        spellings = {name.lower(), canonical_field(name).lower()}
        matches = (
            [field for field in available if field == name]
            or [field for field in available if field.lower() in spellings]
            or [field for field in available if split_field(field)[0].lower() in spellings]
        )
        if not matches:
            raise ClimopError(f"The data has no field '{name}'. {suggest(name, available)}")
        found += matches
    return list(dict.fromkeys(found))


def select_field(ds: xr.Dataset, name: str) -> xr.DataArray:
    """Return one field, lazily, under its own name and with no level coordinate.

    Case does not matter, and a variable that has a single level may be named without it.
    """
    fields = locate_fields(ds)
    field, *others = match_fields([name], fields)
    if others:
        raise ClimopError(
            f"'{name}' has several levels. Choose from: {field}, {', '.join(others)}."
        )
    variable, level = fields[field]
    array = ds[variable] if level is None else ds[variable].sel(level=level, drop=True)
    array = array.rename(field)
    array.attrs = {key: value for key, value in array.attrs.items() if key != ABSENT}
    return array


def level_axis(levels: Iterable[float]) -> np.ndarray:
    """Return distinct levels in ascending order, as integers if they all are."""
    axis = np.unique(np.array(list(levels), np.float64))
    return axis.astype(np.int64) if (axis % 1 == 0).all() else axis


def assemble(
    fields: Mapping[str, xr.DataArray], attrs: Mapping[str, Any] | None = None
) -> xr.Dataset:
    """Put named fields into the dataset shape: the inverse of `select_field`.

    Parameters
    ----------
    fields
        Arrays with no level axis, which agree on the coordinates that they share. Fields that
        are lazy stay so. On the sphere, the variable table supplies the attributes they lack.
    attrs
        The attributes of the dataset.
    """
    arrays = {name: array.drop_vars("level", errors="ignore") for name, array in fields.items()}
    try:
        flat = xr.Dataset(dict(zip(arrays, xr.align(*arrays.values(), join="exact", copy=False))))  # noqa: B905
    except ValueError as error:
        raise ClimopError(f"The fields must share their coordinates: {error}") from error
    grouped: dict[str, dict[Any, xr.Variable]] = {}
    for name in arrays:
        variable, level = split_field(name)
        grouped.setdefault(variable, {})[level] = flat[name].variable
    levels = level_axis(level for group in grouped.values() for level in group if level is not None)
    ds = xr.Dataset(coords=flat.coords, attrs=dict(attrs or {}))
    if levels.size:
        ds = ds.assign_coords(level=levels)
    for variable, group in grouped.items():
        if None in group and len(group) > 1:
            raise ClimopError(f"'{variable}' comes both with and without a level. Rename one.")
        data = group[None].copy(deep=False) if None in group else _stack(group, levels.tolist())
        if variable in variables.VARIABLES and "latitude" in data.dims:
            data.attrs = variables.VARIABLES[variable].attrs | data.attrs
        ds[variable] = data
    for axis in {"time", "init_time"} & set(ds.coords):
        if ds[axis].dtype.kind == "M":
            ds = ds.assign_coords({axis: ds[axis].variable.astype(TIME_DTYPE)})
    return label_axes(ds)


def label_axes(ds: xr.Dataset) -> xr.Dataset:
    """Give latitude, longitude and level their CF attributes."""
    present = [axis for axis in AXIS_ATTRS if axis in ds.coords]
    return ds.assign_coords({a: (ds[a].dims, ds[a].values, AXIS_ATTRS[a]) for a in present})


def _stack(by_level: Mapping[float, xr.Variable], levels: list[float]) -> xr.Variable:
    first = next(iter(by_level.values()))
    sizes = [(str(dim), size) for dim, size in first.sizes.items()]
    sizes.insert(sum(dim in LEADING for dim in first.dims), ("level", len(levels)))
    attrs = {key: value for key, value in first.attrs.items() if key != ABSENT}
    if absent := [level for level in levels if level not in by_level]:
        attrs[ABSENT] = absent
    dtype = np.result_type(first.dtype, np.float32)
    read = partial(_read_levels, [by_level.get(level) for level in levels], dtype)
    stacked = lazy_variable(dict(sizes), dtype, read, attrs)
    return stacked.load() if all(part._in_memory for part in by_level.values()) else stacked


def _read_levels(parts: list[xr.Variable | None], dtype: np.dtype, at: Positions) -> np.ndarray:
    values = np.empty([len(chosen) for chosen in at.values()], dtype)
    others = {dim: as_index(chosen) for dim, chosen in at.items() if dim != "level"}
    planes = np.moveaxis(values, list(at).index("level"), 0)
    for index, position in enumerate(at["level"]):
        part = parts[position]
        planes[index] = np.nan if part is None else part.isel(others).load().transpose(*others).data
    return values
