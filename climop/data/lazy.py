"""Lazy xarray variables that need no Dask: indexing composes, and only values are read."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

Positions = Mapping[str, np.ndarray]
"""For each dimension, in order, the integer positions to read."""


class _Array(BackendArray):
    def __init__(
        self, sizes: Mapping[str, int], dtype: np.dtype, read: Callable[[Positions], np.ndarray]
    ) -> None:
        self.dims, self.shape = tuple(sizes), tuple(sizes.values())
        self.dtype, self.read = dtype, read

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._outer)

    def _outer(self, key: tuple[Any, ...]) -> np.ndarray:
        positions = {
            dim: np.arange(*part.indices(size)) if isinstance(part, slice) else np.atleast_1d(part)
            for dim, size, part in zip(self.dims, self.shape, key, strict=True)
        }
        shape = [len(chosen) for chosen in positions.values()]
        values = self.read(positions) if all(shape) else np.empty(shape, self.dtype)
        return values[tuple(0 if isinstance(k, int | np.integer) else slice(None) for k in key)]


def lazy_variable(
    sizes: Mapping[str, int],
    dtype: np.dtype,
    read: Callable[[Positions], np.ndarray],
    attrs: Mapping[str, Any],
) -> xr.Variable:
    """Return a variable whose values come from `read`, which keeps every dimension."""
    data: Any = indexing.LazilyIndexedArray(_Array(sizes, dtype, read))
    return xr.Variable(tuple(sizes), indexing.CopyOnWriteArray(data), dict(attrs))


def as_index(positions: np.ndarray) -> slice | np.ndarray:
    """Return evenly spaced positions as a slice, which reads faster and copies nothing."""
    first, last = int(positions[0]), int(positions[-1])
    stride = int(positions[1]) - first if len(positions) > 1 else 1
    if stride == 0 or (np.diff(positions) != stride).any():
        return positions
    return slice(first, last + stride if last + stride >= 0 else None, stride)


def take(values: np.ndarray, axis: int, positions: np.ndarray) -> np.ndarray:
    """Pick `positions` along one axis, as a view where they are evenly spaced."""
    index = as_index(positions)
    if isinstance(index, slice):
        return values[(slice(None),) * axis + (index,)]
    return values.take(index, axis)
