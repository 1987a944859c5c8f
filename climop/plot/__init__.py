"""Figures, and the ``.climop`` accessor. Importing this package loads no matplotlib.

A result whose attribute ``analysis`` is NAME is drawn by ``plot`` in `climop.plot.NAME`, so a new
analysis needs only a module of its name. Every plot returns its axes.
"""

import importlib
import pkgutil
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from climop.errors import ClimopError

FIGURE_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".webp")


def plot_result(result: xr.Dataset, **options: Any) -> Any:
    """Draw the result of an analysis, and return the axes."""
    kind = result.attrs.get("analysis")
    if kind in {module.name for module in pkgutil.iter_modules(__path__)}:
        module = importlib.import_module(f"{__name__}.{kind}")
        if hasattr(module, "plot"):
            return module.plot(result, **options)
    raise ClimopError("This is not the result of an analysis. For a field, use .climop.map(NAME).")


def save_figure(axes: Any, file: Path | Any, **options: Any) -> None:
    """Save the figure that one or several axes belong to, and close it."""
    from matplotlib import pyplot as plt

    figure = np.ravel(axes)[0].get_figure(root=True)
    try:
        figure.savefig(file, **{"dpi": 130} | options)
    finally:
        plt.close(figure)
