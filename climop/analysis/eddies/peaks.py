"""Find, for every peak of a map at once, the lowest contour that encloses it alone.

Each cell drains uphill to one peak. A contour around that peak stays closed and holds no other
down to the highest saddle on the rim of its basin. So no contour has to be searched for.
"""

from dataclasses import dataclass

import numpy as np

from climop.analysis.flow.graphs import join_groups

_NEIGHBOURS = ((0, 1), (1, -1), (1, 0), (1, 1), (0, -1), (-1, 1), (-1, 0), (-1, -1))


@dataclass(frozen=True)
class Peaks:
    """The peaks of a map.

    Attributes
    ----------
    height
        The map, with the bumps that are no peaks cut off at their saddles.
    basin
        The peak that each cell belongs to.
    top, saddle
        The height of each peak, and of its lowest contour. Land and the edge of the map belong
        to a peak of infinite height.
    """

    height: np.ndarray
    basin: np.ndarray
    top: np.ndarray
    saddle: np.ndarray


def _around(values: np.ndarray, periodic: bool, outside: float) -> list[np.ndarray]:
    """Return the map as seen from each of the eight neighbours."""
    padded = np.pad(values, 1, constant_values=outside)
    if periodic:
        padded[:, 0], padded[:, -1] = padded[:, -2], padded[:, 1]
    rows, columns = values.shape
    return [padded[1 + i : 1 + i + rows, 1 + j : 1 + j + columns] for i, j in _NEIGHBOURS]


def _basins(height: np.ndarray, periodic: bool) -> tuple[np.ndarray, np.ndarray]:
    """Label the cells by the maximum that they climb to, the last being land, and give its top."""
    land = height.size
    parent = np.arange(land, dtype=np.int32).reshape(height.shape)
    best, cells = height.copy(), _around(parent, periodic, land)
    for cell, other in zip(cells, _around(height, periodic, np.inf), strict=True):
        np.copyto(parent, cell, where=other > best)
        np.maximum(best, other, out=best)
    parent[np.isinf(best)] = land
    roots = np.append(parent, np.int32(land))
    while not np.array_equal(higher := roots[roots], roots):
        roots = higher
    is_top = roots == np.arange(land + 1)
    labels = (np.cumsum(is_top, dtype=np.int32) - 1)[roots[:-1]]
    return labels.reshape(height.shape), np.append(height, np.inf)[is_top]


def find_peaks(field: np.ndarray, periodic: bool, prominence: float) -> Peaks:
    """Find the peaks that stand at least `prominence` above the saddle to a higher one."""
    height = np.where(np.isfinite(field), field, np.inf)
    basin, top = _basins(height, periodic)
    passes = []
    others = zip(
        _around(basin, periodic, top.size - 1), _around(height, periodic, np.inf), strict=True
    )
    for other, beyond in list(others)[:4]:
        rim = other != basin
        passes.append((basin[rim], other[rim], np.minimum(height[rim], beyond[rim])))
    one, two, level = map(np.concatenate, zip(*passes, strict=True))
    one, two, level = np.append(one, two), np.append(two, one), np.tile(level, 2)

    merged, cap = np.arange(top.size), np.full(top.size, np.inf)
    while True:
        saddle = np.full(top.size, -np.inf)
        np.maximum.at(saddle, one, level)
        highest = np.flatnonzero(level == saddle[one])
        bump, beside = one[highest], two[highest]
        minor = (top[bump] - saddle[bump] < prominence) & (top[beside] >= top[bump])
        if not minor.any():
            return Peaks(np.minimum(height, cap[basin]), merged[basin], top, saddle)
        # On a plateau a bump has several highest saddles, and must not bridge two true peaks.
        bump, first = np.unique(bump[minor], return_index=True)
        beside = beside[minor][first]
        cap = np.where(np.isin(merged, bump), np.minimum(cap, saddle[merged]), cap)
        group = join_groups(np.column_stack([bump, beside]), top.size)
        old, top = top, np.full(group.max() + 1, -np.inf)
        np.maximum.at(top, group, old)
        merged, one, two = group[merged], group[one], group[two]
        apart = one != two
        one, two, level = one[apart], two[apart], level[apart]
