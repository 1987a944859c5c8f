"""Totals such as precipitation: which values add up to one step, and which must not be added."""

import numpy as np

from climop.data import variables
from climop.data.record import Record
from climop.data.times import format_duration, time_step
from climop.errors import ClimopError

_HOUR = np.timedelta64(3600, "s")


def offsets(period: np.timedelta64, step: np.timedelta64) -> np.ndarray:
    """Return the ends of the periods that make up the step ending at time zero."""
    return np.arange(1 - step // period, 1) * period


def find_period(
    record: Record, name: str, step: np.timedelta64 | None, stated: np.timedelta64 | None
) -> np.timedelta64 | None:
    """Return the period that each value of a total covers, if it divides `step`.

    The result is None for a variable that is no total, and where nothing is to be summed and
    nothing says.
    """
    times = record.times(name)
    if times is None or not variables.describe(name).accumulated:
        return None
    own = record.pieces[name][0].array.attrs.get(variables.PERIOD)
    period = stated if own is None else np.timedelta64(int(own), "s")
    if step is None:
        return period
    if period is None:
        if time_step(times) != _HOUR:
            raise ClimopError(
                f"{name} is a total, and its files neither hold every hour nor say what period a "
                "value covers. In ERA5 that is one hour: fetch all 24 a day. If these values are "
                "sums already, give their period, as in --accumulation 6h."
            )
        _refuse_running_total(record, name, times[:30])
        period = _HOUR
    if step % period:
        raise ClimopError(
            f"{name} holds totals over {format_duration(period)}, which do not add up to a step of "
            f"{format_duration(step)}. Make --step a multiple of that."
        )
    if step > period and not (np.diff(times) == period).any():
        raise ClimopError(
            f"Each value of {name} covers only {format_duration(period)}, and the values between "
            f"them are missing, so its {format_duration(step)} totals are unknown. Fetch them all, "
            "or leave it out with --variables."
        )
    return period


def _refuse_running_total(record: Record, name: str, times: np.ndarray) -> None:
    """Spot totals since the start of a forecast: they only grow, until they restart."""
    growth = np.diff(np.abs(np.nan_to_num(record.read(name, times)[0])), axis=0)
    growth = growth.reshape(len(growth), -1)
    rounding = 1e-3 * np.abs(growth).max()
    falls, rises = growth.min(axis=1) < -rounding, growth.max(axis=1) > rounding
    restarts = times[1:].astype("datetime64[h]").astype(int) % 6 == 1
    if falls.any() and restarts[falls].all() and rises.sum() > 2 * falls.sum() + 2:
        raise ClimopError(
            f"{name} grows through the day and restarts, as in ERA5-Land, so its values cannot be "
            "summed. Take their hourly differences first. If they are hourly totals after all, "
            "give --accumulation 1h."
        )
