"""Follow labelled regions from one time to the next, by how much they overlap."""

import numpy as np
from scipy import sparse

MIN_OVERLAP = 0.2
MIN_SHARE = 0.5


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
    """

    def __init__(self, area: np.ndarray) -> None:
        self._area = area.ravel()
        self._last: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray] | None = None
        self._tracks = self._regions = 0
        self._links = [(np.empty(0, int), np.empty(0, int), np.empty(0))]

    def interrupt(self) -> None:
        """End every track, as at a gap in the record."""
        self._last = None

    def add(self, labels: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """Take the next map, in which -1 is no region, and return the track of each region."""
        labels, count = labels.ravel(), len(signs)
        inside = labels >= 0
        sizes = np.bincount(labels[inside], self._area[inside], count)
        tracks = np.full(count, -1)
        if self._last is not None:
            old_labels, old_signs, old_sizes, old_tracks = self._last
            both = inside & (old_labels >= 0)
            shared = sparse.coo_array(
                (self._area[both], (old_labels[both], labels[both])), (len(old_signs), count)
            )
            shared.sum_duplicates()
            old, new = shared.coords
            overlap = shared.data / (old_sizes[old] + sizes[new] - shared.data)
            share = shared.data / np.minimum(old_sizes[old], sizes[new])
            linked = ((overlap > MIN_OVERLAP) | (share > MIN_SHARE)) & (
                old_signs[old] == signs[new]
            )
            order = np.flatnonzero(linked)[np.argsort(-overlap[linked], kind="stable")]
            old, new, overlap = old[order], new[order], overlap[order]
            best = np.intersect1d(*(np.unique(end, return_index=True)[1] for end in (old, new)))
            tracks[new[best]] = old_tracks[old[best]]
            self._links.append((old + self._regions - len(old_signs), new + self._regions, overlap))
        born = np.flatnonzero(tracks < 0)
        tracks[born] = self._tracks + np.arange(born.size)
        self._tracks += born.size
        self._regions += count
        self._last = labels, signs, sizes, tracks
        return tracks

    def links(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the earlier region, the later one and their overlap, for every link so far."""
        source, target, overlap = map(np.concatenate, zip(*self._links, strict=True))
        return source, target, overlap
