"""Whatever happens on the way, the finished store is the same, byte for byte."""

import errno
import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from climop.data import ingest, open_dataset, transfer
from climop.data.store import Status, Store, chunks, is_store
from climop.errors import ClimopError

from .samples import cds_file, contents, dataset, hours

KILLS = int(os.environ.get("CLIMOP_TEST_KILLS", 9))
FINAL = dataset(["msl", "z"], hours("2020", 15), (500, 850))
EARLY = FINAL.isel(time=slice(7)) + 50


@pytest.fixture
def sources(tmp_path):
    cds_file(tmp_path / "early.nc", EARLY, "0005")
    cds_file(tmp_path / "final.nc", FINAL)
    return tmp_path


def count_sound_times(path):
    """Check that each time marked complete holds the data of its mark, and count the final ones."""
    if not is_store(path):
        return 0
    store = Store(path)
    for status, expected in [(Status.COMPLETE, FINAL), (Status.PRELIMINARY, EARLY)]:
        times = store.times[store.status == status]
        xr.testing.assert_equal(store.dataset().sel(time=times), expected.sel(time=times))
    return int((store.status == Status.COMPLETE).sum())


def test_kill_at_random_moments(sources, out):
    program, folder = Path(__file__).with_name("kill_and_resume.py"), out.parent
    subprocess.run([sys.executable, program, sources, folder, str(KILLS)], check=True)
    progress = [count_sound_times(folder / f"killed{i}" / "data.zarr") for i in range(KILLS)]
    assert any(0 < count < 15 for count in progress), "no kill came in mid-stream"
    for trial in range(KILLS):
        assert contents(folder / f"resumed{trial}") == contents(folder / f"unbroken{trial % 3}")
        assert count_sound_times(folder / f"resumed{trial}" / "data.zarr") == 15


def test_two_worker_cluster_writes_what_one_thread_does(sources, monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr(transfer, "BLOCK_BYTES", 1)
    paths = [sources / "early.nc", sources / "final.nc"]
    ingest(paths, sources / "serial.zarr", grid="4x8", workers=1)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": sources}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        ingest(paths, sources / "cluster.zarr", grid="4x8", scheduler=cluster.scheduler_address)
        assert cluster.scheduler.n_tasks >= 30
    assert contents(sources / "cluster.zarr") == contents(sources / "serial.zarr")


def test_second_ingestion_is_refused_even_before_the_store_exists(sources, out, monkeypatch):
    prepare, refusals = transfer.Transfer.prepare, []

    def intrude(*args):
        with pytest.raises(ClimopError, match="Another process") as caught:
            ingest(sources / "early.nc", out, overwrite=True)
        refusals.append(caught.value)
        return prepare(*args)

    monkeypatch.setattr(transfer.Transfer, "prepare", intrude)
    ingest(sources / "final.nc", out)
    assert refusals and count_sound_times(out) == 15


def test_disk_that_fills_at_any_write_loses_nothing(sources, out, monkeypatch):
    write, first = chunks._write_at, sources / "first.zarr"
    ingest(FINAL.isel(time=slice(6)), first)
    for room in itertools.count():
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(first, out)
        writes = itertools.count()

        def fill_up(path, mode, offset, content, sync, writes=writes, room=room):
            full = next(writes) >= 3 * room
            write(path, mode, offset, bytes(content)[: len(bytes(content)) // (1 + full)], False)
            if full:
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch:
            patch.setattr(chunks, "_write_at", fill_up)
            try:
                ingest(FINAL, out)
                break
            except ClimopError as error:
                assert "is full" in str(error)
        assert count_sound_times(out) >= 6
        ingest(FINAL, out)
        xr.testing.assert_equal(open_dataset(out), FINAL)
        np.testing.assert_array_equal(xr.open_zarr(out, chunks=None).z, FINAL.z)
    assert room > 10
