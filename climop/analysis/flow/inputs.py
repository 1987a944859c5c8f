"""Pick out of a dataset the times, member, level and flow that an analysis needs."""

import logging
from collections.abc import Iterator

import numpy as np
import xarray as xr

from climop.analysis.flow.mesh import Mesh
from climop.analysis.stream import Data, as_dataset, require_sphere
from climop.data.fields import field_names, levels_of
from climop.data.files import open_dataset
from climop.data.times import Time
from climop.errors import ClimopError

HEIGHTS = ("adt", "sla", "ssh", "sossheig")
CURRENTS = (("ugos", "vgos"), ("uo", "vo"), ("ugosa", "vgosa"))
JET_LEVEL = 250  # hPa
DAY = np.timedelta64(86400, "s")
_BLOCK_VALUES = 2**19

log = logging.getLogger(__name__)


def open_period(
    data: Data, start: Time | None, end: Time | None, planar: bool = False
) -> xr.Dataset:
    """Open one record under climop's names, from `start` to `end`; on a plane too if `planar`."""
    source = as_dataset(data) if isinstance(data, xr.DataArray) else data
    ds = as_dataset(open_dataset(source), start, end)
    if not planar:
        require_sphere(ds)
    if stacked := [dim for dim in ("init_time", "sample") if dim in ds.dims]:
        raise ClimopError(
            f"The data holds several cases along '{stacked[0]}'. Select one, with a time axis."
        )
    return ds


def times_of(ds: xr.Dataset | xr.DataArray) -> np.ndarray:
    """Return the dates of data that must have some."""
    if "time" not in ds.dims or ds["time"].dtype.kind != "M":
        raise ClimopError("The data has no dates. Give it a time axis.")
    return ds["time"].values


def dated(ds: xr.Dataset) -> xr.Dataset:
    """Give a lone map a time axis, with no date."""
    return ds if "time" in ds.dims else ds.expand_dims(time=np.array(["NaT"], "M8[s]"))


def one_member(ds: xr.Dataset, member: int | None) -> xr.Dataset:
    """Keep one member of an ensemble: by default the first."""
    members = ds["member"].values.tolist() if "member" in ds.dims else []
    if member is not None and member not in members:
        raise ClimopError(f"The data has no member {member}. Its members: {members or 'none'}.")
    if member is None and len(members) > 1:
        log.info("Using member %s of %d. Choose another with --member.", members[0], len(members))
    return ds.sel(member=members[0] if member is None else member, drop=True) if members else ds


def shared_levels(ds: xr.Dataset, names: list[str]) -> list[float]:
    """List the levels at which all the named variables have data, from the top down."""
    levels = set.intersection(*(set(levels_of(ds[name])) for name in names))
    return sorted(level for level in levels if level is not None)


def at_level(ds: xr.Dataset, names: list[str], level: float | None) -> xr.Dataset:
    """Return variables at a level, which stays as a scalar coordinate.

    By default it is the level nearest to the jet streams.
    """
    levels = shared_levels(ds, names)
    if level is None and not any("level" in ds[name].dims for name in names):
        return ds[names]
    if level is None and levels:
        level = min(levels, key=lambda each: abs(np.log(each / JET_LEVEL)))
    if level not in levels:
        cure = f"Choose --level from {levels}." if levels else "They share no pressure level."
        raise ClimopError(f"The data lacks {' and '.join(names)} at that level. {cure}")
    return ds[names].sel(level=level)


def ocean_height(ds: xr.Dataset) -> str | None:
    """Name the sea-surface height of a dataset, if it has one."""
    return next((name for name in HEIGHTS if name in ds), None)


def ocean_currents(ds: xr.Dataset) -> list[str] | None:
    """Name the eastward and northward currents of a dataset, if it has them."""
    return next((list(pair) for pair in CURRENTS if set(pair) <= set(ds)), None)


def lacking(ds: xr.Dataset, needed: str) -> ClimopError:
    """Return the error for a dataset without the fields that an analysis reads."""
    return ClimopError(f"This needs {needed}. The data has: {', '.join(field_names(ds))}.")


def maps(field: xr.DataArray) -> np.ndarray:
    """Load a field that has no axes but time and two of space."""
    if extra := set(field.dims) - {"time", "latitude", "longitude", "y", "x"}:
        raise ClimopError(f"{field.name} also varies along '{extra.pop()}'. Select one of those.")
    return field.transpose(
        ..., *(("y", "x") if "x" in field.dims else ("latitude", "longitude"))
    ).values


def stretches(ds: xr.Dataset) -> Iterator[xr.Dataset]:
    """Cut a record into stretches that are small enough to load."""
    length = max(_BLOCK_VALUES // Mesh.of(ds).area.size, 1)
    for first in range(0, ds.sizes["time"], length):
        yield ds.isel(time=slice(first, first + length))


def follows(times: np.ndarray, longest: np.timedelta64) -> np.ndarray:
    """Tell for each time whether it comes at most `longest` after the one before."""
    return np.append(False, np.diff(times) <= longest)


def level_attrs(fields: xr.Dataset) -> dict[str, float]:
    """Return the attribute that records the level of a result of `at_level`, if it has one."""
    return {"level_hPa": float(fields["level"])} if "level" in fields.coords else {}
