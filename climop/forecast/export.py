"""Write runs for other tools: CF netCDF, or WeatherBench 2's forecast layout."""

import shutil
from pathlib import Path

import numpy as np
import xarray as xr

from climop.analysis.results import result_file
from climop.data import open_dataset, variables
from climop.data.files import Sources, expand
from climop.data.store.guards import check_space
from climop.data.times import format_time, parse_time
from climop.errors import ClimopError, suggest

_CHUNK_BYTES = 2**25
_WEATHERBENCH_ORDER = ("time", "number", "prediction_timedelta", "level", "longitude", "latitude")


def _open(source: Sources, member: int | None) -> xr.Dataset:
    run = open_dataset(source).drop_encoding()
    if "time" not in run.dims:
        raise ClimopError("Only a run or a record along time can be exported.")
    if member is not None:
        if "member" not in run.dims or member not in run["member"].values:
            raise ClimopError(f"The run has no member {member}. Members count from 0.")
        run = run.sel(member=member, drop=True)
    per_time = max(array.nbytes for array in run.data_vars.values()) // run.sizes["time"]
    return run.chunk(time=max(_CHUNK_BYTES // per_time, 1))


def _netcdf(run: xr.Dataset, path: Path) -> None:
    made = f"{format_time(np.datetime64('now', 's'))} exported by climop"
    attrs = {
        key: value for key, value in run.attrs.items() if not isinstance(value, dict | bool | None)
    }
    run = run.drop_attrs(deep=False).assign_attrs({"title": path.stem, **attrs, "history": made})
    run.attrs["Conventions"] = "CF-1.10"
    described = {
        "time": {"standard_name": "time", "axis": "T"},
        "member": {"standard_name": "realization", "units": "1"},
        "level": {"axis": "Z"},
        "latitude": {"axis": "Y"},
        "longitude": {"axis": "X"},
    }
    for name in set(described) & set(run.coords):
        run = run.assign_coords({name: run[name].assign_attrs(described[name])})
    encoding: dict[str, dict[str, object]] = {
        str(name): {"_FillValue": None} for name in run.coords
    }
    since = f"hours since {run['time'].values[0].astype('datetime64[D]')!s} 00:00:00"
    for name in {"time", "time_bounds"} & set(run.coords):
        encoding[name] |= {"units": since, "dtype": "float64", "calendar": "proleptic_gregorian"}
    if "time_bounds" in run.coords:
        run = run.reset_coords("time_bounds")
        run["time_bounds"].load()
        run["time"].attrs["bounds"] = "time_bounds"
    # CF puts any other axis before time, level, latitude and longitude.
    run.transpose("member", ..., missing_dims="ignore").to_netcdf(path, encoding=encoding)


def _weatherbench(runs: list[xr.Dataset]) -> xr.Dataset:
    """Stack runs by start, with long names, leads, and latitudes from south to north."""
    forecasts = []
    for run in runs:
        if "start" not in run.attrs or "time_bounds" in run.coords:
            raise ClimopError("WeatherBench 2 takes snapshots from rollouts, not means or records.")
        start = parse_time(run.attrs["start"])
        run = run.drop_vars([name for name in run.data_vars if "time" not in run[name].dims])
        run = run.assign_coords(time=run["time"].values - start).rename(time="prediction_timedelta")
        forecasts.append(run.expand_dims(time=[start]))
    try:
        stacked = xr.concat(forecasts, "time", join="exact", combine_attrs="drop_conflicts")
    except ValueError:
        raise ClimopError("The runs must share their grid, levels, members and leads.") from None
    if any(set(run.data_vars) != set(stacked.data_vars) for run in forecasts):
        raise ClimopError("The runs must share their variables.")
    if stacked.indexes["time"].has_duplicates:
        raise ClimopError("Two of the runs have the same start. Leave one out.")
    names = {"member": "number"} if "member" in stacked.dims else {}
    for name, array in stacked.data_vars.items():
        names[str(name)] = variables.describe(str(name)).era5_name or str(name)
        if period := array.attrs.get(variables.PERIOD):
            names[str(name)] += f"_{period / 3600:g}hr"
    stacked = stacked.rename(names).sortby("time").isel(latitude=slice(None, None, -1))
    return stacked.transpose(*_WEATHERBENCH_ORDER, missing_dims="ignore").chunk(time=1)


def export(
    runs: Sources,
    out: str | Path,
    layout: str = "netcdf",
    *,
    member: int | None = None,
    overwrite: bool = False,
) -> Path:
    """Write runs for other tools, streaming over time, and return the path.

    Parameters
    ----------
    runs
        For ``netcdf``, one run or record. For ``weatherbench``, one run or several.
    out
        A ``.nc`` file; for ``weatherbench``, a ``.zarr`` store or a ``.nc`` file.
    member
        Keep this member alone. CDO reads no more than four axes, so it needs one.
    """
    out = Path(out).expanduser()
    if layout.lower() == "netcdf":
        ds = _open(runs, member)
    elif layout.lower() == "weatherbench":
        ds = _weatherbench([_open(run, member) for run in expand(runs)])
    else:
        raise ClimopError(
            f"Unknown layout '{layout}'. {suggest(layout, ['netcdf', 'weatherbench'])}"
        )
    check_space(out, ds.nbytes)
    if layout.lower() == "weatherbench" and out.suffix == ".zarr":
        _zarr(ds, out, overwrite)
        return out
    with result_file(out, overwrite, ".nc") as file:
        assert file is not None
        _netcdf(ds, file) if layout.lower() == "netcdf" else ds.to_netcdf(file)
    return out


def _zarr(ds: xr.Dataset, out: Path, overwrite: bool) -> None:
    if out.exists() and not (overwrite and (out / "prediction_timedelta").is_dir()):
        raise ClimopError(
            f"{out} exists. --overwrite replaces an earlier export, and nothing else."
        )
    unfinished = out.with_name(f".part.{out.name}")
    ds.attrs = {key: value for key, value in ds.attrs.items() if not key.startswith("climop")}
    ds.to_zarr(unfinished, mode="w", zarr_format=2, consolidated=True)
    shutil.rmtree(out, ignore_errors=True)
    unfinished.rename(out)
