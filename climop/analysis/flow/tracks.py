"""Follow labelled regions from one time to the next, by how much they overlap."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy import sparse

MIN_OVERLAP = 0.2
MIN_SHARE = 0.5


@dataclass(frozen=True)
class _Map:
    """The regions of one time. `first` is the number of its region 0 among all regions."""

    labels: np.ndarray
    signs: np.ndarray
    sizes: np.ndarray
    first: int
    tracks: np.ndarray
    parentless: np.ndarray
    childless: np.ndarray


class Tracker:
    """Number the regions of successive maps, and join them into tracks.

    Regions of one sign are linked if their intersection over union exceeds `MIN_OVERLAP`, or if
    more than `MIN_SHARE` of the smaller lies in the larger: two vortices about to merge are each
    much smaller than the one they become. A track follows the links that are the best for both
    ends. The other links are mergers and splits.

    Parameters
    ----------
    area
        The area of each cell of the maps.
    missed
        For how many maps a region may go undetected, and still be linked across them.
    """

    def __init__(self, area: np.ndarray, missed: int = 0) -> None:
        self._area = area.ravel()
        self._past: deque[_Map] = deque(maxlen=missed + 1)
        self._tracks = self._regions = 0
        self._links = [(np.empty(0, int), np.empty(0, int), np.empty(0))]

    def interrupt(self) -> None:
        """End every track, as at a gap in the record."""
        self._past.clear()

    def _overlaps(self, past: _Map, now: _Map) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Link two maps, by falling overlap. A link needs an end that has none yet that way."""
        both = (past.labels >= 0) & (now.labels >= 0)
        shape = (len(past.signs), len(now.signs))
        shared = sparse.coo_array((self._area[both], (past.labels[both], now.labels[both])), shape)
        shared.sum_duplicates()
        old, new = shared.coords
        overlap = shared.data / (past.sizes[old] + now.sizes[new] - shared.data)
        share = shared.data / np.minimum(past.sizes[old], now.sizes[new])
        linked = (overlap > MIN_OVERLAP) | (share > MIN_SHARE)
        linked &= (past.signs[old] == now.signs[new]) & (past.childless[old] | now.parentless[new])
        order = np.flatnonzero(linked)[np.argsort(-overlap[linked], kind="stable")]
        return old[order], new[order], overlap[order]

    def add(self, labels: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """Take the next map, in which -1 is no region, and return the track of each region."""
        labels, inside, count = labels.ravel(), labels.ravel() >= 0, len(signs)
        sizes = np.bincount(labels[inside], self._area[inside], count)
        now = _Map(
            labels, signs, sizes, self._regions, np.full(count, -1), *np.ones((2, count), bool)
        )
        for past in reversed(self._past):
            old, new, overlap = self._overlaps(past, now)
            best = np.intersect1d(np.unique_all(old).indices, np.unique_all(new).indices)
            best = best[past.childless[old[best]] & (now.tracks[new[best]] < 0)]
            now.tracks[new[best]] = past.tracks[old[best]]
            past.childless[old] = now.parentless[new] = False
            self._links.append((past.first + old, now.first + new, overlap))
        born = np.flatnonzero(now.tracks < 0)
        now.tracks[born] = self._tracks + np.arange(born.size)
        self._tracks += born.size
        self._regions += count
        self._past.append(now)
        return now.tracks

    def links(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the earlier region, the later one and their overlap, for every link so far."""
        source, target, overlap = map(np.concatenate, zip(*self._links, strict=True))
        return source, target, overlap
