"""Time file to spectrum: climop beside a ducc0 loop and a batched torch-harmonics script.

Needs ducc0, which is GPL and so no dependency: ``pip install ducc0``. Each contender runs in a
process of its own on one thread, in turn, and reads the same netCDF file.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import xarray as xr

FIELDS, ROUNDS = 1460, 3
# The best of 8, 16, 32, 64 and 128 for torch-harmonics at 1°.
BATCH = 64


def with_climop() -> Callable[[str], np.ndarray]:
    from climop.analysis.spectra import spectrum

    return lambda path: spectrum(path, "msl")["power"].values


def with_ducc0() -> Callable[[str], np.ndarray]:
    from ducc0.sht import analysis_2d

    def run(path: str) -> np.ndarray:
        maps = xr.open_dataset(path)["msl"]
        top = maps.shape[1] - 2
        order, degree = np.triu_indices(top + 1)
        total = np.zeros(degree.size)
        for first in range(0, len(maps), BATCH):
            for field in maps.variable[first : first + BATCH].values:
                modal = analysis_2d(map=field[None], spin=0, lmax=top, geometry="CC")[0]
                total += modal.real**2 + modal.imag**2
        return np.bincount(degree, total * (1 + (order > 0))) / (4 * np.pi * len(maps))

    return run


def with_torch_harmonics() -> Callable[[str], np.ndarray]:
    import torch
    from torch_harmonics import RealSHT

    def run(path: str) -> np.ndarray:
        maps = xr.open_dataset(path)["msl"]
        size = maps.shape[1] - 1
        transform = RealSHT(*maps.shape[1:], lmax=size, mmax=size, grid="equiangular").float()
        total = torch.zeros(size, size, 2)
        for first in range(0, len(maps), BATCH):
            batch = torch.from_numpy(maps.variable[first : first + BATCH].values)
            total += torch.view_as_real(transform(batch)).square().sum(0)
        power = total.sum(-1).numpy()
        return (2 * power.sum(-1) - power[:, 0]) / (4 * np.pi * len(maps))

    return run


CONTENDERS = {"climop": with_climop, "ducc0": with_ducc0, "torch-harmonics": with_torch_harmonics}


def measure(name: str, path: str) -> None:
    run = CONTENDERS[name]()
    # The first file to be opened loads more libraries.
    xr.open_dataset(path).close()
    imported = time.process_time()
    power = run(path)
    total = time.process_time()
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        json.dumps({"work": total - imported, "all": total, "GB": memory, "power": power.tolist()})
    )


def launch(name: str, path: Path) -> dict:
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "DUCC0_NUM_THREADS"), "1")
    command = [sys.executable, __file__, name, str(path)]
    return json.loads(subprocess.check_output(command, env=os.environ | threads))


def write_fields(path: Path, count: int, rows: int) -> None:
    """Write noise in which, as in weather, each pole has one value."""
    values = np.random.default_rng(0).standard_normal((count, rows, 2 * rows - 2), np.float32)
    values[:, [0, -1]] = values[:, [0, -1], :1]
    coords = {
        "time": np.datetime64("2001-01-01", "s") + np.arange(count) * np.timedelta64(6, "h"),
        "latitude": np.linspace(90, -90, rows),
        "longitude": np.linspace(0, 360, 2 * rows - 2, endpoint=False),
    }
    xr.DataArray(values, coords, name="msl", attrs={"units": "Pa"}).to_netcdf(path)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "fields.nc"
        # A child's peak memory starts from its parent's, so the small file comes first.
        write_fields(path, 4, 721)
        fine = launch("climop", path)
        print(f"0.25°, degree {len(fine['power']) - 1}: {fine['all']:.1f} s, {fine['GB']:.2f} GB")
        write_fields(path, FIELDS, 181)
        rounds = [{name: launch(name, path) for name in CONTENDERS} for _ in range(ROUNDS)]
    print(f"{FIELDS} fields at 1°, degree 179; median CPU seconds without and with imports")
    seconds = {
        name: np.array([statistics.median(r[name][key] for r in rounds) for key in ("work", "all")])
        for name in CONTENDERS
    }
    for name, (work, whole) in seconds.items():
        apart = np.abs(np.divide(rounds[0][name]["power"], rounds[0]["ducc0"]["power"]) - 1).max()
        print(f"  {name:16}{work:6.2f}{whole:6.2f}   differs from ducc0 by up to {apart:.1e}")
    ours = seconds.pop("climop")
    print(
        "  climop's speed over the better peer's: {:.2f}x and {:.2f}x".format(
            *np.min([*seconds.values()], axis=0) / ours
        )
    )


if __name__ == "__main__":
    measure(*sys.argv[1:]) if sys.argv[1:] else main()
