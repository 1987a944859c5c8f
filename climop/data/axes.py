"""Recognise a file's axes, and find the order that the dataset shape wants along each."""

import numpy as np
import xarray as xr

from climop.data import units
from climop.data.fields import level_axis
from climop.data.times import decode_durations, decode_times
from climop.errors import ClimopError
from climop.sphere.grid import wraps_around

_NAMES = {
    "latitude": ("latitude", "lat", "lats"),
    "longitude": ("longitude", "lon", "lons", "long"),
    "level": ("level", "pressure_level", "isobaricinhpa", "plev", "lev", "pressure", "isobaric"),
    "member": ("member", "number", "realization", "ensemble", "ens"),
    "lead_time": ("lead_time", "prediction_timedelta", "step"),
    "time": ("time", "date"),
}
_UNITS = {"degrees_north": "latitude", "degree_north": "latitude"}
_UNITS |= {"degrees_east": "longitude", "degree_east": "longitude"}


def name_axes(ds: xr.Dataset) -> xr.Dataset:
    """Rename the axes of a dataset as climop names them, and decode its times."""
    ds = ds.set_coords([name for name in ("valid_time", "expver") if name in ds.data_vars])
    renames: dict[str, str] = {}
    for name in dict.fromkeys(map(str, [*ds.dims, *ds.coords])):
        axis = _axis_of(name, ds[name])
        if axis and axis not in {*renames.values(), *ds.variables, *ds.dims}:
            renames[name] = axis
    ds = ds.rename(renames)
    for array in ds.data_vars.values():
        chunks = array.encoding.get("preferred_chunks", {})
        array.encoding["preferred_chunks"] = {
            renames.get(dim, "time" if dim == "valid_time" else dim): n for dim, n in chunks.items()
        }
    if "time" in ds.dims and not {"time", "valid_time"} & set(ds.coords):
        ds = ds.assign_coords(time=np.arange(ds.sizes["time"]))
    if "level" in {*ds.dims, *ds.coords} and not (
        "level" in ds.coords and _hectopascals(ds["level"]) is not None
    ):
        # Isentropic, model or soil levels must not pass for pressure.
        ds = ds.rename(level={new: old for old, new in renames.items()}.get("level", "layer"))
    ds = _decode(ds)
    if "lead_time" in ds.dims and {"time", "init_time"} & set(ds.dims):
        ds = ds.drop_vars("valid_time", errors="ignore")
        return ds if "init_time" in ds.variables else ds.rename(time="init_time")
    foreign = "lead_time" in renames.values() and ds["lead_time"].dtype.kind == "m"
    if foreign and "time" in ds.coords and "valid_time" not in ds.coords:
        # One start or one lead of a forecast, whose time is that of its start.
        ds = ds.assign_coords(valid_time=ds["time"] + ds["lead_time"])
    if "valid_time" in ds.coords and "init_time" not in ds.dims:
        valid = ds["valid_time"].variable
        ds = ds.drop_vars(["valid_time", "time", "lead_time"], errors="ignore")
        ds = ds.rename_dims({dim: "time" for dim in valid.dims if dim != "time"})
        ds = ds.assign_coords(time=(("time",) * valid.ndim, valid.values))
    return ds


def _axis_of(name: str, coord: xr.DataArray) -> str | None:
    stated = str(coord.attrs.get("units", ""))
    if coord.ndim > 1 or name in ("valid_time", "init_time"):
        return None
    named = next((axis for axis, names in _NAMES.items() if name.lower() in names), None)
    if named or coord.dims != (name,):
        return named
    if " since " in stated or coord.dtype.kind == "M":
        return "time"
    return "level" if units.factor(stated, "hPa") else _UNITS.get(stated.lower())


def _decode(ds: xr.Dataset) -> xr.Dataset:
    decoded = {}
    for name in {"time", "init_time", "valid_time"} & set(ds.coords):
        attrs = ds[name].attrs
        stated, calendar = str(attrs.get("units", "")), attrs.get("calendar", "standard")
        if " since " not in stated and ds[name].dtype.kind not in "MO":
            if "latitude" in ds.dims:
                raise ClimopError(f"Its {name} has no units, such as 'hours since 1900-01-01'.")
            continue
        decoded[name] = (ds[name].dims, decode_times(ds[name].values, stated, calendar))
        bounds = attrs.get("bounds", ds[name].encoding.get("bounds", "time_bounds"))
        if name == "time" and bounds in ds.variables:
            edges = decode_times(ds[bounds].values, stated, calendar)
            decoded["time_bounds"] = ((*ds[name].dims, "bounds"), edges)
            ds = ds.drop_vars(bounds)
    if "lead_time" in ds.coords:
        lead = ds["lead_time"]
        if lead.dtype.kind == "m":
            decoded["lead_time"] = (lead.dims, lead.values.astype("timedelta64[s]"))
        elif "units" in lead.attrs:
            decoded["lead_time"] = (lead.dims, decode_durations(lead.values, lead.attrs["units"]))
    return ds.assign_coords(decoded)


def _exact(values: np.ndarray) -> np.ndarray:
    """Widen coordinates so that a float32 0.1 becomes 0.1."""
    return (values.astype(str) if values.dtype == np.float32 else values).astype(np.float64)


def _hectopascals(level: xr.DataArray) -> np.ndarray | None:
    if level.dtype.kind not in "iuf":
        return None
    values = _exact(np.atleast_1d(level.values))
    if "units" not in level.attrs:
        # The dataset shape and WeatherBench leave hPa unsaid.
        if "model" in str(level.attrs.get("long_name", "")).lower():
            return None
        if values.max() > 1100:
            raise ClimopError("Its levels have no units and cannot be hPa. Give them units.")
        return values
    scale = units.factor(str(level.attrs["units"]), "hPa")
    return None if scale is None else np.round(values * scale, 6)


def order_axis(name: str, coord: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    """Return an axis's values in the dataset shape, and where each lies in the file."""
    values = np.atleast_1d(coord.values)
    if name == "level":
        pressures = np.asarray(_hectopascals(coord))
        return level_axis(pressures), np.unique(pressures, return_index=True)[1]
    if name in ("latitude", "longitude"):
        values = _exact(values)
        if (
            not np.isfinite(values).all()
            or np.abs(values).max() > (90.001, 720)[name != "latitude"]
        ):
            raise ClimopError(f"Its {name}s are not in degrees.")
    if name == "longitude":
        return _order_longitude(values)
    order = np.argsort(-values if name == "latitude" else values, kind="stable")
    return values[order], order


def _order_longitude(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # Distinct meridians only: some files repeat 0° as 360°.
    order = np.unique(np.round(values, 6) % 360, return_index=True)[1]
    east = np.round(values[order], 10) % 360
    if wraps_around(east):
        return east, order
    # A region runs east from the far side of its widest gap.
    order = np.roll(order, -1 - int(np.argmax(np.diff(east, append=east[0] + 360))))
    west = values[order[0]] - 360 * (values[order[0]] > max(values[order[-1]], 180))
    return values[order] - 360 * np.floor((values[order] - west + 1e-6) / 360), order
