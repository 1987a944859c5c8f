"""Maps of a graph model's mesh."""

from typing import Any

import xarray as xr

from climop.plot import maps
from climop.plot.nodes import group_colours, node_map


def plot(graph: xr.Dataset, view: str = "global") -> Any:
    """Map the strength of the nodes, and their communities."""
    axes = maps.map_axes(view, columns=2)
    title = f"The mesh of {graph.attrs['model']}"
    maps.plot_map(node_map(graph["strength"], graph), ax=axes[0], title=title, smooth=False)
    groups, colours = node_map(graph["community"], graph), group_colours(graph["community"].values)
    maps.plot_map(groups, ax=axes[1], title="Communities", smooth=False, **colours)
    return axes
