"""Sudden warmings, splits and displacements, from daily series.

Dates are given for the north. In the south they come six months later.
"""

from collections.abc import Iterator

import numpy as np

DISPLACED_LATITUDE = 66.0
SPLIT_ASPECT_RATIO = 2.4
_PERSISTENCE, _SEPARATION = 7, 30  # days, of splits and displacements
_BETWEEN, _RECOVERY = 20, 10  # consecutive westerly days between warmings, and after one


def month_of_winter(days: np.ndarray, south: bool) -> np.ndarray:
    """Count months from November (0); March is 4, and October 11."""
    return (days.astype("M8[M]").astype(int) - (4 if south else 10)) % 12


def winter_of(days: np.ndarray, south: bool) -> np.ndarray:
    """Return the month in which each day's year of winter began: the last November."""
    return days.astype("M8[M]") - month_of_winter(days, south)


def _spells(days: np.ndarray, condition: np.ndarray) -> Iterator[tuple[int, int]]:
    """Yield the first and last index of each unbroken run in which the condition holds."""
    joined = np.append(False, condition[1:] & condition[:-1] & _adjacent(days))
    firsts, lasts = condition & ~joined, condition & ~np.append(joined[1:], False)
    return zip(np.flatnonzero(firsts), np.flatnonzero(lasts), strict=True)


def _adjacent(days: np.ndarray) -> np.ndarray:
    """Tell whether each day is followed by the next. Model calendars may lack 29 February."""
    step = np.diff(days).astype(int)
    return (step == 1) | ((step == 2) & np.strings.endswith((days[:-1] + 1).astype(str), "02-29"))


def warmings(days: np.ndarray, wind: np.ndarray, south: bool) -> list[tuple[int, bool]]:
    """Find the reversals of the daily zonal wind that pass the rules of Charlton and Polvani.

    The wind turns easterly in November to March, after 20 consecutive westerly days since the
    last event, and is westerly again for 10 consecutive days before the end of April.

    Returns
    -------
    list
        The index of each central date, and whether the event is certain. It is not if the
        record breaks off before it shows whether the warming was the final one.
    """
    westerlies = np.array(list(_spells(days, wind >= 0)), int).reshape(-1, 2)
    begin, length = westerlies[:, 0], westerlies[:, 1] - westerlies[:, 0] + 1
    turns = np.flatnonzero((wind[1:] < 0) & (wind[:-1] >= 0) & _adjacent(days)) + 1
    winter, found = winter_of(days, south), []
    last = None
    for turn in turns[month_of_winter(days[turns], south) <= 4]:
        between = (begin > (last or 0)) & (begin < turn) & (length >= _BETWEEN)
        if last is not None and winter[last] == winter[turn] and not between.any():
            continue
        last, may = turn, (winter[turn] + 6).astype("M8[D]")
        if ((begin > turn) & (length >= _RECOVERY) & (days[begin] + _RECOVERY <= may)).any():
            found.append((int(turn), True))
            continue
        final = np.searchsorted(days, may) - 1
        trailing = begin[(begin > turn) & (begin <= final) & (begin + length > final)]
        earliest = days[trailing[0]] if trailing.size else days[final] + 1
        if earliest + _RECOVERY <= may:
            found.append((int(turn), False))
    return found


def distortions(
    days: np.ndarray, latitude: np.ndarray, aspect_ratio: np.ndarray, south: bool
) -> list[tuple[int, str]]:
    """Find the onsets of splits and displacements, by the rules of Seviour et al. (2013).

    The aspect ratio exceeds 2.4, or the centroid lies equatorward of 66°, for seven days that
    begin in November to March. Of two events within 30 days, the earlier stands.
    """
    conditions = {
        "split": aspect_ratio > SPLIT_ASPECT_RATIO,
        "displacement": np.abs(latitude) < DISPLACED_LATITUDE,
    }
    in_season = month_of_winter(days, south) <= 4
    onsets = [
        (int(first), kind)
        for kind, condition in conditions.items()
        for first, last in _spells(days, condition)
        if last - first + 1 >= _PERSISTENCE and in_season[first]
    ]
    found: list[tuple[int, str]] = []
    for first, kind in sorted(onsets, key=lambda onset: onset[0]):
        if not found or days[first] >= days[found[-1][0]] + _SEPARATION:
            found.append((first, kind))
    return found
