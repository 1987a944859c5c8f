"""What an emulator is told of the time and the place."""

import numpy as np

from climop.emulator.spec import Spec
from climop.sphere.insolation import cycle_waves, day_phase, insolation, year_phase

DAY = np.timedelta64(86400, "s")
# The time of data that has none.
NO_TIME = np.datetime64(0, "s")
# Annual harmonics in the climatology of the outputs, and in that of the forcing, where the
# edge of the sea ice needs more.
HARMONICS, FORCING_HARMONICS = 2, 6
_TYPICAL_SUN, _SUN_SCALE = 340.0, 200.0  # W m-2


def season_basis(times: np.ndarray, harmonics: int) -> np.ndarray:
    """Return 1, cos, sin, cos 2, sin 2, ... of the time of year, with shape (time, term)."""
    waves = cycle_waves(year_phase(times), harmonics)
    return np.concatenate([np.ones((len(waves), 1)), waves], axis=1, dtype=np.float32)


def hold_date(times: np.ndarray, date: np.datetime64 | None) -> np.ndarray:
    """Move times to a perpetual date, if there is one, keeping their hour."""
    if date is None:
        return times
    return date.astype("datetime64[D]") + (times - times.astype("datetime64[D]"))


def _diurnal(spec: Spec) -> bool:
    return spec.step.climate and spec.step.diurnal and bool(spec.time_step < DAY)


def clock_names(spec: Spec) -> list[str]:
    """Name the channels of `clock_channels`."""
    hours = ["insolation", "cos hour", "sin hour", "cos 2 hour", "sin 2 hour"]
    sun = ["daily insolation", *hours * _diurnal(spec)] * spec.step.climate
    return [] if spec.plane else ["sin latitude", "cos latitude", *sun]


def hour_basis(times: np.ndarray) -> np.ndarray:
    """Return the cosines and sines (time, 4) of the time of day, and of twice it."""
    angle = 2 * np.pi * day_phase(times)[:, None] * [1, 2]
    return np.concatenate([np.cos(angle), np.sin(angle)], axis=1, dtype=np.float32)


def clock_channels(spec: Spec, times: np.ndarray) -> np.ndarray:
    """Return inputs of order one (time, channel, latitude, longitude) for steps that end then."""
    latitude, longitude = np.array(spec.latitude), np.array(spec.longitude)
    phi = np.radians(latitude)[:, None]
    channels = [] if spec.plane else [1.5 * np.sin(phi), 3 * np.cos(phi) - 2]
    if spec.step.climate:
        daily = insolation(times, latitude, [0.0], max(spec.time_step, DAY))
        channels.append((daily - _TYPICAL_SUN) / _SUN_SCALE)
    if _diurnal(spec):
        sun = insolation(times, latitude, longitude, spec.time_step)
        hour = 2 * np.pi * day_phase(times)[:, None, None] + np.radians(longitude)
        channels.append((sun - daily) / (2 * _SUN_SCALE))
        channels += [np.cos(phi) * wave(n * hour) for n in (1, 2) for wave in (np.cos, np.sin)]
    result = np.empty((len(times), len(channels), *spec.domain.shape), np.float32)
    for index, channel in enumerate(channels):
        result[:, index] = channel
    return result
