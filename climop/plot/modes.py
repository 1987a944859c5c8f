"""Figures of modes: patterns, eigenvalues and resolvent gains."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from climop.plot import maps, style


def plot(
    result: xr.Dataset, variable: str | None = None, count: int = 2, view: str | None = None
) -> Any:
    """Draw one field's part in the leading modes.

    Below POD patterns come their coefficients, and below eigenmodes (their real parts) come the
    eigenvalues and the resolvent's gains.
    """
    part = style.choose_field(result, variable)
    dynamic, count = "gain" in result, min(count, result.sizes["mode"])
    columns = max(count, 2) if dynamic else count
    axes = maps.map_axes(view, part, 2, columns)
    figure, below = axes[0].figure, [ax.get_subplotspec() for ax in axes[columns:]]
    for ax in axes[count:]:
        ax.remove()
    figure.set_figheight(figure.get_figheight() / 2 + 3.2)
    drawn = list(axes[:count])
    for index, ax in enumerate(drawn):
        mode = part.isel(mode=index)
        if dynamic:
            period = float(mode["period"])
            words = f"period {period:.3g} days" if np.isfinite(period) else "stationary"
            words += f", growth {float(mode['growth_rate']):.2g} a day"
        else:
            words = f"{float(mode['variance_fraction']):.1%} of the variance"
        pattern = mode["pattern"].isel(part=0, missing_dims="ignore")
        maps.plot_map(pattern, ax=ax, centred=True, title=f"Mode {index + 1}: {words}")
    if dynamic:
        drawn += [
            plot_eigenvalues(result, figure.add_subplot(below[0])),
            plot_gains(result, figure.add_subplot(below[1])),
        ]
    else:
        for index, place in enumerate(below):
            drawn.append(ax := style.line_axes(figure.add_subplot(place)))
            ax.plot(part["time"], part["coefficient"].isel(mode=index), linewidth=0.9)
            ax.set_ylabel("Coefficient")
            style.date_axis(ax.xaxis)
    method = {"pod": "POD", "dmd": "DMD", "galerkin": "POD–Galerkin"}[result.attrs["method"]]
    figure.suptitle(style.title(f"{method} modes, {part['field'].item()}", result))
    return np.array(drawn)


def plot_eigenvalues(result: xr.Dataset, ax: Axes | None = None) -> Axes:
    """Draw growth rate against frequency for the 12 leading modes, and number the first four."""
    ax = style.line_axes(ax)
    shown = result.isel(mode=slice(12))
    points = np.stack([shown["frequency"], shown["growth_rate"]], axis=1)
    ax.plot(*points.T, "o", markersize=4)
    for number, point in enumerate(points[:4], 1):
        ax.annotate(str(number), point, xytext=(4, 2), textcoords="offset points", fontsize=9)
    ax.axhline(0, color=style.REFERENCE, linewidth=0.8)
    ax.set(xlabel="Cycles per day", ylabel=style.label_of(result["growth_rate"]))
    return ax


def plot_gains(result: xr.Dataset, ax: Axes | None = None) -> Axes:
    """Draw the resolvent's largest gains against the forcing's frequency."""
    ax = style.line_axes(ax)
    gain = result["gain"].sel(forcing_frequency=slice(1e-3 / result.attrs["step_days"], None))
    ax.loglog(gain["forcing_frequency"], gain, label=[f"rank {n}" for n in gain["rank"].values])
    ax.set(xlabel="Cycles per day of the forcing", ylabel=style.label_of(gain))
    ax.legend(frameon=False, fontsize=9)
    return ax
