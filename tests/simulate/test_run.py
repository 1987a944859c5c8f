"""Settings, calendar and restarts, with a counter in place of the GCM."""

import json
import sys
from typing import ClassVar

import numpy as np
import pytest
import xarray as xr

from climop.cli import main
from climop.data import StoreWriter
from climop.errors import ClimopError
from climop.simulate.gcm import run, simulate_gcm
from climop.simulate.gcm.experiment import Experiment


class Counter:
    """Writes the SST departure as `sst`, and the number of steps so far as every other field."""

    static: ClassVar = {"zs": np.zeros(run.GRID.shape), "lsm": np.zeros(run.GRID.shape)}
    steps = 0

    def initial_state(self, seed):
        return {"count": np.array(0)}

    def run(self, state, times, departures):
        self.steps += len(times)
        counts = state["count"] + 1 + np.arange(len(times))
        field = np.broadcast_to(counts[:, None, None], departures.shape)
        return {"count": counts[-1]}, dict.fromkeys(run.FIELDS, field) | {"sst": departures}


@pytest.fixture
def model(monkeypatch):
    counter = Counter()
    monkeypatch.setattr(run, "_load_model", lambda: counter)
    monkeypatch.setattr(run, "STRETCH", 4)
    return counter


def short(path, **settings):
    return simulate_gcm(path, 3 / 365, spin_up_days=2, **settings)


@pytest.mark.parametrize(
    ("start", "years", "last", "count"),
    [
        ("2001-01-01", 4, "2004-12-31T18", 4 * 1461),
        ("2003-07-15T06", 1, "2004-07-15T00", 4 * 366),
        ("2001-01-01", 0.2, "2001-03-14T18", 4 * 73),
        ("2001-01-01", 400, "2400-12-31T18", 4 * 146097),
    ],
)
def test_years_follow_the_calendar(start, years, last, count):
    times = Experiment(years, np.datetime64(start, "s"), 0, None, 0).times
    assert (times[-1], len(times)) == (np.datetime64(last), count)


def test_spin_up_is_discarded_and_a_fixed_offset_has_no_anomalies(model, tmp_path):
    ds = short(tmp_path / "a.zarr", sst_offset=1.5)
    np.testing.assert_array_equal(ds["sp"][:, 0, 0], np.arange(9, 21))
    assert (ds["sst"] == 1.5).all()
    assert ds.attrs["simulated"] == "true"


@pytest.mark.parametrize(("stretch", "repeated"), [(1, 20), (2, 8)])
def test_a_run_killed_between_data_and_restart_continues(
    model, tmp_path, monkeypatch, stretch, repeated
):
    save = run._save_restart

    def die(store, done, state):
        if done == 4 * stretch:
            raise KeyboardInterrupt
        save(store, done, state)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(run, "_save_restart", die)
        short(tmp_path / "a.zarr")
    model.steps = 0
    resumed = short(tmp_path / "a.zarr")
    assert model.steps == repeated
    xr.testing.assert_identical(resumed, short(tmp_path / "b.zarr"))


def test_a_finished_run_is_kept_and_other_settings_need_overwrite(model, tmp_path):
    path = tmp_path / "a.zarr"
    short(path)
    short(path)
    assert model.steps == 20
    with pytest.raises(ClimopError, match=r"--sst-offset varied \(now 0.0\).*--overwrite"):
        short(path, sst_offset=0)
    assert (short(path, sst_offset=0, overwrite=True)["sst"] == 0).all()


def test_another_kind_of_store_is_not_continued(model, tmp_path):
    grid = run.GRID.latitude, run.GRID.longitude
    StoreWriter.create(tmp_path / "a.zarr", ["msl"], ["2020-01-01"], *grid).close()
    with pytest.raises(ClimopError, match="not a GCM run"):
        short(tmp_path / "a.zarr")


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--years", "0"),
        ("--years", "1e-6"),
        ("--years", "1e30"),
        ("--years", "nan"),
        ("--start", "2001-01-01T03"),
        ("--sst-offset", "300"),
        ("--sst-offset", "nan"),
    ],
)
def test_bad_settings_name_their_flag(model, tmp_path, capsys, flag, value):
    with pytest.raises(SystemExit, match="2"):
        main(["simulate", "gcm", "--out", str(tmp_path / "a.zarr"), flag, value])
    assert flag in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_the_command_prints_what_it_wrote(model, tmp_path, capsys):
    flags = ["--years", "0.01", "--start", "1999-12-31", "--spin-up-days", "0", "--json"]
    with pytest.raises(SystemExit, match="0"):
        main(["simulate", "gcm", "--out", str(tmp_path / "a.zarr"), *flags])
    summary = json.loads(capsys.readouterr().out)
    assert (summary["end"], summary["times"]) == ("2000-01-03T12:00", 15)


def test_a_missing_extra_names_the_cure(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    monkeypatch.delitem(sys.modules, "climop.simulate.gcm.speedy", raising=False)
    with pytest.raises(ClimopError, match=r'pip install ".\[gcm\]"'):
        short(tmp_path / "a.zarr")
    assert not list(tmp_path.iterdir())
