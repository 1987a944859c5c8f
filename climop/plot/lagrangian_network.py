"""Maps of coherent sets and of stretching."""

from typing import Any

import xarray as xr

from climop.plot import maps, style
from climop.plot.nodes import group_colours, node_map


def plot(graph: xr.Dataset, view: str | None = None) -> Any:
    """Map the coherent sets and the finite-time Lyapunov exponent, where the particles began."""
    sets, ftle = graph["coherent_set"], graph["ftle"]
    if "box" in graph:
        sets = sets[graph["box"]]
    titles = (
        style.title(f"Coherent sets over {graph.attrs['days']:.3g} days", graph),
        f"Stretching, from {graph.attrs['period'].split()[0]}",
    )
    colours = group_colours(sets.values)
    if "node_x" in graph:
        axes = style.panels(rows=2, size=(8, 3))
        for ax, values, title, scale in zip(
            axes, (sets, ftle), titles, (colours, {"cmap": "magma"}), strict=True
        ):
            x, y = (graph[f"{values.dims[0]}_{axis}"] for axis in "xy")
            dots = ax.scatter(x, y, 7e4 / values.size, values, marker="s", linewidths=0, **scale)
            ax.set(
                title=title, xlabel="x (m)", ylabel="y (m)", aspect="equal", xmargin=0, ymargin=0
            )
        ax.figure.colorbar(dots, ax=ax, label=style.label("FTLE", ftle.attrs["units"]))
        return axes
    stretching = node_map(ftle, graph)
    axes = maps.map_axes(view, stretching, columns=2)
    groups = node_map(sets, graph)
    maps.plot_map(groups, ax=axes[0], title=titles[0], smooth=False, **colours)
    axes[0].images[0].colorbar.ax.locator_params("x", integer=True)
    maps.plot_map(stretching, ax=axes[1], title=titles[1], centred=False, cmap="magma")
    return axes
