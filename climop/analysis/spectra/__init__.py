"""Spectra of every kind, through one function."""

import re
from collections.abc import Sequence

import xarray as xr

from climop.analysis.matching import meaning, unlike
from climop.analysis.regions import Region
from climop.analysis.seasons import anomalies
from climop.analysis.spectra.comparison import effective_resolution, error_spectrum, spectral_slope
from climop.analysis.spectra.equatorial import wheeler_kiladis
from climop.analysis.spectra.fourier import image_spectrum, zonal_spectrum
from climop.analysis.spectra.harmonic import energy_spectrum, flux_spectrum, power_spectrum
from climop.analysis.stream import Data, as_dataset, map_field, masked, provenance, require_sphere
from climop.data import field_names
from climop.data.times import Time, parse_time
from climop.errors import ClimopError, suggest

__all__ = ["effective_resolution", "main_spectrum", "spectral_slope", "spectrum"]

# The options, beyond the period and `anomaly`, that each method takes.
METHODS = {
    "sht": ("keep", "max_degree", "reference", "fit"),
    "fft2": ("keep", "region", "window", "reference", "fit"),
    "zonal": ("keep", "region", "window", "reference", "fit"),
    "kinetic": ("keep", "max_degree", "reference", "fit"),
    "flux": ("keep", "max_degree"),
    "error": ("keep", "max_degree", "reference", "fit"),
    "wheeler-kiladis": (),
}

# Long names and units; None stands for the square of the field's.
_VARIABLES = {
    "power": ("Power", None),
    "order_power": ("Power by order", None),
    "row_power": ("Power along each latitude", None),
    "image": ("Power", None),
    "reference_power": ("Power of the reference", None),
    "error_power": ("Power of the error", None),
    "background": ("Smoothed background power", None),
    "coherence": ("Coherence", "1"),
    "ratio": ("Power over background", "1"),
    "kinetic_energy": ("Kinetic energy", "m2 s-2"),
    "rotational": ("Rotational kinetic energy", "m2 s-2"),
    "divergent": ("Divergent kinetic energy", "m2 s-2"),
    "enstrophy": ("Enstrophy", "s-2"),
    "energy_transfer": ("Energy transfer", "m2 s-3"),
    "energy_flux": ("Energy flux to smaller scales", "m2 s-3"),
    "enstrophy_transfer": ("Enstrophy transfer", "s-3"),
    "enstrophy_flux": ("Enstrophy flux to smaller scales", "s-3"),
}


def spectrum(
    data: Data,
    variable: str | None = None,
    method: str = "sht",
    *,
    start: Time | None = None,
    end: Time | None = None,
    anomaly: bool = False,
    keep: str | Sequence[str] = (),
    max_degree: int | None = None,
    region: str | None = None,
    window: bool = True,
    reference: Data | None = None,
    fit: tuple[float, float] | None = None,
) -> xr.Dataset:
    """Compute a spectrum, averaged over times and members.

    Parameters
    ----------
    data
        A Dataset, one field, or anything that `open_dataset` reads.
    variable
        The field, such as ``z500``. For the methods on winds, either component, as in ``u250``.
    method
        ``sht``: ``power(degree)`` and ``order_power(order)``.
        ``fft2``: the 2D ``image``, and ``power(wavenumber)`` summed over rings.
        ``zonal``: ``row_power(latitude, wavenumber)`` and its area mean ``power``.
        ``kinetic``: ``kinetic_energy``, ``rotational``, ``divergent`` and ``enstrophy``.
        ``flux``: the transfers and fluxes of energy and enstrophy.
        ``error``: ``error_power`` and ``coherence`` against `reference` at the same times.
        ``wheeler-kiladis``: ``power(symmetry, frequency, wavenumber)`` and its ``ratio``.
    start, end
        The period of `data` to use.
    anomaly
        Remove the record's own seasonal cycle first, or its mean if it is under a year long.
    keep
        Dimensions not to average over, such as ``time``. ``lead_time`` is always kept.
    max_degree
        The highest degree; by default, all that the grid resolves.
    region
        A name, ``"south,north"`` or ``"south,north,west,east"``.
    window
        Detrend and taper along axes that are not periodic.
    reference
        Data whose spectrum is added as ``reference_power``, with the ``effective_resolution``.
    fit
        The degrees or wavenumbers between which to fit a ``slope``.

    Returns
    -------
    xarray.Dataset
        Powers are in the field's units squared, and sum to its mean square.
    """
    keep = [keep] if isinstance(keep, str) else list(keep)
    given = {"keep": keep or None, "window": None if window else False, "fit": fit}
    _check(method, given | {"max_degree": max_degree, "region": region, "reference": reference})
    ds, planar = as_dataset(data, start, end), method == "fft2" and not region
    if not planar:
        require_sphere(ds)
    names = _wind_names(ds, variable) if method in ("kinetic", "flux") else [variable]

    def fields(source: xr.Dataset) -> list[xr.DataArray]:
        arrays = [map_field(source, name, planar) for name in names]
        arrays = [Region.parse(region).crop(array) for array in arrays] if region else arrays
        if arrays[0][(0,) * (arrays[0].ndim - 2)].isnull().any() and method != "wheeler-kiladis":
            raise masked(arrays[0])
        return [anomalies(array) for array in arrays] if anomaly else arrays

    def compute(arrays: list[xr.DataArray], kept: Sequence[str]) -> xr.Dataset:
        match method:
            case "sht":
                return power_spectrum(arrays[0], kept, max_degree)
            case "fft2":
                return image_spectrum(arrays[0], kept, window)
            case "zonal":
                return zonal_spectrum(arrays[0], kept, window)
            case "kinetic":
                return energy_spectrum(arrays[0], arrays[1], kept, max_degree)
            case "flux":
                return flux_spectrum(arrays[0], arrays[1], kept, max_degree)
            case "error":
                return error_spectrum(arrays[0], others[0], kept, max_degree)
        return wheeler_kiladis(arrays[0])

    arrays = fields(ds)
    names = [str(array.name) for array in arrays]
    others = [] if reference is None else fields(as_dataset(reference))
    # Means may be compared with snapshots, but totals over other periods have other sizes.
    if others and (
        fault := unlike(*(meaning(a[0]) | {"cell_methods": ""} for a in (arrays, others)))
    ):
        raise ClimopError(f"{names[0]} has {fault} in the reference. Convert one of them.")
    result = compute(arrays, keep)
    if others and method != "error":
        theirs = main_spectrum(compute(others, ()))
        axis = theirs.dims[-1]
        theirs = theirs.reset_coords(drop=True).interp({axis: result[axis].values})
        result["reference_power"] = theirs.variable
    for name, array in result.data_vars.items():
        long_name, units = _VARIABLES[str(name)]
        own = "m s-1" if len(arrays) == 2 else arrays[0].attrs.get("units", "")
        array.attrs = {"long_name": long_name, "units": units or squared(own)}
    if others:
        main = main_spectrum(result)
        result["effective_resolution"] = effective_resolution(main, result["reference_power"])
    if "time" in result.dims and "start" in ds.attrs:
        result.coords["lead_time"] = result["time"] - parse_time(ds.attrs["start"])
    if fit:
        result["slope"] = spectral_slope(main_spectrum(result), *fit)
    described = {"method": method, "variable": ", ".join(map(str, names)) + " anomaly" * anomaly}
    return result.assign_attrs(
        provenance(ds, "spectrum") | described | ({"region": region} if region else {})
    )


def main_spectrum(result: xr.Dataset) -> xr.DataArray:
    """Return the one variable that stands for a result of `spectrum`."""
    return result[next(n for n in ("power", "kinetic_energy", "energy_flux") if n in result)]


def squared(units: str) -> str:
    """Square units that are written as CF has them: ``m s-1`` gives ``m2 s-2``."""
    factors = [re.fullmatch(r"([A-Za-z%]+)(-?\d+)?", factor) for factor in units.split()]
    if not all(factors):
        return units if units == "1" else f"({units})2"
    return " ".join(f"{factor[1]}{2 * int(factor[2] or 1)}" for factor in factors if factor)


def _check(method: str, options: dict[str, object]) -> None:
    if method not in METHODS:
        raise ClimopError(f"Unknown method '{method}'. {suggest(method, METHODS)}")
    for option, value in options.items():
        if value is not None and option not in METHODS[method]:
            takers = ", ".join(name for name, taken in METHODS.items() if option in taken)
            raise ClimopError(f"The method {method} takes no {option}. These do: {takers}.")
    if method == "error" and options["reference"] is None:
        raise ClimopError("An error spectrum needs the truth. Give it as the reference.")


def _wind_names(ds: xr.Dataset, variable: str | None) -> list[str | None]:
    """Find both components of the wind that ``u250``, ``v250``, ``wind250`` or ``250`` means."""
    fields = field_names(ds)
    winds = [name for name in fields if name.startswith("u") and f"v{name[1:]}" in fields]
    if not winds:
        raise ClimopError("This method needs both components of a wind, such as u250 and v250.")
    level = re.sub(r"^(wind|u|v)", "", (variable or "").lower())
    exact = [name for name in winds if name[1:].lower() == level]
    chosen = exact or [name for name in winds if not level or name == f"u_{level}hPa"]
    if len(chosen) != 1:
        raise ClimopError(f"Name one wind as the variable. Choose from: {', '.join(winds)}.")
    return [chosen[0], f"v{chosen[0][1:]}"]
