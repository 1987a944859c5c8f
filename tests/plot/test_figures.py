import socket

import numpy as np
import pytest
import xarray as xr
from matplotlib import pyplot as plt
from PIL import Image

import climop.plot.accessor  # noqa: F401
from climop.errors import ClimopError
from climop.plot import maps
from climop.plot.spectrum import dispersion
from climop.sphere import EARTH_RADIUS, Grid

GRID = Grid("gauss", 24, 48)


def surface(longitude, latitude):
    return np.radians(latitude) + np.cos(np.radians(latitude)) * np.sin(np.radians(longitude) + 0.5)


@pytest.fixture
def ds():
    times = np.datetime64("2001-01-01", "s") + np.timedelta64(1, "D") * np.arange(100)
    moving = surface(GRID.longitude - 10 * np.arange(100)[:, None, None], GRID.latitude[:, None])
    moving += 1e-3 * np.random.default_rng(0).standard_normal(moving.shape)
    coords = {"time": times, "latitude": GRID.latitude, "longitude": GRID.longitude}
    field = xr.DataArray(moving, coords, attrs={"units": "m s-1"})
    return xr.Dataset({"u10": field, "v10": field**2}, attrs={"simulated": "true"})


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    def refuse(*_):
        pytest.fail("A figure tried to download something.")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    yield
    plt.close("all")


@pytest.mark.parametrize(
    ("view", "places"),
    [
        ("global", [(0, 0), (179, 40), (-100, -60)]),
        ("pacific", [(180, 10), (2, -30)]),
        ("north", [(0, 80), (250, 40)]),
        ("south", [(100, -70), (359, -40)]),
        ("regional", [(-20, 60), (0, 45), (25, 35)]),
    ],
)
def test_values_lie_at_their_places_under_bundled_coastlines(ds, view, places):
    if view == "regional":
        ds = ds.assign_coords(longitude=(ds["longitude"] + 180) % 360 - 180).sortby("longitude")
        ds = ds.sel(latitude=slice(70, 25), longitude=slice(-30, 40))
    ax = ds.climop.map("u10", view, time="2001-01-01")
    ax.figure.canvas.draw()
    pixels, (left, right, bottom, top) = ax.images[0].get_array(), ax.images[0].get_extent()
    for place in places:
        x, y = ax.projection.transform_point(*place, maps.DEGREES)
        row, column = (
            np.array([(y - bottom) / (top - bottom), (x - left) / (right - left)]) * pixels.shape
        )
        assert pixels[int(row), int(column)] == pytest.approx(surface(*place), abs=0.02)
    assert np.isfinite(pixels.filled(np.nan)[len(pixels) // 2, 5:-5]).all()
    assert ax.get_title() == "u10, 2001-01-01T00:00 (simulated)"
    coast = np.asarray(ax.figure.canvas.buffer_rgba()).copy()
    ax.collections[0].set_visible(False)
    ax.figure.canvas.draw()
    assert (coast != np.asarray(ax.figure.canvas.buffer_rgba())).any(axis=-1).sum() > 1000


def test_a_mask_keeps_its_area(ds):
    field = ds["u10"][0].where((ds["longitude"] < 100) | (ds["latitude"] < 0))
    ax = maps.map_axes("regional", field)[0]
    assert np.isnan(maps.raster(field, ax)).mean() == pytest.approx(
        np.isnan(field.values).mean(), abs=0.005
    )


def test_a_spectrum_has_its_wavelengths_and_reference_slopes(ds):
    result = ds.climop.spectrum("u10")
    ax = result.climop.plot()
    ax.figure.canvas.draw()
    power, *guides = ax.lines
    np.testing.assert_array_equal(power.get_ydata(), result["power"][1:])
    slopes = [np.divide(*np.diff(np.log(line.get_xydata()), axis=0)[0, ::-1]) for line in guides]
    np.testing.assert_allclose(slopes, [-3, -5 / 3])
    top = ax.child_axes[0].transData.transform([[result["wavelength"][5], 0]])
    assert top[0, 0] == pytest.approx(ax.transData.transform([[5, 1]])[0, 0])
    assert ax.get_ylabel() == "Power (m² s⁻²)"


@pytest.mark.parametrize("method", ["fft2", "zonal", "kinetic", "flux", "error", "wheeler-kiladis"])
def test_every_method_draws_its_data_within_the_axes(ds, method):
    options = {"reference": 2 * ds, "keep": "time"} if method == "error" else {}
    for ax in np.ravel(ds.climop.spectrum("u10", method, **options).climop.plot()):
        assert ax.viewLim.overlaps(ax.dataLim)
        assert ax.viewLim.x1 > 10


def test_the_kelvin_wave_travels_east_at_the_speed_of_gravity_waves():
    kelvin, rossby = dispersion(np.array([-4.0, 4.0]), 25, "symmetric")
    assert kelvin[1] == pytest.approx(
        4 * np.sqrt(9.80665 * 25) * 86400 / (2 * np.pi * EARTH_RADIUS)
    )
    assert np.isnan([kelvin[0], rossby[1]]).all()
    assert 0 < rossby[0] < kelvin[1] / 3


def test_hovmoller_is_the_area_mean_of_its_band(ds):
    ax = ds.climop.hovmoller("u10", region="20,90")
    band = ds["u10"].weighted(xr.DataArray(GRID.area * (GRID.latitude > 20), dims="latitude"))
    np.testing.assert_allclose(ax.collections[0].get_array(), band.mean("latitude"), atol=1e-3)


def test_an_animation_moves_and_replaces_no_file(ds, tmp_path):
    out = tmp_path / "wind.gif"
    ds.climop.animate("u10", "north", out=out, frames=3)
    with Image.open(out) as gif:
        first = np.asarray(gif.convert("L"), int)
        gif.seek(2)
        assert gif.n_frames == 3
        assert (abs(np.asarray(gif.convert("L")) - first) > 10).mean() > 0.1
    with pytest.raises(ClimopError, match="exists"):
        ds.climop.animate("u10", out=out)


def test_modes_and_climates_draw_their_own_numbers(ds):
    result = ds.climop.modes("u10", count=2)
    axes = result.climop.plot(view="north")
    np.testing.assert_array_equal(axes[3].lines[0].get_ydata(), result["coefficient"].sel(mode=2))
    result = ds.climop.climate(reference=ds + 1)
    ours, theirs = result.climop.plot(variable="v10", what="zonal_mean").lines
    np.testing.assert_allclose(theirs.get_ydata() - ours.get_ydata(), 1)


def test_mistakes(ds):
    for call, message in [
        (lambda: ds.climop.plot(), "not the result of an analysis"),
        (lambda: ds.climop.map(), "Name a variable"),
        (lambda: ds.climop.map("u10", "nort"), "Did you mean 'north'"),
        (lambda: ds.climop.map("u10", time="1990"), "no time 1990"),
        (lambda: ds["u10"].expand_dims(level=[1, 2]).climop.plot(), "along level"),
    ]:
        with pytest.raises(ClimopError, match=message):
            call()
