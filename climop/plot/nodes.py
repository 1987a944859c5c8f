"""Values at the nodes of a network, as maps."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, Normalize
from scipy.spatial import KDTree

from climop.analysis.flow.points import unit_vectors
from climop.plot.maps import raster

_GROUPS = np.array(colormaps["tab20"].colors)[[*range(0, 14, 2), 16, 18, *range(1, 14, 2), 17, 19]]  # type: ignore[attr-defined]


def node_map(values: xr.DataArray, graph: xr.Dataset) -> xr.DataArray:
    """Give each cell the value of the nearest node or particle, or NaN if none is near.

    The cells are those of the graph's grid, or else fine enough for its nodes.
    """
    latitude, longitude = (
        graph[f"{values.dims[0]}_{axis}"].values for axis in ("latitude", "longitude")
    )
    tree = KDTree(unit_vectors(latitude, longitude))
    if "latitude" in graph.coords:
        rows, columns, reach = graph["latitude"].values, graph["longitude"].values, 1e-7
    else:
        reach = 0.9 * np.median(tree.query(tree.data, [3])[0])
        rows = np.linspace(latitude.max(), latitude.min(), 240)
        columns = np.linspace(longitude.min(), longitude.max(), 480)
        if np.ptp(longitude) > 350:
            margin = np.degrees(reach)
            rows = np.linspace(min(rows[0] + 2 * margin, 90), max(rows[-1] - 2 * margin, -90), 240)
            columns = np.arange(480) * 0.75
    nearest = tree.query(unit_vectors(rows[:, None], columns), distance_upper_bound=reach)[1]
    cells = np.append(values.values, np.nan)[nearest]
    return xr.DataArray(
        cells, {"latitude": rows, "longitude": columns}, name=values.name, attrs=values.attrs
    )


def group_colours(labels: np.ndarray) -> dict[str, Any]:
    """Return the options that colour the groups 0, 1, ... apart, and the label -1 white."""
    colours = ListedColormap(np.resize(_GROUPS, (max(labels.max() + 1, 1), 3)))
    return {"cmap": colours.with_extremes(under="white"), "norm": Normalize(-0.5, colours.N - 0.5)}


def outline(ax: Any, field: xr.DataArray, level: float) -> None:
    """Draw one contour of a field on a map."""
    extent = (*ax.get_xlim(), *ax.get_ylim())
    pixels = raster(field, ax)
    ax.contour(
        pixels,
        [level],
        colors="black",
        linewidths=1.1,
        linestyles="solid",
        extent=extent,
        origin="lower",
    )
