"""Linear dynamics on a basis of modes: fitting it to a record, its eigenmodes and resolvent.

A system is a(t + 1) = Σ_k A_k a(t - k), with `operators` (lag k, mode, mode).
"""

import numpy as np
import xarray as xr
from scipy import linalg

from climop.analysis.modes.basis import Basis
from climop.errors import ClimopError

_FREQUENCIES = 200


def fit_operator(coefficients: xr.DataArray) -> tuple[np.ndarray, float]:
    """Return the operators of dynamic mode decomposition, and their step in days.

    No pair spans a gap or two members. The fit has an intercept, since removing the mean of a
    growing or decaying signal would otherwise bias its eigenvalue.
    """
    spacing = np.diff(coefficients["time"].values) / np.timedelta64(1, "D")
    # The margin lets months of unequal length count as one step.
    pairs = np.flatnonzero(np.abs(spacing / np.sort(spacing)[spacing.size // 2] - 1) < 0.15)
    size = coefficients.sizes["mode"]
    before, after = (coefficients.values[pairs + lag].reshape(-1, size) for lag in (0, 1))
    if len(before) <= size:
        raise ClimopError(
            f"{size} modes need more than the {len(before)} pairs of successive times in the data. "
            "Lower the count."
        )
    operator = linalg.lstsq(before - before.mean(axis=0), after - after.mean(axis=0))[0].T
    return operator[None], float(spacing[pairs].mean())


def resolvent(operators: np.ndarray, step: float, frequency: np.ndarray) -> np.ndarray:
    """Return the response (frequency, mode, mode) to a harmonic forcing of the tendency.

    `step` is in days and `frequency` in cycles per day, so the response is in days.
    """
    z = np.exp(2j * np.pi * step * frequency)[:, None, None]
    memory = sum(operator * z**-lag for lag, operator in enumerate(operators))
    return step * np.linalg.inv(z * np.eye(operators.shape[-1]) - memory)


def linear_modes(operators: np.ndarray, step: float, basis: Basis, by: str) -> xr.Dataset:
    """Return a system's eigenmodes, one of each conjugate pair, and its resolvent.

    Modes are sorted `by` ``growth_rate``, or by ``amplitude``, the RMS of their part in the
    record. A pattern evolves as Re[(real + i imaginary) exp((growth + 2πi frequency) t)].
    """
    lags, size, _ = operators.shape
    companion = np.vstack([np.hstack(list(operators)), np.eye(size * (lags - 1), size * lags)])
    values, vectors = linalg.eig(companion)
    with np.errstate(divide="ignore"):
        growth, frequency = np.log(np.abs(values)) / step, np.angle(values) / (2 * np.pi * step)
        measures = {
            "growth_rate": (growth, "Growth rate", "day-1"),
            "frequency": (frequency, "Frequency", "day-1"),
            "period": (1 / np.abs(frequency), "Period", "day"),
        }
    if by == "amplitude":
        shares = linalg.lstsq(vectors, basis.coefficients.values.reshape(-1, size).T)[0]
        amplitude = np.sqrt(np.mean(np.abs(shares) ** 2, axis=1) * (1 + (values.imag != 0)))
        measures[by] = amplitude, "RMS over that of all anomalies", "1"
    order = [i for i in np.argsort(-measures[by][0]) if values[i].imag >= 0]
    result = xr.Dataset(
        {
            name: ("mode", value[order], {"long_name": long_name, "units": units})
            for name, (value, long_name, units) in measures.items()
        },
        {"mode": np.arange(1, len(order) + 1), "part": ["real", "imaginary"]},
        {"step_days": step},
    )
    parts = np.stack([values.real, values.imag], axis=1)[order]
    result["eigenvalue"] = ("mode", "part"), parts, {"long_name": "Eigenvalue", "units": "1"}
    result["pattern"] = xr.concat([_maps(vectors[:size, i], basis) for i in order], "mode")
    result["operator"] = ("lag", "row", "column"), operators, {"units": "1"}

    # Sharp peaks lie at the modes' own frequencies.
    highest = 0.5 / step
    forced = np.union1d(np.geomspace(highest / 500, highest, _FREQUENCIES), np.abs(frequency))
    responses, gains, forcings = np.linalg.svd(resolvent(operators, step, forced))
    peak = gains[:, 0].argmax()
    result.coords["forcing_frequency"] = "forcing_frequency", forced, {"units": "day-1"}
    result.coords["rank"] = np.arange(1, min(size, 3) + 1)
    attrs = {"long_name": "Resolvent gain", "units": "day"}
    result["gain"] = ("forcing_frequency", "rank"), gains[:, :3], attrs
    result["optimal_forcing"] = _maps(forcings[peak, 0].conj(), basis, rotate=False)
    result["optimal_response"] = _maps(responses[peak, :, 0], basis, rotate=False)
    return result


def _maps(vector: np.ndarray, basis: Basis, rotate: bool = True) -> xr.DataArray:
    """Return the maps (part, field, ...) of a unit vector, turned so its real part is largest."""
    vector = vector / (np.linalg.norm(vector) or 1)
    if rotate:
        vector = vector * np.exp(-0.5j * np.angle(vector @ vector))
    values = np.tensordot([vector.real, vector.imag], basis.patterns.values, 1)
    like = basis.patterns.isel(mode=0, drop=True)
    attrs = {"long_name": "Pattern", **like.attrs}
    return xr.DataArray(values.astype(np.float32), like.coords, ("part", *like.dims), attrs=attrs)
