"""Maps of a climate network."""

from typing import Any

import xarray as xr

from climop.plot import maps, style
from climop.plot.nodes import group_colours, node_map, outline
from climop.sphere.grid import wraps_around


def plot(graph: xr.Dataset, view: str | None = None) -> Any:
    """Map the area-weighted degree with its significant hubs outlined, and the communities."""
    degree = node_map(graph["area_degree"], graph)
    whole = (
        wraps_around(degree["longitude"])
        and degree["latitude"].min() < -60 < 60 < degree["latitude"].max()
    )
    axes = maps.map_axes(view or ("pacific" if whole else None), degree, columns=2)
    hubs = "hubs outlined" if graph["hub"].any() else "no significant hub"
    title = style.title(f"Degree of {graph.attrs['variable']}, {hubs}", graph)
    maps.plot_map(degree, ax=axes[0], title=title, smooth=False, cmap="YlOrRd", vmin=0)
    if graph["hub"].any():
        outline(axes[0], node_map(graph["hub"], graph).fillna(0), 0.5)
    colours = group_colours(graph["community"].values)
    groups = node_map(graph["community"], graph)
    maps.plot_map(groups, ax=axes[1], title="Communities", smooth=False, **colours)
    return axes
