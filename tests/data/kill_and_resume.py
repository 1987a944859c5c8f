"""Kill an ingestion at random moments, and resume it: ``kill_and_resume.py SOURCES OUT KILLS``.

It is a program of its own so that it can fork while it has no threads. Each trial ingests the
preliminary file, or extends and finalises that store, or overwrites it; SIGKILL comes at a
random call in climop.data. The store is copied to ``killed``, and then resumed in ``resumed``.
"""

import multiprocessing
import os
import random
import shutil
import signal
import sys
from pathlib import Path

import dask.array  # noqa: F401 (loaded once, and not by each child)
import netCDF4  # noqa: F401
import xarray as xr

import climop.data
from climop.data import ingest, transfer
from climop.data.store import schema

FORK = multiprocessing.get_context("fork")
PACKAGE = str(Path(climop.data.__file__).parent)


def ingest_in_child(source, out, overwrite=False, kill_at=0):
    """Return how many calls the child made in the store's code, and its exit code."""
    calls = FORK.Value("i", 0, lock=False)

    def count(frame, event, _):
        if event == "c_call" and frame.f_code.co_filename.startswith(PACKAGE + "/store"):
            calls.value += 1
            if calls.value == kill_at:
                os.kill(os.getpid(), signal.SIGKILL)

    def work():
        sys.setprofile(None if kill_at == 0 else count)
        ingest(source, out, overwrite=overwrite)

    child = FORK.Process(target=work)
    child.start()
    child.join()
    return calls.value, child.exitcode


def main(sources, out, kills):
    transfer.BLOCK_BYTES = schema._CHUNK_BYTES = 2000
    xr.backends.list_engines()
    ingest_in_child(sources / "early.nc", out / "early.zarr")

    def attempt(folder, trial, kill_at):
        if trial % 3 and kill_at:
            shutil.copytree(out / "early.zarr", folder / "data.zarr")
        return ingest_in_child(sources / "final.nc", folder / "data.zarr", trial % 3 == 2, kill_at)

    lengths = [attempt(out / f"unbroken{kind}", kind, -1)[0] for kind in range(3)]
    rng = random.Random(0)
    for trial in range(kills):
        folder = out / f"resumed{trial}"
        assert attempt(folder, trial, rng.randint(1, lengths[trial % 3]))[1] == -signal.SIGKILL
        shutil.copytree(folder, out / f"killed{trial}")
        assert attempt(folder, trial, 0)[1] == 0


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
