"""Global, polar and regional maps, with coastlines that need no download."""

from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import cartopy.crs as ccrs
import numpy as np
import xarray as xr
from cartopy.io import shapereader
from cartopy.mpl.geoaxes import GeoAxes
from matplotlib.path import Path as Outline
from scipy.ndimage import map_coordinates

from climop.analysis.stream import HORIZONTAL
from climop.data.times import format_duration, format_time, parse_duration, parse_time
from climop.errors import ClimopError, suggest
from climop.plot import style
from climop.sphere.grid import wraps_around

DEGREES = ccrs.PlateCarree()
"""The ``transform`` for anything that is drawn on a map by longitude and latitude."""

VIEWS = ("global", "pacific", "north", "south", "regional")
_PIXELS = 350_000


@cache
def _coastlines(scale: str) -> list[Any]:
    file = Path(__file__).parent / "coastlines" / f"ne_{scale}_coastline.shp"
    return list(shapereader.Reader(file).geometries())


def _bounds(data: xr.DataArray | xr.Dataset) -> tuple[float, float, float, float]:
    """Return the west, east, south and north edges of the data's cells."""
    edges = []
    for axis in ("longitude", "latitude"):
        points = np.sort(data[axis].values)
        margin = np.ptp(points) / max(points.size - 1, 1) / 2
        edges += [points[0] - margin, points[-1] + margin]
    # The outermost rows of a Gauss grid lie a little further than that from the poles.
    south, north = (
        np.copysign(90, edge) if abs(edge) > 90 - margin else edge for edge in edges[2:]
    )
    return edges[0], edges[1], south, north


def map_axes(
    view: str | None = None,
    data: xr.DataArray | xr.Dataset | None = None,
    rows: int = 1,
    columns: int = 1,
    edge: float = 30,
) -> Any:
    """Return a flat array of new, empty maps with coastlines.

    Parameters
    ----------
    view
        ``global``, ``pacific`` (global, about the date line), ``north``, ``south`` or
        ``regional``. By default it suits `data`.
    data
        Anything with latitude and longitude; a regional view shows its extent.
    rows, columns
        The layout of the panels.
    edge
        The latitude, in either hemisphere, at which a polar view ends.
    """
    west, east, south, north = (-180, 180, -90, 90) if data is None else _bounds(data)
    view = view or ("global" if east - west > 350 and north - south > 140 else "regional")
    if view not in VIEWS:
        raise ClimopError(f"Unknown view '{view}'. {suggest(view, VIEWS)}")
    if view == "regional":
        projection = ccrs.PlateCarree((west + east) / 2)
        aspect = 1 / np.cos(np.radians((south + north) / 2))
        size = (6.0, float(np.clip(6 * aspect * (north - south) / (east - west), 1, 5)) + 1.2)
    elif view in ("north", "south"):
        projection = ccrs.NorthPolarStereo() if view == "north" else ccrs.SouthPolarStereo()
        size = (4.2, 4.8)
    else:
        projection, size = ccrs.Robinson(180 if view == "pacific" else 0), (6.0, 4.0)
    axes = style.panels(rows, columns, size, subplot_kw={"projection": projection})
    for ax in axes:
        if view == "regional":
            ax.set(xlim=((west - east) / 2, (east - west) / 2), ylim=(south, north), aspect=aspect)
            labels = {"draw_labels": ["left", "bottom"], "color": "0.5", "alpha": 0.3}
            ax.gridlines(xlabel_style={"size": 8}, ylabel_style={"size": 8}, **labels)
        elif view in ("north", "south"):
            _frame_pole(ax, abs(edge) if view == "north" else -abs(edge))
        else:
            ax.set_global()
        ax.set_facecolor("0.88")
        close = view == "regional" and east - west < 90
        ax.add_geometries(
            _coastlines("50m" if close else "110m"),
            DEGREES,
            facecolor="none",
            edgecolor="0.15",
            linewidth=0.5,
            zorder=2,
        )
    return axes


def _frame_pole(ax: GeoAxes, edge: float) -> None:
    def radius(latitude: float) -> float:
        return float(np.hypot(*ax.projection.transform_point(0, latitude, DEGREES)))

    limit = radius(edge)
    ax.set(xlim=(-limit, limit), ylim=(-limit, limit))
    angle = np.linspace(0, 2 * np.pi, 181)
    circle = np.stack([np.cos(angle), np.sin(angle)])
    ax.set_boundary(Outline((1 + circle.T) / 2), transform=ax.transAxes)
    ax.plot(
        *radius(np.copysign(60, edge)) * circle,
        ":",
        color="0.3",
        linewidth=0.5,
        scalex=False,
        scaley=False,
    )


@lru_cache(maxsize=8)
def _pixels(projection: ccrs.Projection, extent: tuple[float, ...]) -> np.ndarray:
    """Return the longitude and latitude (2, row, column) of each pixel, or NaN off the globe."""
    left, right, bottom, top = extent
    pixel = np.sqrt((right - left) * (top - bottom) / _PIXELS)
    x, y = (
        np.linspace(low + pixel / 2, high - pixel / 2, round((high - low) / pixel))
        for low, high in ((left, right), (bottom, top))
    )
    points = DEGREES.transform_points(projection, *np.meshgrid(x, y))[..., :2]
    return np.moveaxis(np.where(np.isfinite(points), points, np.nan), -1, 0)


def raster(field: xr.DataArray, ax: GeoAxes, smooth: bool = True) -> np.ndarray:
    """Sample a map at the pixels of `ax`.

    Projecting pixels back, and not cells forward, leaves no seam at the date line or the poles,
    and costs the same for any grid. A pixel is NaN where its nearest cell is.
    """
    field = field.sortby(list(HORIZONTAL)).transpose(*HORIZONTAL)
    longitude, latitude = _pixels(ax.projection, (*ax.get_xlim(), *ax.get_ylim()))
    west, east, south, north = _bounds(field)
    values, columns = field.values.astype(float), field["longitude"].values
    longitude = (longitude - west) % 360 + west
    inside = (longitude <= east) & (latitude >= south) & (latitude <= north)
    if wraps_around(columns):
        values = np.pad(values, ((0, 0), (1, 1)), mode="wrap")
        columns = np.concatenate([columns[-1:] - 360, columns, columns[:1] + 360])
    axes = ((latitude, field["latitude"].values), (longitude, columns))
    places = [np.interp(pixels[inside], points, np.arange(points.size)) for pixels, points in axes]
    sampled = map_coordinates(values, places, order=0, mode="nearest")
    if smooth:
        between = map_coordinates(values, places, order=1, mode="nearest")
        sampled = np.where(np.isnan(between), sampled, between)
    image = np.full(inside.shape, np.nan, np.float32)
    image[inside] = sampled
    return image


def single_map(field: xr.DataArray) -> xr.DataArray:
    """Return the one map that a field holds, or say what is left to choose."""
    if not set(HORIZONTAL) <= set(field.dims):
        raise ClimopError(f"{field.name} is not a latitude-longitude map. Use .plot() of xarray.")
    others = [dim for dim in field.dims if dim not in HORIZONTAL]
    if several := [str(dim) for dim in others if field.sizes[dim] > 1]:
        raise ClimopError(
            f"{field.name} has several maps, along {' and '.join(several)}. Choose one, as with "
            f".isel({several[0]}=0), or take their mean."
        )
    return field.squeeze(others)


def choose_map(field: xr.DataArray, labels: Mapping[str, Any]) -> xr.DataArray:
    """Pick a map by its labels. Where none is given, take the last time and the first member."""
    for dim, label in labels.items():
        parse: Any = {"M": parse_time, "m": parse_duration}.get(field[dim].dtype.kind, np.asarray)
        if not (found := np.flatnonzero(field[dim].values == parse(label))).size:
            first, last = field[dim].values[[0, -1]]
            raise ClimopError(f"There is no {dim} {label}. Choose one from {first} to {last}.")
        field = field.isel({dim: found[0]})
    return field.isel(time=-1, lead_time=-1, init_time=0, member=0, missing_dims="ignore")


def describe(field: xr.DataArray) -> str:
    """Name a map, with the time, member or level that it was chosen at."""
    words = [str(field.name or "")]
    for name, coord in field.coords.items():
        if coord.ndim == 0 and coord.dtype.kind in "Mm":
            value = coord.values[()]
            words.append(
                format_time(value) if coord.dtype.kind == "M" else f"+{format_duration(value)}"
            )
        elif coord.ndim == 0 and name in ("member", "level", "mode"):
            words.append(f"{name} {coord.item()}")
    return style.title(", ".join(filter(None, words)), field)


def plot_map(
    field: xr.DataArray,
    view: str | None = None,
    *,
    ax: GeoAxes | None = None,
    title: str | None = None,
    smooth: bool = True,
    colorbar: bool = True,
    centred: bool | None = None,
    **colours: Any,
) -> GeoAxes:
    """Draw one map of a field.

    Parameters
    ----------
    field
        Its other dimensions must have length one. NaN is grey.
    view, ax
        The view of a new map, or axes from `map_axes`.
    smooth
        Interpolate between cells, or else show each as it is.
    centred
        Whether the colours diverge from zero; by default, if the values have both signs.
    **colours
        ``cmap``, ``vmin``, ``vmax`` or ``norm``, for matplotlib.
    """
    field = single_map(field)
    ax = ax or map_axes(view, field)[0]
    pixels = raster(field, ax, smooth)
    image = ax.imshow(
        pixels,
        origin="lower",
        extent=(*ax.get_xlim(), *ax.get_ylim()),
        transform=ax.projection,
        aspect=ax.get_aspect(),
        interpolation="nearest",
        **style.colour_scale(pixels[::3, ::3], centred, **colours),
    )
    ax.set_title(describe(field) if title is None else style.text(title), fontsize=11)
    if colorbar:
        shape = {"orientation": "horizontal", "shrink": 0.8, "aspect": 35, "pad": 0.03}
        bar = ax.figure.colorbar(image, ax=ax, extend="both", label=style.label_of(field), **shape)
        bar.formatter.set_powerlimits((-3, 6))
        bar.ax.locator_params(nbins=6)
    return ax
