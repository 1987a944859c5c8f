"""Time ingestion from 0.25° to 1.5° beside xarray, xarray-regrid and ``to_zarr``.

The files are made here, in the CDS's present layout (compressed netCDF4) and its legacy one
(packed netCDF3). Every run is a fresh process; times leave out imports. The peer needs
``pip install xarray-regrid``, and is at its best with ``sparse`` and ``opt_einsum`` too.
"""

import argparse
import importlib
import multiprocessing
import resource
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import netCDF4
import numpy as np
import xarray as xr

from climop.data import ingest, open_dataset
from climop.sphere import Grid

SOURCE, TARGET = Grid.parse("721x1440"), Grid.parse("121x240")
ENCODINGS = {
    "NETCDF4": {"zlib": True, "complevel": 1, "shuffle": True},
    "NETCDF3_64BIT": {
        "dtype": "i2",
        "scale_factor": 0.002,
        "add_offset": 280,
        "_FillValue": -32767,
    },
}


def make_files(folder: Path, layout: str, times: int, count: int) -> list[Path]:
    """Write `count` files of `times` maps, rounded to 16 bits as ERA5 is."""
    north, east = np.radians(SOURCE.latitude)[:, None], np.radians(SOURCE.longitude)
    field = 260 + 40 * np.cos(north) + 5 * np.cos(north) * np.sin(5 * east + 3 * north)
    field += np.random.default_rng(0).normal(0, 0.3, field.shape)
    maps = np.stack([np.roll(np.round(field * 512) / 512, 7 * i, 1) for i in range(times)])
    hours = ("time", 6 * np.arange(times, dtype="i4"), {"units": "hours since 2020-01-01"})
    axes = {"time": hours, "latitude": SOURCE.latitude, "longitude": SOURCE.longitude}
    ds = xr.Dataset({"t2m": (tuple(axes), maps.astype("f4"), {"units": "K"})}, axes)
    paths = [folder / f"{layout}_{index:03}.nc" for index in range(count)]
    ds.to_netcdf(paths[0], format=layout, encoding={"t2m": ENCODINGS[layout]})
    for index, path in enumerate(paths[1:], 1):
        with netCDF4.Dataset(shutil.copy(paths[0], path), "a") as file:
            file["time"][:] += 6 * times * index
    return paths


def with_climop(paths: list[Path], out: Path) -> None:
    ingest(paths, out, grid=TARGET)


def with_xarray(paths: list[Path], out: Path) -> None:
    target = xr.Dataset(coords={"latitude": TARGET.latitude, "longitude": TARGET.longitude})
    with xr.open_mfdataset(paths, chunks={"time": "auto", "latitude": -1, "longitude": -1}) as ds:
        regridded = ds.regrid.conservative(target, latitude_coord="latitude")
        regridded.drop_encoding().chunk(time=8).to_zarr(out, zarr_format=2)


def measure(method, paths: list[Path], out: Path) -> tuple[float, float, float]:
    """Return the seconds, the CPU seconds and the peak resident megabytes of one run."""
    peer = ("xarray_regrid", "zarr") if method is with_xarray else ()
    for module in ("dask.array", "scipy.io", "scipy.sparse", *peer):
        importlib.import_module(module)
    xr.backends.list_engines()
    shutil.rmtree(out, ignore_errors=True)
    began, cpu = time.perf_counter(), time.process_time()
    method(paths, out)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return time.perf_counter() - began, time.process_time() - cpu, peak


def apart(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=int, default=28, help="maps in a file")
    parser.add_argument("--files", type=int, default=4, help="files in the timed run")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each; the best counts")
    parser.add_argument("--longer", type=int, default=10, help="how much longer the long run is")
    options = parser.parse_args()
    for layout in ENCODINGS:
        with tempfile.TemporaryDirectory() as name:
            outs = {with_climop: Path(name, "climop.zarr"), with_xarray: Path(name, "xarray.zarr")}
            paths = apart(
                make_files, Path(name), layout, options.times, options.files * options.longer
            )
            runs = [
                [
                    apart(measure, method, paths[: options.files], out)
                    for method, out in outs.items()
                ]
                for _ in range(options.repeats)
            ]
            ours, theirs = (min(results) for results in zip(*runs, strict=True))
            apart_by = abs(
                open_dataset(outs[with_climop]).t2m - xr.open_zarr(outs[with_xarray]).t2m
            )
            print(f"{layout}, {options.times * options.files} maps")
            print("  climop          {:6.2f} s {:6.2f} CPU s {:6.0f} MB".format(*ours))
            print("  xarray-regrid   {:6.2f} s {:6.2f} CPU s {:6.0f} MB".format(*theirs))
            print(f"  {theirs[0] / ours[0]:.1f}x; results within {float(apart_by.max()):.1e} K")
            long = apart(measure, with_climop, paths, outs[with_climop])
            print(
                "  climop, {}x long {:6.2f} s {:6.2f} CPU s {:6.0f} MB".format(
                    options.longer, *long
                )
            )


if __name__ == "__main__":
    main()
