"""The attributes that say yes or no: text or numbers in files, since netCDF has no booleans."""

import xarray as xr


def _flag(data: xr.Dataset | xr.DataArray, name: str) -> bool:
    return str(data.attrs.get(name)).lower() in ("true", "1")


def is_periodic(axis: xr.DataArray) -> bool:
    """Tell whether a planar axis wraps around."""
    return _flag(axis, "periodic")


def is_simulated(data: xr.Dataset | xr.DataArray) -> bool:
    """Tell whether data comes from a model and not from observations."""
    return _flag(data, "simulated")


def marked_like(field: xr.DataArray, source: xr.Dataset) -> xr.DataArray:
    """Return a field that is marked as simulated if the dataset that it came from is."""
    return field.assign_attrs(simulated="true") if is_simulated(source) else field
