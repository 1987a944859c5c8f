import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from climop.analysis.modes import modes
from climop.analysis.modes.dynamics import resolvent
from climop.data import open_dataset
from climop.errors import ClimopError
from climop.sphere import Grid

GRID = Grid("poles", 13, 24)
PHI, LAM = np.radians(GRID.latitude)[:, None], np.radians(GRID.longitude)


def record(values, name="msl"):
    times = np.datetime64("2001-01-01", "s") + np.timedelta64(12, "h") * np.arange(len(values))
    coords = {"time": times, "latitude": GRID.latitude, "longitude": GRID.longitude}
    return xr.DataArray(values, coords, name=name, attrs={"units": "Pa"})


def test_pod_equals_the_svd_of_the_area_weighted_anomalies():
    random = np.random.default_rng(0)
    values = (random.standard_normal((150, 90)) * 0.95 ** np.arange(90)) @ random.standard_normal(
        (90, 312)
    )
    field = record(1e3 + values.reshape(-1, *GRID.shape))
    field[:, 2:5, 3:9] = np.nan
    result = modes(field, count=4).sel(field="msl")
    anomaly = (field - field.mean("time")).fillna(0).values
    left, singular, _ = np.linalg.svd((anomaly * np.sqrt(GRID.area)[:, None]).reshape(150, -1))
    np.testing.assert_allclose(
        result["variance_fraction"], singular[:4] ** 2 / (singular**2).sum(), 1e-5
    )
    np.testing.assert_allclose(
        abs(left[:, :4].T @ result["coefficient"].values), np.sqrt(150) * np.eye(4), atol=0.02
    )
    regression = np.tensordot(result["coefficient"].T, anomaly, 1) / 150
    np.testing.assert_allclose(result["pattern"].fillna(0), regression, atol=0.02)
    assert result["pattern"][:, 2:5, 3:9].isnull().all()


def test_fields_count_equally_whatever_their_units():
    day = np.arange(40)[:, None, None] * 2 * np.pi / 40
    first, second = np.cos(day) * np.cos(PHI + LAM), 1e-5 * np.sin(3 * day) * np.sin(2 * LAM + PHI)
    second = second + 2e-5 * np.cos(day) * np.cos(2 * LAM + PHI)
    result = modes(
        xr.merge([record(first), record(second, "sp")], compat="override"), ["msl", "sp"]
    )
    np.testing.assert_allclose(result["variance_fraction"], [0.9, 0.1])


def waves(steps=80):
    day = np.arange(steps)[:, None, None] / 2
    east = 2 * np.exp(0.02 * day) * np.cos(PHI) ** 3 * np.cos(3 * LAM - 2 * np.pi * day / 5)
    west = np.exp(-0.05 * day) * (1 + np.sin(PHI)) * np.cos(LAM + 2 * np.pi * day / 12.5)
    return record(50 + east + west + 0.5 * np.exp(-0.2 * day) * np.sin(PHI))


@pytest.mark.parametrize("layout", ["plain", "gaps", "members"])
def test_dmd_recovers_frequencies_growth_rates_and_directions(layout):
    field = waves()
    if layout == "gaps":
        field = field.drop_isel(time=[5, 20, 21, 22, 60])
    if layout == "members":
        field = xr.concat([field, 100 - field], "member").transpose("time", ...)
    result = modes(field, method="dmd")
    np.testing.assert_allclose(result["frequency"], [0.2, 0.08, 0], atol=1e-9)
    np.testing.assert_allclose(result["growth_rate"], [0.02, -0.05, -0.2], atol=1e-9)
    real, imaginary = result["pattern"].sel(mode=1, field="msl", latitude=0).values
    # Re[pattern exp(iωt)] travels east if the pattern is exp(-3iλ).
    assert np.abs(np.fft.fft(real + 1j * imaginary)).argmax() == 24 - 3
    assert result["gain"].sel(rank=1).idxmax() == pytest.approx(0.2, abs=0.002)


@given(seed=st.integers(0, 1000), lags=st.integers(1, 2))
def test_the_resolvent_matches_a_dense_solution_and_a_forced_run(seed, lags):
    operators = np.random.default_rng(seed).uniform(-0.1, 0.1, (lags, 4, 4))
    step, period = 0.25, 16
    # One matrix for a whole period of the forced system, with the times joined in a ring.
    ring = np.roll(np.eye(period), 1, axis=1)
    dense = np.kron(ring, np.eye(4))
    dense -= sum(np.kron(np.linalg.matrix_power(ring.T, k), a) for k, a in enumerate(operators))
    frequency = np.fft.fftfreq(period, step)
    ours = resolvent(operators, step, frequency)
    gains = np.linalg.svd(ours, compute_uv=False)
    np.testing.assert_allclose(
        np.sort(gains, None), np.sort(np.linalg.svd(step * np.linalg.inv(dense))[1])
    )
    history = [np.zeros((4, 4))] * lags
    for n in range(20 * period):
        forced = step * np.exp(2j * np.pi * n / period) * np.eye(4)
        history = [sum(a @ x for a, x in zip(operators, history, strict=True)) + forced, *history][
            :lags
        ]
    np.testing.assert_allclose(history[0], ours[1], atol=1e-9)


def test_the_leading_pacific_mode_is_el_nino(real_data):
    ds = open_dataset(real_data / "ocean" / "ersst_monthly_1982_2016.nc")
    result = modes(ds, "sst", region="tropical-pacific", detrend=True)
    box = (
        ds["sst"]
        .sel(latitude=slice(5, -5), longitude=slice(190, 240))
        .mean(["latitude", "longitude"])
    )
    nino = box.groupby("time.month") - box.groupby("time.month").mean()
    correlation = np.corrcoef(result["coefficient"].sel(mode=1), nino)[0, 1]
    assert correlation > 0.9


def test_bad_input():
    for field, options, message in [
        (waves()[:1], {}, "several times"),
        (0 * waves() + 3, {}, "does not vary"),
        (waves() * np.nan, {}, "does not vary"),
        (waves(5), {"method": "dmd", "count": 4}, "Lower the count"),
        (waves(), {"method": "eof"}, "Unknown method"),
        (waves(), {"region": "50,20"}, "south,north"),
    ]:
        with pytest.raises(ClimopError, match=message):
            modes(field, **options)
