"""Data made of independent cases: pairs of inputs and outputs, or short trajectories."""

import xarray as xr

from climop.emulator.domain import Domain
from climop.emulator.plane import Plane
from climop.errors import ClimopError


def domain_of(data: xr.Dataset) -> Domain | Plane:
    """Return the sphere, the region or the plane that data lies on."""
    return Plane.of(data) if "x" in data.dims and "latitude" not in data.dims else Domain.of(data)


def as_cases(data: xr.Dataset) -> xr.Dataset:
    """Give data the axis ``sample``. An ensemble's members are samples, and a record is one."""
    if "init_time" in data.dims or {"sample", "member"} <= set(data.dims):
        raise ClimopError(f"Select one series of samples or times from the axes {list(data.dims)}.")
    if "member" in data.dims:
        return data.rename(member="sample")
    return data if "sample" in data.dims else data.assign_coords(sample=[0])


def check_axes(field: xr.DataArray, domain: Domain | Plane) -> xr.DataArray:
    """Return a field, unless it has an axis that is none of sample, time and space."""
    for axis in set(field.dims) - {"sample", "time", *domain.dims}:
        known = ", ".join(("sample", "time", *domain.dims))
        raise ClimopError(
            f"{field.name} has the axis '{axis}', which is none of {known}. Rename it, or split "
            "the field along it."
        )
    return field


def unfolded_name(name: str, time: int) -> str:
    """Name a field at its n-th time, counted from 1."""
    return f"{name}_at_time_{time}"


def unfold(data: xr.Dataset, given: int) -> xr.Dataset:
    """Turn trajectories into pairs: their first `given` times in, and all later ones out."""
    if data.sizes.get("time", 0) < given:
        raise ClimopError(f"The data needs a time axis with the {given} given times.")
    pairs = data.drop_dims("time")
    for name, field in data.items():
        for index in range(field.sizes.get("time", 0)):
            role = "input" if index < given else "output"
            at = field.isel(time=index, drop=True).assign_attrs(role=role)
            pairs[unfolded_name(str(name), index + 1)] = at
    return pairs
