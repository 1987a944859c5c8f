"""The strongest correlations among many series, without their N×N matrix."""

from dataclasses import dataclass

import numpy as np

from climop.errors import ClimopError
from climop.progress import progress_bar

MAX_LINKS = 30_000_000
_BLOCK_VALUES = 2**22
_MAX_ROWS = 512


@dataclass(frozen=True)
class Links:
    """Pairs of nodes, the first below the second. A positive lag means that the first leads."""

    first: np.ndarray
    second: np.ndarray
    correlation: np.ndarray
    lag: np.ndarray

    def where(self, kept: np.ndarray) -> "Links":
        """Return some of the links."""
        return Links(self.first[kept], self.second[kept], self.correlation[kept], self.lag[kept])


def standardised(series: np.ndarray) -> np.ndarray:
    """Give each row a mean of zero and a length of one."""
    centred = series - series.mean(axis=1, keepdims=True)
    centred /= np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-30)
    return centred


class _Correlator:
    """Pearson correlations of blocks of standardised rows, each at its strongest lag."""

    def __init__(self, series: np.ndarray, max_lag: int) -> None:
        self.series = series
        length = series.shape[1]
        # At each lag, the times of the first series, those of the second, and the second's scale.
        self.lags = {}
        for lag in (sign * size for size in range(1, max_lag + 1) for sign in (1, -1)):
            own, other = (slice(max(shift, 0), length + min(shift, 0)) for shift in (-lag, lag))
            scale = 1 / np.maximum(series[:, other].std(axis=1), 1e-30) / (length - abs(lag)) ** 0.5
            self.lags[lag] = own, other, scale

    def __call__(self, rows: slice, columns: slice) -> tuple[np.ndarray, np.ndarray]:
        block, others = self.series[rows], self.series[columns]
        best = block @ others.T
        lags = np.zeros(best.shape, np.int16)
        for lag, (own, other, scale) in self.lags.items():
            lagged = standardised(block[:, own]) @ others[:, other].T
            lagged *= scale[columns]
            stronger = np.abs(lagged) > np.abs(best)
            np.copyto(best, lagged, where=stronger)
            np.copyto(lags, lag, where=stronger)
        return best, lags


def strongest_links(
    series: np.ndarray, count: int | None, threshold: float, max_lag: int = 0
) -> Links:
    """Return the pairs whose absolute correlation exceeds `threshold`; or the `count` strongest.

    `series` (node, time) is standardised. The upper triangle is computed a block of rows at a
    time, and the bar that a pair must clear rises as stronger ones are found.
    """
    correlate, nodes = _Correlator(series, max_lag), len(series)
    parts: list[Links] = []
    start, held = 0, 0
    with progress_bar("Correlating", nodes * (nodes + 1) / 2) as advance:
        while start < nodes:
            rows = min(max(_BLOCK_VALUES // (nodes - start), 64), _MAX_ROWS, nodes - start)
            block, lags = correlate(slice(start, start + rows), slice(start, None))
            block[:, :rows] = np.triu(block[:, :rows], 1)
            chosen = np.flatnonzero(np.abs(block) > threshold)
            first, second = (
                start + each.astype(np.int32) for each in np.divmod(chosen, block.shape[1])
            )
            parts.append(Links(first, second, block.ravel()[chosen], lags.ravel()[chosen]))
            start, held = start + rows, held + chosen.size
            if count is not None and held > (1.5 * count if start < nodes else count):
                joined = _join(parts)
                kept = np.sort(np.argpartition(-np.abs(joined.correlation), count - 1)[:count])
                parts, held = [joined.where(kept)], count
                threshold = float(np.abs(parts[0].correlation).min())
            if count is None and held > MAX_LINKS:
                raise too_many_links()
            advance(block.size - rows * (rows - 1) / 2)
    return _join(parts)


def too_many_links() -> ClimopError:
    """Return the refusal of a network that would not fit in memory."""
    return ClimopError(
        f"The network would have over {MAX_LINKS:,} links. Lower --density, raise --threshold, "
        "or coarsen the data with --grid."
    )


def _join(parts: list[Links]) -> Links:
    return Links(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
