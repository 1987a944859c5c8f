"""The climate of a long run or record, alone or against a reference."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from climop.analysis.matching import coarser, meaning, on_grid, unlike
from climop.analysis.moments import moments, series_periods
from climop.analysis.regions import area_mean
from climop.analysis.seasons import DAY, YEAR, basis, covers_year, seasonal_cycle
from climop.analysis.spectra import squared
from climop.analysis.spectra.harmonic import label_degrees
from climop.analysis.stream import (
    Data,
    as_dataset,
    field_units,
    map_field,
    map_names,
    provenance,
    record_times,
    require_sphere,
)
from climop.data import assemble
from climop.data.times import TIME_DTYPE, Time, parse_time
from climop.data.variables import PERIOD
from climop.errors import ClimopError
from climop.progress import progress_bar
from climop.sphere.insolation import year_phase

if TYPE_CHECKING:
    from climop.emulator import Emulator

LONG_NAMES = {
    "mean": "Time mean",
    "deviation": "RMS anomaly",
    "minimum": "Lowest value",
    "maximum": "Highest value",
    "zonal_mean": "Zonal mean",
    "seasonal_cycle": "Zonal mean by calendar month",
    "global_mean": "Area mean",
    "trend": "Trend of the area mean, per year",
    "amplitude": "RMS anomaly",
    "daily_change": "RMS 24-hour change of the anomaly",
    "annual_noise": "RMS difference between two annual means",
    "anomaly_quantile": "Anomaly",
    "anomaly_power": "Power of anomalies",
    "cycle": "Coefficients of the seasonal cycle",
    "bias": "Bias",
    "drift": "Area mean less the reference's climatology",
    "bias_rms": "RMS of the bias",
    "bias_over_noise": "RMS bias over the RMS difference between two of the reference's years",
    "amplitude_ratio": "RMS anomaly over the reference's",
    "daily_change_ratio": "RMS 24-hour change over the reference's",
    "anomaly_power_ratio": "Power of anomalies over the reference's",
}
_WEATHER = ("amplitude", "daily_change", "anomaly_power", "anomaly_quantile", "deviation")
# Wide enough that even monthly means have a time within it.
_SEASON_DAYS = np.arange(-18, 19)


def climate(
    data: Data,
    variables: Sequence[str] | None = None,
    *,
    reference: "Data | Emulator | None" = None,
    start: Time | None = None,
    end: Time | None = None,
) -> xr.Dataset:
    """Summarise a long record: means, seasons, variability, extremes and drift.

    Anomalies are about the record's own seasonal cycle. One that is under a year long has none,
    and takes the reference's, or else its own mean.

    Parameters
    ----------
    data
        A run or a record; members are pooled.
    variables
        The fields; by default all, or all that the reference has too.
    reference
        Other data, an earlier result of this function, or an emulator, whose saved statistics
        are used. Its dates need not match. If it covers part of the year, `data` is cut to that
        part. Two records are compared on the coarser grid.
    start, end
        The period of `data` to use.

    Returns
    -------
    xarray.Dataset
        Along ``field``, in each one's ``units``: the maps ``mean``, ``deviation``, ``minimum`` and
        ``maximum``; ``zonal_mean``, ``seasonal_cycle``, ``global_mean`` and ``trend``;
        ``amplitude``, ``daily_change``, ``annual_noise``, ``anomaly_quantile`` and
        ``anomaly_power``. A reference adds its own as ``reference_*``, and ``bias``, ``bias_rms``,
        ``bias_over_noise``, ``drift`` and three ``*_ratio``. What cannot be known is NaN.
    """
    ds = _centred(as_dataset(data, start, end))
    require_sphere(ds)
    names = map_names(ds, variables)
    if not names or "time" not in ds.dims:
        raise ClimopError("A climate needs maps along a time axis. Give a run or a record.")
    perpetual = re.match(r"perpetual-season \((.+)\)", str(ds.attrs.get("season")))
    held = parse_time(perpetual[1]) if perpetual else None
    other = None
    if reference is not None:
        dates = ds["time"].values if held is None else np.array([held])
        other = _reference_climate(reference, ds, names, bool(variables), dates)
    if other is not None:
        names = other["field"].values.tolist()
        ds = _same_seasons(ds, other) if held is None else ds
    parts = []
    with progress_bar("Climate", len(names)) as advance:
        for name in names:
            theirs = None if other is None else other.sel(field=name)
            parts.append(_field_climate(map_field(ds, name), theirs, held))
            advance()
    result = _label(_join(parts))
    attrs = provenance(ds, "climate") | {"days_of_year": _days_of_year(ds["time"].values, held)}
    if other is not None:
        attrs["reference"] = other.attrs.get("title") or other.attrs["period"]
    return result.drop_attrs(deep=False).assign_attrs(attrs)


def _centred(ds: xr.Dataset) -> xr.Dataset:
    """Date means by the middle of their periods, and mark them as means."""
    if "time_bounds" not in ds.coords:
        return ds
    first, last = ds["time_bounds"].values.T
    ds = ds.assign_coords(time=first + (last - first) // 2).drop_vars("time_bounds")
    return ds.assign({name: ds[name].assign_attrs(cell_methods="time: mean") for name in ds})


def _day_of_year(times: np.ndarray) -> np.ndarray:
    return (times.astype("datetime64[D]") - times.astype("datetime64[Y]")).astype(int) + 1


def _days_of_year(times: np.ndarray, held: np.datetime64 | None) -> str:
    """Say which days of the year a record stands for: all, or a list of them."""
    if held is not None or covers_year(times):
        return "all"
    return " ".join(map(str, np.unique(_day_of_year(times))))


def _same_seasons(ds: xr.Dataset, other: xr.Dataset) -> xr.Dataset:
    if other.attrs["days_of_year"] == "all":
        return ds
    days = np.array(other.attrs["days_of_year"].split(), int)
    inside = np.isin(_day_of_year(ds["time"].values), [days - 1, days, days + 1])
    if inside.sum() < 2:
        raise ClimopError(
            f"The reference ({other.attrs['period']}) covers none of the run's times of year. "
            "Give one of the same season, or of a whole year."
        )
    return ds.isel(time=np.flatnonzero(inside))


def _reference_climate(
    reference: Any, ds: xr.Dataset, names: list[str], needed: bool, dates: np.ndarray
) -> xr.Dataset:
    """Return the climate of the reference's fields that are among `names`, to judge `dates` by."""
    emulator = hasattr(reference, "spec") and not isinstance(reference, xr.Dataset | xr.DataArray)
    ready = isinstance(reference, xr.Dataset) and reference.attrs.get("analysis") == "climate"
    if emulator or ready:
        offered = reference.spec.outputs if emulator else reference["field"].values.tolist()
    else:
        reference = as_dataset(reference)
        offered = map_names(reference)
    shared = [name for name in names if name in offered]
    if not shared or (needed and shared != names):
        lacking = ", ".join(name for name in names if name not in shared)
        raise ClimopError(
            f"The reference lacks {lacking}. It has {', '.join(offered) or 'no record'}."
        )
    if emulator:
        return _saved_climate(reference, shared, dates)
    if ready:
        return reference.sel(field=shared)
    target, reference = coarser(reference, ds), _centred(reference)
    fields = {name: on_grid(map_field(reference, name), target, spectral=True) for name in shared}
    whole = climate(assemble(fields, reference.attrs))
    if covers_year(dates) or whole.attrs["days_of_year"] != "all" or whole.sizes["term"] == 1:
        return whole
    return whole.assign(_weather_near(dates, fields, whole["cycle"]))


def _weather_near(
    dates: np.ndarray, fields: dict[str, xr.DataArray], cycles: xr.DataArray
) -> dict[str, xr.Variable]:
    """Return the fields' weather in the season of `dates`: a winter's is stronger than a year's."""
    season = (np.unique(_day_of_year(dates))[:, None] + _SEASON_DAYS) % 365
    parts = []
    for name, field in fields.items():
        near = np.flatnonzero(np.isin(_day_of_year(field["time"].values) % 365, season))
        found = moments(field.isel(time=near), cycles.sel(field=name))
        parts.append(found[[key for key in _WEATHER if key in found]])
    joined = xr.concat(parts, "field", "all", "minimal", compat="override", join="outer")
    return {str(key): array.variable for key, array in joined.items()}


def _saved_climate(model: "Emulator", names: list[str], dates: np.ndarray) -> xr.Dataset:
    """Put what an emulator keeps of its training data into the form of a climate."""
    from climop.emulator.statistics import climatology, statistics

    year = np.datetime64("2001-01-01", "s") + np.arange(0, 365, 10) * np.timedelta64(1, "D")
    normal, saved = climatology(model, year), statistics(model)
    # A winter's weather is stronger than a year's, so take that of the dates' months.
    monthly = model.weather[:2, (12 * year_phase(dates)).astype(int)].nanmean(1).cpu()
    season = (monthly[0] / model.weather[0].nanmean(0).cpu()).nan_to_num(1).numpy()
    change = saved["anomaly"] * monthly[1].sqrt().numpy()
    saved = saved.assign(
        anomaly=saved["anomaly"] * season**0.5, power=saved["power"] * season[:, None]
    )
    parts = []
    for name in names:
        field, at = map_field(normal, name), {"field": name}
        known = {
            "cycle": seasonal_cycle(field, model.spec.seasonal),
            "amplitude": saved["anomaly"].sel(at),
            "daily_change": change.sel(at),
            "anomaly_power": saved["power"].sel(at),
        }
        parts.append(xr.Dataset(known, {"field": name, **meaning(field, model.spec.time_step)}))
    title = f"the training data of {model.spec.name}"
    return _join(parts).assign_attrs(title=title, days_of_year="all")


def _field_climate(
    array: xr.DataArray, other: xr.Dataset | None, held: np.datetime64 | None
) -> xr.Dataset:
    """Return one field's climate. `held` is the date of a perpetual season, if there is one."""
    times, identity = record_times(array), {"field": array.name, **meaning(array)}
    if other is not None:
        array = on_grid(array, other, spectral=True)
        other = _rescaled(other, identity)
    cycle = about = seasonal_cycle(array, seasons=held is None)
    if cycle[0].isnull().all():
        raise ClimopError(f"{array.name} has no point that is known at every time. Leave it out.")
    if other is not None and held is None and cycle.sizes["term"] == 1 < other.sizes["term"]:
        about = other["cycle"].transpose("term", ...) + 0 * cycle[0].drop_vars("term")
    result = moments(array, about).assign(cycle=cycle).assign_coords(identity)
    result["zonal_mean"] = result["mean"].mean("longitude")
    if other is not None:
        result = _compare(result, other, times, held)
    return result.assign(trend=_trend(result, times))


def _rescaled(other: xr.Dataset, identity: dict[str, Any]) -> xr.Dataset:
    """Bring a reference's totals to the run's period; drop its weather if sampled otherwise."""
    theirs = {key: other[key].item() for key in identity}
    if fault := unlike({"units": identity["units"]}, {"units": theirs["units"]}):
        raise ClimopError(f"{identity['field']} has {fault} in the reference. Convert one of them.")
    other = other.drop_vars(list(identity))
    if not unlike(identity, theirs):
        return other
    scale = identity[PERIOD] / theirs[PERIOD] if identity[PERIOD] and theirs[PERIOD] else 1
    return scale * other[[name for name in ("cycle", "annual_noise") if name in other]]


def _compare(
    result: xr.Dataset, other: xr.Dataset, times: np.ndarray, held: np.datetime64 | None
) -> xr.Dataset:
    """Add the reference's climatology at the run's own times, and what follows from it."""
    cycle = other["cycle"].where(result["mean"].notnull())
    terms = basis(cycle["term"].values, times if held is None else np.full_like(times, held))

    def expected(groups: np.ndarray, dim: str, values: xr.DataArray) -> xr.DataArray:
        sums = np.zeros((result.sizes[dim], terms.shape[1]))
        np.add.at(sums, groups, terms)
        with np.errstate(invalid="ignore"):
            means = sums / np.bincount(groups, minlength=len(sums))[:, None]
        return xr.dot(xr.DataArray(means, dims=(dim, "term")), values, dim="term")

    months = times.astype("datetime64[M]").astype(int) % 12
    mean = xr.dot(xr.DataArray(terms.mean(axis=0), dims="term"), cycle, dim="term")
    theirs = {
        "mean": mean,
        "zonal_mean": mean.mean("longitude"),
        "seasonal_cycle": expected(months, "month", cycle.mean("longitude")),
        "global_mean": expected(series_periods(times)[1], "time", area_mean(cycle)),
    }
    for name in (*_WEATHER, "annual_noise"):
        if name in result:
            known = other[name].reset_coords(drop=True) if name in other else np.nan * result[name]
            theirs[name] = known.reindex_like(result[name])
    if "amplitude" in other and "deviation" not in other and "anomaly_power" in result:
        # These are a model's statistics. Its training data may span climates, such as several
        # SSTs, and the swings of the global mean between them are no weather to expect of a run.
        swings = (theirs["anomaly_power"] - result["anomaly_power"]).isel(degree=0, drop=True)
        theirs["amplitude"] = (theirs["amplitude"] ** 2 - swings.fillna(0)) ** 0.5
    result = result.assign({f"reference_{name}": value for name, value in theirs.items()})
    result["bias"] = result["mean"] - mean
    result["bias_rms"] = np.sqrt(area_mean(result["bias"] ** 2))
    result["bias_over_noise"] = result["bias_rms"] / theirs["annual_noise"]
    result["drift"] = result["global_mean"] - theirs["global_mean"]
    ratios = [name for name in _WEATHER[:3] if name in result]
    return result.assign({f"{name}_ratio": result[name] / theirs[name] for name in ratios})


def _trend(result: xr.Dataset, times: np.ndarray) -> float:
    """Fit the area mean. Under two years, only a reference can tell a trend from the seasons."""
    periods, terms = result["time"].values.astype(TIME_DTYPE), ["trend", "mean"]
    series = result["drift" if "drift" in result else "global_mean"].values
    if np.ptp(times) / np.timedelta64(1, "D") > 1.9 * YEAR / DAY:
        terms += [term for term in result["term"].values if term.startswith("annual")]
    elif "drift" not in result or periods.size < 3:
        return np.nan
    return float(np.linalg.lstsq(basis(np.array(terms), periods), series - series.mean())[0][0])


def _join(parts: list[xr.Dataset]) -> xr.Dataset:
    meanings = ["units", "cell_methods", PERIOD]
    return xr.concat(parts, "field", "all", meanings, compat="override", join="outer")


def _label(result: xr.Dataset) -> xr.Dataset:
    result = label_degrees(result) if "degree" in result.dims else result
    own = field_units(result)["units"]
    for key, array in result.data_vars.items():
        name = str(key).removeprefix("reference_")
        units = "1" if name.endswith(("_ratio", "_over_noise")) else own
        if name in ("anomaly_power", "trend"):
            several = len(set(result["units"].values)) > 1
            power = f"{own}, squared" if several else squared(own)
            units = power if name == "anomaly_power" else f"{own} year-1"
        array.attrs = {
            "long_name": LONG_NAMES[name] + " (reference)" * (name != key),
            "units": units,
        }
    return result
