"""Figures of a long run's climate. Each takes one field's part, from `style.choose_field`."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtri

from climop.errors import ClimopError, suggest
from climop.plot import maps, style
from climop.plot.spectrum import plot_power

_MAPS = ("bias", "mean", "deviation", "minimum", "maximum")


def plot(result: xr.Dataset, variable: str | None = None, what: str | None = None) -> Any:
    """Draw one field's climate.

    `what` is one of the maps ``bias``, ``mean``, ``deviation``, ``minimum`` and ``maximum``, or
    ``zonal_mean``, ``seasonal_cycle``, ``global_mean``, ``anomaly_quantile`` or
    ``anomaly_power``. By default, an overview.
    """
    part = style.choose_field(result, variable)
    lines = {
        "zonal_mean": plot_zonal_mean,
        "seasonal_cycle": plot_seasons,
        "global_mean": plot_series,
        "anomaly_quantile": plot_extremes,
        "anomaly_power": plot_anomaly_power,
    }
    choices = [name for name in (*_MAPS, *lines) if name in part]
    if what is not None and what not in choices:
        raise ClimopError(f"This climate has no '{what}'. {suggest(what, choices)}")
    if what is not None:
        return plot_statistic(part, what) if what in _MAPS else lines[what](part)
    axes = maps.map_axes(None, part, 2, 3)
    plot_statistic(part, choices[0], axes[0])
    for index, (name, draw) in enumerate(lines.items(), 1):
        axes[index].remove()
        if name in part:
            axes[index] = draw(part, axes[0].figure.add_subplot(axes[index].get_subplotspec()))
    return axes


def _heading(part: xr.Dataset, words: str = "") -> str:
    return style.title(part["field"].item() + words, part)


def plot_statistic(part: xr.Dataset, name: str, ax: Any = None, view: str | None = None) -> Axes:
    """Draw one of the maps."""
    ax = maps.plot_map(part[name], view, ax=ax, centred=name == "bias" or None)
    ax.set_title(_heading(part, f", {name}"), fontsize=11)
    return ax


def _pair(part: xr.Dataset, name: str, x: Any, ax: Axes | None, **look: Any) -> Axes:
    """Draw a statistic, and the reference's if there is one."""
    ax = style.line_axes(ax)
    ax.plot(x, part[name], label="data", **look)
    if f"reference_{name}" in part and part[f"reference_{name}"].notnull().any():
        ax.plot(x, part[f"reference_{name}"], color=style.REFERENCE, label="reference", **look)
        ax.legend(frameon=False, fontsize=9)
    ax.set_ylabel(style.label_of(part[name]))
    ax.set_title(_heading(part), fontsize=11)
    ax.ticklabel_format(axis="y", useOffset=False)
    return ax


def plot_zonal_mean(part: xr.Dataset, ax: Axes | None = None) -> Axes:
    """Draw the time and zonal mean."""
    ax = _pair(part, "zonal_mean", part["latitude"], ax)
    ax.set_xlabel("Latitude (°N)")
    return ax


def plot_series(part: xr.Dataset, ax: Axes | None = None) -> Axes:
    """Draw the area mean through time, beside the reference's climatology."""
    ax = _pair(part, "global_mean", part["time"], ax, linewidth=1.1)
    if part["time"].size > 36 and np.diff(part["time"]).min() > np.timedelta64(27, "D"):
        # Over many years the seasons would hide the drift.
        for line in list(ax.lines):
            yearly = part["global_mean"].copy(data=line.get_ydata()).rolling(time=12, center=True)
            ax.plot(part["time"], yearly.mean(), color=line.get_color(), linewidth=1.8)
            line.set_alpha(0.25)
    style.date_axis(ax.xaxis)
    return ax


def plot_extremes(part: xr.Dataset, ax: Axes | None = None) -> Axes:
    """Draw the quantiles of anomalies, on axes where a normal distribution is a straight line."""
    probability = part["probability"].values
    ax = _pair(part, "anomaly_quantile", ndtri(probability), ax, marker="o", markersize=4)
    ax.set_xticks(ndtri(probability), [f"{100 * share:g}" for share in probability])
    ax.set_xlabel("Percentile, over area and time")
    return ax


def plot_seasons(part: xr.Dataset, ax: Axes | None = None) -> Axes:
    """Draw monthly zonal means about their mean in colour, and the reference's as contours."""
    ax = ax or style.panels()[0]
    cycle = part["seasonal_cycle"].transpose("latitude", "month")
    departure = cycle - cycle.mean("month")
    limit = float(np.abs(departure).max()) or 1.0
    levels = np.array(MaxNLocator(10, symmetric=True).tick_values(-limit, limit))
    grid = part["month"], part["latitude"]
    filled = ax.contourf(*grid, departure, levels, cmap="RdBu_r", extend="both")
    if "reference_seasonal_cycle" in part:
        theirs = part["reference_seasonal_cycle"].transpose(*cycle.dims)
        lines = levels[np.abs(levels) > 1e-9 * limit]
        ax.contour(*grid, theirs - theirs.mean("month"), lines, colors="0.15", linewidths=0.6)
    name = style.label("Zonal mean less its time mean", cycle.attrs["units"])
    ax.figure.colorbar(filled, ax=ax, label=name)
    ax.set_xticks(part["month"], list("JFMAMJJASOND"))
    ax.set_ylabel("Latitude (°N)")
    ax.set_title(_heading(part), fontsize=11)
    return ax


def plot_anomaly_power(part: xr.Dataset, ax: Axes | None = None) -> Axes:
    """Draw the spectrum of anomalies."""
    names = {"anomaly_power": "power", "reference_anomaly_power": "reference_power"}
    known = {new: part[old] for old, new in names.items() if old in part}
    spectra = {name: power for name, power in known.items() if power.notnull().any()}
    if "power" not in spectra:
        ax = ax or style.panels()[0]
        ax.set_axis_off()
        return ax
    attrs = part.attrs | {"variable": f"{part['field'].item()} anomaly"}
    return plot_power(xr.Dataset(spectra, attrs=attrs), ax, slopes=())
