"""Fill a store from a source: plan what is missing, fetch it, and report what stays missing."""

import hashlib
import logging
import math
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from climop.data.fields import field_names, select_field
from climop.data.files import Sources, expand
from climop.data.record import agree, same_axis
from climop.data.sources.choose import open_feed
from climop.data.sources.feed import Feed, Selection
from climop.data.store import Status, Store, StoreWriter, is_store
from climop.data.store.writer import check_space
from climop.data.times import (
    Duration,
    Time,
    format_duration,
    format_spans,
    format_time,
    parse_duration,
    parse_time,
)
from climop.data.transfer import Block, Transfer, dask_workers
from climop.errors import ClimopError
from climop.progress import progress_bar
from climop.sphere import Grid

log = logging.getLogger(__name__)

_ANEW = "Give --overwrite to replace it, or a new --out."


def ingest(
    sources: Sources,
    out: str | PathLike[str],
    variables: Sequence[str] | None = None,
    grid: str | Grid | None = None,
    start: Time | None = None,
    end: Time | None = None,
    step: Duration | None = None,
    overwrite: bool = False,
    *,
    units: Mapping[str, str] | None = None,
    accumulation: Duration | None = None,
    dry_run: bool = False,
    scheduler: str | None = None,
    workers: int | None = None,
) -> dict[str, Any]:
    """Copy data into a store, or resume, extend or finalise the store that is there.

    Parameters
    ----------
    sources
        What `open_dataset` takes, or one of ``cds``, ``wb2``, ``arco`` and ``opendata``, or the
        URL of a Zarr store.
    out
        The store.
    variables
        Fields such as ``msl`` and ``z500``; ``z`` means all its levels. By default, all that
        local files hold.
    grid
        A global grid such as ``48x96``, reached conservatively. By default, the source's.
    start, end, step
        The times. A date as `end` includes its whole day. Totals are summed over each step.
    overwrite
        Replace the store. The old one stays until the first times of the new are written.
    units
        The units of variables whose files state none, or wrong ones.
    accumulation
        The period that each value of a total covers, where the files do not say.
    dry_run
        Only report the requests and the sizes.
    scheduler, workers
        The address of a Dask cluster to use instead of threads, and how many blocks to work
        on at once.

    Returns
    -------
    dict
        What was written and what is missing; for a dry run, the requests and sizes in bytes.
    """
    path = Path(out).expanduser()
    selection = Selection(
        variables.replace(",", " ").split() if isinstance(variables, str) else variables or None,
        Grid.parse(grid) if isinstance(grid, str) else grid,
        None if start is None else parse_time(start),
        None if end is None else parse_time(end, end=True),
        None if step is None else parse_duration(step),
        units or {},
    )
    if selection.start is not None and selection.end is not None and selection.start > selection.end:
        raise ClimopError("--start is after --end. Swap them.")
    period = None if accumulation is None else parse_duration(accumulation)
    StoreWriter.check_target(path, overwrite=True)
    feed = open_feed(sources, selection)
    if not feed.remote and any(
        isinstance(source, Path) and source.resolve().is_relative_to(path.resolve())
        for source in expand(sources)
    ):
        raise ClimopError(f"{path} is both a source and the result. Choose another --out.")
    job = _fingerprint(feed, selection, period)
    resume = is_store(path) and (not overwrite or Store(path).attrs.get("unfinished") == job)

    with ExitStack() as stack:
        writer = stack.enter_context(StoreWriter.open(path)) if resume and not dry_run else None
        axis, status = _continue(Store(path), feed) if resume else (feed.times, None)
        held = np.zeros(len(axis), np.int8) if status is None else status
        stale = (held == Status.PRELIMINARY) & (axis <= feed.final_until)
        todo = axis[((held == Status.MISSING) | stale) & np.isin(axis, feed.times)]
        if dry_run:
            plan = feed.plan(todo)
            return {
                "store": str(path),
                "fields": feed.fields,
                "times": len(feed.times),
                "times_to_fetch": len(todo),
                "requests": plan.requests,
                "download_bytes": plan.download_bytes,
                "store_bytes": _stored_bytes(feed, selection.grid, len(axis)),
            }
        if feed.remote:
            check_space(path, _stored_bytes(feed, selection.grid, len(todo) - int(stale.sum())))
        run = _Run(path, feed, axis, job, stack, writer)
        spread = stack.enter_context(dask_workers(scheduler, workers, feed.remote))
        downloads = path.with_name(f".{path.name}.downloads")
        with progress_bar("Ingesting", len(todo)) as advance:
            for record, times in feed.deliver(todo, downloads):
                transfer = Transfer.prepare(record, selection.grid, feed.step, period)
                listed = times[transfer.available(times)]
                run.admit(transfer, len(listed))
                advance(len(times) - len(listed))
                for block in spread(transfer, listed):
                    run.write(block)
                    advance(len(block.times), format_time(block.times[-1]))
        summary = run.finish()
        shutil.rmtree(downloads, ignore_errors=True)
        return summary


class _Run:
    """One pass of a feed over a store, which need not exist until the first record comes."""

    def __init__(
        self,
        path: Path,
        feed: Feed,
        axis: np.ndarray,
        job: str,
        stack: ExitStack,
        writer: StoreWriter | None,
    ) -> None:
        self.path, self.feed, self.axis, self.job = path, feed, axis, job
        self.stack, self.writer = stack, writer
        self.admitted, self.written = False, 0
        self.empty: Counter[str] = Counter()

    def admit(self, transfer: Transfer, count: int) -> None:
        """Create the store for a record with `count` times to write, or check that it fits."""
        template = transfer.template(self.axis)
        if self.writer is None:
            template.attrs.pop("unfinished", None)
            attrs = {"ingested_from": [], "ingest_step": _spell(self.feed.step)}
            writer = StoreWriter.create(self.path, template, attrs=attrs, overwrite=True, room=count)
            self.writer = self.stack.enter_context(writer)
        else:
            _check_layout(self.writer, template)
            if not self.feed.remote:
                _check_same_data(self.writer, transfer, template)
        if not self.admitted:
            self.admitted, self.writer.sync = True, True
            known = len(self.writer.times)
            bounds = template["time_bounds"][known:] if "time_bounds" in template.coords else None
            self.writer.extend(self.axis[known:], bounds, room=count)
            names = dict.fromkeys([*self.writer.attrs["ingested_from"], *self.feed.names])
            self.writer.update_attrs({"ingested_from": list(names), "unfinished": self.job})

    def write(self, block: Block) -> None:
        """Write the times at which a block is whole, and better than what the store has."""
        assert self.writer is not None
        self.empty.update({field: int((ranks == 0).sum()) for field, ranks in block.standing.items()})
        standing = np.min(list(block.standing.values()), axis=0)
        rows = np.searchsorted(self.axis, block.times)
        better = np.flatnonzero(standing > self.writer.complete[rows])
        for run in np.split(better, np.flatnonzero(np.diff(rows[better]) != 1) + 1):
            if run.size:
                values = {field: array[run] for field, array in block.values.items()}
                self.writer.write(int(rows[run[0]]), values, preliminary=standing[run] == 1)
        self.written += len(better)

    def finish(self) -> dict[str, Any]:
        """Report the gaps, and refuse a store that would be nothing else."""
        empty = ", ".join(f"{field} at {count}" for field, count in (+self.empty).items())
        if self.writer is None or (self.axis.size and not self.writer.complete.any()):
            cause = f"NaN everywhere: {empty} times" if empty else "some input is missing at each"
            raise ClimopError(
                f"No time is complete ({cause}). Change --variables, --start or --end."
            )
        self.writer.update_attrs({"unfinished": None})
        times, status = self.writer.times, self.writer.status
        if empty:
            log.warning("NaN everywhere: %s times.", empty)
        if gaps := format_spans(times, status == Status.MISSING):
            log.warning("Left incomplete, for a later run to fill: %s.", ", ".join(gaps))
        return {
            "store": str(self.path),
            "fields": self.feed.fields,
            "times": len(times),
            "written": self.written,
            "missing": int((status == Status.MISSING).sum()),
            "preliminary": int((status == Status.PRELIMINARY).sum()),
        }


def _spell(step: np.timedelta64 | None) -> str:
    return "uneven" if step is None else format_duration(step)


def _fingerprint(feed: Feed, selection: Selection, period: np.timedelta64 | None) -> str:
    """Name a job, so that repeating an interrupted ``--overwrite`` does not start it afresh."""
    return hashlib.sha256(repr((feed.identity, selection, period)).encode()).hexdigest()[:16]


def _stored_bytes(feed: Feed, grid: Grid | None, count: int) -> int:
    changed = {"time": count} | ({"latitude": grid.nlat, "longitude": grid.nlon} if grid else {})
    shapes = ([changed.get(dim, n) for dim, n in sizes.items()] for sizes in feed.sizes.values())
    return 4 * sum(map(math.prod, shapes))


def _continue(store: Store, feed: Feed) -> tuple[np.ndarray, np.ndarray]:
    """Return the times of a store once a feed has extended it, and their status."""
    if "ingest_step" not in store.attrs:
        raise ClimopError(f"{store.path} exists, and ingestion did not make it. {_ANEW}")
    fields, axis, own = field_names(store.layout()), store.times, store.attrs["ingest_step"]
    if set(fields) != set(feed.fields):
        raise ClimopError(
            f"{store.path} holds {', '.join(fields)}, not {', '.join(feed.fields)}. {_ANEW}"
        )
    if not (axis.size and feed.times.size):
        return axis, store.status
    if own != "uneven" and feed.step is not None and own != _spell(feed.step):
        raise ClimopError(f"{store.path} has a step of {own}. Give --step {own} to extend it.")
    if own == "uneven":
        later = feed.times[feed.times > axis[-1]]
    else:
        feed.step = parse_duration(own)
        later = np.arange(axis[-1] + feed.step, feed.times[-1] + 1, feed.step)
    axis = np.concatenate([axis, later])
    if (strays := feed.times[~np.isin(feed.times, axis)]).size:
        raise ClimopError(
            f"{store.path} starts at {format_time(axis[0])} with a step of {own}, so it has no "
            f"place for {format_time(strays[0])}. A store grows only at its end. {_ANEW}"
        )
    return axis, np.pad(store.status, (0, len(later)))


def _check_layout(store: Store, template: xr.Dataset) -> None:
    layout = store.layout()
    for name in {*layout.dims, *template.dims} - {"time", "bounds"}:
        if not (
            name in layout.dims
            and name in template.dims
            and same_axis(str(name), layout[name].values, template[name].values)
        ):
            raise ClimopError(f"{store.path} differs from the new data in {name}. {_ANEW}")
    for name, array in template.data_vars.items():
        if array.attrs.get("units") != layout[name].attrs.get("units"):
            raise ClimopError(f"{store.path} has {name} in other units. {_ANEW}")


def _check_same_data(store: Store, transfer: Transfer, template: xr.Dataset) -> None:
    """Compare the first and last shared times, lest other data pass as already ingested."""
    held = store.dataset()
    final = store.times[store.status == Status.COMPLETE]
    shared = final[transfer.available(final)]
    shared = np.unique(shared[[0, -1]]) if shared.size else shared
    for name, pieces in transfer.record.pieces.items():
        pairs = [] if name in transfer.timed else [(held[name].values, template[name].values)]
        if name in transfer.timed and shared.size:
            block = transfer.read(name, shared)
            for field, values in block.values.items():
                rows = block.standing[field] == 2
                pairs += zip(select_field(held, field).sel(time=shared[rows]).values, values[rows], strict=True)
        packing = 2 * max(piece.packing for piece in pieces)
        if not all(agree(old, new, packing) for old, new in pairs):
            raise ClimopError(f"{store.path} holds other values of {name} than the source. {_ANEW}")
