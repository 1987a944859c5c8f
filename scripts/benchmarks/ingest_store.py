"""Time the store: writing a year of 25 fields at 48x96, and reading random samples from disk."""

import os
import tempfile
import time
from pathlib import Path

import numpy as np

from climop.data import StoreWriter, open_dataset
from climop.sphere import Grid

GRID, BLOCK, SAMPLES = Grid.parse("48x96"), 73, 200
FIELDS = [f"{name}{level}" for name in "ztuvq" for level in (250, 500, 700, 850)]
FIELDS += ["msl", "sp", "t2m", "u10", "v10"]
TIMES = np.datetime64("2020", "s") + np.arange(1460) * np.timedelta64(6, "h")


def evict(store: Path) -> None:
    """Drop a store from the page cache, as if it were larger than memory."""
    for chunk in store.glob("*/[0-9]*"):
        with chunk.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def sample(store: Path) -> float:
    """Return the milliseconds that it takes to read two adjacent times of every field."""
    ds, starts = open_dataset(store), np.random.default_rng(0).permutation(len(TIMES) - 1)
    began = time.perf_counter()
    for start in starts[:SAMPLES]:
        ds.isel(time=slice(start, start + 2)).load()
    return 1e3 * (time.perf_counter() - began) / SAMPLES


def main() -> None:
    block = np.random.default_rng(0).random((BLOCK, *GRID.shape), np.float32)
    with tempfile.TemporaryDirectory() as folder:
        store, began = Path(folder, "year.zarr"), time.process_time()
        with StoreWriter.create(store, FIELDS, TIMES, GRID.latitude, GRID.longitude) as writer:
            for start in range(0, len(TIMES), BLOCK):
                writer.write(start, dict.fromkeys(FIELDS, block))
        print(f"write a year          {time.process_time() - began:5.2f} CPU s")
        began = time.perf_counter()
        open_dataset(store)
        print(f"open                  {1e3 * (time.perf_counter() - began):5.1f} ms")
        print(f"sample, from memory   {sample(store):5.1f} ms")
        evict(store)
        print(f"sample, from disk     {sample(store):5.1f} ms")


if __name__ == "__main__":
    main()
