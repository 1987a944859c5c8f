"""The look that all figures share: panels, labels, colours."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import ConciseDateFormatter

from climop.analysis.spectra import squared
from climop.analysis.stream import MIXED_UNITS
from climop.data.fields import match_fields
from climop.data.flags import is_simulated

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
"""Lines that readers with any colour vision can tell apart (Okabe and Ito)."""
REFERENCE = "#444444"

_HEADLINE = ("z500", "t850", "u250", "msl", "vo850", "t2m", "tp", "sst")
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def text(words: object) -> str:
    """Keep matplotlib from reading a user's words as a formula."""
    return str(words).replace("$", r"\$")


def pretty_units(units: str) -> str:
    """Raise the exponents of CF units: ``m s-1`` gives ``m s⁻¹``, and ``1`` nothing."""
    raised = re.sub(r"(?<=[A-Za-z%)])-?\d+", lambda n: n[0].translate(_SUPERSCRIPTS), units)
    return "" if units == "1" else raised


def label(name: object, units: object = "") -> str:
    """Return ``name (units)`` for an axis or a colour bar."""
    shown = pretty_units(str(units))
    return text(f"{name} ({shown})" if shown else name)


def label_of(array: xr.DataArray) -> str:
    """Label an array by its long name and units."""
    return label(array.attrs.get("long_name", array.name or ""), array.attrs.get("units", ""))


def title(words: object, source: xr.Dataset | xr.DataArray) -> str:
    """Return a title that says so if the data behind it is simulated."""
    return text(f"{words} (simulated)" if is_simulated(source) else words)


def panels(rows: int = 1, columns: int = 1, size: tuple[float, float] = (6, 4), **kw: Any) -> Any:
    """Return a flat array of new axes, each about `size` inches."""
    inches = size[0] * columns, size[1] * rows
    _, axes = plt.subplots(rows, columns, figsize=inches, layout="constrained", squeeze=False, **kw)
    return axes.ravel()


def line_axes(ax: Axes | None = None, size: tuple[float, float] = (6, 4)) -> Axes:
    """Return `ax`, or new axes, styled for lines."""
    ax = ax or panels(size=size)[0]
    ax.set_prop_cycle(color=COLOURS)
    ax.grid(color="0.9", linewidth=0.6)
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def colour_scale(values: np.ndarray, centred: bool | None = None, **chosen: Any) -> dict[str, Any]:
    """Return ``cmap``, ``vmin`` and ``vmax`` that ignore outliers; what is `chosen` wins.

    The scale is `centred` on zero, by default, where both signs are common.
    """
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite, [0.5, 99.5]) if finite.size else (0.0, 1.0)
    if centred or (centred is None and min(-low, high) > 0.1 * max(-low, high)):
        limit = max(-low, high) or 1.0
        scale = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}
    else:
        scale = {"cmap": "viridis", "vmin": low, "vmax": high}
    return ({"cmap": scale["cmap"]} if "norm" in chosen else scale) | chosen


def in_days(durations: xr.DataArray) -> np.ndarray:
    """Return lead times as numbers of days."""
    return durations.values / np.timedelta64(1, "D")


def choose_field(result: xr.Dataset, name: str | None = None) -> xr.Dataset:
    """Return one field's part of a result, with its units in place; by default the best known."""
    names = result["field"].values.tolist()
    name = headline(names, 1)[0] if name is None else match_fields([name], names)[0]
    part = result.sel(field=name).copy()
    units = part["units"].item()
    for array in part.values():
        stated = array.attrs.get("units", "").replace(f"{MIXED_UNITS}, squared", squared(units))
        array.attrs = array.attrs | {"units": stated.replace(MIXED_UNITS, units)}
    return part


def headline(names: Sequence[str], count: int) -> list[str]:
    """Choose the fields that forecasters look at first."""
    known = [name for name in _HEADLINE if name in names]
    return list(dict.fromkeys([*known, *names]))[:count]


def date_axis(axis: Axis) -> None:
    """Label an axis of dates concisely."""
    axis.set_major_formatter(ConciseDateFormatter(axis.get_major_locator()))
