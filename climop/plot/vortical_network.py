"""Maps and animations of a vortical network."""

from typing import Any

import numpy as np
import xarray as xr

from climop.analysis.flow.graphs import node_table
from climop.data.flags import marked_like
from climop.plot import evolution, maps, style

_TAIL = 8  # positions of a track that are drawn


def draw_vortices(ax: Any, graph: xr.Dataset, position: int) -> list[Any]:
    """Mark the vortices of one time, sized by circulation, with the tracks that led to them."""
    table, now = node_table(graph), graph["time"].values[position]
    scale = 120 / table["circulation"].abs().max()
    table = table[~(table["time"] > now)]
    present = table[~(table["time"] < now)]
    drawn = []
    for _, track in table[table["track"].isin(present["track"])].groupby("track"):
        path = track[["longitude", "latitude"]].tail(_TAIL).to_numpy().T
        drawn += ax.plot(*path, "k", linewidth=0.7, transform=maps.DEGREES.as_geodetic())
    dots = ax.scatter(
        present["longitude"],
        present["latitude"],
        scale * present["circulation"].abs(),
        np.where(present["circulation"] > 0, style.COLOURS[1], style.COLOURS[0]),
        edgecolors="white",
        transform=maps.DEGREES,
        zorder=3,
    )
    return [*drawn, dots]


def plot(graph: xr.Dataset, view: str | None = None, position: int = -1) -> Any:
    """Map the vorticity with its vortices, and the in-strength, at one position in time."""
    maps_now = graph[["vorticity", "strength"]].isel(time=position)
    axes = maps.map_axes(view, maps_now, columns=2)
    title = style.title("Vortices and their tracks", graph)
    maps.plot_map(maps_now["vorticity"], ax=axes[0], title=title, centred=True)
    draw_vortices(axes[0], graph, position)
    maps.plot_map(maps_now["strength"], ax=axes[1])
    return axes


def animate(graph: xr.Dataset, view: str | None = None, **options: Any) -> Any:
    """Animate the vorticity with its vortices; the options are those of `evolution.animate`."""
    field = marked_like(graph["vorticity"], graph)
    return evolution.animate(
        field, view, overlay=lambda ax, at: draw_vortices(ax, graph, at), **options
    )
