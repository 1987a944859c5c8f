"""Spectra against a truth or a power law: error, coherence, effective resolution and slope."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from climop.analysis.matching import coarser, grid_of, on_grid, with_truth
from climop.analysis.spectra.harmonic import label_degrees, map_power
from climop.analysis.stream import average
from climop.errors import ClimopError

RESOLVED_POWER = 0.75


def error_spectrum(
    forecast: xr.DataArray, truth: xr.DataArray, keep: Sequence[str], max_degree: int | None
) -> xr.Dataset:
    """Return the power of a forecast, of the truth and of their difference, and the coherence.

    The finer field is truncated to the coarser grid. Spectra are averaged before any ratio.
    """
    pair = with_truth(forecast, truth)
    target = coarser(*pair)
    grid = grid_of(target)

    def measure(ours: np.ndarray, true: np.ndarray) -> dict[str, Any]:
        maps = {"power": ours, "reference_power": true, "error_power": ours - true}
        return {name: (("degree",), map_power(m, grid, max_degree)[0]) for name, m in maps.items()}

    arrays = [on_grid(array, target, spectral=True) for array in pair]
    result = label_degrees(average(measure, arrays, keep, f"Error spectrum of {forecast.name}"))
    ours, true = result["power"], result["reference_power"]
    cross = (ours + true - result["error_power"]) / 2
    return result.assign(coherence=cross / np.sqrt(ours * true))


def effective_resolution(power: xr.DataArray, reference: xr.DataArray) -> xr.DataArray:
    """Return the wavelength below which a spectrum stays under 75% of a reference's power.

    That is an amplitude ratio of √0.75. A spectrum that never falls so far gets its shortest
    wavelength, and one that is too weak at every scale gets infinity. Degrees at which the
    reference is empty, as beyond a spectral model's truncation, are left out.
    """
    axis = str(power.dims[-1])
    held = reference > 1e-10 * reference.isel({axis: slice(1, None)}).max(axis)
    resolved = (power >= RESOLVED_POWER * reference) & held
    shortest = power["wavelength"].where(resolved, np.inf).min(axis)
    return shortest.assign_attrs(long_name="Effective resolution", **power["wavelength"].attrs)


def spectral_slope(power: xr.DataArray, first: float, last: float) -> xr.DataArray:
    """Fit a power law by least squares in log-log space, from scale `first` to `last` inclusive.

    Parameters
    ----------
    power
        A spectrum whose last dimension is degree, order or wavenumber.

    Returns
    -------
    xarray.DataArray
        The exponent, for each position on the other dimensions.
    """
    axis = str(power.dims[-1])
    part = power.sel({axis: slice(first, last)})
    if first <= 0 or part.sizes[axis] < 3:
        raise ClimopError(
            f"A slope needs three or more values of {axis} above 0, and {first:g} to {last:g} "
            f"holds fewer. The spectrum reaches {float(power[axis].max()):g}."
        )
    x = np.log(part[axis].astype(float))
    x = x - x.mean()
    slope = (x * np.log(part)).sum(axis, skipna=False) / (x * x).sum()
    attrs = {"long_name": f"Slope of {power.name}", "units": "1", "range": [first, last]}
    return slope.drop_attrs().assign_attrs(attrs).rename("slope")
