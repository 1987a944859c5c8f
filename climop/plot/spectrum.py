"""Figures of spectra."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from climop.analysis.spectra import main_spectrum
from climop.data.variables import GRAVITY
from climop.plot import style
from climop.sphere import EARTH_RADIUS
from climop.sphere.grid import ROTATION

SLOPES = {"−3": -3.0, "−5/3": -5 / 3}
EQUIVALENT_DEPTHS = (12, 25, 50)  # m
_BETA = 2 * ROTATION / EARTH_RADIUS
_COMPANIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "rotational": ("rotational", {"linestyle": "--", "color": style.COLOURS[2]}),
    "divergent": ("divergent", {"linestyle": "--", "color": style.COLOURS[1]}),
    "error_power": ("error", {"linestyle": "--", "color": style.COLOURS[1]}),
    "reference_power": ("reference", {"color": style.REFERENCE, "linewidth": 1.2}),
}


def plot(result: xr.Dataset, ax: Axes | None = None, **options: Any) -> Any:
    """Draw a result of `spectrum`. Given `ax`, a power spectrum alone is drawn there.

    The options are those of `plot_power`.
    """
    method = result.attrs["method"]
    if method == "wheeler-kiladis":
        return _plot_waves(result)
    if method == "flux":
        return _plot_fluxes(result)
    if ax or method not in ("fft2", "error"):
        return plot_power(result, ax, **options)
    axes = style.panels(1, 2)
    plot_power(result, axes[0], **options)
    if method == "fft2":
        _plot_image(result, axes[1])
    else:
        _lines(result["coherence"], style.line_axes(axes[1]))
        _scale_axes(result["coherence"], axes[1])
        axes[1].set(ylabel="Coherence with the truth", ylim=(min(axes[1].get_ylim()[0], 0), 1.02))
    return axes


def plot_power(
    result: xr.Dataset,
    ax: Axes | None = None,
    label: str | None = None,
    slopes: Mapping[str, float] | Sequence[float] | None = None,
    **line: Any,
) -> Axes:
    """Draw power against scale, with wavelengths along the top.

    Parameters
    ----------
    result
        Of `spectrum`. Lead times, or other kept dimensions, become a family of lines.
    ax
        Axes to add to, for comparing spectra.
    label
        The name of the line in the legend.
    slopes
        Exponents of guide lines; by default −3 and −5/3, on new axes.
    """
    fresh = ax is None or not ax.lines
    ax = style.line_axes(ax) if ax is None or fresh else ax
    if "complete" in result.coords:
        result = result.isel(wavenumber=result["complete"].values)
    power = main_spectrum(result)
    companions = [name for name in _COMPANIONS if name in result]
    name = label or (("total" if "rotational" in result else "data") if companions else None)
    _lines(power, ax, name, **line)
    for name in companions:
        words, look = _COMPANIONS[name]
        if name == "error_power" and power.ndim > 1:
            _lines(result[name], ax, words, bar=False, linestyle="--")
        else:
            _lines(result[name].mean(result[name].dims[:-1]), ax, words, **look)
    if fresh:
        _scale_axes(power, ax)
        ax.set(yscale="log", ylabel=style.label_of(power))
        ax.set_title(style.title(result.attrs["variable"], result), fontsize=11)
    _limit(ax)
    if slopes is None:
        slopes = SLOPES if fresh else {}
    named = slopes if isinstance(slopes, Mapping) else {f"{slope:g}": slope for slope in slopes}
    _guides(power, ax, named)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False, fontsize=9)
    return ax


def _lines(
    values: xr.DataArray, ax: Axes, label: str | None = None, bar: bool = True, **look: Any
) -> None:
    """Draw a spectrum above scale 0, or up to 12 of a family, coloured by its first dimension."""
    axis = values.dims[-1]
    values = values.isel({axis: slice(1, None)})
    values = values.squeeze([dim for dim in values.dims[:-1] if values.sizes[dim] == 1])
    label = label and style.text(label)
    if values.ndim == 1:
        ax.plot(values[axis], values, label=label, **look)
        return
    timed = "lead_time" in values.coords and values["lead_time"].ndim == 1
    coord = values["lead_time" if timed else values.dims[0]]
    name = str(coord.name)
    values = values.mean([dim for dim in values.dims[:-1] if dim not in coord.dims])
    if coord.dtype.kind in "Mm":
        name = "Lead time (days)" if coord.dtype.kind == "m" else "Days from the first time"
        coord = coord.copy(
            data=style.in_days(coord if coord.dtype.kind == "m" else coord - coord[0])
        )
    colours = ScalarMappable(Normalize(float(coord.min()), float(coord.max())), "viridis")
    for count, i in enumerate(np.unique(np.linspace(0, coord.size - 1, 12).round().astype(int))):
        colour: dict[str, Any] = {"color": colours.to_rgba(coord.values[i]), "linewidth": 1.1}
        ax.plot(values[axis], values[i], label=None if count else label, **colour | look)
    if bar:
        ax.figure.colorbar(colours, ax=ax, label=name)


def _limit(ax: Axes) -> None:
    """Show the drawn spectra, short of the rounding noise beyond a truncation."""
    values = np.concatenate([line.get_ydata() for line in ax.lines if not line.get_gid()])
    values = values[values > 0]
    if values.size:
        floor = max(np.percentile(values, 25) / 100, 1e-12 * values.max())
        ax.set_ylim(values[values > floor].min() / 2, values.max() * 3)


def _scale_axes(values: xr.DataArray, ax: Axes) -> None:
    """Make the x axis logarithmic, with a wavelength axis opposite."""
    scale, wavelength = values[values.dims[-1]][1:], values["wavelength"][1:]
    ax.set(xscale="log", xlabel=style.label_of(scale), xlim=(float(scale[0]), float(scale[-1])))
    # Degrees have wavelength C / √(l(l + 1)), and Fourier waves C / k.
    shift = 0.5 if scale.name == "degree" else 0.0
    length = float(wavelength[0] * np.sqrt(scale[0] * (scale[0] + 2 * shift)))

    def to_wavelength(k: Any) -> Any:
        return length / np.sqrt(np.maximum(k * (k + 2 * shift), 1e-30))

    def to_scale(size: Any) -> Any:
        return np.hypot(length / np.maximum(size, 1e-30), shift) - shift

    top = ax.secondary_xaxis("top", functions=(to_wavelength, to_scale))
    top.set_xlabel(style.label("Wavelength", wavelength.attrs["units"]))
    decades = np.log10(float(scale[-1] / scale[0]))
    for axis in (ax.xaxis, top.xaxis):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 2.3 else (1, 3)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        axis.set_minor_formatter(NullFormatter())


def _guides(power: xr.DataArray, ax: Axes, slopes: Mapping[str, float]) -> None:
    """Draw power laws a little above the spectrum, from the middle of the axis."""
    scale = power[power.dims[-1]].values
    first = int(np.searchsorted(scale, np.sqrt(scale[1] * scale[-1]) * 1.4).clip(1, scale.size - 1))
    ends = np.array([scale[first], max(scale[first], min(4 * scale[first], 0.72 * scale[-1]))])
    if ends[1] < 1.6 * ends[0]:
        return
    level = 3 * float(power[..., first].max())
    for name, slope in slopes.items():
        line = level * (ends / ends[0]) ** slope
        ax.plot(ends, line, ":", color="0.45", linewidth=1, gid="guide")
        place: dict[str, Any] = {"xytext": (3, 0), "textcoords": "offset points", "va": "center"}
        ax.annotate(name, (ends[1], line[1]), color="0.35", fontsize=9, **place)


def _plot_image(result: xr.Dataset, ax: Axes) -> None:
    image = result["image"].mean(result["image"].dims[:-2], keep_attrs=True)
    top = float(image.max()) or 1.0
    x, y = image["wavenumber_x"], image["wavenumber_y"]
    floor = np.clip(np.percentile(image, 2), top * 1e-10, top / 10)
    mesh = ax.pcolormesh(x, y, image, norm=LogNorm(floor, top), cmap="magma", rasterized=True)
    ax.set(xlabel="Wavenumber in x (east)", ylabel="Wavenumber in y (north)", aspect="equal")
    ax.set_facecolor("black")
    ax.figure.colorbar(mesh, ax=ax, label=style.label_of(image))


def _plot_fluxes(result: xr.Dataset) -> Any:
    axes = style.panels(1, 2)
    for ax, name in zip(axes, ("energy_flux", "enstrophy_flux"), strict=True):
        _lines(result[name], style.line_axes(ax))
        _scale_axes(result[name], ax)
        ax.axhline(0, color="0.3", linewidth=0.8)
        ax.set_ylabel(style.label_of(result[name]))
        ax.yaxis.set_major_formatter("{x:.2g}")
        ax.set_title(style.title(result.attrs["variable"], result), fontsize=11)
    return axes


def _plot_waves(result: xr.Dataset) -> Any:
    axes = style.panels(1, 2, (4.8, 4.4), sharey=True)
    ratio = result["ratio"].sel(wavenumber=slice(-15, 15), frequency=slice(1e-9, 0.5))
    colours = {"cmap": colormaps["RdBu_r"].resampled(12), "norm": LogNorm(0.5, 2)}
    for ax, part in zip(axes, ratio, strict=True):
        symmetry = part["symmetry"].item()
        mesh = ax.pcolormesh(part["wavenumber"], part["frequency"], part, **colours)
        ax.set(xlim=(-15.5, 15.5), ylim=(0, 0.5))
        waves = np.linspace(-15.5, 15.5, 201)
        for depth in EQUIVALENT_DEPTHS:
            for curve in dispersion(waves, depth, symmetry):
                ax.plot(waves, curve, color="0.15", linewidth=0.6)
        ax.set_title(style.title(f"{result.attrs['variable']}, {symmetry}", result), fontsize=11)
        ax.set_xlabel("Zonal wavenumber (eastward is positive)")
    axes[0].set_ylabel("Cycles per day")
    ticks = {"ticks": [0.5, 0.7, 1, 1.4, 2], "format": "%g", "extend": "both"}
    axes[0].figure.colorbar(mesh, ax=axes, label="Power over background", **ticks).minorticks_off()
    return axes


def dispersion(wavenumber: np.ndarray, depth: float, symmetry: str) -> list[np.ndarray]:
    """Return the frequencies, per day, of equatorial waves (Matsuno 1966); NaN where there is none.

    The symmetric ones are the Kelvin and n = 1 Rossby waves, and the antisymmetric one is the
    mixed Rossby-gravity wave with its eastward branch.
    """
    k, speed = wavenumber / EARTH_RADIUS, np.sqrt(GRAVITY * depth)
    if symmetry == "symmetric":
        curves = [speed * k, -_BETA * k / (k**2 + 3 * _BETA / speed)]
    else:
        curves = [speed * k / 2 + np.sqrt((speed * k / 2) ** 2 + _BETA * speed)]
    return [np.where(curve > 0, curve, np.nan) * 86400 / (2 * np.pi) for curve in curves]
