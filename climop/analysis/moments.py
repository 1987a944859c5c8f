"""The statistics of one field over a long record, gathered in one pass."""

import numpy as np
import xarray as xr

from climop.analysis.matching import grid_of, is_global
from climop.analysis.regions import cell_areas
from climop.analysis.seasons import YEAR, climatology_at, covers_year
from climop.analysis.spectra.harmonic import label_degrees, map_power
from climop.analysis.stream import HORIZONTAL, blocks

PROBABILITIES = (0.001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999)

_DAY = np.timedelta64(1, "D")
# The top bits of a float32 number its bin in a histogram that needs no range: bins are at most
# 0.4% wide.
_DROPPED_BITS = 15


def moments(array: xr.DataArray, cycle: xr.DataArray) -> xr.Dataset:
    """Return the statistics of a record (time, [member,] latitude, longitude).

    Anomalies are about `cycle`, from `seasonal_cycle`; its NaN points are left out. Members
    count as more samples of the same times.
    """
    times, shape = array["time"].values, array.shape[-2:]
    members = int(np.prod(array.shape[1:-2]))
    known = np.isfinite(cycle.values[0])
    areas = cell_areas(array) * known / (cell_areas(array) * known).sum()
    grid = grid_of(array) if known.all() and is_global(array) else None
    periods, period_of = series_periods(times)
    month_of = times.astype("datetime64[M]").astype(int) % 12
    total, squares, zonal = np.zeros(shape), np.zeros(shape), np.zeros((12, shape[0]))
    lowest, highest = np.full(shape, np.inf), np.full(shape, -np.inf)
    series, histogram = np.zeros(periods.size), np.zeros(2 ** (32 - _DROPPED_BITS))
    power = np.zeros(grid.max_degree + 1 if grid else 0)
    years, changes = _Years(times, areas), _Changes(areas)
    for at, (values,) in blocks(array):
        rows, values = at["time"], values.reshape(len(values), -1, *shape)
        anomaly = (values - climatology_at(cycle, times[rows])[:, None]).astype(np.float32)
        if not known.all():
            values, anomaly = np.where(known, values, 0), np.where(known, anomaly, 0)
        maps, by_row = anomaly.reshape(-1, *shape), values.sum(axis=(1, 3), dtype=float) / members
        total += values.sum(axis=(0, 1), dtype=float)
        squares += np.square(maps).sum(axis=0)
        lowest = np.minimum(lowest, values.min(axis=(0, 1)))
        highest = np.maximum(highest, values.max(axis=(0, 1)))
        np.add.at(zonal, month_of[rows], by_row)
        np.add.at(series, period_of[rows], by_row @ areas.max(axis=1))
        bins = (maps.view(np.uint32) >> _DROPPED_BITS).ravel()
        histogram += np.bincount(bins, np.broadcast_to(areas, maps.shape).ravel(), histogram.size)
        if grid:
            power += map_power(maps, grid)[0].sum(axis=0, dtype=float)
        first = at["member"].start if "member" in at else 0
        changes.add(first, times[rows], anomaly)
        if not first:
            years.add(rows, anomaly[:, 0])
    count = times.size * members
    with np.errstate(invalid="ignore", divide="ignore"):
        zonal /= np.outer(np.bincount(month_of, minlength=12), known.sum(axis=1))
        maps = np.where(known, [total / count, np.sqrt(squares / count), lowest, highest], np.nan)
    names = ("mean", "deviation", "minimum", "maximum")
    result = xr.Dataset(
        {
            **{name: (HORIZONTAL, values) for name, values in zip(names, maps, strict=True)},
            "seasonal_cycle": (("month", "latitude"), zonal),
            "global_mean": ("time", series / np.bincount(period_of)),
            "amplitude": np.sqrt((squares * areas).sum() / count),
            "daily_change": changes.rms,
            "annual_noise": years.noise,
            "anomaly_quantile": ("probability", _quantiles(histogram)),
        },
        {
            **{axis: array[axis].variable for axis in HORIZONTAL},
            **{"month": np.arange(1, 13), "time": periods, "probability": list(PROBABILITIES)},
        },
    )
    return label_degrees(result.assign(anomaly_power=("degree", power / count))) if grid else result


def series_periods(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the days of a record, or beyond three years its months, and each time's among them."""
    unit = "D" if np.ptp(times) <= 1100 * _DAY else "M"
    periods, period_of = np.unique(times.astype(f"datetime64[{unit}]"), return_inverse=True)
    return periods.astype(times.dtype), period_of


def _quantiles(histogram: np.ndarray) -> np.ndarray:
    held = np.flatnonzero(histogram)
    middles = ((2 * held + 1) << (_DROPPED_BITS - 1)).astype(np.uint32).view(np.float32)
    order = np.argsort(middles)
    shares = histogram[held[order]].cumsum() / histogram.sum()
    return middles[order][np.searchsorted(shares, PROBABILITIES)]


class _Changes:
    """The RMS of 24-hour changes, with the last day of each group of members kept for the next."""

    def __init__(self, areas: np.ndarray) -> None:
        self.areas, self.total, self.count = areas, 0.0, 0
        self.tails: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def add(self, group: int, times: np.ndarray, maps: np.ndarray) -> None:
        earlier, held = self.tails.get(group, (times[:0], maps[:0]))
        times, maps = np.concatenate([earlier, times]), np.concatenate([held, maps])
        later = np.flatnonzero(np.isin(times - _DAY, times))
        later = later[later >= earlier.size]
        change = maps[later] - maps[np.searchsorted(times, times[later] - _DAY)]
        self.total += float((np.square(change).sum(axis=(0, 1)) * self.areas).sum())
        self.count += later.size * maps.shape[1]
        recent = times > times[-1] - _DAY
        self.tails[group] = times[recent], maps[recent]

    @property
    def rms(self) -> float:
        return np.sqrt(self.total / self.count) if self.count else np.nan


class _Years:
    """The RMS difference between two of a record's annual mean maps, over all pairs."""

    def __init__(self, times: np.ndarray, areas: np.ndarray) -> None:
        self.times, self.areas = times, areas
        self.year_of = (times - times[0]) // np.timedelta64(round(YEAR), "s")
        self.current, self.total, self.squares = np.zeros((3, *areas.shape))
        self.count = 0

    def add(self, rows: slice, maps: np.ndarray) -> None:
        for year in np.unique(self.year_of[rows]):
            self.current += maps[self.year_of[rows] == year].sum(axis=0)
            first, stop = np.searchsorted(self.year_of, [year, year + 1])
            if stop <= rows.stop:
                if covers_year(self.times[first:stop]):
                    self.total += self.current / (stop - first)
                    self.squares += (self.current / (stop - first)) ** 2
                    self.count += 1
                self.current[:] = 0

    @property
    def noise(self) -> float:
        if self.count < 2:
            return np.nan
        variance = (self.squares - self.total**2 / self.count) / (self.count - 1)
        return np.sqrt(max(2 * (variance * self.areas).sum(), 0))
