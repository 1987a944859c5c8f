"""Read a store: its metadata at once, its fields on demand."""

import json
from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from climop.data.fields import ABSENT
from climop.data.lazy import lazy_variable
from climop.data.store.chunks import DIMENSIONS, ChunkedArray
from climop.errors import ClimopError

FORMAT_VERSION = 1
FORMAT = "climop_format"
"""The key, beside Zarr's own in ``.zmetadata``, that marks a store as written by climop."""

TIME_UNITS = {
    "M": {"units": "seconds since 1970-01-01", "calendar": "proleptic_gregorian"},
    "m": {"units": "seconds", "dtype": "timedelta64[s]"},
}


class Status(IntEnum):
    """What a store holds at one time."""

    MISSING = 0
    COMPLETE = 1
    PRELIMINARY = 2
    """Complete, but ERA5T, which final ERA5 will replace."""


def _consolidated(path: Path) -> dict[str, Any]:
    try:
        return json.loads((path / ".zmetadata").read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}


def is_store(path: str | Path) -> bool:
    """Tell whether `path` is a store as climop wrote it."""
    return FORMAT in _consolidated(Path(path))


class Store:
    """The contents of a store.

    Attributes
    ----------
    path : Path
    axis : str
        The dimension along which it is written: ``time``, ``init_time`` or ``sample``.
    metadata : dict
        Zarr's documents, by key.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).absolute()
        document = _consolidated(self.path)
        if FORMAT not in document:
            raise ClimopError(f"{path} is not a climop store. Check the path.")
        if document[FORMAT] > FORMAT_VERSION:
            raise ClimopError(f"{path} has store format {document[FORMAT]}. Upgrade climop.")
        self.metadata: dict[str, Any] = document["metadata"]
        self.axis: str = self.metadata["status/.zattrs"][DIMENSIONS][0]

    @property
    def attrs(self) -> dict[str, Any]:
        """The attributes of the dataset."""
        hidden = (FORMAT, "coordinates")
        return {key: value for key, value in self.metadata[".zattrs"].items() if key not in hidden}

    @property
    def status(self) -> np.ndarray:
        """The `Status` of every time."""
        return self.array("status").read_all()

    @property
    def complete(self) -> np.ndarray:
        """For every time, whether all its fields are written."""
        return self.status != Status.MISSING

    @property
    def times(self) -> np.ndarray:
        """Every time, complete or not."""
        return self._variable(self.axis, eager=True).values

    @property
    def names(self) -> list[str]:
        """The names of the arrays, coordinates included."""
        return [key.removesuffix("/.zarray") for key in self.metadata if key.endswith("/.zarray")]

    def array(self, name: str) -> ChunkedArray:
        """Return the files of one array."""
        return ChunkedArray.at(self.path, name, self.metadata)

    def dims(self, name: str) -> list[str]:
        """Return the dimensions of one array."""
        return self.metadata[f"{name}/.zattrs"][DIMENSIONS]

    def layout(self) -> xr.Dataset:
        """Return every time with its ``status``, lazily. Only complete times can be read."""
        listed = self.metadata[".zattrs"]["coordinates"].split()
        coords = [name for name in self.names if name in listed or self.dims(name) == [name]]
        return xr.Dataset(
            {name: self._variable(name, eager=False) for name in self.names if name not in coords},
            {name: self._variable(name, eager=True) for name in coords},
            self.attrs,
        )

    def dataset(self) -> xr.Dataset:
        """Return the complete times, lazily, in the dataset shape."""
        ds = self.layout()
        complete = ds["status"].values != Status.MISSING
        ds = ds.drop_vars("status")
        if not any(self.axis in array.dims for array in ds.values()):
            return ds.drop_dims(self.axis)
        return ds if complete.all() else ds.isel({self.axis: complete})

    def _variable(self, name: str, eager: bool) -> xr.Variable:
        array, attrs = self.array(name), dict(self.metadata[f"{name}/.zattrs"])
        dims = attrs.pop(DIMENSIONS)
        if dims and not eager:
            levels = self.array("level").read_all() if ABSENT in attrs else np.empty(0)
            absent = frozenset(np.flatnonzero(np.isin(levels, attrs.get(ABSENT, []))).tolist())
            sizes = dict(zip(dims, array.shape, strict=True))
            return lazy_variable(sizes, array.dtype, partial(array.read, absent=absent), attrs)
        values = array.read_all() if dims else array.read_all()[0]
        for kind, encoding in TIME_UNITS.items():
            if encoding.items() <= attrs.items():
                values = values.astype(f"{kind}8[s]")
                attrs = {key: value for key, value in attrs.items() if key not in encoding}
        return xr.Variable(dims, values, attrs)
