"""Sunlight at the top of the atmosphere.

The sun's position follows the Astronomical Almanac's low-precision series, with the orbit
held at the present epoch so that the seasons keep their dates in runs of any length.
"""

import numpy as np
from numpy.typing import ArrayLike

SOLAR_CONSTANT = 1361.0  # W m-2
YEAR_DAYS = 365.2425
_J2000 = np.datetime64("2000-01-01T12:00:00")
_DAY = np.timedelta64(86400, "s")
# The sun's declination is taken as constant over this many days.
_LONGEST_PIECE = 1.0


def _days(time: ArrayLike) -> np.ndarray:
    return (np.asarray(time, dtype="datetime64[s]") - _J2000) / _DAY


def year_phase(time: ArrayLike) -> np.ndarray:
    """Return the fraction of the mean year since 1 January, in [0, 1)."""
    return (_days(time) + 0.5) / YEAR_DAYS % 1


def day_phase(time: ArrayLike) -> np.ndarray:
    """Return the fraction of the day since 00 UTC, in [0, 1)."""
    return (_days(time) + 0.5) % 1


def cycle_waves(phase: np.ndarray, harmonics: int) -> np.ndarray:
    """Return cos, sin, cos 2, sin 2, ... of fractions of a cycle, along a new last axis."""
    angle = 2 * np.pi * phase[..., None] * np.arange(1, harmonics + 1)
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1).reshape(*phase.shape, 2 * harmonics)


def _sun(days: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the declination, the equation of time (both in radians) and the flux (W m-2)."""
    turn = 2 * np.pi * days / YEAR_DAYS
    mean_longitude, anomaly = np.radians(280.460) + turn, np.radians(357.528) + turn
    longitude = mean_longitude + np.radians(1.915 * np.sin(anomaly) + 0.020 * np.sin(2 * anomaly))
    tilt = np.radians(23.439)
    ascension = np.arctan2(np.cos(tilt) * np.sin(longitude), np.cos(longitude))
    distance = 1.00014 - 0.01671 * np.cos(anomaly) - 0.00014 * np.cos(2 * anomaly)
    return (
        np.arcsin(np.sin(tilt) * np.sin(longitude)),
        (mean_longitude - ascension + np.pi) % (2 * np.pi) - np.pi,
        SOLAR_CONSTANT / distance**2,
    )


def insolation(
    time: ArrayLike, latitude: ArrayLike, longitude: ArrayLike, period: np.timedelta64
) -> np.ndarray:
    """Return the mean insolation over the `period` that ends at each time, in W m-2.

    The cosine of the zenith angle, a + b cos(h), is integrated exactly over the sunlit hour
    angles h. The result has shape (*time.shape, latitude, longitude); angles are in degrees.
    """
    phi = np.radians(np.asarray(latitude, dtype=float))[:, None]
    lam = np.radians(np.asarray(longitude, dtype=float))
    pieces = int(np.ceil(period / _DAY / _LONGEST_PIECE))
    length = period / _DAY / pieces
    ends = (_days(time)[..., None] - length * np.arange(pieces))[..., None, None]
    declination, equation_of_time, flux = _sun(ends - length / 2)
    a, b = np.sin(phi) * np.sin(declination), np.cos(phi) * np.cos(declination)
    sunset = np.arccos(np.clip(-a / b, -1, 1))
    sine_of_sunset = np.sin(sunset)

    def since_noon(days: np.ndarray) -> np.ndarray:
        turns, hour = np.divmod(2 * np.pi * days + equation_of_time + lam + np.pi, 2 * np.pi)
        hour -= np.pi
        sine = np.where(np.abs(hour) < sunset, np.sin(hour), np.sign(hour) * sine_of_sunset)
        return (
            a * np.clip(hour, -sunset, sunset)
            + b * sine
            + 2 * turns * (a * sunset + b * sine_of_sunset)
        )

    total = since_noon(ends % 1) - since_noon(ends % 1 - length)
    return np.maximum(flux * total / (2 * np.pi * length), 0).mean(axis=-3)
