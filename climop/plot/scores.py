"""Figures of forecast scores."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from climop.analysis.verification import SCORES
from climop.errors import ClimopError, suggest
from climop.plot import style

_BASELINES = {"persistence": "--", "climatology": ":"}


def plot(
    result: xr.Dataset,
    variable: str | None = None,
    score: str | None = None,
    region: str | None = None,
    ax: Axes | None = None,
) -> Any:
    """Draw one field's scores against lead time, with their intervals.

    Parameters
    ----------
    variable, region
        By default the best known field, and the first region.
    score
        The one score to draw, or ``rank_histogram``. By default, a panel for each that applies.
    """
    part, regions = style.choose_field(result, variable), result["region"].values.tolist()
    names = ["rmse", "acc", "bias"]
    names += ["crps", "spread_error_ratio", "rank_histogram"] * ("rank_histogram" in result)
    for name, choices in ((region, regions), (score, [*SCORES, *names[5:]])):
        if name and name not in choices:
            raise ClimopError(f"These scores have no '{name}'. {suggest(name, choices)}")
    part = part.sel(region=region or regions[0])
    heading = style.title(f"{part['field'].item()}, {part['region'].item()}", result)
    if score or ax:
        ax = _draw(part, score or "rmse", style.line_axes(ax))
        ax.legend(frameon=False, fontsize=9)
        ax.set_title(heading, fontsize=11)
        return ax
    axes = style.panels(len(names) // 3, 3, (4.2, 3.3))
    for name, panel in zip(names, axes, strict=True):
        _draw(part, name, style.line_axes(panel))
    lines = axes[0].get_legend_handles_labels()
    axes[0].figure.legend(*lines, loc="outside lower center", ncols=5, frameon=False)
    intervals = ", with 95% intervals" * (result.attrs["blocks"] > 1)
    axes[0].figure.suptitle(f"{heading}: {result.attrs['starts']} starts{intervals}")
    return axes


def _draw(part: xr.Dataset, name: str, ax: Axes) -> Axes:
    days = style.in_days(part["lead_time"])
    for index, model in enumerate(part["model"].values):
        look: dict[str, Any] = {
            "color": style.COLOURS[index % len(style.COLOURS)],
            "label": style.text(model),
        }
        if model in _BASELINES:
            look |= {"color": style.REFERENCE, "linestyle": _BASELINES[model]}
        values = part[name].sel(model=model)
        if name == "rank_histogram":
            shares = values.mean("lead_time").dropna("rank").values
            if shares.size:
                ax.stairs(shares * shares.size, np.linspace(0, 1, shares.size + 1), **look)
        elif values.notnull().any():
            ax.plot(days, values, marker="." if days.size < 10 else None, **look)
            if model not in _BASELINES:
                bounds = part[f"{name}_interval"].sel(model=model).values
                ax.fill_between(days, *bounds, color=look["color"], alpha=0.2, linewidth=0)
    if name in ("rank_histogram", "spread_error_ratio"):
        ax.axhline(1, color=style.REFERENCE, linewidth=0.8)
    if name == "rank_histogram":
        ax.set(xlabel="Share of members below the truth", ylabel="Frequency over a flat one")
    else:
        ax.set(xlabel="Lead time (days)", ylabel=style.label_of(part[name]), xlim=(0, None))
    if name not in ("acc", "bias"):
        ax.set_ylim(0, 1.05 * ax.get_ylim()[1])
    return ax
