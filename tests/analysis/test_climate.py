import tracemalloc

import numpy as np
import pytest
import xarray as xr
from scipy.special import ndtri

from climop.analysis import stream
from climop.analysis.climate import climate
from climop.analysis.modes import basis, modes
from climop.analysis.seasons import anomalies
from climop.analysis.spectra import spectrum
from climop.data.lazy import lazy_variable
from climop.errors import ClimopError
from climop.sphere import Grid

GRID = Grid("gauss", 8, 16)
MAP = {"latitude": GRID.latitude, "longitude": GRID.longitude}
NORTH = np.sin(np.radians(GRID.latitude))[:, None]
MEAN = 280 + 10 * NORTH + np.cos(np.radians(GRID.longitude) - 1)


def record(days, seed=0, noise=2.0, first="2001-01-01", hours=24, members=(), name="t2m"):
    times = np.datetime64(first, "s") + np.timedelta64(hours, "h") * np.arange(days * 24 // hours)
    year = (times - np.datetime64("2001-01-01")) / np.timedelta64(31556952, "s")
    values = MEAN + (1 + 8 * NORTH) * np.cos(2 * np.pi * year - 3)[:, None, None]
    field = xr.DataArray(values, {"time": times, **MAP}, name=name, attrs={"units": "K"})
    field = field.expand_dims(member=members, axis=1) if members else field
    weather = noise * np.random.default_rng(seed).standard_normal(field.shape)
    return field.copy(data=field.values + weather).to_dataset()


@pytest.mark.parametrize("room", [2, 50, 10**6])
def test_statistics_equal_direct_ones_in_any_blocks(room, monkeypatch):
    ds = record(40, hours=12, members=[0, 1, 2]).drop_isel(time=[7, 30])
    ds["t2m"][..., :3, :5] = np.nan
    monkeypatch.setattr(stream, "BLOCK_VALUES", room * MEAN.size)
    result, field, pooled = climate(ds).sel(field="t2m"), ds["t2m"], ("time", "member")
    areas = xr.DataArray(GRID.area, {"latitude": GRID.latitude})
    change = field - field.assign_coords(time=field.time + np.timedelta64(1, "D"))
    expected = {
        "mean": field.mean(pooled),
        "deviation": np.sqrt(((field - field.mean(pooled)) ** 2).mean(pooled)),
        "minimum": field.min(pooled),
        "maximum": field.max(pooled),
        "zonal_mean": field.mean([*pooled, "longitude"]),
        "global_mean": field.weighted(areas).mean(["member", *MAP]).resample(time="1D").mean(),
        "daily_change": np.sqrt((change**2).weighted(areas).mean()),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(result[name], values, rtol=1e-5, err_msg=name)
    february = field.sel(time="2001-02").mean([*pooled, "longitude"])
    np.testing.assert_allclose(result["seasonal_cycle"].sel(month=2), february)
    assert "anomaly_power" not in result


def test_seasons_are_removed_and_bias_amplitude_and_noise_are_recovered():
    run = record(730, seed=1, noise=1.0, first="2040-03-01") + 0.5 * (1 + NORTH)
    result = climate(run, reference=record(2200)).sel(field="t2m")
    np.testing.assert_allclose(result["bias"], 0.5 * (1 + NORTH) + 0 * MEAN, atol=0.2)
    assert result["bias_rms"] == pytest.approx(0.5 * np.sqrt(4 / 3), rel=0.03)
    assert result["reference_annual_noise"] == pytest.approx(2 * np.sqrt(2 / 365), rel=0.08)
    assert result["bias_over_noise"] == pytest.approx(0.577 / 0.148, rel=0.1)
    for name in ("amplitude_ratio", "daily_change_ratio"):
        assert result[name] == pytest.approx(0.5, rel=0.02)
    assert result["anomaly_power_ratio"][1:].mean() == pytest.approx(0.25, rel=0.05)
    np.testing.assert_allclose(result["anomaly_power"], spectrum(run, anomaly=True)["power"], 1e-4)
    np.testing.assert_allclose(result["anomaly_quantile"], ndtri(result["probability"]), atol=0.12)
    np.testing.assert_allclose(result["drift"].mean(), 0.5, atol=0.02)
    assert abs(result["trend"]) < 0.03


def test_a_trend_is_told_from_the_seasons():
    ds = record(800, noise=0.01)
    drifting = ds + xr.DataArray(0.7 * np.arange(800) / 365.2425, dims="time")
    assert climate(drifting)["trend"].item() == pytest.approx(0.7, rel=0.01)
    half = drifting.isel(time=slice(180))
    assert climate(half)["trend"].isnull().all()
    assert climate(half, reference=climate(ds))["trend"].item() == pytest.approx(0.7, rel=0.01)


def test_records_of_different_seasons_show_no_false_bias_or_weather():
    year, summer = record(1096), record(90, seed=3, first="2010-03-20")
    for run, reference in ((summer, year), (year, summer)):
        result = climate(run, reference=reference)
        assert result["bias_rms"] < 0.35
        assert result["amplitude_ratio"].item() == pytest.approx(1, abs=0.05)
    with pytest.raises(ClimopError, match="none of the run's times of year"):
        climate(record(20), reference=summer)


def test_a_perpetual_run_is_compared_with_its_own_date():
    held = record(1, noise=0, first="2001-07-01")["t2m"].values + 0 * record(400)
    held.attrs["season"] = "perpetual-season (2001-07-01)"
    assert climate(held, reference=record(400, noise=0))["bias_rms"] < 1e-6


def test_daily_totals_are_compared_fairly_with_six_hourly_ones():
    reference = record(370, hours=6, noise=0.01, name="tp")
    daily = 4 * record(370, noise=0.01, name="tp")
    result = climate(daily, reference=reference)
    assert result["bias_rms"] < 0.01
    assert result["amplitude_ratio"].isnull().all()


def test_the_daily_cycle_is_no_anomaly():
    field = record(400, hours=6, noise=0)["t2m"]
    tide = np.cos(2 * np.pi * field["time"].dt.hour / 24 + np.radians(field["longitude"]))
    assert abs(anomalies(field + 3 * tide)).max() < 1e-8


@pytest.mark.parametrize("analyse", [climate, spectrum, lambda ds: modes(ds, count=1)])
def test_memory_does_not_follow_the_records_length(analyse, monkeypatch):
    grid = Grid("gauss", 48, 96)
    monkeypatch.setattr(stream, "BLOCK_VALUES", 2**18)
    monkeypatch.setattr(basis, "_CACHED_VALUES", 0)
    pattern = np.random.default_rng(0).standard_normal(grid.shape).astype("f4")

    def read(at):
        return np.sin(at["time"], dtype="f4")[:, None, None] * pattern

    def peak(days):
        times = np.datetime64("2001-01-01", "s") + np.timedelta64(1, "D") * np.arange(days)
        coords = {"time": times, "latitude": grid.latitude, "longitude": grid.longitude}
        data = lazy_variable({name: len(c) for name, c in coords.items()}, np.dtype("f4"), read, {})
        tracemalloc.start()
        analyse(xr.Dataset({"msl": data}, coords))
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return highest

    short, long = peak(400), peak(2400)
    assert long - short < 0.05 * 2000 * pattern.nbytes


def test_a_short_run_is_judged_by_the_weather_of_its_own_season():
    calm, reference = record(1095, noise=0.0), record(1095)
    stormy = reference["time"].dt.month.isin([11, 12, 1, 2, 3])
    reference = calm + (reference - calm) * xr.where(stormy, 1.5, 0.5)
    winter = record(40, seed=1, noise=3.0, first="2040-12-20")
    result = climate(winter, reference=reference).sel(field="t2m")
    for name in ("amplitude_ratio", "daily_change_ratio"):
        assert result[name] == pytest.approx(1, rel=0.04)
    assert result["anomaly_power_ratio"][1:].mean() == pytest.approx(1, rel=0.15)
    assert result["reference_annual_noise"] == climate(reference)["annual_noise"].item()
