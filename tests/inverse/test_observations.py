import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import climop
from climop.sphere.points import bilinear

CLEAN = """time,latitude,longitude,variable,level,value,error
2026-02-13T06:00,45.5,350,t,850,271.25,0.5
2026-02-13T12:00,-30,20.25,msl,,101325,100
"""


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "o.csv").write_bytes(text.encode(encoding))
    return climop.read_observations(tmp_path / "o.csv").reset_index(drop=True)


def test_a_clean_table(tmp_path):
    table = read(tmp_path, CLEAN)
    assert table.iloc[0].tolist() == [pd.Timestamp("2026-02-13T06"), 45.5, 350, "t850", 271.25, 0.5]
    assert table.iloc[1, 3:].tolist() == ["msl", 101325, 100]
    pd.testing.assert_frame_equal(climop.read_observations(table), table, check_dtype=False)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",,", ",NA,").replace(",", "   "),
        CLEAN.upper().replace("\n", "\r\n"),
        "\ufeffStation reports, February\n\n" + CLEAN.replace("\n", "\n,,,,,,\n\n"),
        CLEAN.replace("350", "-10").replace("101325", '"101,325.0"'),
        CLEAN.replace("longitude", "Longitude (°W)")
        .replace("350", "10")
        .replace("20.25", "339.75"),
        CLEAN.replace("time", "Date,Time (UTC)").replace("T0", ",0").replace("T1", ",1"),
        CLEAN.replace("time", "date,hour").replace("T06:00", ",6").replace("T12:00", ",12"),
        "By latitude and longitude\n# " + CLEAN.splitlines()[0] + "\n" + CLEAN,
        CLEAN.replace("350", "10°W").replace("-30", "30 S"),
        CLEAN.replace("2026-02-13T", "13/02/2026 "),
        CLEAN.replace("2026-02-13T06:00", '"Feb 13, 2026 7:00 AM +01:00"'),
        CLEAN.replace("t,850", "T850,").replace("msl", "MSLP"),
        CLEAN.replace("latitude,longitude", "Lat, Lon")
        .replace("level", "Level (Pa)")
        .replace("850", "85000"),
        CLEAN + CLEAN.splitlines()[0] + "\n2026-02-13,0,0,msl,,,1\nSource: a model\n",
        CLEAN.replace("error", "error,units")
        .replace("271.25,0.5", "-1.9,0.5,degC")
        .replace("101325,100", "1013.25,1,hPa"),
    ],
)
def test_a_table_as_people_save_it_reads_the_same(tmp_path, text):
    pd.testing.assert_frame_equal(read(tmp_path, text), read(tmp_path, CLEAN), check_dtype=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("2026-02-13T", "01/02/2026 "), "line 2.*day first or month first"),
        (CLEAN.replace("101325", '"101,325"'), "line 3.*'101,325'"),
        ("Title\n" + CLEAN.replace("-30", "-130"), "line 4.*latitude"),
        (CLEAN.replace(",0.5", ",0"), "positive"),
        (CLEAN.replace("850", ""), "needs a level"),
        (CLEAN.replace("t,850", "t500,850"), "does not fit"),
        (CLEAN.replace("error", "remark"), "no column 'error'"),
        (CLEAN.replace("level", "Lat"), "two columns"),
        (CLEAN.replace(",100\n", ",100,7\n"), "Expected 7 fields"),
        (CLEAN.splitlines()[0], "no observations"),
        (CLEAN.replace("time", "Time (CET)"), "in UTC"),
        ("", "no header"),
    ],
)
def test_an_ambiguous_or_broken_table_names_the_cause(tmp_path, text, message):
    with pytest.raises(climop.ClimopError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("dates", [("13/02/2026", "03/02/2026"), ("2/13/2026", "2/3/2026")])
def test_one_date_settles_the_order_of_the_others(tmp_path, dates):
    text = CLEAN.replace("2026-02-13T06", f"{dates[0]} 06").replace("2026-02-13T", f"{dates[1]} ")
    assert read(tmp_path, text).time[1] == pd.Timestamp("2026-02-03T12")


@given(st.floats(-60, 80), st.floats(-360, 360))
def test_interpolation_is_exact_for_a_plane_and_wraps_around(latitude, longitude):
    rows, columns = np.array([80.0, 50, 0, -60]), np.arange(10, 370, 30)
    cells, weights = bilinear(rows, columns, [latitude], [longitude])
    field = 2 * rows[:, None] + np.abs(columns - 190)
    wanted = 2 * latitude + abs((longitude - 10) % 360 - 180)
    assert (field.ravel()[cells] * weights).sum() == pytest.approx(wanted, abs=1e-6)
    assert np.isnan(bilinear(rows, columns[:3], [latitude], [100])[1]).all()
