"""Fields through time: Hovmöller diagrams and animations."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import pyplot as plt
from matplotlib.animation import FuncAnimation, writers
from matplotlib.axes import Axes

from climop.analysis.regions import Region, cell_areas
from climop.analysis.results import result_file
from climop.analysis.seasons import anomalies
from climop.analysis.stream import HORIZONTAL, blocks, record_times
from climop.errors import ClimopError, suggest
from climop.plot import maps, style


def _one_record(field: xr.DataArray) -> xr.DataArray:
    """Return maps along time alone; of an ensemble, the first member."""
    field = field.isel(member=0) if "member" in field.dims else field
    record_times(field)
    maps.single_map(field.isel(time=0))
    return field.squeeze([dim for dim in field.dims if dim not in ("time", *HORIZONTAL)])


def hovmoller(
    field: xr.DataArray,
    along: str = "longitude",
    region: str | None = None,
    *,
    anomaly: bool = False,
    ax: Axes | None = None,
    **colours: Any,
) -> Axes:
    """Draw a field against time and longitude, or latitude, averaged over the other.

    Parameters
    ----------
    along
        The axis to keep.
    region
        What to average over, such as ``"35,60"`` or ``"tropics"``; everything by default.
    anomaly
        Remove the seasonal cycle first.
    """
    if along not in HORIZONTAL:
        raise ClimopError(f"Cannot draw along '{along}'. {suggest(along, HORIZONTAL)}")
    field = _one_record(field)
    field = Region.parse(region).crop(field) if region else field
    field = anomalies(field) if anomaly else field
    areas, across = cell_areas(field), 1 if along == "longitude" else 2
    with np.errstate(invalid="ignore"):
        means = np.concatenate(
            [
                np.nansum(values * areas, across) / (~np.isnan(values) * areas).sum(across)
                for _, (values,) in blocks(field)
            ]
        )
    times, points = field["time"].values, field[along].values
    scale = style.colour_scale(means, anomaly or None, **colours)
    ax = ax or style.panels(size=(6, 5.5) if along == "longitude" else (7, 3.6))[0]
    if along == "longitude":
        mesh, dates = ax.pcolormesh(points, times, means, rasterized=True, **scale), ax.yaxis
        ax.set(xlabel="Longitude (°E)", ylim=ax.get_ylim()[::-1])
    else:
        mesh, dates = ax.pcolormesh(times, points, means.T, rasterized=True, **scale), ax.xaxis
        ax.set(ylabel="Latitude (°N)")
    style.date_axis(dates)
    ax.figure.colorbar(mesh, ax=ax, extend="both", label=style.label_of(field))
    words = f"{field.name}{' anomaly' * anomaly}" + (f", mean over {region}" if region else "")
    ax.set_title(style.title(words, field), fontsize=11)
    return ax


def animate(
    field: xr.DataArray,
    view: str | None = None,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    frames: int = 120,
    fps: int = 8,
    overlay: Callable[[Any, int], list[Any]] | None = None,
    **options: Any,
) -> FuncAnimation:
    """Animate the maps of a record, on one colour scale.

    Parameters
    ----------
    view, **options
        As for `plot_map`.
    out
        A ``.gif`` to write, or an ``.mp4`` if FFmpeg is installed. In a notebook, show the
        result with ``HTML(animation.to_jshtml())``.
    frames
        The most frames; a longer record is sampled evenly.
    overlay
        Takes the axes and the position in time, draws on the map, and returns what it drew.
    """
    field = _one_record(field)
    positions = range(0, field.sizes["time"], -(-field.sizes["time"] // max(frames, 1)))
    with result_file(out, overwrite, ".gif", ".mp4") as file:
        if file and file.suffix == ".mp4" and not writers.is_available("ffmpeg"):
            raise ClimopError("An .mp4 needs FFmpeg. Install it, or write a .gif.")
        ax = maps.map_axes(view, field)[0]
        smooth = options.pop("smooth", True)
        probes = positions[:: -(-len(positions) // 4)]
        sample = np.array([maps.raster(field[i], ax, smooth)[::3, ::3] for i in probes])
        maps.plot_map(field[0], ax=ax, smooth=smooth, **style.colour_scale(sample, **options))
        ax.figure.draw_without_rendering()
        ax.figure.set_layout_engine("none")
        drawn: list[Any] = []

        def draw(position: int) -> list[Any]:
            ax.images[0].set_data(maps.raster(field[position], ax, smooth))
            ax.title.set_text(options.get("title") or maps.describe(field[position]))
            for artist in drawn:
                artist.remove()
            drawn[:] = overlay(ax, position) if overlay else []
            return drawn

        animation = FuncAnimation(ax.figure, draw, positions, interval=1000 / fps)
        # Closed, it leaves no still picture beside the animation in a notebook.
        plt.close(ax.figure)
        if file:
            animation.save(file, writer="pillow" if file.suffix == ".gif" else "ffmpeg", dpi=90)
    return animation
