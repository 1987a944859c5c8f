import datetime

import numpy as np
import pytest

from climop.data.times import decode_times, format_spans, parse_duration, parse_time
from climop.errors import ClimopError

from .samples import hours


@pytest.mark.parametrize(
    "text",
    [
        *("2026-02-13T18", "2026-02-13 18:00", " 2026-02-13T18:00:00.000Z ", "2026/2/13 18:00 UTC"),
        *("2026021318", "20260213T1800", "2026-02-13T20:00+02:00", "2026-02-13 12:30-0530"),
        *("13 Feb 2026 18:00", "February 13th, 2026 6pm", "13.02.2026 18:00", "02/13/2026 6:00 PM"),
        datetime.datetime(2026, 2, 13, 18),
        np.datetime64("2026-02-13T18", "ns"),
    ],
)
def test_spellings_of_one_time(text):
    time = parse_time(text, end=True)
    assert time == np.datetime64("2026-02-13T18") and time.dtype == "datetime64[s]"


@pytest.mark.parametrize(
    "text, first, last",
    [
        ("3026", "3026-01-01", "3026-12-31"),
        ("2024-02", "2024-02-01", "2024-02-29"),
        ("Feb 2026", "2026-02-01", "2026-02-28"),
        ("20260213", "2026-02-13", "2026-02-13"),
    ],
)
def test_bare_period_has_a_first_and_a_last_second(text, first, last):
    assert parse_time(text) == np.datetime64(first)
    assert parse_time(text, end=True) == np.datetime64(f"{last}T23:59:59")


@pytest.mark.parametrize(
    "text", ["01/02/2026", "2026-02-30", "2026-02-01T25", "26-02-01", "", "now"]
)
def test_ambiguous_or_impossible_time_is_refused(text):
    with pytest.raises(ClimopError, match="Write it as"):
        parse_time(text)


def test_durations():
    spelled = ["6h", "6 Hours", "360min", "0.25d", "5h60min", datetime.timedelta(hours=6)]
    assert {parse_duration(text) for text in spelled} == {np.timedelta64(21600, "s")}
    for text in ("6", "0h", "-6h", "1m", "1 month", "9" * 30 + "d"):
        with pytest.raises(ClimopError):
            parse_duration(text)


@pytest.mark.parametrize(
    "value, units, calendar, expected",
    [
        (17067072, "hours since 1-1-1 00:00:0.0", "standard", "1948-01-01"),
        (365 * 1000 + 59, "days since 2000-01-01", "noleap", "3000-03-01"),
        (np.float32(25255.25), "days since 1950-01-01", "gregorian", "2019-02-23T06"),
    ],
)
def test_cf_times(value, units, calendar, expected):
    assert decode_times(np.array([value]), units, calendar)[0] == np.datetime64(expected)


def test_thirtieth_of_february_is_refused():
    with pytest.raises(ClimopError, match="convert_calendar"):
        decode_times(np.arange(60), "days since 2000-01-01", "360_day")


def test_spans():
    chosen = np.array([1, 0, 1, 1, 0, 1], bool)
    expected = ["2020-01-01T00:00", "2020-01-01T12:00 to 2020-01-01T18:00", "and 1 more"]
    assert format_spans(hours("2020", 6), chosen, limit=2) == expected
