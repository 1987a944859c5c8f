"""Hindcast scores and the linear model, on emulators whose answers are known."""

import json

import numpy as np
import pytest
import torch
import xarray as xr

from climop.analysis.modes.basis import decompose
from climop.cli import main
from climop.emulator import Emulator, Forcing, Spec, save_model
from climop.errors import ClimopError
from climop.forecast.evaluate import evaluate
from climop.forecast.linear import galerkin_operators, linearise
from climop.sphere import Grid

GRID = Grid("gauss", 8, 16)
TIMES = np.datetime64("2001-01-01", "s") + np.timedelta64(12, "h") * np.arange(60)


def emulator(damping=0.5, silent=True, noise=0, history=2):
    """A silent network leaves a step that keeps 1 - damping of the anomaly each day."""
    sizes = {"mean": 0, "deviation": 1, "anomaly": 1, "change": 1}
    field = {"role": "prognostic", "extremes": (-9, 9), "shifts": (-1, 1), **sizes}
    spec = {
        "name": f"damping {damping}",
        "latitude": GRID.latitude.tolist(),
        "longitude": GRID.longitude.tolist(),
        "step_seconds": 43200,
        "fields": [{"name": name, **field} for name in ("a", "b")],
        "model": {"width": 8, "depth": 1},
        "step": {
            "damping": damping,
            "residual_noise": False,
            "noise_channels": noise,
            "history": history,
        },
        "provenance": {
            "trained": ["2001-01-01", "2001-01-10"],
            "validated": ["2001-01-10T12", "2001-01-20"],
        },
    }
    torch.manual_seed(0)
    model = Emulator(Spec.check(spec, "the test")).requires_grad_(False)
    for weight in model.network.parameters():
        weight.copy_(0 * weight if silent else weight + 0.1 * torch.randn_like(weight))
    return model


@pytest.fixture(scope="module")
def data():
    values = np.random.default_rng(0).standard_normal((2, len(TIMES), *GRID.shape)).astype("f4")
    # The step treats global means apart, so these fields have none.
    values -= values.mean(axis=-1, keepdims=True)
    dims = {"time": TIMES, "latitude": GRID.latitude, "longitude": GRID.longitude}
    return xr.Dataset({"a": (list(dims), values[0]), "b": (list(dims), 3 * values[1])}, dims)


def test_two_models_score_as_their_formulae_say_on_unseen_starts(data):
    result = evaluate([emulator(0.0), emulator(0.5)], data, days=2, every="1d", precision="float32")
    starts = np.flatnonzero(np.datetime64("2001-01-20") < TIMES)[:-4]
    assert (result.attrs["starts"], result.attrs["period"][:13]) == (len(starts), "2001-01-20T12")
    rmse, values = result["rmse"].sel(field="b"), data["b"].values
    np.testing.assert_allclose(rmse.sel(model="damping 0.0"), rmse.sel(model="persistence"), 1e-5)
    for day in (1, 2):
        errors = 0.5**day * values[starts] - values[starts + 2 * day]
        expected = np.sqrt((errors**2).mean(axis=(0, 2)) @ GRID.area)
        assert rmse.sel(model="damping 0.5", region="global")[day - 1] == pytest.approx(
            expected, 1e-5
        )


def test_seen_dates_are_a_last_resort(data, caplog):
    validation = evaluate(emulator(), data.sel(time=slice("2001-01-20")), starts=2)
    assert validation.attrs["period"] == "2001-01-10T12:00 to 2001-01-17T12:00"
    early = data.sel(time=slice("2001-01-11"))
    with pytest.raises(ClimopError, match="outside the training period"):
        evaluate(emulator(), early)
    assert evaluate(emulator(), early.assign_attrs(simulated="true"), starts=1).attrs["starts"] == 1
    assert "trained on" not in caplog.text
    assert evaluate(emulator(), early, "2001-01-03", "2001-01-04").attrs["starts"] == 4
    assert "trained on" in caplog.text


def test_an_ensemble_beside_a_deterministic_model(data):
    models = {"noisy": emulator(silent=False, noise=2), "plain": emulator()}
    result = evaluate(models, data, members=3, starts=2, days=1, variables=["a"])
    assert result["members"].values.tolist() == [3, 1, 1, 1]
    assert (result["spread"].sel(model="noisy") > 0).all()
    np.testing.assert_allclose(result["rank_histogram"].sel(model="noisy").sum("rank"), 1)
    assert result["spread"].sel(model="plain").isnull().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"days": 100}, "Change --days"),
        ({"every": "18h"}, "multiple of 12h"),
        ({"start": "2001-01-30"}, "No start has 3 days"),
        ({"variables": ["c"]}, "no field 'c'"),
        ({"members": 4}, "deterministic"),
    ],
)
def test_bad_requests(data, options, message):
    with pytest.raises(ClimopError, match=message):
        evaluate(emulator(), data, **options)


def test_a_damped_model_has_its_decay_rate_and_its_gains(data):
    result = linearise(emulator(0.3, history=1), data, count=5)
    np.testing.assert_allclose(result["growth_rate"], np.log(0.7), rtol=1e-4)
    z = np.exp(1j * np.pi * result["forcing_frequency"].values)
    np.testing.assert_allclose(result["gain"].sel(rank=1), 0.5 / abs(z - np.sqrt(0.7)), rtol=1e-4)


def test_autograd_agrees_with_finite_differences_for_both_input_times(data):
    model, basis = emulator(silent=False), decompose([data["a"], data["b"]], 4, False, False)
    operators = galerkin_operators(model, basis, Forcing(model), TIMES[:1])
    patterns, now = torch.tensor(basis.patterns.values).float(), TIMES[:1].repeat(4)

    def after(size, lag):
        fields = torch.zeros(4, 2, *patterns.shape[1:])
        fields[:, 1 - lag] = size * patterns
        return model.step(model.start(fields, now), Forcing(model)(TIMES[1:2].repeat(4)))[1].numpy()

    for lag in (0, 1):
        response = (after(1e-3, lag) - after(-1e-3, lag)) / 2e-3
        expected = np.einsum("ifyx,jfyx->ij", basis.patterns.values * basis.weights, response)
        np.testing.assert_allclose(operators[lag], expected, atol=2e-3 * abs(expected).max())


def test_the_commands_write_what_the_functions_return(data, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data.to_netcdf("data.nc")
    save_model(emulator(silent=False), "model")
    commands = {
        "evaluate --data data.nc --starts 3": (evaluate("model", data, starts=3), "rmse"),
        "modes data.nc --count 3": (linearise("model", data, count=3), "gain"),
    }
    for command, (expected, name) in commands.items():
        with pytest.raises(SystemExit, match=r"^0$"):
            main(f"{command} --model model --out {name}.nc --figure {name}.png --json".split())
        assert json.loads(capsys.readouterr().out)["out"] == f"{name}.nc"
        xr.testing.assert_allclose(xr.load_dataset(f"{name}.nc")[name], expected[name])
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
