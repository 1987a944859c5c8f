import numpy as np
import pandas as pd
import pytest
import torch

import climop
from climop.analysis.regions import area_mean
from climop.inverse.variational import Window


@pytest.fixture(scope="module")
def twin(waves, fit):
    """A model, a record as the truth, a background from other weather, and simulated reports."""
    truth, rng = waves(), np.random.default_rng(0)
    model, window = fit(truth, steps=150), truth.msl[280:283]
    table = window.to_dataframe("value").sample(frac=0.6, random_state=0).reset_index()
    table = table.assign(
        variable="msl", error=50, value=table.value + rng.normal(0, 50, len(table))
    )
    return model, truth, waves(seed=1), table


def error(state, truth):
    return np.sqrt(area_mean((state.msl - truth.msl) ** 2)).isel(time=-1).item()


def test_observations_halve_the_error_and_the_result_starts_a_rollout(twin, tmp_path):
    model, truth, background, table = twin
    table.to_csv(tmp_path / "o.csv", index=False)
    state = climop.assimilate(
        tmp_path / "o.csv", model, background, iterations=30, out=tmp_path / "s.zarr"
    )
    assert np.array_equal(state.time, truth.time[279:283])
    free = climop.rollout(model, background, truth.time.values[280], days=1, noise=False)
    assert error(state, truth) < 0.5 * error(free.isel(time=[1]), truth)
    assert error(climop.rollout(model, state, days=0.5, noise=False), truth) < 0.8 * error(
        free, truth
    )
    with pytest.raises(climop.ClimopError, match="--overwrite"):
        climop.assimilate(table, model, background, out=tmp_path / "s.zarr")


def test_the_costs_gradient_equals_finite_differences(twin):
    model, _, background, table = twin
    table = table.assign(time=table.time + pd.Timedelta("2h"), latitude=table.latitude * 0.9)
    window = Window(model.frozen("cpu"), climop.read_observations(table), background)
    torch.manual_seed(0)
    (control,), direction = window.controls, torch.randn(window.controls[0].shape)
    (slope,) = torch.autograd.grad((control.requires_grad_(), window.cost())[1], control)
    costs = []
    for size in (0.01, -0.01):
        window.controls = [size * direction]
        costs.append(window.cost().item())
    assert (costs[0] - costs[1]) / 0.02 == pytest.approx(
        (slope * direction).sum().item(), rel=0.005
    )


def test_an_old_background_is_forecast_and_wild_or_foreign_rows_are_left_out(twin, caplog):
    model, truth, _, table = twin
    extra = table[:2].assign(variable=["msl", "t2m"], value=[115_000, 280])
    state = climop.assimilate(
        pd.concat([table, extra]), model, truth.isel(time=slice(273)), iterations=1
    )
    assert state.time.values[-1] == truth.time.values[282]
    assert state.attrs["observations_left_out"] == 2
    assert "Rejecting 1" in caplog.text and "t2m" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"value": 1013.0}, "cannot be in Pa"),
        ({"variable": "mls"}, "Did you mean 'msl'"),
        ({"variable": "t2m"}, "has none of t2m"),
        ({"time": "1999-01-01"}, "steps earlier"),
    ],
)
def test_observations_that_cannot_be_used_are_refused(twin, change, message):
    model, _, background, table = twin
    with pytest.raises(climop.ClimopError, match=message):
        climop.assimilate(table.assign(**change), model, background)


@pytest.mark.parametrize("kept_points", [0, 10**9])
def test_a_sensitivity_predicts_what_a_changed_start_does(twin, monkeypatch, kept_points):
    monkeypatch.setattr("climop.inverse.trajectory._KEPT_POINTS", kept_points)
    model, truth, other, _ = twin
    result = climop.sensitivity(model, truth, days=1, variable="t850", region="0,60,90,180")
    change = (other.t - other.t.mean()).isel(time=0, drop=True) * 0.02
    warm, cool = (
        area_mean(
            climop.rollout(model, truth.assign(t=truth.t + sign * change), days=1, noise=False)
            .t[-1, 0]
            .sel(latitude=slice(60, 0), longitude=slice(90, 180))
            .astype(float)
        )
        for sign in (1, -1)
    )
    predicted = area_mean(result.gradient.sel(field="t850") * change[0])
    assert (warm - cool).item() / 2 == pytest.approx(predicted.item(), rel=0.01)
    assert result.rms_influence.idxmax().item() == "t850"
