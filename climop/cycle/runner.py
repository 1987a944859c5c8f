"""One call of a pipeline: publish what can be published, and say how things stand."""

import hashlib
import logging
import platform
import shutil
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from climop.cycle.archive import Archive, write_json
from climop.cycle.config import Pipeline
from climop.cycle.products import STATE, make_products, score_cycle, spectra_fields, timed
from climop.cycle.states import States
from climop.data import open_dataset
from climop.data.sources import feed
from climop.data.store.guards import is_disk_full, locked
from climop.data.times import Time, format_duration, format_time, parse_duration, parse_time
from climop.emulator import load_model
from climop.emulator.saving import digest, model_hash
from climop.errors import BusyError, ClimopError, HealthError, LateError
from climop.forecast.rollouts import starting_state
from climop.settings import merge, read_yaml

log = logging.getLogger(__name__)

_EPOCH = np.datetime64(0, "s")


class _Call:
    """The work of one call, under the lock."""

    def __init__(
        self, pipeline: Pipeline, now: np.datetime64 | None, status: dict[str, Any]
    ) -> None:
        self.pipeline, self.status, self.archive = pipeline, status, Archive(Path(pipeline.out))
        self.model = load_model(pipeline.model)
        spectra_fields(pipeline, self.model)
        self.states, self.hash = States(pipeline, self.model), model_hash(self.model)
        # The bundled state is a replay of the day that it was new.
        self.now = now or (self.states.newest() if pipeline.kind == "bundled" else feed.now())
        settings = self.hash + pipeline.model_dump_json()
        self.key = hashlib.sha256(settings.encode()).hexdigest()[:12]

    def note(self, problem: str) -> None:
        log.warning("%s", problem)
        self.status["problems"].append(problem)

    def make(self, time: np.datetime64) -> bool:
        """Make and publish one cycle, if its state can be had."""
        work, timings = self.archive.workshop(time, self.key), dict[str, float]()
        try:
            with timed(timings, "fetch"):
                sources = self.states.fetch(time, work / STATE)
            if sources:
                data = open_dataset(work / STATE)
                state = starting_state(self.model, data, time, None)
        except ClimopError as error:
            # A fault of this machine is no reason to go on to an older state.
            if is_disk_full(error.__cause__):
                raise
            self.note(f"No usable state for {format_time(time)}: {error}")
            sources = None
        if not sources:
            # What was fetched may be wrong, and the source may mend it.
            shutil.rmtree(work / STATE, ignore_errors=True)
            return False
        log.info("Making the cycle of %s.", format_time(time))
        run = make_products(self.pipeline, self.model, time, work, timings)
        spec, age = self.model.spec, self.now - time
        manifest = {
            "published": format_time(feed.now()),
            "fresh": bool(age <= self.pipeline.freshness),
            "age_hours": round(age / np.timedelta64(1, "h"), 2),
            **run,
            "model": {"name": spec.name, "sha256": self.hash, "caveats": spec.caveats},
            "trained_on": {key: value for key, value in spec.provenance.items() if key != "recipe"},
            "input": {
                "sources": sources,
                "times": [format_time(t) for t in data["time"].values],
                "sha256": digest(state.fields),
            },
            "seed": self.pipeline.rollout.seed,
            "pipeline": self.pipeline.model_dump(mode="json"),
            "versions": {"python": platform.python_version()}
            | {name: version(name) for name in ("climop", "torch", "numpy", "xarray")},
            "seconds": timings,
        }
        self.archive.publish(work, time, manifest)
        self.status["published"].append(format_time(time))
        log.info("Published %s, whose health check %s.", self.archive.folder(time), run["health"])
        return True

    def run(self) -> None:
        pipeline, archive, status = self.pipeline, self.archive, self.status
        time = self.now - (self.now - _EPOCH) % pipeline.interval
        known, fresh = archive.cycles(), None
        # Newest first, so that a backfill never holds up today's forecast.
        while (age := self.now - time) <= pipeline.reach:
            missed = pipeline.backfill and age <= parse_duration(pipeline.backfill)
            wanted = missed or (fresh is None and age <= pipeline.freshness)
            if wanted and (time in known or self.make(time)):
                fresh = fresh or (time if age <= pipeline.freshness else None)
                archive.move_latest()
            time -= pipeline.interval
        for problem in self.states.unreadable:
            self.note(problem)
        latest, cycles = archive.move_latest(), archive.cycles()
        status["latest"] = latest and format_time(latest)
        for start in cycles if pipeline.products.scores else ():
            try:
                if score_cycle(archive, cycles, start, self.model):
                    status["scored"].append(format_time(start))
            except ClimopError as error:
                self.note(f"Cannot score {format_time(start)}: {error}")
        if pipeline.keep:
            status["deleted"] = archive.expire(self.now - parse_duration(pipeline.keep), latest)
        if fresh is None:
            raise LateError(
                f"{pipeline.source} has no complete state from the last "
                f"{format_duration(pipeline.freshness)}. Try again later, or raise max_age."
            )
        archive.tidy()
        status["cycle"] = format_time(fresh)
        if cycles[fresh]["health"] != "passed":
            raise HealthError(
                f"The cycle of {format_time(fresh)} failed its health check, so it is not the "
                f"latest: {cycles[fresh]['health_alarms']}"
            )


def run_pipeline(
    pipeline: str | Path | Mapping[str, Any],
    *,
    settings: Mapping[str, Any] | None = None,
    now: Time | None = None,
) -> dict[str, Any]:
    """Publish a pipeline's newest cycle, and return the content of its ``status.json``.

    Parameters
    ----------
    pipeline, settings
        A YAML file or a mapping, and changes to it such as ``{"backfill": "7d"}``.
    now
        Act as if it were this time, to replay the past.

    Raises
    ------
    LateError, HealthError, BusyError
        If no fresh state can be had, if the newest cycle is not physical, or if another call
        is at work.
    """
    if isinstance(pipeline, Mapping):
        values, name, folder = pipeline, "the pipeline", Path.cwd()
    else:
        values, name, folder = read_yaml(pipeline), str(pipeline), Path(pipeline).resolve().parent
    config = Pipeline.check(merge(merge({}, values), settings or {}), name).located(folder)
    present, root = None if now is None else parse_time(now), Path(config.out)
    status: dict[str, Any] = {"state": "running", "started": format_time(feed.now())}
    status |= {"published": [], "scored": [], "problems": []}
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(root, root))
        except ClimopError:
            raise BusyError(
                f"Another call is at work in {root}, so this one did nothing."
            ) from None
        write_json(root / "status.json", status)
        try:
            _Call(config, present, status).run()
            status |= {"state": "ok", "exit_code": 0}
        except Exception as error:
            state = {LateError: "late", HealthError: "unhealthy"}.get(type(error), "failed")  # type: ignore[arg-type]
            code = getattr(error, "exit_code", 2 if isinstance(error, OSError) else 1)
            status |= {"state": state, "exit_code": code, "message": str(error)}
            raise
        finally:
            if status["state"] != "running":
                status["finished"] = format_time(feed.now())
                # On a full disk the error that is on its way says more than this one would.
                with suppress(OSError):
                    write_json(root / "status.json", status)
    return status
