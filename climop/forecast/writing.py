"""Stream a run into a store, with restarts, or gather it in memory."""

import json
import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from climop import ranks
from climop.data import StoreWriter, assemble, split_field
from climop.data.store.reader import Store, is_store
from climop.data.times import parse_time
from climop.errors import ClimopError, HealthError
from climop.forecast.run import Run, save_restart
from climop.interrupts import deferred_interrupts
from climop.progress import progress_bar

log = logging.getLogger(__name__)

MAX_BYTES_IN_MEMORY = 8 * 2**30
# Rows are written in blocks of this size, and a restart at least this often.
_BLOCK_BYTES, _RESTART_SECONDS = 2**24, 20.0


def _static(run: Run) -> dict[str, np.ndarray]:
    """Return the model's static fields, unless the user chose which fields to keep."""
    spec = run.model.spec
    if run.output.names != spec.outputs:
        return {}
    return dict(zip(spec.names("static"), run.model.static.cpu().numpy(), strict=True))


def _by_name(run: Run, rows: np.ndarray, ensemble: bool) -> dict[str, np.ndarray]:
    rows = rows if ensemble else rows[:, 0]
    return {name: rows[..., index, :, :] for index, name in enumerate(run.output.names)}


def _row_shape(run: Run) -> tuple[int, ...]:
    return len(run.state.time), len(run.output.names), *run.model.spec.domain.shape


def gather(run: Run, steps: int, ensemble: bool, attrs: dict[str, Any]) -> xr.Dataset:
    """Finish a run in memory."""
    schedule, grid = run.output.schedule, run.model.spec.domain.coords
    shape = len(schedule.times), *_row_shape(run)
    if (size := 4 * np.prod(shape, dtype=float)) > MAX_BYTES_IN_MEMORY:
        raise ClimopError(
            f"The run would take {size / 2**30:.0f} GB of memory. Give out= to stream it to disk, "
            "or keep less with variables=, every= or mean=."
        )
    rows = np.empty(shape, np.float32)
    with progress_bar("Rolling out", steps) as tick:
        for row in run.steps_to(steps):
            if row is not None:
                rows[run.rows - 1] = row
            tick()
    members = {"member": np.arange(shape[1])} if ensemble else {}
    coords = {"time": schedule.times, **members, **grid}
    fields = {
        name: xr.DataArray(values, coords, attrs=run.output.attrs[name])
        for name, values in _by_name(run, rows, ensemble).items()
    }
    fields |= {name: xr.DataArray(values, grid) for name, values in _static(run).items()}
    result = assemble(fields, attrs | run.health.verdict())
    if schedule.bounds is not None:
        result.coords["time_bounds"] = ("time", "bounds"), schedule.bounds
    return result


def _same_forcing(store: Store, run: Run) -> bool:
    """Tell whether a run's forcing data is a store's, over the period that the store covers."""
    if "forcing_sha256" not in store.attrs:
        return True
    period = (parse_time(store.attrs[key]) for key in ("start", "forcing_until"))
    return bool(run.forcing.digest(*period) == store.attrs["forcing_sha256"])


def _interrupted(store: Store, run: Run, attrs: dict[str, Any]) -> bool:
    """Tell whether a store is this very run, unfinished: even --overwrite then continues it."""
    same = store.attrs.get("settings") == attrs["settings"] and _same_forcing(store, run)
    return (
        same
        and store.attrs["health"] == "unfinished"
        and len(store.times) == len(run.output.schedule.times)
    )


def _reopen(run: Run, out: Path, attrs: dict[str, Any]) -> StoreWriter:
    """Open the store of an earlier run of the same command, to continue or extend it."""
    store = StoreWriter.open(out)
    try:
        earlier, wanted = (json.loads(a.get("settings", "{}")) for a in (store.attrs, attrs))
        if earlier != wanted:
            changed = [key for key in wanted if earlier and earlier.get(key) != wanted[key]]
            holds = f"a run with another {' and '.join(changed)}" if changed else "other data"
            raise ClimopError(
                f"{out} holds {holds}. Give --overwrite to replace it, or a new --out."
            )
        if not _same_forcing(store, run):
            raise ClimopError(
                f"{out} holds a run with other forcing. Give --overwrite to replace it."
            )
        schedule, known = run.output.schedule, len(store.times)
        if known > len(schedule.times):
            raise ClimopError(f"{out} holds a longer run. Give --overwrite to replace it.")
        run.resume(out)
        store.update_attrs({key: attrs.get(key) for key in ("forcing_until", "forcing_sha256")})
        store.extend(
            schedule.times[known:], None if schedule.bounds is None else schedule.bounds[known:]
        )
    except BaseException:
        store.close()
        raise
    return store


def _create(
    run: Run, out: Path, ensemble: bool, attrs: dict[str, Any], overwrite: bool
) -> StoreWriter:
    latitude, longitude = run.model.spec.domain.coords.values()
    return StoreWriter.create(
        out,
        run.output.names,
        run.output.schedule.times,
        latitude,
        longitude,
        members=len(run.state.time) if ensemble else None,
        static=_static(run),
        attrs=attrs | {"health": "unfinished"},
        field_attrs={split_field(name)[0]: extra for name, extra in run.output.attrs.items()},
        time_bounds=run.output.schedule.bounds,
        overwrite=overwrite,
    )


def _follow(run: Run, steps: int, out: Path) -> None:
    """Take the steps that the leading rank takes in `stream`, and write nothing."""
    if ranks.highest(False)[0]:
        run.resume(out)
    ranks.agree_on(run.steps, out)
    try:
        with deferred_interrupts() as interrupted:
            for _ in run.steps_to(steps):
                if ranks.highest(len(interrupted))[0]:
                    break
    except HealthError:
        ranks.wait()
        raise
    ranks.wait()


def stream(
    run: Run, steps: int, ensemble: bool, attrs: dict[str, Any], out: Path, overwrite: bool
) -> None:
    """Finish a run on disk, writing one block while the next is computed."""
    if not ranks.leading():
        _follow(run, steps, out)
        return
    continuing = is_store(out) and (not overwrite or _interrupted(Store(out), run, attrs))
    store = (
        _reopen(run, out, attrs) if continuing else _create(run, out, ensemble, attrs, overwrite)
    )
    ranks.highest(continuing)
    ranks.agree_on(run.steps, out)
    block = max(_BLOCK_BYTES // (4 * int(np.prod(_row_shape(run)))), 1)
    pending: list[np.ndarray] = []
    writing: Future[None] | None = None
    saved = time.monotonic()

    def write(end: int, rows: list[np.ndarray], restart: bytes | None) -> None:
        # Rows that a killed run wrote after its last restart are whole, and stay as they are.
        if rows and not store.complete[end - len(rows) : end].all():
            store.write(end - len(rows), _by_name(run, np.stack(rows), ensemble))
        if restart:
            save_restart(store.path, restart)

    def flush(restart: bool) -> None:
        nonlocal pending, writing, saved
        if writing:
            writing.result()
        writing = worker.submit(write, run.rows, pending, run.restart() if restart else None)
        pending, saved = [], time.monotonic() if restart else saved

    with deferred_interrupts() as interrupted, store, ThreadPoolExecutor(1) as worker:
        if run.steps >= steps:
            log.info("%s already holds this run.", out)
        elif run.steps:
            log.info("Continuing %s from step %d of %d.", out, run.steps, steps)
            store.update_attrs({"health": "unfinished"})
        failure = None
        try:
            with progress_bar("Rolling out", steps, run.steps) as tick:
                for row in run.steps_to(steps):
                    tick()
                    pending += [] if row is None else [row]
                    due = time.monotonic() > saved + _RESTART_SECONDS
                    if ranks.highest(len(interrupted))[0]:
                        break
                    if due or (pending and run.rows % block == 0):
                        flush(restart=due)
        except HealthError as error:
            failure = error
        flush(restart=failure is None)
        assert writing is not None
        writing.result()
        if failure and not run.rows and not continuing:
            ranks.wait()
            raise failure
        if failure:
            store.truncate(run.rows)
        if failure or run.steps >= steps:
            store.update_attrs(dict(run.health.verdict()))
        else:
            log.info("Stopped at step %d of %d. The same command continues it.", run.steps, steps)
    ranks.wait()
    if failure:
        raise HealthError(f"{failure} The {run.rows} times before that are in {out}.")
