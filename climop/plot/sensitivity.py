"""Maps of a forecast's sensitivity to its start."""

from typing import Any

import numpy as np
import xarray as xr

from climop.plot import maps, style


def plot(result: xr.Dataset, view: str | None = None, count: int = 4) -> Any:
    """Map the influence of the fields that have the most, on one colour scale."""
    chosen = result["influence"].sortby(result["rms_influence"], ascending=False)[:count]
    axes = maps.map_axes(view, result, -(-len(chosen) // 2), min(len(chosen), 2))
    reach = float(np.nanquantile(np.abs(chosen), 0.999)) or 1.0
    for ax, field in zip(axes, chosen, strict=False):
        field = field.assign_attrs(long_name="Change of the quantity per usual anomaly")
        title = f"Initial {field['field'].item()}"
        maps.plot_map(field, ax=ax, title=title, cmap="RdBu_r", vmin=-reach, vmax=reach)
    told = f"Sensitivity of the {result.attrs['quantity']} after {result.attrs['days']:g} days"
    axes[0].figure.suptitle(style.title(told, result))
    axes[0].figure.get_layout_engine().set(h_pad=0.1)
    return axes
