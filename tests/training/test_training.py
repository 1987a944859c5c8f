import signal

import numpy as np
import pytest
import torch

import climop
from climop.emulator import Forcing, initial_state
from climop.emulator.saving import model_hash
from climop.emulator.step import input_names
from climop.errors import ClimopError
from climop.training import loop, record, tuning
from climop.training.batches import Batches
from climop.training.config import DataConfig, Recipe
from climop.training.objective import Objective
from climop.training.record import Record
from climop.training.statistics import new_emulator
from climop.training.warm_start import warm_start


@pytest.mark.parametrize("arch", ["sfno", "fno"])
def test_a_model_learns_that_waves_travel(waves, fit, arch):
    # The best possible forecast has 0.58 of persistence's squared error here.
    model = fit(waves(), steps=120, model={"arch": arch, "modes": 8})
    assert model.spec.provenance["validation_loss"] < 0.78


def test_samples_never_cross_a_gap_or_the_split(waves):
    data = waves(count=60).drop_isel(time=[10, 30, 31])
    held = Record(data, DataConfig(validation=0.2))
    for validation in (False, True):
        index = held.follow(held.starts(4, validation), 4)
        assert (np.diff(held.times[index]) == np.timedelta64(6, "h")).all()
        assert ((index >= held.split) == validation).all()
    assert len(held.starts(4)) == 46 - 3 * 3


def test_statistics_come_from_the_training_period_alone(waves, fit):
    data = waves(count=100)
    spoilt = data.copy(deep=True)
    spoilt["msl"][90:] += 5000
    model = fit(spoilt)
    assert model_hash(model) == model_hash(fit(data))
    np.testing.assert_allclose(
        model.climatology[0, 0], data.msl[:90].astype(float).mean("time"), atol=0.05
    )


def test_a_record_read_from_disk_trains_the_same_model(waves, fit, monkeypatch):
    data = waves(count=50)
    held = fit(data, steps=4)
    monkeypatch.setattr(record, "MEMORY_BYTES", 0)
    assert model_hash(fit(data, steps=4)) == model_hash(held)


def test_a_short_record_makes_a_perpetual_season_model(waves, fit):
    data = waves(count=200, start="2001-12-10")
    model = fit(data)
    assert model.spec.perpetual_date == "2002-01-01"
    winter, summer = (
        Forcing(model)(np.array([t], "M8[s]")) for t in ("2002-01-01T06", "2002-07-09T06")
    )
    assert torch.equal(winter.channels, summer.channels)
    assert climop.rollout(model, data, days=1).attrs["season"].startswith("perpetual-season")


@pytest.mark.parametrize("stop", [3, 14])
def test_an_interrupted_run_continues_exactly(waves, fit, tmp_path, monkeypatch, stop):
    data = waves(count=80)
    recipe = {"stages": [{}, {"loss": "crps", "lengths": [1, 3]}], "tuning": {"candidates": 2}}
    whole, update = fit(data, **recipe), loop.Trainer._update

    def interrupted(trainer, objective):
        if trainer.position.step == stop:
            signal.raise_signal(signal.SIGINT)
        return update(trainer, objective)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop.Trainer, "_update", interrupted)
        fit(data, tmp_path, **recipe)
    with pytest.raises(ClimopError, match="unfinished training with another recipe"):
        fit(data, tmp_path, batch=3, **recipe)
    taken = []
    monkeypatch.setattr(loop.Trainer, "_update", lambda t, o: taken.append(1) or update(t, o))
    assert model_hash(fit(data, tmp_path, **recipe)) == model_hash(whole)
    assert len(taken) == 20 - stop - 1


@pytest.mark.parametrize(
    "recipe",
    [
        {"stages": [{"loss": "l1"}, {"loss": "relative_l2"}, {"loss": "amse", "lengths": [2]}]},
        {"stages": [{"loss": "crps"}], "step": {"noise_channels": 2, "residual_noise": False}},
        {"stages": [{}], "step": {"refinements": 2, "residual_noise": False, "history": 1}},
    ],
)
def test_each_method_learns_and_makes_members_that_differ(waves, fit, recipe):
    data = waves()
    model = fit(data, steps=90, **recipe)
    assert model.spec.provenance["validation_loss"] < 0.92
    assert climop.rollout(model, data, days=1, members=2).msl.std("member").mean() > 0.1


def test_memory_does_not_grow_with_the_rollouts_length(waves):
    recipe = Recipe.check({"stages": [{"lengths": [2]}, {"lengths": [20]}], "model": {"width": 8}})
    held = Record(waves(count=60), recipe.data)
    objective, counts = Objective(new_emulator(held, recipe, "m"), held, recipe), []
    for stage in recipe.stages:
        saved = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t, s=saved: s.append(t.numel()), int):
            objective(stage, *Batches(held, recipe, torch.device("cpu"))(stage, 0))
        counts.append(sum(saved))
    assert counts[0] == counts[1] > 0


def test_tuning_cancels_a_drift_and_restores_the_variance(waves, fit):
    data = waves(count=600)
    model = fit(data, steps=100)
    objective = Objective(model, Record(data, DataConfig()), Recipe(precision="float32"))
    sound = {name: weight.clone() for name, weight in model.named_parameters()}
    model.network.skip.weight[:, input_names(model.spec).index("sin latitude")] += 0.4
    model.noise.log_gain -= 0.5
    drifting = {name: weight.clone() for name, weight in model.named_parameters()}
    tuning.choose(objective, [sound, drifting], fit_noise=False)
    assert torch.equal(model.network.skip.weight, sound["network.skip.weight"])

    model.load_state_dict(drifting, strict=False)
    before = tuning.FreeRuns(objective).error(rounds=2)
    tuning.tune(objective, np.inf, years=2)
    assert tuning.FreeRuns(objective).error(rounds=2) < 0.5 * before


def test_a_warm_start_keeps_the_function_for_shared_fields(waves, fit):
    source = fit(waves(("msl", "t850")), steps=30)
    data = waves(("z500", "t850", "msl"))
    data = data.assign(waves(("msl", "t850"))[["msl", "t"]].reindex(level=data.level))
    data["t"].attrs["absent_levels"] = [500]
    recipe = Recipe(model=source.spec.model, data=DataConfig(prognostic=("z500", "t850", "msl")))
    model = new_emulator(Record(data, recipe.data), recipe, "m")
    warm_start(model, source)
    start = data.time.values[5:6]
    new, old = (
        m.step(initial_state(m, data, start), Forcing(m)(start))[1][0] for m in (model, source)
    )
    assert torch.allclose(new[[2, 1]], old, rtol=1e-6)

    finer = waves(grid="17x32", seed=1)
    warm, cold = (fit(finer, start_from=s, steps=1, learning_rate=1e-6) for s in (source, None))
    assert warm.spec.provenance["validation_loss"] < 0.9 * cold.spec.provenance["validation_loss"]


def test_a_masked_region_trains_an_fno_and_land_stays_nan(waves, fit):
    data = waves(("sst",), count=80).isel(latitude=slice(1, 9), longitude=slice(0, 12))
    run = climop.rollout(fit(data, model={"arch": "fno", "modes": 4}), data, days=2, members=2)
    assert run.sst.std("member").mean() > 0.01
    assert (run.sst.isnull() == data.sst[0].isnull().drop_vars("time")).all()


@pytest.mark.parametrize(
    ("spoil", "recipe", "message"),
    [
        (lambda ds: ds, {"data": {"prognostic": "mls"}}, "no field 'mls'. Did you mean 'msl'"),
        (lambda ds: ds.isel(latitude=slice(2, 8)), {}, "a region.*--arch fno"),
        (lambda ds: ds.assign(msl=ds.msl * np.nan), {}, "msl is all NaN"),
        (lambda ds: ds.isel(time=[0, 1]), {}, "times in a row"),
        (lambda ds: ds, {"data": {"start": "2030"}}, "0 times chosen"),
        (lambda ds: ds, {"data": {"step": "4h"}}, "multiple of the data's, 6h"),
        (lambda ds: ds.assign(tp=(ds.msl * 0).drop_attrs()), {}, "tp must be a total over"),
        (lambda ds: ds, {"modle": {}}, "Did you mean 'model'"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(
    waves, fit, tmp_path, spoil, recipe, message
):
    with pytest.raises(ClimopError, match=message):
        fit(spoil(waves(count=20)), tmp_path / "model", **recipe)
    assert not list(tmp_path.iterdir())


def test_an_existing_model_or_folder_is_left_alone(waves, fit, tmp_path):
    data = waves(count=20)
    before = model_hash(fit(data, tmp_path / "model", steps=1))
    with pytest.raises(ClimopError, match="--overwrite"):
        fit(data, tmp_path / "model")
    with pytest.raises(ClimopError, match="not a model folder"):
        climop.train(data, tmp_path, overwrite=True)
    assert model_hash(climop.load_model(tmp_path / "model")) == before


def test_bf16_trains_and_runs_close_to_float32(waves, fit):
    data = waves()
    model = fit(data, steps=60, precision="bf16")
    assert model.spec.provenance["validation_loss"] < 0.85
    rough, exact = (
        climop.rollout(model, data, days=2, precision=p).msl for p in ("bf16", "float32")
    )
    assert 0 < np.abs(rough - exact).mean() < 0.02 * model.spec.fields[0].anomaly
