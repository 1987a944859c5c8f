"""Departures of the sea-surface temperature from its climatology."""

import numpy as np
from scipy.special import sph_harm_y

ANOMALY_DEVIATION = 0.5  # K
ANOMALY_MEMORY = 120.0  # days for the autocorrelation to fall to 1/e
ANOMALY_DEGREE = 10  # the finest harmonic: a wavelength of 4,000 km
OFFSET_LIMIT = 2.0  # K
OFFSET_RAMP = 60.0  # days
YEAR = 365.25  # days
_KNOT_SPACING = 15.0  # days


def yearly_offsets(years: int, rng: np.random.Generator) -> np.ndarray:
    """One offset (K) a year: evenly spaced between the limits, in random order."""
    if years == 1:
        return np.zeros(1)
    return rng.permutation(np.linspace(-OFFSET_LIMIT, OFFSET_LIMIT, years))


def ramped(offsets: np.ndarray, days: np.ndarray) -> np.ndarray:
    """The offset at `days`: each year's own, with a linear ramp across the turn of the year."""
    starts = YEAR * np.arange(len(offsets))
    plateaus = starts[:, None] + [OFFSET_RAMP / 2, YEAR - OFFSET_RAMP / 2]
    return np.interp(days, plateaus.ravel(), np.repeat(offsets, 2))


def patterns(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Real harmonics (pattern, latitude, longitude) whose squares sum to 1 at every point.

    Each degree from 1 to `ANOMALY_DEGREE` holds the same variance.
    """
    colatitude, azimuth = np.radians(90 - latitude)[:, None], np.radians(longitude)
    fields = []
    for degree in range(1, ANOMALY_DEGREE + 1):
        scale = np.sqrt(4 * np.pi / (2 * degree + 1) / ANOMALY_DEGREE)
        for order in range(degree + 1):
            y = scale * sph_harm_y(degree, order, colatitude, azimuth)
            fields += [np.sqrt(2) * y.real, np.sqrt(2) * y.imag] if order else [y.real]
    return np.stack(fields)


class VariedSst:
    """Smooth AR(1) anomalies plus a uniform offset that changes from year to year.

    The whole history is drawn at once from the seed, so a resumed run sees the same one. It
    covers `years` from day 0; earlier days, those of the spin-up, keep the values of day 0.
    """

    def __init__(self, latitude: np.ndarray, longitude: np.ndarray, years: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.offsets = yearly_offsets(years, rng)
        self._patterns = ANOMALY_DEVIATION * patterns(latitude, longitude)
        knots = int(366 * years / _KNOT_SPACING) + 2
        self._amplitudes = rng.standard_normal((knots, len(self._patterns)))
        memory = np.exp(-_KNOT_SPACING / ANOMALY_MEMORY)
        for k in range(1, knots):
            self._amplitudes[k] *= np.sqrt(1 - memory**2)
            self._amplitudes[k] += memory * self._amplitudes[k - 1]

    def __call__(self, days: np.ndarray) -> np.ndarray:
        """The departure (K) at `days` since the start, as (time, latitude, longitude)."""
        weight, knot = np.modf(np.maximum(days, 0) / _KNOT_SPACING)
        before, after = self._amplitudes[knot.astype(int)], self._amplitudes[knot.astype(int) + 1]
        anomaly = np.tensordot(before + weight[:, None] * (after - before), self._patterns, 1)
        return anomaly + ramped(self.offsets, days)[:, None, None]
