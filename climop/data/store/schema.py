"""How a dataset maps onto Zarr arrays: their chunks, encodings and metadata."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from climop.data.fields import assemble, locate_fields
from climop.data.store.chunks import DIMENSIONS, ChunkedArray, array_metadata, replace_file, to_json
from climop.data.store.reader import FORMAT, FORMAT_VERSION, TIME_UNITS, Status
from climop.data.times import TIME_DTYPE
from climop.errors import ClimopError

_CHUNK_BYTES = 2**20
_COORDINATE_ROWS = 4096


def stored_bytes(template: xr.Dataset, count: int, axis: str) -> int:
    """Return the size of a store with the fields of `template` and `count` times."""
    total = 0
    for name, _ in locate_fields(template).values():
        sizes = {**template[name].sizes, "level": 1}
        total += 4 * math.prod(count if dim == axis else size for dim, size in sizes.items())
    return total


def template_of(
    names: Sequence[str],
    latitude: ArrayLike | None,
    longitude: ArrayLike | None,
    members: int | ArrayLike | None,
    static: Mapping[str, ArrayLike],
) -> xr.Dataset:
    """Return a dataset of no times with the named fields."""
    if latitude is None or longitude is None:
        raise ClimopError("A store of named fields needs their latitude and longitude.")
    grid = {"latitude": np.asarray(latitude, float), "longitude": np.asarray(longitude, float)}
    axes: dict[str, np.ndarray] = {"time": np.empty(0, TIME_DTYPE)}
    if members is not None:
        axes["member"] = np.arange(members) if isinstance(members, int) else np.asarray(members)
    axes |= grid
    empty = xr.DataArray(np.empty([len(axis) for axis in axes.values()], np.float32), axes)
    maps = {name: xr.DataArray(np.asarray(values), grid) for name, values in static.items()}
    return assemble(dict.fromkeys(names, empty) | maps)


def encode(values: np.ndarray) -> tuple[np.ndarray, dict[str, str]]:
    """Return values as they are stored, and the attributes that say how."""
    kind = values.dtype.kind
    if kind in TIME_UNITS:
        return values.astype(f"{kind}8[s]").astype(np.int64), TIME_UNITS[kind]
    return values.astype(str) if kind in "OT" else values, {}


def cut_axes(dims: Sequence[Any]) -> int:
    """Count the leading dimensions that get a chunk for each position: all up to the level."""
    return max((i + 1 for i, dim in enumerate(dims) if dim in ("member", "level")), default=0)


def lay_out(root: Path, ds: xr.Dataset, axis: str, rows: np.ndarray, bounded: bool) -> None:
    """Write a store of no times: its metadata, coordinates and static fields."""
    flags = {"flag_values": list(Status), "flag_meanings": "missing complete preliminary"}
    coords = {str(name): ds[name].variable for name in ds.coords if axis not in ds[name].dims}
    coords[axis] = xr.Variable(axis, rows[:0], {"bounds": "time_bounds"} if bounded else {})
    coords["status"] = xr.Variable(axis, np.empty(0, np.int8), flags)
    if bounded:
        coords["time_bounds"] = xr.Variable((axis, "bounds"), np.empty((0, 2), TIME_DTYPE))
    listed = " ".join(name for name, coord in coords.items() if coord.dims != (name,))
    metadata: dict[str, Any] = {
        ".zgroup": {"zarr_format": 2},
        ".zattrs": {**ds.attrs, FORMAT: FORMAT_VERSION, "coordinates": listed},
    }
    for name, variable in ({str(n): ds[n].variable for n in ds.data_vars} | coords).items():
        if "/" in name or name.startswith("."):
            raise ClimopError(f"'{name}' cannot name an array in a store. Rename it.")
        if axis in variable.dims[1:]:
            raise ClimopError(f"{axis} must be the first dimension of {name}. Transpose it.")
        encoding: dict[str, str] = {}
        values, shape, chunks = None, variable.shape, variable.shape
        if name in coords or axis not in variable.dims:
            values, encoding = encode(variable.values)
        dtype = values.dtype if values is not None and name in coords else np.dtype("<f4")
        attrs = {**variable.attrs, **encoding, DIMENSIONS: list(variable.dims)}
        if axis in variable.dims:
            cut = cut_axes(variable.dims[1:])
            fitting = max(_CHUNK_BYTES // (4 * math.prod(shape[1 + cut :])), 1)
            length = min(2 ** int(math.log2(fitting)), max(len(rows), 1), _COORDINATE_ROWS)
            length = _COORDINATE_ROWS if name in coords else length
            shape, chunks = (0, *shape[1:]), (length, *(1,) * cut, *shape[1 + cut :])
        metadata[f"{name}/.zarray"] = array_metadata(shape, chunks, dtype)
        metadata[f"{name}/.zattrs"] = attrs
        (root / name).mkdir()
        if values is not None:
            ChunkedArray.at(root, name, metadata).write(0, np.atleast_1d(values), sync=True)
    save_metadata(root, metadata, sync=False)


def save_metadata(root: Path, metadata: Mapping[str, Any], sync: bool) -> None:
    """Write Zarr's documents. Readers go by the consolidated copy, so that comes last."""
    for key, document in metadata.items():
        replace_file(root / key, to_json(document))
    whole = {"zarr_consolidated_format": 1, FORMAT: FORMAT_VERSION, "metadata": metadata}
    replace_file(root / ".zmetadata", to_json(whole), sync)
