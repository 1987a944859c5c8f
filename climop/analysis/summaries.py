"""The few numbers of each result that fit on a screen."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from climop.analysis.spectra import main_spectrum

_ROWS = 24
_LEAD_HOURS = (6, 24, 72, 120, 240)


def _facts(result: xr.Dataset, *keys: str) -> dict[str, Any]:
    return {key: result.attrs[key] for key in (*keys, "period", "simulated") if key in result.attrs}


def _table(result: xr.Dataset, *columns: str) -> pd.DataFrame:
    """Return those of the `columns` that the result has, with its dimensions first."""
    part = result[[name for name in columns if name in result.data_vars]]
    dims = list(next(iter(part.values())).dims)
    frame = part.to_dataframe(dims).reset_index()
    return frame[dims + [name for name in columns if name in frame]]


def summarise_spectrum(result: xr.Dataset) -> dict[str, Any]:
    """Return facts, and a table at some scales, averaged over any dimensions that were kept."""
    main = main_spectrum(result)
    summary = _facts(result, "variable", "method", "region", "maps_averaged", "segments")
    summary["units"] = main.attrs["units"]
    if "ratio" in result:
        waves = result["ratio"].sel(wavenumber=slice(-15, 15), frequency=slice(0, 0.5))
        return summary | {"strongest_waves": waves.to_series().nlargest(8).reset_index()}
    axis = str(main.dims[-1])
    if result.attrs["method"] != "flux":
        summary["total"] = float(main.sum(axis).mean())
    # Planar axes state no units.
    resolution = "effective_resolution" + "_km" * (main["wavelength"].attrs["units"] == "km")
    for name, key in (("slope", "slope"), ("effective_resolution", resolution)):
        if name in result:
            summary[key] = float(result[name].median())
    names = [str(name) for name, array in result.items() if array.dims[-1:] == (axis,)]
    table = result[[name for name in names if name != "row_power"]]
    table = table.mean([dim for dim in table.dims if dim != axis])
    rows = np.unique(np.append(0, np.geomspace(1, table.sizes[axis] - 1, _ROWS).round()))
    return summary | {
        "spectrum": _table(table.isel({axis: rows.astype(int)}), "wavelength", *names)
    }


def summarise_scores(result: xr.Dataset) -> dict[str, Any]:
    """Return the first region's scores at round lead times, with the baselines' RMSE beside."""
    hours = result["lead_time"].values / np.timedelta64(1, "h")
    shown = np.isin(hours, [*_LEAD_HOURS, hours[-1]])
    part = result.isel(region=0, lead_time=shown).rename(lead_time="hours")
    part = part.assign_coords(hours=hours[shown]).transpose("field", "hours", "model", ...)
    baselines = {
        name: part["rmse"].sel(model=name, drop=True) for name in part["model"].values[-2:]
    }
    part = part.isel(model=slice(-2)).assign(baselines)
    part["margin"] = part["rmse_interval"].sel(bound="high", drop=True) - part["rmse"]
    part = part.rename(rmse_over_persistence="over_persistence", spread_error_ratio="spread_error")
    columns = ["units", "rmse", "margin", *baselines, "over_persistence", "bias", "acc"]
    columns += ["crps", "spread_error"] * bool(result["members"].max() > 1)
    facts = _facts(result, "starts", "blocks", "climatology") | {"region": part["region"].item()}
    return facts | {"scores": _table(part, *columns)}


def summarise_climate(result: xr.Dataset) -> dict[str, Any]:
    """Return one row for each field, and with a reference the medians over fields."""
    summary = _facts(result, "reference")
    ratios = ("bias_over_noise", "amplitude_ratio", "daily_change_ratio")
    for name in ratios:
        if name in result and result[name].notnull().any():
            summary[f"median_{name}"] = float(result[name].median())
    result = result.assign(area_mean=result["global_mean"].mean("time"))
    columns = ("units", "area_mean", "trend", "amplitude", "daily_change", "bias_rms", *ratios)
    return summary | {"fields": _table(result, *columns).dropna(axis=1, how="all")}


def summarise_modes(result: xr.Dataset) -> dict[str, Any]:
    """Return one row for each of the leading modes, and the resolvent's peak if there is one."""
    summary = {"fields": ", ".join(result["field"].values)}
    facts: dict[str, Any] = _facts(result, "method", "model", "date", "region", "variance_kept")
    if "gain" in result:
        gain = result["gain"].isel(rank=0)
        facts["peak_gain_days"] = float(gain.max())
        facts["peak_cycles_per_day"] = float(gain.idxmax())
    leading = result.isel(mode=slice(_ROWS // 2))
    leading = leading.rename(
        {"period": "period_days", "growth_rate": "growth_per_day"} if "gain" in result else {}
    )
    columns = ("variance_fraction", "growth_per_day", "period_days", "amplitude")
    return summary | facts | {"modes": _table(leading, *columns)}
