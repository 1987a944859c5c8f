import copy
import multiprocessing
import os
import signal
import time

import numpy as np
import pytest
import torch
import xarray as xr

import climop
from climop.errors import ClimopError, HealthError
from climop.forecast import run as running
from climop.forecast import writing
from climop.forecast.hindcast import hindcasts

FLOAT32 = {"precision": "float32"}


@pytest.fixture(scope="module")
def hourly(waves, fit):
    record = waves(("msl", "tp"), count=100)
    return fit(record), record


def same(first, second):
    xr.testing.assert_equal(first.load(), second.load())
    assert first.attrs["health_alarms"] == second.attrs["health_alarms"]


def test_a_streamed_run_equals_one_in_memory_and_opens_in_plain_xarray(hourly, tmp_path):
    model, record = hourly
    held = climop.rollout(model, record, "2001-01-05", days=3, members=2)
    same(climop.rollout(model, record, "2001-01-05", 3, members=2, out=tmp_path / "r.zarr"), held)
    plain = xr.open_zarr(tmp_path / "r.zarr")
    assert plain.time.values[0] == np.datetime64("2001-01-05T06") and plain.sizes["time"] == 12
    assert plain.msl.attrs["units"] == "Pa" and np.array_equal(plain.msl, held.msl)


def test_a_member_depends_on_the_seed_and_its_number_alone(hourly):
    def run(**options):
        return climop.rollout(*hourly, days=3, **options, **FLOAT32).msl

    five = run(members=5, seed=7)
    np.testing.assert_allclose(run(members=3, seed=7), five[:, :3], atol=0.1)
    np.testing.assert_allclose(run(seed=7), five[:, 0], atol=0.1)
    assert np.abs(five[:, 1] - five[:, 0]).mean() > 50
    assert np.abs(run(seed=8) - five[:, 0]).mean() > 50


def test_starts_in_one_batch_equal_the_same_starts_alone(seasonal):
    model, record = seasonal
    starts = record.time.values[[40, 41, 500]]
    (batch,) = hindcasts(model, record, starts, 4, members=2, seed=3, **FLOAT32)
    for start in starts:
        alone = climop.rollout(
            model, record, start, 4, members=2, seed=3, forcing="persist", **FLOAT32
        )
        np.testing.assert_allclose(batch.sp.sel(init_time=start), alone.sp, atol=0.1)


def test_snapshots_total_the_rain_and_means_follow_the_calendar(hourly):
    def run(**options):
        return climop.rollout(*hourly, "2001-01-20T18", days=41, **options)

    every_step, daily = run(), run(every="1d", variables=["TP", "msl"])
    assert np.array_equal(daily.msl, every_step.msl[3::4])
    np.testing.assert_allclose(daily.tp, every_step.tp.coarsen(time=4).sum(), rtol=1e-5)
    assert daily.tp.attrs["accumulation_seconds"] == 86400

    monthly = run(mean="monthly", variables=["msl"])
    assert list(monthly.data_vars) == ["msl"]
    assert monthly.time_bounds.values.astype("M8[h]").astype(str).tolist() == [
        ["2001-02-01T00", "2001-03-01T00"]
    ]
    february = every_step.msl.sel(time=slice("2001-02-01T06", "2001-03-01T00")).astype(float)
    np.testing.assert_allclose(monthly.msl[0], february.mean("time"), rtol=1e-7)


@pytest.mark.parametrize(
    ("start", "third"),
    [("2004-02-27", "2004-03-01"), ("2100-02-27", "2100-03-02"), ("2262-12-30", "2263-01-02")],
)
def test_dates_and_seasons_are_right_in_any_year(seasonal, tmp_path, start, third):
    model, record = seasonal
    state = record.sel(time=[np.datetime64(f"2002{start[4:]}")])
    moved = state.assign_coords(time=np.array([start], "M8[s]"))
    run = climop.rollout(model, moved, days=3, noise=False, out=tmp_path / "r.zarr")
    assert run.time.values[-1] == np.datetime64(third)
    near = climop.rollout(model, state, days=3, noise=False)
    assert np.abs(run.sp.values - near.sp.values).max() < 0.05 * model.spec.fields[0].anomaly


def test_a_blow_up_stops_the_run_and_keeps_what_was_sound(hourly, tmp_path):
    model = copy.deepcopy(hourly[0])
    model.correction[0, 0, 3, 4] += 3000
    with pytest.raises(
        HealthError, match=r"msl reached .* outside its bounds .* times before"
    ) as stop:
        climop.rollout(model, hourly[1], days=50, out=tmp_path / "r.zarr")
    kept = xr.open_zarr(tmp_path / "r.zarr")
    assert stop.value.exit_code == 3 and kept.attrs["health"] == "failed"
    assert 0 < kept.sizes["time"] < 200 and kept.msl.max() < 125_000


@pytest.mark.parametrize("output", [{}, {"mean": "monthly"}, {"every": "3d"}])
def test_an_interrupted_and_then_extended_run_equals_an_unbroken_one(
    seasonal, tmp_path, monkeypatch, output
):
    def run(days, name, overwrite=False):
        return climop.rollout(
            *seasonal,
            "2002-01-20",
            days,
            members=2,
            out=tmp_path / name,
            overwrite=overwrite,
            **output,
        )

    whole, add, taken = run(140, "whole.zarr"), running.Output.add, []

    def interrupting(self, step, outputs):
        taken.append(step)
        if step == 52:
            signal.raise_signal(signal.SIGINT)
        return add(self, step, outputs)

    monkeypatch.setattr(running.Output, "add", interrupting)
    with pytest.raises(KeyboardInterrupt):
        run(100, "parts.zarr")
    assert climop.open_dataset(tmp_path / "parts.zarr").attrs["health"] == "unfinished"
    run(100, "parts.zarr", overwrite=True)
    same(run(140, "parts.zarr"), whole)
    assert taken == [*range(1, 141)]
    restarts = [
        (tmp_path / n / running.RESTART_FILE).read_bytes() for n in ("whole.zarr", "parts.zarr")
    ]
    assert restarts[0] == restarts[1]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_twenty_kills_change_no_bit_and_readers_see_only_whole_times(hourly, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "_BLOCK_BYTES", 30_000)
    monkeypatch.setattr(writing, "_RESTART_SECONDS", 0.02)
    options = {"days": 150, "members": 4, "device": "cpu"}
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # thread pools do not survive a fork
    whole, out = climop.rollout(*hourly, **options), tmp_path / "run.zarr"
    rng, fork = np.random.default_rng(0), multiprocessing.get_context("fork")
    add, seen = running.Output.add, set()

    def run_until(target, reached):
        def paced(self, step, outputs):
            if step >= target:
                reached.set()
            if step > target + 25:
                time.sleep(60)
            return add(self, step, outputs)

        running.Output.add = paced
        climop.rollout(*hourly, **options, out=out)

    for target in np.sort(rng.integers(10, 560, 20)):
        reached = fork.Event()
        child = fork.Process(target=run_until, args=(target, reached))
        child.start()
        assert reached.wait(60)
        time.sleep(rng.uniform(0, 0.02))
        os.kill(child.pid, signal.SIGKILL)
        child.join()
        partial = climop.open_dataset(out)
        assert np.array_equal(partial.msl, whole.msl[: partial.sizes["time"]])
        seen.add(partial.sizes["time"])
    same(climop.rollout(*hourly, **options, out=out), whole)
    torch.set_num_threads(threads)
    assert len(seen) > 10


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "another seed"),
        ({"start": "2001-01-06"}, "another start"),
        ({"members": 2}, "another number of members"),
        ({"mean": "daily"}, "another output"),
        ({"days": 1}, "a longer run"),
        ({"start": "1999-01-01", "overwrite": True}, "no time 1999"),
        ({"variables": ["z500"], "overwrite": True}, "no field 'z500'"),
        ({"every": "7h", "overwrite": True}, "multiple of the step"),
        ({"mean": "monthly", "overwrite": True}, "too short"),
        ({"days": 0, "overwrite": True}, "1 to 10,000,000 steps"),
        ({"members": 2, "noise": False, "overwrite": True}, "all be the same"),
    ],
)
def test_another_or_a_bad_request_leaves_a_run_untouched(hourly, tmp_path, change, message):
    options = {"start": "2001-01-05", "days": 2, "out": tmp_path / "r.zarr"}
    before = climop.rollout(*hourly, **options).load()
    with pytest.raises(ClimopError, match=message):
        climop.rollout(*hourly, **options | change)
    xr.testing.assert_identical(climop.open_dataset(options["out"]).load(), before)
