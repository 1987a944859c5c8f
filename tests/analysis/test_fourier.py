import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from climop.analysis.spectra import spectrum
from climop.sphere import Grid

GRIDS = [Grid("gauss", 24, 48), Grid("poles", 25, 45), Grid("centred", 18, 36)]


def field(values, latitude, longitude, hours=24):
    times = np.datetime64("2001-01-01", "s") + np.arange(len(values)) * np.timedelta64(hours, "h")
    coords = {"time": times, "latitude": latitude, "longitude": longitude}
    return xr.DataArray(values, coords, name="t2m", attrs={"units": "K"})


def noise(grid, seed, times=3):
    values = np.random.default_rng(seed).standard_normal((times, *grid.shape))
    return field(2 + values * (1 + np.arange(grid.nlat))[:, None], grid.latitude, grid.longitude)


def hann(size):
    window = np.sin(np.pi * (np.arange(size) + 0.5) / size) ** 2
    return window / np.sqrt(np.mean(window**2))


@pytest.mark.parametrize("grid", GRIDS, ids=str)
@given(seed=st.integers(0, 1000))
def test_parseval(grid, seed):
    data = noise(grid, seed)
    rows = (data**2).mean(("time", "longitude"))
    zonal = spectrum(data, method="zonal")
    np.testing.assert_allclose(zonal["row_power"].sum("wavenumber"), rows)
    assert zonal["power"].sum() == pytest.approx(rows.values @ grid.area)
    plain = spectrum(data, method="fft2", window=False)
    np.testing.assert_allclose([plain["power"].sum(), plain["image"].sum()], rows.mean())


@pytest.mark.parametrize("grid", GRIDS, ids=str)
def test_parseval_with_a_window(grid):
    data = noise(grid, 0)
    zonal_mean = data.values.mean(axis=2, keepdims=True)
    detrended = data.values - zonal_mean + signal.detrend(zonal_mean, axis=1)
    expected = np.mean((detrended * hann(grid.nlat)[:, None]) ** 2)
    assert spectrum(data, method="fft2")["power"].sum() == pytest.approx(expected)


def test_a_regional_wave_across_the_seam_has_its_direction_wavelength_and_variance():
    latitude, longitude = np.arange(70, 49.9, -0.25), np.arange(0, 360, 0.5)
    east = ((longitude + 180) % 360 - 180) * 0.5 * 111.2
    north = (latitude[:, None] - 60) * 111.2
    wave = 3 * np.cos(2 * np.pi * (0.6 * east + 0.8 * north) / 300) + 0.01 * north
    # Land outside the region does not matter.
    data = field(np.where(np.abs(east) > 2000, np.nan, wave)[None], latitude, longitude)
    result = spectrum(data, method="fft2", region="50,70,-20,20")
    assert result["power"].sum() == pytest.approx(4.5, rel=0.01)
    assert result["wavelength"][result["power"].values.argmax()] == pytest.approx(300, rel=0.07)
    half = result["image"].sel(wavenumber_x=slice(0, None))
    peak = half[half.argmax(...)]
    found = np.array([peak["wavenumber_x"], peak["wavenumber_y"]]) / 40030 * 300
    np.testing.assert_allclose(found, [0.6, 0.8], atol=0.07)
    zonal = spectrum(data, method="zonal", region="50,70,-20,20")
    assert zonal["wavelength"][zonal["power"].values.argmax()] == pytest.approx(500, rel=0.15)


def test_a_periodic_plane_needs_no_window():
    x, y = np.arange(32) / 32, np.arange(16) / 16
    axes = {name: (name, points, {"periodic": "true"}) for name, points in (("y", y), ("x", x))}
    data = xr.DataArray(np.sin(2 * np.pi * (4 * x + 3 * y[:, None])), axes, ("y", "x"), "w")
    result = spectrum(data, method="fft2")
    assert result["power"].sel(wavenumber=5) == pytest.approx(0.5)
    assert result["image"].sel(wavenumber_x=4, wavenumber_y=3) == pytest.approx(0.25)
    assert result["wavenumber"][result["complete"]].max() == 7


@pytest.mark.parametrize("grid", GRIDS, ids=str)
def test_wheeler_kiladis_separates_directions_and_symmetries(grid):
    day = np.arange(280)[:, None, None] / 2
    side, lam = np.sign(grid.latitude)[:, None], np.radians(grid.longitude)
    waves = 2 * np.cos(3 * lam - 2 * np.pi * day / 8) + side * np.cos(5 * lam + 2 * np.pi * day / 4)
    result = spectrum(
        field(waves + 0.1 * day, grid.latitude, grid.longitude, 12), None, "wheeler-kiladis"
    )
    off_equator = np.mean(side[np.abs(grid.latitude) <= 15] ** 2)
    expected = {"symmetric": (3, 1 / 8, 2), "antisymmetric": (-5, 1 / 4, 0.5 * off_equator)}
    for symmetry, (wavenumber, frequency, variance) in expected.items():
        power = result["power"].sel(symmetry=symmetry)
        peak = power[power.argmax(...)]
        assert (peak["wavenumber"], peak["frequency"]) == (wavenumber, frequency)
        assert power.sum() == pytest.approx(variance, rel=5e-3)
    assert result.attrs["segments"] == 2


@pytest.mark.parametrize("grid", GRIDS, ids=str)
def test_wheeler_kiladis_keeps_the_variance_of_noise_and_skips_gaps(grid):
    data = noise(grid, 1, times=200).drop_isel(time=100)
    result = spectrum(data, method="wheeler-kiladis")
    belt = data.sel(latitude=slice(15, -15)).values
    segments = [signal.detrend(belt[first : first + 96], axis=0) for first in (0, 100)]
    assert result["power"].sum() == pytest.approx(
        np.mean((segments * hann(96)[:, None, None]) ** 2)
    )
    assert result["ratio"].mean() == pytest.approx(1, abs=0.05)
