"""What a store or a file holds: coverage, gaps, ranges and provenance."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from climop.data.fields import field_names, select_field
from climop.data.files import Sources, open_dataset
from climop.data.store import Status, Store, is_store
from climop.data.times import TIME_DTYPE, format_duration, format_spans, format_time, time_step
from climop.errors import ClimopError
from climop.sphere import Grid

SAMPLE_BYTES = 256 * 2**20
"""How much data is read for the ranges. Beyond it, they come from evenly spaced times."""

_LISTED_SPANS = 20


def summarise(source: Sources) -> dict[str, Any]:
    """Describe anything that `open_dataset` reads, and a store that has no complete time yet.

    Returns
    -------
    dict
        ``dimensions`` and ``grid``; for data with dates ``first``, ``last``, ``step``,
        ``complete`` and ``missing`` (counts), ``gaps`` and ``preliminary`` (periods); ``fields``,
        with the units, range and share of NaN of each over ``sampled`` times; ``attributes``.
    """
    store = (
        Store(Path(source))
        if isinstance(source, str | PathLike) and is_store(Path(source))
        else None
    )
    ds = store.dataset() if store else open_dataset(source)
    summary: dict[str, Any] = {"dimensions": {str(dim): size for dim, size in ds.sizes.items()}}
    if {"latitude", "longitude"} <= set(ds.dims):
        summary["grid"] = _grid(ds["latitude"].values, ds["longitude"].values)
    axis = next((dim for dim in ("sample", "init_time", "time") if dim in ds.dims), None)
    if axis and ds[axis].dtype == TIME_DTYPE:
        summary |= _coverage(ds[axis].values, store)
    fields = {name: select_field(ds, name) for name in field_names(ds)}
    if axis and ds.sizes[axis]:
        size = max(sum(field.nbytes for field in fields.values()), 1)
        count = min(max(ds.sizes[axis] * SAMPLE_BYTES // size, 1), ds.sizes[axis])
        rows = np.linspace(0, ds.sizes[axis] - 1, count).round().astype(int)
        fields = {name: f.isel({axis: rows}, missing_dims="ignore") for name, f in fields.items()}
        summary["sampled"] = count
    summary["fields"] = {name: _range(field) for name, field in fields.items()}
    return summary | {"attributes": dict(ds.attrs)}


def _grid(latitude: np.ndarray, longitude: np.ndarray) -> str:
    try:
        return str(Grid.from_coordinates(latitude, longitude))
    except ClimopError:
        return (
            f"{latitude.size}x{longitude.size}, {latitude[0]:g} to {latitude[-1]:g}°N, "
            f"{longitude[0]:g} to {longitude[-1]:g}°E"
        )


def _coverage(present: np.ndarray, store: Store | None) -> dict[str, Any]:
    times = store.times if store else present
    if not times.size:
        return {"complete": 0}
    step = time_step(times)
    every = times if step is None else np.arange(times[0], times[-1] + step, step)
    missing = ~np.isin(every, present)
    preliminary = np.isin(every, times[store.status == Status.PRELIMINARY] if store else times[:0])
    return {
        "first": format_time(times[0]),
        "last": format_time(times[-1]),
        "step": format_duration(step) if step else "uneven" if times.size > 1 else "none",
        "complete": len(present),
        "missing": int(missing.sum()),
        "gaps": format_spans(every, missing, _LISTED_SPANS),
        "preliminary": format_spans(every, preliminary, _LISTED_SPANS),
    }


def _range(field: xr.DataArray) -> dict[str, Any]:
    values = field.values
    valid = values[np.isfinite(values)]
    return {
        "units": field.attrs.get("units"),
        "min": float(valid.min()) if valid.size else None,
        "max": float(valid.max()) if valid.size else None,
        "nan_share": 1 - valid.size / values.size if values.size else None,
    }
