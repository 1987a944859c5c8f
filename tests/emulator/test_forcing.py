import numpy as np
import pytest
import torch
import xarray as xr

import climop
from climop.emulator import Forcing
from climop.errors import ClimopError


def at(*times):
    return np.array(times, "datetime64[s]")


def sst(forcing, time):
    model = forcing.model
    values = model.normal(at(time), forcing=True) + forcing.anomaly(at(time))
    return torch.where(model.forcing_valid, values, torch.nan)[0, 0].numpy()


def test_a_file_is_interpolated_in_time_and_offset(seasonal):
    model, record = seasonal
    monthly = record[["sst"]].sel(time=at("2002-01-01", "2002-01-31"))
    found = sst(Forcing(model, monthly, sst_offset=1.5), "2002-01-11")
    np.testing.assert_allclose(found, (2 * monthly.sst[0] + monthly.sst[1]) / 3 + 1.5, atol=1e-3)


def test_a_persisted_anomaly_rides_on_the_climatology(seasonal):
    model, record = seasonal
    forcing, plain = Forcing(model), Forcing(model)
    forcing.persist(record, at("2002-01-01"))
    start = record.sst.sel(time="2002-01-01").values
    np.testing.assert_allclose(sst(forcing, "2002-01-01"), start, atol=1e-3)
    later = sst(plain, "2002-07-01") + start - sst(plain, "2002-01-01")
    np.testing.assert_allclose(sst(forcing, "2002-07-01"), later, atol=1e-3)


def test_placeholders_over_land_never_reach_the_network(seasonal):
    model, record = seasonal
    runs = [
        climop.rollout(model, record, "2002-01-01", 3, forcing=forcing)
        for forcing in (record[["sst"]], record[["sst"]].fillna(273.16))
    ]
    assert np.array_equal(runs[0].sp, runs[1].sp)
    assert not np.array_equal(runs[0].sp, climop.rollout(model, record, "2002-01-01", 3).sp)


def test_a_perpetual_date_holds_the_sun_and_the_season(seasonal):
    model, record = seasonal
    held = Forcing(model, perpetual=np.datetime64("2002-01-15", "s"))
    assert torch.equal(held(at("2050-07-20")).channels, Forcing(model)(at("2002-01-15")).channels)
    run = climop.rollout(model, record, "2002-01-15", 2, perpetual="2002-01-15")
    assert run.attrs["season"] == "perpetual-season (2002-01-15)"


def test_forcing_that_cannot_drive_the_run_is_refused_before_it_starts(seasonal, tmp_path):
    model, record = seasonal
    gap = record[["sst"]].drop_isel(time=range(400, 450))
    for options, message in [
        ({"forcing": record, "days": 2000}, "covers 2001-01-01.*the run needs"),
        ({"forcing": gap, "days": 200}, "gap after 2002-02-04"),
        ({"forcing": record[["sp"]]}, "none of the model's forcing"),
        ({"sst_offset": 4}, "sst is outside .* --extrapolate"),
        ({"sst_offset": np.nan}, "sst is outside"),
        ({"constants": {"co2": 400}}, "'co2' is not a forcing"),
    ]:
        with pytest.raises(ClimopError, match=message):
            climop.rollout(model, record, "2002-01-01", out=tmp_path / "run.zarr", **options)
    assert not list(tmp_path.iterdir())
    assert (
        climop.rollout(model, record, "2002-01-01", 2, sst_offset=4, extrapolate=True).time.size
        == 2
    )


def test_a_scalar_series_holds_its_initial_value_unless_told_otherwise(waves, fit):
    record = waves(count=60)
    record["co2"] = xr.DataArray(np.linspace(300, 400, 60), {"time": record.time})
    model = fit(record)
    assert model.spec.names("forcing") == ["co2"]

    def run(**options):
        return climop.rollout(model, record, record.time.values[0], 1, **options).msl.values

    np.testing.assert_allclose(run(), run(constants={"CO2": 300}), atol=0.1)
    assert np.abs(run() - run(constants={"co2": 380})).max() > 1
    with pytest.raises(ClimopError, match="co2 is outside"):
        run(constants={"co2": 800})


def test_forcing_that_only_starts_alike_does_not_continue_a_run(seasonal, tmp_path):
    model, record = seasonal
    options = {"start": record.time.values[10], "out": tmp_path / "run.zarr"}
    climop.rollout(model, record, days=4, forcing=record.isel(time=slice(20)), **options)
    later = record.assign(sst=record.sst + 0.1 * (record.time > record.time[12]))
    with pytest.raises(ClimopError, match="other forcing"):
        climop.rollout(model, record, days=4, forcing=later, extrapolate=True, **options)
    assert climop.rollout(model, record, days=15, forcing=record, **options).sizes["time"] == 15
