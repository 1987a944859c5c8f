import numpy as np
import pytest
import torch

import climop
from climop.emulator import initial_state
from climop.emulator.saving import BUNDLED


def test_the_bundled_models_are_small_and_say_what_they_learned_from():
    assert sum(path.stat().st_size for path in BUNDLED.rglob("*") if path.is_file()) < 15e6
    run = climop.rollout(days=1)
    assert run.time.values[0] == np.datetime64("1959-01-02T06")
    for said in ("simplified simulation", "unmeasured", "sudden warmings"):
        assert said in run.attrs["caveats"]


def test_the_default_year_is_healthy_and_each_vortex_is_strong_in_its_winter():
    run = climop.rollout(days=365, mean="monthly", variables=["u50"])
    assert (run.attrs["health"], run.attrs["health_alarms"]) == ("passed", "")
    assert run.attrs["health_checks"].endswith("drift, seasons")
    wind = run.u.sel(level=50).mean("longitude").interp(latitude=[60, -60])
    february, july = (wind.sel(time=month).values[0] for month in ("1959-02", "1959-07"))
    assert february[0] > july[0] + 15 and july[1] > february[1] + 10


def test_a_whole_era5_state_starts_the_same_run_as_the_bundled_cut(real_data):
    whole = real_data / "snapshots/era5_37levels_19590102_64x32.nc"
    ours, theirs = (
        climop.rollout("starter", init, days=1, precision="float32").z for init in (None, whole)
    )
    # The whole state has more levels to derive the surface pressure from.
    assert np.sqrt(((ours - theirs) ** 2).mean()) < 5


def test_pressure_on_other_ground_is_replaced_and_on_its_own_is_kept():
    model = climop.load_model("starter")
    run = climop.rollout(model, days=3).isel(time=[-1]).drop_vars("zs")
    foreign = run.assign(sp=run.sp * 0 + 101325)
    own, derived = (
        initial_state(model, d, run.time.values).fields[0, -1, -1] for d in (run, foreign)
    )
    assert np.array_equal(own, run.sp[0])
    assert 0 < (derived - own).std() < 250


def test_era5_surface_beats_persistence_in_february(real_data):
    data = climop.open_dataset(real_data / "era5/*.nc")
    scores = climop.evaluate("era5-surface", data, "2026-02-01", days=1, every="1d", starts=4)
    assert scores.rmse_over_persistence.sel(field="msl", region="global")[0, 0] < 0.65


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_cuda_agrees_with_the_cpu_and_trains(waves, tmp_path):
    options = {"days": 1, "noise": False}
    cpu, cuda = (
        climop.rollout(device=d, precision="float32", **options).z for d in ("cpu", "cuda")
    )
    np.testing.assert_allclose(cuda, cpu, atol=2)
    np.testing.assert_allclose(climop.rollout(device="cuda", **options).z, cpu, atol=150)
    model = climop.train(waves(), tmp_path, steps=200, device="cuda", tracking="off")
    assert model.spec.provenance["validation_loss"] < 0.8
