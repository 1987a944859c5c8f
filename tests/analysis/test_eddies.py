import networkx
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from climop.analysis.eddies import find_eddies, matched, node_table
from climop.analysis.eddies.high_pass import high_pass
from climop.analysis.flow.mesh import ROTATION, Mesh
from climop.analysis.flow.points import unit_vectors
from climop.cli import main
from climop.errors import ClimopError
from climop.sphere import EARTH_RADIUS

BOX = Mesh(np.arange(42, 28, -0.125), np.arange(-9, 11, 0.125))
BAND = Mesh(np.arange(-35.125, -55, -0.25), np.arange(0.125, 360, 0.25))


def sea(mesh, *frames):
    """Daily maps of Gaussian eddies, each (latitude, longitude, height in m, sigma in km)."""
    cells, height = (
        unit_vectors(mesh.latitude[:, None], mesh.longitude),
        np.zeros((len(frames), *mesh.shape)),
    )
    for index, eddies in enumerate(frames):
        for latitude, longitude, amplitude, sigma in eddies:
            distance = (
                np.linalg.norm(cells - unit_vectors(latitude, longitude), axis=-1) * EARTH_RADIUS
            )
            height[index] += amplitude * np.exp(-((distance / sigma / 1e3) ** 2) / 2)
    days = np.datetime64("2005-04-01", "s") + 86400 * np.arange(len(frames))
    coords = {"time": days, "latitude": mesh.latitude, "longitude": mesh.longitude}
    return xr.DataArray(height, coords).to_dataset(name="adt")


def strong(result):
    return node_table(result).query("amplitude_m > 0.05")


@settings(max_examples=10)
@given(st.floats(33, 37), st.floats(-3, 5), st.sampled_from([0.2, -0.15]), st.floats(35, 60))
def test_a_gaussian_has_its_centre_radius_and_speed(latitude, longitude, amplitude, sigma):
    table = node_table(
        find_eddies(sea(BOX, [(latitude, longitude, amplitude, sigma)]), wavelength=0)
    )
    (eddy,) = table.itertuples()
    assert eddy.polarity == ("anticyclonic" if amplitude > 0 else "cyclonic")
    assert (eddy.latitude, eddy.longitude) == pytest.approx((latitude, longitude), abs=0.01)
    assert eddy.amplitude_m == pytest.approx(abs(amplitude), rel=0.06)
    peak = 9.80665 * abs(amplitude) / (2 * ROTATION * np.sin(np.radians(latitude)) * sigma * 1e3)
    assert eddy.speed_m_s == pytest.approx(peak * np.exp(-0.5), rel=0.04)


def test_the_outer_contour_passes_through_the_saddle():
    data = sea(BOX, [(35, 0, 0.2, 50)])
    data["adt"] = np.maximum(data["adt"], 0.05)
    (eddy,) = node_table(find_eddies(data, wavelength=0)).itertuples()
    assert eddy.amplitude_m == pytest.approx(0.15, abs=1e-6)
    assert eddy.radius_km == pytest.approx(50 * np.sqrt(2 * np.log(4)), rel=0.1)


def test_a_ridge_and_a_high_against_the_coast_are_no_eddies():
    data = sea(BOX, [(38, 5, 0.2, 50)])
    ridge = np.exp(-((data["latitude"] - 32) ** 2) / 0.3 - data["longitude"] ** 2 / 16)
    data["adt"] = (data["adt"] + 0.2 * ridge).where(
        (data["latitude"] <= 38) | (data["longitude"] < 3)
    )
    assert find_eddies(data, wavelength=0).sizes["node"] == 0


@pytest.mark.parametrize("method", ["contours", "okubo-weiss"])
def test_no_eddy_is_doubled_or_lost_at_a_seam(method):
    eddies = [
        (-40, 0.0, 0.3, 70),
        (-45, 180.0, 0.3, 70),
        (-49, 359.6, -0.3, 70),
        (-41, 179.9, -0.3, 70),
    ]
    table = strong(find_eddies(sea(BAND, eddies), method=method)).sort_values("latitude")
    assert table["polarity"].tolist() == ["cyclonic", "anticyclonic", "cyclonic", "anticyclonic"]
    error = (table["longitude"] - [359.6, 180, 179.9, 0] + 180) % 360 - 180
    np.testing.assert_allclose(error, 0, atol=0.07)
    np.testing.assert_allclose(table["latitude"], [-49, -45, -41, -40], atol=0.07)


def test_currents_alone_give_the_same_eddies():
    data = sea(BOX, [(37, -3, 0.2, 50), (33, 4, -0.25, 60)])
    data["adt"][:, 40:60, 70:80] = np.nan
    u, v = BOX.geostrophic(data["adt"].values)
    currents = xr.Dataset({"uo": (data["adt"].dims, u), "vo": (data["adt"].dims, v)}, data.coords)
    columns = ["longitude", "latitude", "amplitude_m", "speed_m_s"]
    np.testing.assert_allclose(
        *(strong(find_eddies(each))[columns] for each in (currents, data)), rtol=0.05
    )


@pytest.mark.parametrize("direction", [0, 40, 90])
@pytest.mark.parametrize(("wavelength", "kept"), [(250, 1), (500, 0.5), (1500, 0)])
def test_the_filter_is_isotropic(direction, wavelength, kept):
    mesh = Mesh(np.arange(45, 5, -0.25), np.arange(-25, 25, 0.25))
    x, y = np.radians(mesh.longitude) * np.cos(mesh.phi), mesh.phi
    along = x * np.cos(np.radians(direction)) + y * np.sin(np.radians(direction))
    wave = np.cos(2 * np.pi * EARTH_RADIUS * along / wavelength / 1e3)
    centre = np.s_[70:90, 90:110]
    np.testing.assert_allclose(
        high_pass(wave + 3, mesh, 500e3)[centre], kept * wave[centre], atol=0.06
    )


def test_the_command_tracks_a_merger(tmp_path):
    gaps = np.linspace(2.0, 0.0, 11)
    frames = [
        [(35, -gap / 2, 0.2, 45), (35, gap / 2, 0.17, 45), (31, 6 - 0.15 * day, -0.2, 40)]
        for day, gap in enumerate(gaps)
    ]
    sea(BOX, *frames).to_netcdf(tmp_path / "adt.nc")
    csv, graphml = tmp_path / "eddies.csv", tmp_path / "eddies.graphml"
    with pytest.raises(SystemExit, match="0"):
        main(
            [
                "eddies",
                str(tmp_path / "adt.nc"),
                "--wavelength=0",
                f"--out={csv}",
                f"--graphml={graphml}",
            ]
        )
    table = pd.read_csv(csv)
    assert list(table)[:7] == [
        "polarity",
        "longitude",
        "latitude",
        "radius_km",
        "amplitude_m",
        "time",
        "track",
    ]
    assert table.groupby("polarity")["track"].nunique().to_dict() == {
        "anticyclonic": 2,
        "cyclonic": 1,
    }
    assert (table["merger"].sum(), table["split"].sum()) == (1, 0)
    assert networkx.number_weakly_connected_components(networkx.read_graphml(graphml)) == 2
    backward = node_table(find_eddies(sea(BOX, *frames[::-1]), wavelength=0))
    assert (backward["merger"].sum(), backward["split"].sum()) == (0, 1)


def test_coarse_data_is_refused_with_what_it_can_show():
    with pytest.raises(ClimopError, match=r"too coarse.*gyres.*network climate"):
        find_eddies(sea(Mesh(np.arange(40.0, 20, -1), np.arange(30.0)), []))


def test_the_global_day_matches_the_reference(real_data):
    ours = node_table(find_eddies(real_data / "ocean" / "adt_global_20190223.nc"))
    theirs = pd.read_csv(real_data / "ocean" / "eddies_global_20190223.csv")
    found, real = matched(ours, theirs)
    assert found[theirs["amplitude_m"] >= 0.05].mean() >= 0.9
    assert real[ours["amplitude_m"] >= 0.05].mean() >= 0.9


def test_the_global_day_does_not_depend_on_where_the_seam_is(real_data):
    band = xr.load_dataset(real_data / "ocean" / "adt_global_20190223.nc")[["adt"]].sortby(
        "latitude"
    )
    band = band.sel(latitude=slice(-60, -30))
    plain, turned = (node_table(find_eddies(band.roll(longitude=shift))) for shift in (0, 720))
    turned["longitude"] = (turned["longitude"] + 180) % 360
    columns = ["latitude", "longitude", "radius_km"]
    np.testing.assert_allclose(
        *(table.sort_values("latitude")[columns] for table in (plain, turned)), atol=1e-3
    )


def test_a_single_field_under_another_name_will_do():
    height = sea(BOX, [(35, 2, 0.2, 50)])["adt"].rename("zos")
    (eddy,) = node_table(find_eddies(height, wavelength=0)).itertuples()
    assert (eddy.latitude, eddy.longitude) == pytest.approx((35, 2), abs=0.01)
