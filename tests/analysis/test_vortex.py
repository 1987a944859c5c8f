import json

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import climop
from climop.analysis.vortex import event_table, polar_vortex
from climop.analysis.vortex.events import distortions, warmings
from climop.cli import main
from climop.errors import ClimopError

LATITUDE, LONGITUDE = np.linspace(90, -90, 121), np.arange(0, 360, 1.5)
DAYS = np.arange("2000-10-01", "2001-06-01", dtype="M8[D]")


def ellipse(latitude, longitude, ratio, orientation):
    """Heights with a paraboloid bowl, elliptical in the stereographic plane of its hemisphere."""

    def plane(lat, lon):
        return np.tan(np.radians(np.minimum(90 - lat, 120)) / 2) * np.exp(1j * np.radians(lon))

    offset = plane(np.sign(latitude) * LATITUDE[:, None], LONGITUDE) - plane(
        abs(latitude), longitude
    )
    offset *= np.exp(-1j * np.radians(orientation))
    bowl = np.maximum(1 - (offset.real**2 / ratio + offset.imag**2 * ratio) / 0.2**2, 0)
    z = xr.DataArray(
        9.80665 * (31000 - 2000 * bowl), {"latitude": LATITUDE, "longitude": LONGITUDE}
    )
    return z.expand_dims(time=DAYS[100:101], level=[10]).to_dataset(name="z")


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("latitude", "longitude", "ratio", "orientation"),
    [(75, 40, 1.6, 20), (68, 130, 2.0, 70), (80, 215, 2.8, 115), (62, 310, 1.3, 160)],
)
def test_moments_recover_ellipses_in_every_quadrant(sign, latitude, longitude, ratio, orientation):
    result = polar_vortex(ellipse(sign * latitude, longitude, ratio, orientation))
    found = result.sel(hemisphere="north" if sign > 0 else "south").squeeze("time")
    assert found["centroid_latitude"] == pytest.approx(sign * latitude, abs=0.05)
    assert found["centroid_longitude"] == pytest.approx(longitude, abs=0.1)
    assert found["aspect_ratio"] == pytest.approx(ratio, rel=0.005)
    assert found["orientation"] == pytest.approx(orientation, abs=0.3)
    # A paraboloid's kurtosis is 9/8 of that of a uniform ellipse.
    uniform = 2 / 3 * (3 * ratio**4 + 2 * ratio**2 + 3) / (ratio**2 + 1) ** 2
    assert found["kurtosis"] == pytest.approx(uniform / 8, abs=0.005)


def spells(inside, outside, *periods):
    values = np.full(DAYS.size, float(outside))
    for period in periods:
        first, last = (np.datetime64(f"{2000 if d >= '10' else 2001}-{d}") for d in period.split())
        values[(first <= DAYS) & (last >= DAYS)] = inside
    return values


WINTERS = {
    "quiet": ([], []),
    "one event": (["01-10 01-14"], ["01-10"]),
    "19 westerly days between": (["01-01 01-10", "01-30 02-02"], ["01-01"]),
    "20 westerly days between": (["01-01 01-10", "01-31 02-02"], ["01-01", "01-31"]),
    "westerly days not consecutive": (["01-01 01-02", "01-15 01-15", "02-01 02-02"], ["01-01"]),
    "final warming": (["03-10 05-31"], []),
    "9 days of recovery": (["03-10 03-31", "04-10 05-31"], []),
    "10 days of recovery": (["03-10 03-31", "04-11 05-31"], ["03-10"]),
    "recovery too late": (["03-10 04-22"], []),
    "event, then final warming": (["12-05 12-09", "03-20 05-31"], ["12-05"]),
    "October and April": (["10-28 11-03", "04-01 04-03"], []),
    "first and last day": (["11-01 11-03", "03-31 04-03"], ["11-01", "03-31"]),
}


@pytest.mark.parametrize(("easterly", "expected"), WINTERS.values(), ids=WINTERS)
def test_warming_rules(easterly, expected):
    found = warmings(DAYS, spells(-3, 20, *easterly), south=False)
    assert [(str(DAYS[index])[5:], sure) for index, sure in found] == [(d, True) for d in expected]


def test_a_near_miss_is_no_warming_and_a_cut_record_leaves_it_undecided():
    assert warmings(DAYS, spells(0.1, 20, "01-10 01-20"), south=False) == []
    wind = spells(-3, 20, "01-10 01-14")
    assert warmings(DAYS[:110], wind[:110], south=False) == [(101, False)]
    gap = np.r_[:90, 103:200]
    assert warmings(DAYS[gap], wind[gap], south=False) == []


def test_the_southern_season_is_six_months_later():
    wind = spells(-3, 20, "01-10 01-14")
    assert warmings(DAYS, wind, south=True) == []
    assert warmings(DAYS + 182, wind, south=True) == [(101, True)]


@given(st.lists(st.integers(1, 30), min_size=30, max_size=30))
def test_any_warmings_obey_the_rules(lengths):
    wind = np.resize(np.repeat(np.resize([5.0, -5.0], 30), lengths), DAYS.size)
    signs = "".join(
        "w" if value > 0 else "e"
        for value in wind[: np.argmax(np.datetime64("2001-05-01") == DAYS)]
    )
    expected, last = [], None
    for day in range(31, 182):
        if signs[day - 1 : day + 1] == "we" and (last is None or "w" * 20 in signs[last:day]):
            last = day
            expected += [(day, True)] * ("w" * 10 in signs[day:])
    assert warmings(DAYS, wind, south=False) == expected


def test_distortions_last_a_week_and_keep_30_days_apart():
    latitude = spells(60, 80, "11-05 11-10", "12-01 12-07", "02-10 02-20")
    ratio = spells(3, 1.5, "12-20 12-30", "02-01 02-08", "04-02 04-20")
    found = [(str(DAYS[i])[5:], kind) for i, kind in distortions(DAYS, latitude, ratio, False)]
    assert found == [("12-01", "displacement"), ("02-01", "split")]


def jets(wind, level=10):
    """A coarse record (time, member) whose jet at 60°N has this speed, with balanced heights."""
    latitude = np.linspace(90, -90, 37)
    phi = np.radians(latitude)[:, None] + np.zeros(36)
    jet = np.exp(-(((np.degrees(phi) - 60) / 10) ** 2))
    slope = 2 * 7.292e-5 * np.sin(phi) * jet * 6.371e6 * np.radians(5)
    u = wind[:, :, None, None, None] * jet
    z = 3e5 - wind[:, :, None, None, None] * (np.cumsum(slope[::-1], axis=0)[::-1] - slope / 2)
    dims = ("time", "member", "level", "latitude", "longitude")
    coords = (DAYS[: len(wind)], np.arange(wind.shape[1]), [level], latitude, np.arange(36) * 10.0)
    return xr.Dataset(
        {"u": (dims, u), "v": (dims, 0 * u), "z": (dims, z)}, dict(zip(dims, coords, strict=True))
    )


@pytest.fixture(scope="module")
def ensemble():
    easterly = (["01-10 01-14"], [], ["02-01 02-03"], [])
    return jets(np.stack([spells(-5, 40, *periods) for periods in easterly], axis=1)[:160])


def test_probabilities_count_members(ensemble):
    result = polar_vortex(ensemble)
    assert event_table(result)[["member", "kind"]].values.tolist() == [
        [0, "major warming"],
        [2, "major warming"],
    ]
    north = result.sel(hemisphere="north", time=["2001-01-09", "2001-01-12", "2001-02-20"])
    np.testing.assert_array_equal(north["reversal_probability"], [0, 0.25, 0.5])
    np.testing.assert_array_equal(north["easterly_probability"], [0, 0.25, 0])


def test_indices_and_edge_follow_the_jet(ensemble):
    one = ensemble.isel(member=0)
    lifted = polar_vortex(one.assign(z=one["z"] + 100 * one["time"].dt.dayofyear))
    north = polar_vortex(one).sel(hemisphere="north")
    np.testing.assert_allclose(lifted["annular_mode"][:, 0], north["annular_mode"], atol=1e-6)
    assert xr.corr(north["annular_mode"], north["zonal_wind"]) > 0.999
    assert xr.corr(north["polar_cap_index"], north["zonal_wind"]) < -0.999
    assert north["edge_latitude"][0] == pytest.approx(60, abs=2.5)
    assert north["edge_latitude"].sel(time="2001-01-12").isnull()


def test_another_level_is_named_and_gives_no_major_warming(ensemble):
    result = polar_vortex(ensemble.isel(member=0).assign_coords(level=[50])[["u"]])
    assert result.attrs["level_hPa"] == 50
    assert "highest level, 50 hPa" in result.attrs["notes"]
    assert result["event_kind"].values.tolist() == ["wind reversal"]


def test_the_2005_vortex_has_the_reference_wind(real_data, tmp_path, capsys):
    out = tmp_path / "vortex.nc"
    with pytest.raises(SystemExit, match="0"):
        main(["vortex", str(real_data / "stratosphere"), "--out", str(out), "--json"])
    assert json.loads(capsys.readouterr().out)["means"]["zonal_wind"][0] == pytest.approx(
        60.754, abs=1e-3
    )
    north, south = (xr.load_dataset(out).sel(hemisphere=name) for name in ("north", "south"))
    assert north["centroid_latitude"] > 80
    assert south["zonal_wind"] < 0
    assert south["centroid_latitude"].isnull()


def test_heights_from_the_wind_give_the_moments_of_the_true_heights(real_data):
    state = climop.open_dataset(real_data / "snapshots" / "era5_37levels_19590102_64x32.nc")
    true, balanced = (
        polar_vortex(state[names]).sel(hemisphere="north") for names in (["z"], ["u", "v"])
    )
    assert balanced["centroid_latitude"].item() == pytest.approx(
        true["centroid_latitude"].item(), abs=1.5
    )
    assert balanced["aspect_ratio"].item() == pytest.approx(true["aspect_ratio"].item(), rel=0.08)


def test_unusable_data_is_refused(ensemble):
    with pytest.raises(ClimopError, match="no u or z at 30 hPa"):
        polar_vortex(ensemble, level=30)
    with pytest.raises(ClimopError, match="circle a pole"):
        polar_vortex(ensemble.isel(longitude=slice(10)))
    with pytest.raises(ClimopError, match="needs the wind u or the geopotential z"):
        polar_vortex(ensemble[["v"]])
