"""First-order conservative regridding between latitude-longitude grids.

Cell overlaps factor into one matrix for latitude and one for longitude, so a field is
regridded by two sparse products. `climop.sphere.harmonics.regrid` is the spectral kind.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from climop.sphere.grid import latitude_edges, wraps_around


def _longitude_edges(longitude: ArrayLike) -> np.ndarray:
    columns = np.asarray(longitude, dtype=float)
    if wraps_around(columns):
        return columns[0] + (np.arange(columns.size + 1) - 0.5) * 360 / columns.size
    padded = np.pad(columns, 1, mode="reflect", reflect_type="odd")
    return (padded[1:] + padded[:-1]) / 2


def _overlap(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the share of each target cell that each source cell covers, given their edges."""
    source_low, source_high = np.sort([source[:-1], source[1:]], axis=0)
    target_low, target_high = np.sort([target[:-1], target[1:]], axis=0)[..., None]
    shared = np.minimum(source_high, target_high) - np.maximum(source_low, target_low)
    share = shared / (target_high - target_low)
    return np.where(share > 1e-9, share, 0)


def conservative(
    source_latitude: ArrayLike,
    source_longitude: ArrayLike,
    target_latitude: ArrayLike,
    target_longitude: ArrayLike,
    min_coverage: float = 0.5,
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that regrids arrays of shape (..., latitude, longitude).

    Each target cell is the area mean of the valid source cells under it. It is NaN where
    they cover less than `min_coverage` of it, so coasts neither spread nor get diluted.
    Either grid may be regional; longitudes ascend, from any origin.
    """
    rows = sparse.csr_array(
        _overlap(latitude_edges(source_latitude), latitude_edges(target_latitude))
    )
    source, target = _longitude_edges(source_longitude), _longitude_edges(target_longitude)
    columns = sparse.csr_array(sum(_overlap(source + 360 * turn, target) for turn in range(-2, 3)))

    def integrate(field: np.ndarray) -> np.ndarray:
        return (columns @ (rows @ field).T).T

    covered = np.outer(rows.sum(axis=1), columns.sum(axis=1))

    def regrid(fields: np.ndarray) -> np.ndarray:
        result = np.full(
            fields.shape[:-2] + covered.shape, np.nan, np.result_type(fields.dtype, np.float32)
        )
        for index in np.ndindex(fields.shape[:-2]):
            total, coverage = integrate(fields[index]), covered
            if np.isnan(total).any():
                valid = ~np.isnan(fields[index])
                total, coverage = integrate(np.where(valid, fields[index], 0)), integrate(valid)
            enough = coverage > max(min_coverage - 1e-6, 0)
            np.divide(total, coverage, out=result[index], where=enough, casting="same_kind")
        return result

    return regrid
