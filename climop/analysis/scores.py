"""Forecast scores as WeatherBench 2 defines them, beside persistence and climatology.

Statistics are area means for each start. They add up within blocks of neighbouring starts, and a
score is a function of their total, so batches do not matter and the blocks can be resampled.
"""

from collections.abc import Sequence
from itertools import count

import numpy as np
import xarray as xr

from climop.analysis.matching import meaning, regrid, unlike, valid_times
from climop.analysis.regions import Region
from climop.analysis.seasons import climatology_at, covers_year, seasonal_cycle
from climop.analysis.stream import (
    BLOCK_VALUES,
    HORIZONTAL,
    Data,
    as_dataset,
    field_units,
    map_field,
    map_names,
    provenance,
    span,
)
from climop.analysis.verification import SCORES, STATISTICS, bootstrap, map_statistics
from climop.data.times import parse_time
from climop.errors import ClimopError

BANDS = ("global", "arctic", "northern", "tropics", "southern", "antarctic")
BASELINES = ("persistence", "climatology")

_SHORTEST_BLOCK, _MOST_BLOCKS = np.timedelta64(3, "D"), 64
_CLIMATOLOGY_TIMES = 3000
_BY_LEAD = ("lead_time", "member", *HORIZONTAL)


class Scorer:
    """Add up the statistics of forecasts from given starts, to given leads, in any batches.

    Parameters
    ----------
    truth
        One record that holds every start and every valid time. Scores are on its grid.
    names
        The fields.
    regions, climatology
        As for `score`.
    """

    def __init__(
        self,
        truth: xr.Dataset,
        names: Sequence[str],
        starts: np.ndarray,
        leads: np.ndarray,
        regions: Sequence[str] | None = None,
        climatology: Data | None = None,
    ) -> None:
        self.truth, self.starts, self.leads = truth, starts, leads
        self.fields = {name: map_field(truth, name) for name in names}
        first = self.fields[names[0]]
        regions = [regions] if isinstance(regions, str) else regions
        weights = {name: Region.parse(name).weights(first).ravel() for name in regions or BANDS}
        self.regions = [name for name, areas in weights.items() if areas.any()]
        if regions and (empty := set(regions) - set(self.regions)):
            raise ClimopError(f"The data has no point in the region {empty.pop()}. Leave it out.")
        self.weights = np.stack([weights[name] for name in self.regions], axis=1)
        base = self._default_climatology() if climatology is None else as_dataset(climatology)
        self.cycles = {name: _fit(map_field(base, name), first) for name in names}
        self.climatology = span(base["time"].values)
        length = max(_SHORTEST_BLOCK, leads[-1], (starts[-1] - starts[0]) // (_MOST_BLOCKS - 1))
        # Equal blocks, each at least that long.
        whole = np.ptp(starts) + np.timedelta64(1, "s")
        places = (starts - starts[0]) / whole * max(whole // length, 1)
        self.block_of = np.unique(places.astype(int), return_inverse=True)[1]
        self.sums: dict[str, np.ndarray] = {}
        self.ranks: dict[str, np.ndarray] = {}

    def _default_climatology(self) -> xr.Dataset:
        """Take the times outside the scored period, unless they are too few to stand for it."""
        times = self.truth["time"].values
        outside = (times < self.starts[0]) | (times > self.starts[-1] + self.leads[-1])
        enough = outside.sum() >= (~outside).sum()
        if covers_year(times):
            enough = outside.any() and covers_year(times[outside])
        return self.truth.isel(time=np.flatnonzero(outside)) if enough else self.truth

    def add(self, model: str, forecast: xr.Dataset) -> None:
        """Take some of one model's forecasts, on (init_time, lead_time) and perhaps member."""
        members, times = forecast.sizes.get("member", 1), self.truth["time"].values
        shape = len(self.fields), len(self.regions), len(self.leads)
        for name in (model, *BASELINES):
            if name not in self.sums:
                self.sums[name] = np.zeros((self.block_of.max() + 1, len(STATISTICS), *shape))
                self.ranks[name] = np.zeros((*shape, (members if name == model else 1) + 1))
        baselines = model == next(iter(self.sums))
        stride = max(BLOCK_VALUES // (members * len(self.weights)), 1)
        for index, (name, truth) in enumerate(self.fields.items()):
            array = map_field(forecast, name)
            for row, start in enumerate(np.atleast_1d(forecast["init_time"].values)):
                block = self.block_of[np.searchsorted(self.starts, start)]
                for first in range(0, len(self.leads), stride):
                    leads = slice(first, first + stride)
                    valid = start + self.leads[leads]
                    true = truth.variable[np.searchsorted(times, valid)].values
                    normal = climatology_at(self.cycles[name], valid).astype(true.dtype)
                    at = {"init_time": row, "lead_time": leads}
                    maps = array.variable.isel(at, missing_dims="ignore").set_dims(_BY_LEAD).values
                    rivals = {model: regrid(maps, array, truth)}
                    if baselines:
                        held = truth.variable[np.searchsorted(times, start)].values
                        rivals |= {"persistence": held[None, None], "climatology": normal[:, None]}
                    for rival, values in rivals.items():
                        statistics, ranks = map_statistics(values, true, normal, self.weights)
                        self.sums[rival][block, :, index, :, leads] += statistics
                        self.ranks[rival][index, :, leads] += ranks / len(self.starts)

    def result(self, seed: int = 0) -> xr.Dataset:
        """Return the scores, once every start has been added for every model."""
        models = [name for name in self.sums if name not in BASELINES] + list(BASELINES)
        members = np.array([self.ranks[name].shape[-1] - 1 for name in models])
        sums = np.stack([self.sums[name] for name in models], axis=2)
        dims = ("model", "field", "region", "lead_time")
        result = xr.Dataset(
            coords={
                "model": models,
                "members": ("model", members),
                "field": list(self.fields),
                "units": ("field", [a.attrs.get("units", "") for a in self.fields.values()]),
                "region": self.regions,
                "lead_time": self.leads.astype("timedelta64[s]"),
                "bound": ["low", "high"],
            }
        )
        counts = np.bincount(self.block_of)
        for name, (value, bounds) in bootstrap(sums, counts, members, seed).items():
            long_name, dimensional, _ = SCORES[name]
            units = {"units": "1"} if not dimensional else field_units(result)
            result[name] = dims, value, {"long_name": long_name, **units}
            attrs = {"long_name": f"95% interval of {name}", **units}
            result[f"{name}_interval"] = ("bound", *dims), bounds, attrs
        if members.max() > 1:
            ranks = np.full((*sums.shape[2:], members.max() + 1), np.nan)
            for index in np.flatnonzero(members > 1):
                ranks[index, ..., : members[index] + 1] = self.ranks[models[index]]
            attrs = {"long_name": "Share of truths above this many members", "units": "1"}
            result["rank_histogram"] = (*dims, "rank"), ranks, attrs
            result = result.assign_coords(rank=np.arange(members.max() + 1))
        facts = {"starts": len(self.starts), "blocks": counts.size, "climatology": self.climatology}
        attrs = provenance(self.truth, "scores") | {"period": span(self.starts)}
        return result.assign_attrs(attrs | facts)


def _fit(array: xr.DataArray, target: xr.DataArray) -> xr.DataArray:
    """Fit a climatology on the target's grid. A long record is thinned, over all its hours."""
    least = max(array.sizes.get("time", 0) // _CLIMATOLOGY_TIMES, 1)
    stride = next(n for n in count(least) if n % 2 and n % 3)
    cycle = seasonal_cycle(array.isel(time=slice(None, None, stride), missing_dims="ignore"))
    values = regrid(cycle.values, cycle, target)
    return xr.DataArray(values, {"term": cycle["term"]}, cycle.dims)


def check_truth(truth: xr.Dataset) -> np.ndarray:
    """Return the times of data that must be one record."""
    if "time" not in truth.dims or "member" in truth.dims:
        raise ClimopError("The truth must be one record along time. Select one member or start.")
    return truth["time"].values


def comparable(
    offered: dict[str, dict], truth: xr.Dataset, wanted: Sequence[str] | None
) -> list[str]:
    """Choose the fields to score, given the `meaning` of those that a forecast offers."""
    faults = {
        name: unlike(offered[name], meaning(map_field(truth, name)))
        if name in offered
        else "absent"
        for name in map_names(truth, wanted)
    }
    names = [name for name, fault in faults.items() if not fault]
    if not names or (wanted and len(names) < len(faults)):
        causes = "; ".join(f"{name}: {fault}" for name, fault in faults.items() if fault)
        raise ClimopError(
            f"The forecast cannot be scored on these fields of the data ({causes}). It has "
            f"{', '.join(offered)}; give data that holds one of those, at the same step."
        )
    return names


def score(
    forecast: Data,
    truth: Data,
    variables: Sequence[str] | None = None,
    *,
    regions: Sequence[str] | None = None,
    climatology: Data | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """Score saved forecasts, or one run, on the truth's grid.

    Parameters
    ----------
    forecast
        Maps on (init_time, lead_time), or a run along time; either may have members.
    truth
        A record that holds the starts and the valid times. Forecasts beyond it are left out.
    variables
        The fields; by default all that both have.
    regions
        Names or edges, as `Region.parse` reads them; by default the globe and five bands.
    climatology
        A record to fit the climatology to. By default it is the truth outside the scored
        period, or all of the truth where that is too short.
    seed
        For the bootstrap.

    Returns
    -------
    xarray.Dataset
        ``rmse``, ``bias``, ``acc``, ``crps``, ``spread``, ``spread_error_ratio`` and
        ``rmse_over_persistence`` on (model, field, region, lead_time), each with a 95%
        ``_interval``, and for ensembles a ``rank_histogram``.
    """
    ds, truth = as_dataset(forecast), as_dataset(truth)
    times, valid = check_truth(truth), valid_times(ds).values
    if "lead_time" not in ds.dims:
        if "start" not in ds.attrs:
            raise ClimopError("The run does not say when it began. Give it the attribute 'start'.")
        start = parse_time(ds.attrs["start"])
        ds = ds.isel(time=np.flatnonzero(np.isin(valid, times)))
        ds = ds.assign_coords(time=ds["time"].values - start).rename(time="lead_time")
        ds = ds.assign_coords(init_time=start)
    ds = ds.sortby([axis for axis in ("init_time", "lead_time") if axis in ds.dims])
    starts, leads = np.atleast_1d(ds["init_time"].values), ds["lead_time"].values
    known = np.isin(starts[:, None] + leads, times) & np.isin(starts, times)[:, None]
    rows = np.flatnonzero(known[:, known.any(axis=0)].all(axis=1) & known.any(axis=1))
    if not rows.size:
        raise ClimopError(
            f"The truth covers {span(times)}. It must hold a start ({span(starts)}) and the "
            "times that follow it."
        )
    columns = np.flatnonzero(known.any(axis=0))
    ds = ds.isel(init_time=rows, lead_time=columns, missing_dims="ignore")
    names = comparable(
        {name: meaning(map_field(ds, name)) for name in map_names(ds)}, truth, variables
    )
    scorer = Scorer(truth, names, starts[rows], leads[columns], regions, climatology)
    name = str(ds.attrs.get("model", "forecast"))
    scorer.add("forecast" if name in BASELINES else name, ds)
    return scorer.result(seed)
