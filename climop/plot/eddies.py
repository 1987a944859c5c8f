"""Maps and animations of ocean eddies."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.collections import LineCollection

from climop.analysis.flow.graphs import node_table
from climop.plot import evolution, maps, style
from climop.sphere import EARTH_RADIUS

_COLOURS = {"anticyclonic": "#A51C00", "cyclonic": "#003F91"}
_LONGEST_TRACKS = 60


def _lines(ax: Any, paths: list[np.ndarray], colours: pd.Series, width: float) -> Any:
    """Draw paths of (longitude, latitude), less the steps that cross the map's edge."""
    lines = []
    for path in paths:
        points = ax.projection.transform_points(maps.DEGREES, *path.T)[:, :2]
        points[1:][np.abs(np.diff(points[:, 0])) > np.ptp(ax.get_xlim()) / 2] = np.nan
        lines.append(points)
    collection = LineCollection(lines, colors=colours.map(_COLOURS).tolist(), linewidths=width)
    return ax.add_collection(collection, autolim=False)


def draw_eddies(ax: Any, table: pd.DataFrame) -> Any:
    """Draw each eddy of a table as a circle: anticyclones red, and cyclones blue."""
    angle = np.linspace(0, 2 * np.pi, 25)
    radius = np.degrees(1e3 * table[["radius_km"]].to_numpy() / EARTH_RADIUS)
    latitude = table[["latitude"]].to_numpy() + radius * np.sin(angle)
    longitude = table[["longitude"]].to_numpy() + radius * np.cos(angle) / np.cos(
        np.radians(latitude)
    )
    circles = list(np.stack([longitude, latitude], axis=-1))
    return _lines(ax, circles, table["polarity"], 0.8 if len(table) < 1000 else 0.25)


def plot(eddies: xr.Dataset, view: str | None = None) -> Any:
    """Map the last time's eddies on the filtered height, and the longest tracks."""
    table, times = node_table(eddies), eddies["time"].values
    tracked = eddies.sizes["link"] > 0
    axes = maps.map_axes(view, eddies["height"], rows=1 + tracked)
    axes[0].figure.set_size_inches(axes[0].figure.get_size_inches() * [1.8, 1.4])
    date = "" if np.isnat(times[-1]) else f" on {times[-1].astype('M8[D]')}"
    title = style.title(f"Anticyclones (red) and cyclones (blue){date}", eddies)
    maps.plot_map(eddies["height"], ax=axes[0], title=title, centred=True)
    draw_eddies(axes[0], table[~(table["time"] < times[-1])])
    if tracked:
        longest = table[table["track"].isin(table["track"].value_counts().index[:_LONGEST_TRACKS])]
        title = "The longest tracks, with their mergers (+) and splits (×)"
        maps.plot_map(
            0 * eddies["height"],
            ax=axes[1],
            title=title,
            colorbar=False,
            cmap="Greys",
            vmin=0,
            vmax=1,
        )
        tracks = longest.groupby("track")
        paths = [track[["longitude", "latitude"]].to_numpy() for _, track in tracks]
        _lines(axes[1], paths, tracks["polarity"].first(), 1.2)
        for event, marker in (("merger", "+"), ("split", "x")):
            where = longest[longest[event]]
            axes[1].scatter(
                where["longitude"],
                where["latitude"],
                14,
                "k",
                marker=marker,
                linewidths=0.6,
                transform=maps.DEGREES,
            )
    return axes


def plot_sizes(sets: Mapping[str, xr.Dataset]) -> Any:
    """Compare the radii and amplitudes of named results of `find_eddies`, in eddies per map."""
    axes = style.panels(columns=2, size=(4.6, 3.4))
    for ax, column in zip(axes, ("radius_km", "amplitude_m"), strict=True):
        values = np.concatenate([eddies[column].values for eddies in sets.values()])
        bins = np.histogram_bin_edges(
            values, 16, (0, np.quantile(values, 0.995) if values.size else 1)
        )
        style.line_axes(ax).set(
            xlabel=style.label_of(next(iter(sets.values()))[column]), ylabel="Eddies per map"
        )
        for name, eddies in sets.items():
            counts = np.histogram(eddies[column], bins)[0] / eddies.sizes["time"]
            ax.stairs(counts, bins, label=style.title(name, eddies), linewidth=1.6)
    axes[1].legend(frameon=False)
    return axes


def animate(
    eddies: xr.Dataset, height: xr.DataArray, view: str | None = None, **options: Any
) -> Any:
    """Animate eddies on the height in which they were found; see `evolution.animate`."""
    table, times = node_table(eddies), eddies["time"].values

    def overlay(ax: Any, position: int) -> list[Any]:
        return [draw_eddies(ax, table[table["time"] == times[position]])]

    return evolution.animate(height.sel(time=times), view, overlay=overlay, **options)
