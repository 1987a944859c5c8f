"""Time every command on a small job and on one ten times as large, and print a table.

Each runs in a process of its own. "Python" is the time of the same work, less the imports: a second
call in one process. The inputs are a simulated record and simulated seas.
"""

import json
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import typer
import xarray as xr

import climop

WORKER = """
import contextlib, json, re, shutil, sys, time
from climop.cli import main
marks = []
for _ in range(int(sys.argv[1])):
    shutil.rmtree("out", ignore_errors=True)
    try:
        with contextlib.redirect_stdout(None):
            main(sys.argv[2:])
    except SystemExit as stop:
        assert not stop.code
    marks.append(time.time())
print(json.dumps([marks, int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])]))
"""
# `n` is 1 or 10. A record has 20 n days of 21 fields at 48x96, and a sea 10 n days at 80x160.
JOBS = {
    "ingest": "ingest record{n}.nc --grid 32x64 --out out/a.zarr",
    "info": "info record{n}.zarr",
    "train": "train --data record{n}.zarr --steps {n}0 --set model.width=16 "
    "--set tuning.share=0 --tracking off --out out/m",
    "rollout": "rollout --days {n}0 --out out/a.zarr",
    "export": "export record{n}.zarr --out out/a.nc",
    "forecast": "forecast pipeline.yaml --set rollout.members={n}",
    "evaluate": "evaluate --data record10.zarr --start 1959-02-01 --days 1 --starts {n}0 "
    "--variables z500,t850",
    "spectra": "spectra record{n}.zarr --variable z500",
    "modes": "modes record{n}.zarr --variable z500",
    "vortex": "vortex record{n}.zarr",
    "eddies": "eddies sea{n}.nc",
    "network vortical": "network vortical record{n}.zarr",
    "network lagrangian": "network lagrangian record1.zarr --particles {n}000",
    "network climate": "network climate record{n}.zarr --variable z500",
    "report": "report record{n}.zarr --out out/a.html",
    "simulate shallow-water": "simulate shallow-water --days {n} --out out/a.zarr",
    "simulate burgers": "simulate burgers --samples {n}00 --out out/a.zarr",
    "simulate darcy": "simulate darcy --samples {n}0 --refine 2 --out out/a.zarr",
    "simulate navier-stokes": "simulate navier-stokes --samples {n}0 --times 10 --out out/a.zarr",
    "predict": "predict --model operator --data pairs{n}.zarr --out out/a.zarr",
    "assimilate": "assimilate seen{n}.csv --background record1.zarr --iterations 5 --out out/a",
    "sensitivity": "sensitivity --days {n}",
}


def prepare(folder: Path) -> None:
    run = climop.rollout(days=200, seed=7, out=folder / "record10.zarr")
    climop.rollout(days=20, seed=7, out=folder / "record1.zarr")
    pipeline = "{source: bundled, out: out, rollout: {days: 2}, products: {report: false}}"
    (folder / "pipeline.yaml").write_text(pipeline)
    for n in (1, 10):
        run.isel(time=slice(80 * n)).to_netcdf(folder / f"record{n}.nc")
        pairs = climop.simulate_burgers(folder / f"pairs{n}.zarr", 200 * n, viscosity=1)
        days, y, x = np.ogrid[: 10 * n, 40:20:-0.25, 300:340:0.25]
        axes = {
            "time": np.datetime64("2005-01-01") + days.ravel().astype(int),
            "latitude": y.ravel(),
        }
        height = 0.2 * np.sin(1.5 * y + 0.02 * days) * np.cos(1.3 * x + 0.05 * days)
        xr.DataArray(height, axes | {"longitude": x.ravel()}, name="adt").to_netcdf(
            folder / f"sea{n}.nc"
        )
        seen = run["t"].sel(level=850)[40:43].to_dataframe("value").sample(10_000 * n, replace=True)
        seen.assign(variable="t", error=1).to_csv(folder / f"seen{n}.csv")
    climop.train(pairs, folder / "operator", steps=2, tracking="off")


def measure(line: str, folder: Path, calls: int) -> tuple[float, float, float]:
    """Return the seconds of the command and of its last call, and the peak megabytes."""
    began = time.time()
    done = subprocess.run(
        [sys.executable, "-c", WORKER, str(calls), *shlex.split(line)],
        cwd=folder,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(f"{line}: {done.stderr[-500:]}")
    marks, memory = json.loads(done.stdout)
    return marks[0] - began, marks[-1] - marks[0], memory / 1e3


def main(folder: Path, only: str = "") -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "operator").exists():
        prepare(folder)
    print("| Command | Small, s | In Python, s | Ten times, s | Small, MB | Ten times, MB |")
    print("|---" * 6 + "|")
    for name, line in JOBS.items():
        if not only or name in only.split(","):
            small, large = (
                measure(line.format(n=1), folder, 2),
                measure(line.format(n=10), folder, 1),
            )
            times = " | ".join(f"{value:.1f}" for value in (*small[:2], large[0]))
            print(f"| `{name}` | {times} | {small[2]:.0f} | {large[2]:.0f} |", flush=True)
    shutil.rmtree(folder / "out", ignore_errors=True)


if __name__ == "__main__":
    typer.run(main)
