import numpy as np
import pytest
import torch
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from climop.analysis import stream
from climop.analysis.spectra import effective_resolution, spectral_slope, spectrum, squared
from climop.data import assemble, open_dataset
from climop.errors import ClimopError
from climop.sphere import EARTH_RADIUS, Grid
from climop.sphere.harmonics import harmonics, power

GRIDS = [Grid("gauss", 16, 32), Grid("poles", 17, 36), Grid("centred", 15, 32, origin=5.625)]
TIMES = np.datetime64("2001-01-01", "s") + np.arange(6) * np.timedelta64(6, "h")
FINE = Grid("gauss", 48, 96)


def coefficients(degree, seed, count=6):
    values = np.random.default_rng(seed).standard_normal((count, degree + 1, degree + 1, 2))
    values[:, :, 0, 1] = 0
    return torch.view_as_complex(torch.from_numpy(values)).tril()


def dataset(grid, **maps):
    coords = {"time": TIMES, "latitude": grid.latitude, "longitude": grid.longitude}
    return assemble({name: xr.DataArray(np.asarray(v), coords) for name, v in maps.items()})


def mean_over_globe(maps):
    """Integrate maps on FINE, which is exact for products of two fields on the small grids."""
    return float(np.asarray(maps).mean(axis=(0, 2)) @ FINE.quadrature / 2)


@pytest.mark.parametrize("grid", GRIDS, ids=str)
@given(seed=st.integers(0, 1000))
def test_power_by_degree_and_order_sum_to_the_mean_square(grid, seed):
    modal = coefficients(grid.max_degree, seed)
    result = spectrum(dataset(grid, z500=harmonics(grid).to_nodal(modal)), "z500")
    square = mean_over_globe(harmonics(FINE, grid.max_degree).to_nodal(modal) ** 2)
    assert result["power"].sum() == pytest.approx(square, rel=1e-11)
    assert result["order_power"].sum() == pytest.approx(square, rel=1e-11)
    np.testing.assert_allclose(result["power"], power(modal).mean(0), rtol=1e-10)
    assert result["power"].dims == ("degree",)
    assert result["power"].attrs["units"] == "m4 s-4"


@pytest.mark.parametrize("grid", GRIDS, ids=str)
def test_an_analytic_wave_lands_on_its_degree_and_order(grid):
    phi, lam = np.radians(grid.latitude)[:, None], np.radians(grid.longitude)
    wave = 5 + np.sin(phi) * np.cos(phi) ** 2 * np.cos(2 * lam + 0.3)
    result = spectrum(dataset(grid, msl=np.tile(wave.astype("f4"), (6, 1, 1))))
    for name, place in (("power", 3), ("order_power", 2)):
        expected = np.zeros(grid.max_degree + 1)
        expected[[0, place]] = 25, 4 / 105
        np.testing.assert_allclose(result[name], expected, rtol=1e-5, atol=1e-9)
    assert result["wavelength"][3] == pytest.approx(2e-3 * np.pi * EARTH_RADIUS / np.sqrt(12))


@pytest.mark.parametrize("grid", GRIDS, ids=str)
def test_energy_and_enstrophy_sum_to_their_means_and_transfers_to_zero(grid):
    degree = grid.max_degree - 1
    vorticity, divergence = (1e-5 * coefficients(degree, seed) for seed in (1, 2))
    vorticity[:, 0] = divergence[:, 0] = 0
    u, v = harmonics(grid, degree).wind(vorticity, 0.3 * divergence)
    ds, fine = dataset(grid, u250=u, v250=v), harmonics(FINE, degree)
    result = spectrum(ds, "u250", "kinetic")
    parts = {"kinetic_energy": (1, 0.3), "rotational": (1, 0), "divergent": (0, 0.3)}
    for name, (a, b) in parts.items():
        east, north = fine.wind(a * vorticity, b * divergence)
        assert result[name].sum() == pytest.approx(mean_over_globe(east**2 + north**2) / 2, 1e-10)
    enstrophy = mean_over_globe(fine.to_nodal(vorticity) ** 2) / 2
    assert result["enstrophy"].sum() / enstrophy == pytest.approx(1, 1e-10)
    fluxes = spectrum(ds, "250", "flux")
    for name in ("energy_flux", "enstrophy_flux"):
        assert abs(fluxes[name][-1]) < 1e-10 * abs(fluxes[name]).max()


def test_transfer_is_the_rate_at_which_advection_changes_the_spectrum():
    grid, fine = GRIDS[0], harmonics(FINE, 15)
    vorticity = 1e-5 * coefficients(15, 3)
    vorticity[:, 0] = 0
    u, v = fine.wind(vorticity, 0 * vorticity)
    nodal = fine.to_nodal(vorticity)
    tendency = -fine.vorticity_divergence(u * nodal, v * nodal)[1]
    rate = (power(vorticity + tendency) - power(vorticity - tendency)).mean(0) / 4
    east, north = harmonics(grid).wind(vorticity, 0 * vorticity)
    result = spectrum(dataset(grid, u250=east, v250=north), method="flux")
    np.testing.assert_allclose(result["enstrophy_transfer"], rate, atol=1e-7 * rate.abs().max())
    np.testing.assert_allclose(result["enstrophy_flux"][1], -rate[1], atol=1e-7 * rate.abs().max())


@pytest.mark.parametrize("grid", GRIDS, ids=str)
def test_rossby_haurwitz_wave(grid):
    phi, lam = np.radians(grid.latitude)[:, None], np.radians(grid.longitude)
    c, s, speed = np.cos(phi), np.sin(phi), EARTH_RADIUS * 7.848e-6
    u = speed * (c + c**3 * (4 * s**2 - c**2) * np.cos(4 * lam))
    v = -4 * speed * c**3 * s * np.sin(4 * lam)
    ds = dataset(grid, u500=np.tile(u, (6, 1, 1)), v500=np.tile(v, (6, 1, 1)))
    result = spectrum(ds, "v500", "kinetic")
    np.testing.assert_allclose(result["rotational"][[1, 5]], [833.38, 692.68], rtol=1e-5)
    assert result["rotational"].drop_sel(degree=[1, 5]).max() < 1e-15
    assert result["divergent"].max() < 1e-15


def test_quarter_degree_reference_values(real_data):
    result = spectrum(real_data / "snapshots" / "vo850_2025120100_0.25deg.nc", "vo850")
    expected = [1.7240e-14, 8.0005e-12, 5.0835e-12, 1.6803e-12, 3.0753e-13]
    np.testing.assert_allclose(result["power"][[1, 20, 100, 300, 600]], expected, rtol=1e-3)
    assert result["degree"][-1] == 719


def test_kinetic_energy_reference_values(real_data):
    result = spectrum(real_data / "stratosphere", "u250", "kinetic")
    rotational = result["rotational"]
    expected = [111.00, 39.051, 14.576, 2.5371, 0.23137]
    np.testing.assert_allclose(rotational[[1, 5, 10, 20, 40]], expected, rtol=1e-3)
    totals = [rotational.sum(), result["divergent"].sum()]
    np.testing.assert_allclose(totals, [408.40, 7.282], rtol=1e-3)
    assert spectral_slope(result["kinetic_energy"], 15, 60) == pytest.approx(-3.27, abs=0.005)


@pytest.mark.parametrize("grid", GRIDS, ids=str)
def test_error_spectrum_by_lead_time_against_a_finer_truth(grid):
    degree = grid.max_degree
    modal = coefficients(degree, 4)
    truth = dataset(FINE, msl=harmonics(FINE, degree).to_nodal(modal))
    # At the first lead the small scales are halved; at the second, everything has the wrong sign.
    damping = torch.where(torch.arange(degree + 1) > 8, 0.5, 1.0)[:, None]
    forecast = torch.stack([modal[1:5] * damping, -modal[2:]], dim=1)
    coords = {"init_time": TIMES[:4], "lead_time": TIMES[1:3] - TIMES[0]}
    coords |= {"latitude": grid.latitude, "longitude": grid.longitude}
    maps = xr.DataArray(harmonics(grid).to_nodal(forecast).numpy(), coords, name="msl")
    result = spectrum(maps, method="error", reference=truth)
    np.testing.assert_allclose(result["coherence"], np.outer([1, -1], np.ones(degree + 1)))
    shares = np.stack([(1 - damping[:, 0]) ** 2, np.full(degree + 1, 4)])
    np.testing.assert_allclose(result["error_power"] / result["reference_power"], shares, atol=1e-9)
    error = harmonics(FINE, degree).to_nodal(2 * modal[2:])
    assert result["error_power"][1].sum() == pytest.approx(mean_over_globe(error**2))
    np.testing.assert_allclose(result["effective_resolution"], result["wavelength"][[8, -1]])


def test_slope_and_resolution_of_a_power_law():
    degree = np.arange(40)
    coords = {"degree": degree, "wavelength": ("degree", 4e4 / np.maximum(degree, 1e-9))}
    law = xr.DataArray(7 * np.maximum(degree, 1.0) ** -2.5, coords, "degree")
    assert spectral_slope(law, 3, 30) == pytest.approx(-2.5)
    # A dip at large scales is not the end of the resolved ones.
    blurred = law * np.where((degree > 20) | (degree == 2), 0.7, 0.8)
    assert effective_resolution(blurred, law) == 2000
    with pytest.raises(ClimopError, match="three or more"):
        spectral_slope(law, 38, 60)


@given(room=st.integers(1, 30))
def test_blocks_do_not_change_a_spectrum(room):
    grid = GRIDS[0]
    values = np.random.default_rng(0).standard_normal((6, 4, *grid.shape))
    coords = {"time": TIMES, "member": range(4), "latitude": grid.latitude}
    field = xr.DataArray(values, coords | {"longitude": grid.longitude}, name="msl")
    expected = power(harmonics(grid).to_modal(torch.from_numpy(values))).numpy()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stream, "BLOCK_VALUES", room * values[0, 0].size)
        np.testing.assert_allclose(spectrum(field, keep="member")["power"], expected.mean(0))
        np.testing.assert_allclose(spectrum(field, keep="time")["power"], expected.mean(1))


def test_anomalies_references_and_other_layouts():
    grid = GRIDS[1]
    modal = coefficients(grid.max_degree, 5)
    ds = dataset(grid, msl=harmonics(grid).to_nodal(modal))
    result = spectrum(ds, anomaly=True, reference=2 * ds)
    np.testing.assert_allclose(result["power"], power(modal - modal.mean(0)).mean(0))
    np.testing.assert_allclose(result["reference_power"], 4 * result["power"])
    turned = ds.sortby("latitude").transpose("longitude", "time", "latitude")
    np.testing.assert_allclose(spectrum(turned)["power"], power(modal).mean(0))
    late = spectrum(ds, start="2001-01-02")
    np.testing.assert_allclose(late["power"], power(modal[4:]).mean(0))


@pytest.mark.parametrize("method", ["sht", "fft2", "zonal", "kinetic", "flux"])
def test_one_missing_value_is_refused(method):
    values = np.ones((6, *GRIDS[0].shape))
    values[4, 3, 7] = np.nan
    with pytest.raises(ClimopError, match="missing values"):
        spectrum(dataset(GRIDS[0], u250=values, v250=values), "u250", method)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variable": "mls"}, "Did you mean 'msl'"),
        ({"method": "fft"}, "Did you mean 'fft2'"),
        ({"region": "tropics"}, "takes no region"),
        ({"method": "error"}, "needs the truth"),
        ({"method": "kinetic"}, "both components"),
        ({"max_degree": 99}, "up to 15"),
        ({"keep": "member"}, "no dimension 'member'"),
        ({"start": "2030"}, "covers 2001-01-01T00:00 to"),
        ({"method": "wheeler-kiladis"}, "96 unbroken days"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(ClimopError, match=message):
        spectrum(dataset(GRIDS[0], msl=np.ones((6, 16, 32))), **options)


def test_totals_over_different_periods_are_not_compared():
    rain = dataset(GRIDS[0], tp=np.ones((6, 16, 32)))
    with pytest.raises(ClimopError, match="21600 against 43200"):
        spectrum(rain, reference=rain.isel(time=slice(None, None, 2)))


def test_real_regional_and_masked_data_are_refused(real_data):
    with pytest.raises(ClimopError, match="missing values"):
        spectrum(real_data / "ocean" / "ersst_monthly_1982_2016.nc")
    with pytest.raises(ClimopError, match="regional"):
        spectrum(open_dataset(real_data / "era5").sel(latitude=slice(60, 20)), "msl")


def test_squared_units():
    given = ["m s-1", "K", "1", "", "m/s"]
    assert [squared(units) for units in given] == ["m2 s-2", "K2", "1", "", "(m/s)2"]
