"""Files that a release wrote must open in every later one. Never make these samples again.

The archive holds a store of a simulated wave, a model trained on it, an ensemble run with its
restart, and a published cycle. A new version of a format gets a new archive.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import climop
from climop.cycle.archive import Archive


@pytest.fixture
def samples(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("version-1.zip"), tmp_path)
    return tmp_path


def test_a_store_opens_whole(samples):
    store = climop.open_dataset(samples / "store.zarr")
    phase = np.radians(store.longitude.values) - 0.5 * np.arange(16)[:, None, None]
    latitude = np.radians(store.latitude.values)[:, None]
    wanted = 280 + 5 * np.cos(latitude) * np.sin(phase) - 3 * np.sin(latitude)
    np.testing.assert_allclose(store.t.sel(level=850), wanted, atol=1e-4)
    assert store.time.values[-1] == np.datetime64("2001-01-04T18")


def test_a_model_computes_the_run_that_it_did_and_that_run_goes_on(samples):
    saved = climop.open_dataset(samples / "run.zarr").load()
    given = {"init": samples / "store.zarr", "days": 2, "members": 2, "device": "cpu"}
    fresh = climop.rollout(samples / "model", **given)
    np.testing.assert_allclose(fresh.msl[:4], saved.msl, atol=0.05)
    extended = climop.rollout(samples / "model", out=samples / "run.zarr", **given)
    assert np.array_equal(extended.msl[:4], saved.msl)
    np.testing.assert_allclose(extended.msl, fresh.msl, atol=0.1)


def test_a_cycle_is_found_with_its_files(samples):
    archive = Archive(samples / "cycles")
    ((time, manifest),) = archive.cycles().items()
    assert manifest["health"] == "passed" and archive.move_latest() == time
    run = climop.open_dataset(samples / "cycles/latest/run.zarr")
    assert run.time.values[0] == time + np.timedelta64(6, "h")
