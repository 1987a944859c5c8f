"""What a cycle makes of its initial state, and its scores once the truth has come."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from climop.analysis.results import result_file, write_netcdf
from climop.cycle.archive import MANIFEST, Archive
from climop.cycle.config import Pipeline
from climop.data import open_dataset
from climop.data.fields import match_fields
from climop.data.times import parse_time
from climop.emulator import Emulator
from climop.errors import HealthError
from climop.forecast.rollouts import rollout

STATE, RUN = "state.zarr", "run.zarr"


@contextmanager
def timed(timings: dict[str, float], name: str) -> Iterator[None]:
    """Note the seconds that a block takes."""
    began = time.monotonic()
    yield
    timings[name] = round(time.monotonic() - began, 2)


def spectra_fields(pipeline: Pipeline, model: Emulator) -> list[str]:
    """Return the fields whose spectra are published; they must be among those that are kept."""
    kept = match_fields(pipeline.rollout.variables or model.spec.outputs, model.spec.outputs)
    return match_fields(pipeline.products.spectra or (), kept)


def _save(path: Path, analyse: Callable[..., xr.Dataset], *arguments: Any, **options: Any) -> None:
    with result_file(path, overwrite=True) as file:
        assert file is not None
        write_netcdf(analyse(*arguments, **options), file)


def make_products(
    pipeline: Pipeline, model: Emulator, start: np.datetime64, work: Path, timings: dict[str, float]
) -> dict[str, Any]:
    """Roll out and analyse in `work`, and return what the manifest says of the run."""
    with timed(timings, "rollout"):
        try:
            run = rollout(
                model, work / STATE, start, out=work / RUN, **pipeline.rollout.model_dump()
            )
        except HealthError as error:
            return {"health": "failed", "health_alarms": str(error)}
    for name in spectra_fields(pipeline, model):
        from climop.analysis.spectra import spectrum

        with timed(timings, f"spectrum {name}"):
            _save(work / f"spectrum_{name}.nc", spectrum, run, name, keep="time")
    if pipeline.products.vortex:
        from climop.analysis.vortex import polar_vortex

        with timed(timings, "vortex"):
            _save(work / "vortex.nc", polar_vortex, run)
    if pipeline.products.netcdf:
        from climop.forecast.export import export

        with timed(timings, "netcdf"):
            export(run, work / "run.nc", overwrite=True)
    if pipeline.products.report:
        from climop.report.page import write_report

        with timed(timings, "report"):
            write_report(run, work / "report.html", model=model, overwrite=True)
    told = {key: run.attrs[key] for key in ("health", "health_checks", "health_alarms")}
    return told | {"last_time": run["time"].values[-1]}


def _verifying(
    archive: Archive, cycles: dict[np.datetime64, Any], start: np.datetime64
) -> list[Path]:
    """Return the cycles whose states a cycle's scores rest on, or none if those are up to date."""
    manifest, scores = cycles[start], archive.scores(start)
    if manifest["health"] != "passed" or manifest["pipeline"]["rollout"]["mean"]:
        return []
    last = parse_time(manifest["last_time"])
    later = [archive.folder(t) for t in cycles if start < t <= last]
    scored = scores.stat().st_mtime_ns if scores.exists() else 0
    if all((folder / MANIFEST).stat().st_mtime_ns < scored for folder in later):
        return []
    return [archive.folder(start), *later]


def score_cycle(
    archive: Archive, cycles: dict[np.datetime64, Any], start: np.datetime64, model: Emulator
) -> bool:
    """Score a cycle against the later cycles' states, and tell whether there was news."""
    folders = _verifying(archive, cycles, start)
    if not folders:
        return False
    from climop.analysis.scores import score
    from climop.emulator.statistics import climatology

    run = open_dataset(folders[0] / RUN)
    truth = open_dataset([folder / STATE for folder in folders])
    if not np.isin(run["time"], truth["time"]).any():
        return False
    year = start + np.arange(0, 380, 10) * np.timedelta64(1, "D")
    _save(archive.scores(start), score, run, truth, climatology=climatology(model, year))
    return True
