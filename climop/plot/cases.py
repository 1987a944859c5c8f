"""The errors of models on independent cases."""

from typing import Any

import xarray as xr

from climop.plot import style


def plot(scores: xr.Dataset) -> Any:
    """Draw each field's relative error against the step, for each model."""
    axes = style.panels(1, scores.sizes["field"], (4.5, 3.5))
    for ax, field in zip(axes, scores["field"].values, strict=True):
        for errors in scores["relative_l2_by_step"].sel(field=field):
            ax.semilogy(errors["step"], errors, ".-", label=errors["model"].item())
        ax.set(xlabel="Step", ylabel="Relative L2 error", title=field)
    axes[0].legend()
    return axes
