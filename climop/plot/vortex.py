"""The polar vortices: their series, their events and their maps."""

from typing import Any

import numpy as np
import xarray as xr

from climop.analysis.vortex import event_table
from climop.analysis.vortex.events import DISPLACED_LATITUDE, SPLIT_ASPECT_RATIO
from climop.errors import ClimopError
from climop.plot import maps, style
from climop.plot.nodes import outline

# Each panel's label, the line that marks an event, and the events that it defines.
_PANELS = {
    "zonal_wind": (
        "Wind at 60° (m s⁻¹)",
        0,
        ("major warming", "wind reversal", "undecided reversal"),
    ),
    "annular_mode": ("Annular mode", 0, ()),
    "centroid_latitude": ("Centroid (° from equator)", DISPLACED_LATITUDE, ("displacement",)),
    "aspect_ratio": ("Aspect ratio", SPLIT_ASPECT_RATIO, ("split",)),
}


def _title(words: str, vortex: xr.Dataset) -> str:
    level = vortex.attrs.get("level_hPa")
    return style.title(words if level is None else f"{words}, {level:g} hPa", vortex)


def plot_series(vortex: xr.Dataset) -> Any:
    """Draw the wind, annular mode and shape of each hemisphere and member, with events as dots."""
    names = [name for name in _PANELS if vortex[name].notnull().any()]
    axes, events = style.panels(len(names), size=(9, 1.9), sharex=True), event_table(vortex)
    for ax, name in zip(axes, names, strict=True):
        label, mark, kinds = _PANELS[name]
        style.line_axes(ax).set_ylabel(label, fontsize=9)
        ax.axhline(mark, color=style.REFERENCE, linewidth=0.8, linestyle="--")
        for hemisphere, colour in zip(vortex["hemisphere"].values, style.COLOURS, strict=False):
            values = vortex[name].sel(hemisphere=hemisphere).values
            values = np.abs(values) if name == "centroid_latitude" else values
            marker = "." if len(values) < 5 else None
            lines = ax.plot(
                vortex["time"], values, color=colour, linewidth=1.2 / values.ndim, marker=marker
            )
            lines[0].set_label(hemisphere)
            dates = events["time"][
                events["kind"].isin(kinds) & (events["hemisphere"] == hemisphere)
            ]
            ax.plot(
                dates.to_numpy(), np.full(len(dates), mark), "o", color=colour, markeredgecolor="k"
            )
    axes[0].legend(frameon=False, ncols=2)
    axes[0].set_title(_title("Polar vortices", vortex))
    style.date_axis(axes[-1].xaxis)
    return axes


def plot_shape(vortex: xr.Dataset, hemisphere: str = "north") -> Any:
    """Map a vortex at its most disturbed, with the contour that bounds it and its centroid."""
    if "height" not in vortex or hemisphere not in vortex["hemisphere"]:
        raise ClimopError(
            f"The result has no map of the {hemisphere}. It needs z, or u and v, there."
        )
    half = vortex.sel(hemisphere=hemisphere).isel(member=0, missing_dims="ignore")
    time = half["height_time"].values
    now = half.isel(time=int(np.argmax(half["time"].values == time)))
    date = "" if np.isnat(time) else f" {time.astype('M8[D]')}"
    ax = maps.plot_map(
        vortex["height"], hemisphere, title=_title(hemisphere.title() + date, vortex), centred=False
    )
    if now["centroid_latitude"].notnull():
        outline(ax, vortex["height"], float(now["edge_height"]))
        ax.plot(
            now["centroid_longitude"],
            now["centroid_latitude"],
            "w+",
            markersize=11,
            transform=maps.DEGREES,
        )
    return ax


def plot(vortex: xr.Dataset) -> Any:
    """Draw the series of a record, or the map of a single time's stronger vortex."""
    if vortex.sizes["time"] > 1 or "height" not in vortex:
        return plot_series(vortex)
    wind = vortex["zonal_wind"].values.reshape(-1, vortex.sizes["hemisphere"]).mean(axis=0)
    return plot_shape(vortex, vortex["hemisphere"].values[wind.argmax()])
