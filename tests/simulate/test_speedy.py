"""Two days of the real model. Nearly all the time goes to compiling it, once."""

import numpy as np
import pytest
import xarray as xr

from climop.errors import HealthError
from climop.simulate.gcm import run, simulate_gcm

pytest.importorskip("jcm")

SETTINGS = {"years": 1 / 365, "start": "2304-01-15", "spin_up_days": 1, "sst_offset": 1.0}


@pytest.fixture(scope="module")
def model():
    speedy = run._load_model()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run, "_load_model", lambda: speedy)
        yield speedy


@pytest.fixture(scope="module")
def record(model, tmp_path_factory):
    return simulate_gcm(tmp_path_factory.mktemp("gcm") / "a.zarr", **SETTINGS).load()


def at(field, latitude, longitude):
    return field.sel(latitude=latitude, longitude=longitude, method="nearest").mean(skipna=False)


def test_geography_and_season_are_the_right_way_round(model, record):
    np.testing.assert_allclose(model.latitude, record["latitude"], atol=1e-4)
    np.testing.assert_allclose(model.longitude, record["longitude"], atol=1e-4)
    assert at(record["zs"], 33, 88) > 4000 * 9.81  # Tibet
    assert at(record["sp"], 33, 88) < 620e2
    assert np.isnan(at(record["sst"], 20, 20))  # the Sahara
    assert 301 < at(record["sst"], 0, 160) < 305  # the warm pool
    assert at(record["siconc"], 58, 275) > 0.8  # Hudson Bay freezes in January
    assert record["sst"].min() == pytest.approx(271.46 + 1)
    t50 = record["t"].sel(level=50).mean("longitude")
    warming = t50[-1] - t50[0]
    assert warming[0] < 0 < warming[-1]  # polar night in the north


def test_units_are_si(record):
    area = np.cos(np.radians(record["latitude"]))
    mean = record.isel(time=-1).weighted(area).mean(["latitude", "longitude"])
    assert mean["sp"] == pytest.approx(985.5e2, abs=100)
    assert mean["msl"] == pytest.approx(1012e2, abs=300)
    assert mean["z"].sel(level=500) == pytest.approx(5500 * 9.81, rel=0.03)
    assert 275 < mean["t2m"] < 292
    assert 1e-4 < mean["q"].sel(level=850) < 1e-2
    assert 1e-4 < record["tp"].max() < 0.1
    assert record["tp"].attrs["accumulation_seconds"] == 6 * 3600


def test_vorticity_is_the_curl_of_the_wind(record):
    air = record.isel(time=-1).sel(level=850, latitude=slice(70, -70))
    cos = np.cos(np.radians(air["latitude"]))
    # Centred differences miss part of the smallest scales.
    curl = air["v"].differentiate("longitude") - (air["u"] * cos).differentiate("latitude")
    curl = np.degrees(curl) / (6.371e6 * cos)
    assert xr.corr(curl, air["vo"]) > 0.8
    assert curl.std() / air["vo"].std() == pytest.approx(1, abs=0.4)


def test_a_resumed_run_equals_an_unbroken_one(record, tmp_path, monkeypatch):
    save = run._save_restart

    def die(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(run, "STRETCH", 2)
        patch.setattr(run, "_save_restart", die)
        simulate_gcm(tmp_path / "a.zarr", **SETTINGS)
    xr.testing.assert_equal(simulate_gcm(tmp_path / "a.zarr", **SETTINGS), record)


def test_a_blow_up_is_tried_at_half_the_step_and_then_reported(model, record, monkeypatch):
    steps = []
    monkeypatch.setattr(
        "climop.simulate.gcm.speedy.Speedy", lambda step: steps.append(step) or model
    )
    poison = np.full((1, *run.GRID.shape), np.nan)
    with pytest.raises(HealthError, match="blew up"):
        model.run(model.initial_state(0), record["time"].values[:1], poison)
    assert steps == [1800]
