"""Dates and durations at second resolution, as users type them and as CF files encode them."""

import datetime
import re

import numpy as np

from climop.errors import ClimopError

TIME_DTYPE = np.dtype("datetime64[s]")
Time = str | np.datetime64 | datetime.date
Duration = str | np.timedelta64 | datetime.timedelta

_MONTHS = "january february march april may june july august september october november december"
_SECONDS = {
    **dict.fromkeys(("w", "week", "weeks"), 604800),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
}
_CLOCK = (
    r"(?:(?:t|_|,? +)(?P<hour>\d\d?)(?::?(?P<minute>\d\d)(?::?(?P<second>\d\d)(?:\.0+)?)?)?"
    r" *(?P<half>am|pm)? *(?:z|utc|gmt|h|(?P<zone>[+-]\d\d(?::?\d\d)?))?)?"
)
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_DATES = (
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)" + _CLOCK.replace("(?:t|_|,? +)", "[t_ ]?"),
    r"(?P<year>\d{4,5})(?:[-/.](?P<month>\d\d?|[a-z]{3,})(?:[-/.]" + _DAY + _CLOCK + ")?)?",
    _DAY + r"[-/. ]*(?P<month>[a-z]{3,})[-/., ]*(?P<year>\d{4})" + _CLOCK,
    r"(?P<month>[a-z]{3,})[-. ]+(?:" + _DAY + r",? +)?(?P<year>\d{4})" + _CLOCK,
    r"(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.](?P<year>\d{4})(?P<either>)" + _CLOCK,
)


def parse_time(text: Time, end: bool = False) -> np.datetime64:
    """Read a time, in UTC unless it names an offset.

    Parameters
    ----------
    text
        Such as ``2026-02-01T06``, ``2026020106``, ``1 Feb 2026 06:00``, ``2026-02`` or ``2026``.
        ``01/02/2026`` is refused, since it could be either of two days.
    end
        Take a bare year, month or date for its last second instead of its first.
    """
    if isinstance(text, np.datetime64) and not np.isnat(text):
        return text.astype(TIME_DTYPE)
    spelled = str(text).strip().lower()
    match = next(filter(None, (re.fullmatch(form, spelled) for form in _DATES)), None)
    try:
        if match is None:
            raise ValueError
        return _instant(match.groupdict(), end)
    except ClimopError as error:
        raise ClimopError(f"'{text}' {error}") from None
    except ValueError:
        raise ClimopError(
            f"'{text}' is not a time. Write it as 2026-02-01 or 2026-02-01T06:00."
        ) from None


def _instant(parts: dict[str, str | None], end: bool) -> np.datetime64:
    month, day = parts["month"], parts["day"]
    if month and month.isalpha():
        month = str([name.startswith(month) for name in _MONTHS.split()].index(True) + 1)
    if "either" in parts and month and day:
        if int(month) != int(day) and max(int(month), int(day)) <= 12:
            raise ClimopError("could be day first or month first. Write it as year-month-day.")
        month, day = sorted((month, day), key=int)
    date = np.datetime64("-".join(part.zfill(2) for part in (parts["year"], month, day) if part))
    if parts["hour"] is None:
        return (date + 1).astype(TIME_DTYPE) - 1 if end else date.astype(TIME_DTYPE)
    hour, minute, second = (int(parts[key] or 0) for key in ("hour", "minute", "second"))
    if hour > (12 if parts["half"] else 23) or minute > 59 or second > 59:
        raise ValueError
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    if zone := (parts["zone"] or "").replace(":", ""):
        minute -= int(zone[0] + "1") * (60 * int(zone[1:3]) + int(zone[3:] or 0))
    return date.astype(TIME_DTYPE) + (3600 * hour + 60 * minute + second)


def parse_duration(text: Duration) -> np.timedelta64:
    """Read a positive duration such as ``6h``, ``1d``, ``90 min`` or ``1d12h``."""
    if isinstance(text, np.timedelta64 | datetime.timedelta):
        total = float(np.timedelta64(text) / np.timedelta64(1, "s"))
    else:
        term = r"(\d+(?:\.\d+)?)[ -]*([a-z]+) *"
        spelled = str(text).strip().lower()
        terms = re.findall(term, spelled) if re.fullmatch(f"(?:{term})+", spelled) else []
        total = sum(float(count) * _SECONDS.get(unit, np.nan) for count, unit in terms)
    if not 1 <= total < 1e13:
        raise ClimopError(f"'{text}' is not a positive duration. Write it as 6h, 1d or 30min.")
    return np.timedelta64(round(total), "s")


def format_time(time: np.datetime64) -> str:
    """Spell a time as ``2026-02-01T06:00``, with its seconds if it has any."""
    return str(time.astype(TIME_DTYPE)).removesuffix(":00")


def format_duration(duration: np.timedelta64) -> str:
    """Spell a duration in the largest unit that divides it, such as ``6h``."""
    total = seconds(duration)
    unit = next(unit for unit in ("d", "h", "min", "s") if total % _SECONDS[unit] == 0)
    return f"{total // _SECONDS[unit]}{unit}"


def seconds(duration: np.timedelta64) -> int:
    """Return the whole seconds in a duration."""
    return int(duration // np.timedelta64(1, "s"))


def time_step(times: np.ndarray) -> np.timedelta64 | None:
    """Return the spacing of ascending times that may have gaps.

    The result is None for a single time, and for times on no regular axis, such as months.
    """
    spacings = np.diff(times.astype(TIME_DTYPE)).astype(np.int64)
    if spacings.size == 0 or (spacings % spacings.min()).any():
        return None
    return np.timedelta64(int(spacings.min()), "s")


def format_spans(times: np.ndarray, chosen: np.ndarray, limit: int = 5) -> list[str]:
    """Spell the first `limit` runs of `times` in which the mask `chosen` is true."""
    runs = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)
    spans = [
        " to ".join(dict.fromkeys(map(format_time, times[[first, stop - 1]])))
        for first, stop in runs[:limit]
    ]
    return spans + [f"and {len(runs) - limit} more"] * (len(runs) > limit)


def decode_durations(values: np.ndarray, units: str) -> np.ndarray:
    """Turn counts of `units` (``hours``, ``days``) into ``timedelta64[s]``."""
    scale = {**_SECONDS, "milliseconds": 1e-3, "microseconds": 1e-6, "nanoseconds": 1e-9}
    if units.lower() not in scale:
        raise ClimopError(f"Times are counted in '{units}'. Use days, hours, minutes or seconds.")
    return np.rint(values.astype(np.float64) * scale[units.lower()]).astype("timedelta64[s]")


def decode_times(values: np.ndarray, units: str = "", calendar: str = "standard") -> np.ndarray:
    """Turn CF times, encoded or not, into ``datetime64[s]``.

    Dates of a model calendar keep their names, so a 365-day calendar has a gap on 29 February.
    """
    if values.dtype.kind == "M" or values.size == 0:
        return (values + np.timedelta64(500, "ms")).astype(TIME_DTYPE)
    import cftime

    try:
        if values.dtype.kind == "O":
            dates = [date.isoformat() for date in values.flat]
            return np.array(dates, "datetime64[ms]").astype(TIME_DTYPE).reshape(values.shape)
        if calendar.lower() not in ("standard", "gregorian", "proleptic_gregorian"):
            return decode_times(np.asarray(cftime.num2date(values, units, calendar)))
        unit, _, origin = units.partition(" since ")
        elapsed = decode_durations(values, unit.strip())
        # Through cftime, since an origin before 1582 (NCEP's year 1) is a Julian date.
        first = cftime.num2date(seconds(elapsed.flat[0]), f"seconds since {origin}", calendar)
        return np.datetime64(first.isoformat(), "s") + (elapsed - elapsed.flat[0])
    except (ValueError, OverflowError) as error:
        raise ClimopError(
            f"Its times (units '{units}', calendar '{calendar}') are not Gregorian dates: {error}. "
            "Give them CF units, or convert them with xarray's convert_calendar."
        ) from error
