"""The result of `polar_vortex` in a few lines."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from climop.analysis.flow.graphs import columns_along


def event_table(vortex: xr.Dataset) -> pd.DataFrame:
    """Return the events of a `polar_vortex` result, in order of time."""
    return pd.DataFrame(columns_along(vortex, "event"))


def summarise_vortex(vortex: xr.Dataset) -> dict[str, Any]:
    """Return tables of each hemisphere's mean wind and shape, an ensemble's chances, and events."""
    names = ["zonal_wind", "edge_latitude", "centroid_latitude", "aspect_ratio", "kurtosis"]
    means = vortex[names].to_dataframe().groupby("hemisphere")[names].mean()
    summary: dict[str, Any] = {
        "level_hPa": vortex.attrs.get("level_hPa"),
        "times": vortex.sizes["time"],
        "event_count": vortex.sizes["event"],
        "means": means.reset_index(),
    }
    if "member" in vortex.dims:
        chances = vortex[[f"{kind}_probability" for kind in ("reversal", "split", "displacement")]]
        summary["probabilities"] = chances.max("time").to_dataframe().reset_index()
    if vortex.sizes["event"]:
        dates = np.datetime_as_string(vortex["event_time"].values, "D")
        summary["events"] = event_table(vortex).assign(time=dates)
    return summary
