"""Fill a store from a source: plan what is missing, fetch it, and report what stays missing."""

import hashlib
import math
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from climop.data.files import Sources
from climop.data.filling import Filling, schedule
from climop.data.sources.choose import open_feed
from climop.data.sources.feed import Feed, Selection
from climop.data.store import Store, StoreWriter, is_store
from climop.data.store.guards import check_space, check_target, is_disk_full, locked
from climop.data.times import Duration, Time, format_time, parse_duration, parse_time
from climop.data.transfer import Transfer, dask_workers
from climop.errors import ClimopError
from climop.progress import progress_bar
from climop.sphere import Grid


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
        Replace the store. The old one stays until the new one is finished.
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
    path = Path(out).expanduser().resolve()
    selection = Selection(
        variables or None,
        Grid.parse(grid) if isinstance(grid, str) else grid,
        None if start is None else parse_time(start),
        None if end is None else parse_time(end, end=True),
        None if step is None else parse_duration(step),
        units or {},
    )
    if (
        selection.start is not None
        and selection.end is not None
        and selection.start > selection.end
    ):
        raise ClimopError("--start is after --end. Swap them.")
    period = None if accumulation is None else parse_duration(accumulation)
    check_target(path, overwrite=True)
    if dry_run:
        feed = open_feed(sources, selection, path, None)
        axis, todo = schedule(Store(path) if is_store(path) and not overwrite else None, feed)
        plan = feed.plan(todo)
        return {
            "store": str(out),
            "fields": feed.fields,
            "times": len(axis),
            "times_to_fetch": len(todo),
            "requests": plan.requests,
            "download_bytes": plan.download_bytes,
            "store_bytes": _stored_bytes(feed, selection.grid, len(axis)),
        }

    with ExitStack() as stack:
        work = stack.enter_context(_work_folder(path))
        feed = open_feed(sources, selection, path, work / "unpacked")
        writer = stack.enter_context(StoreWriter.open(path)) if is_store(path) else None
        target = path
        if overwrite and (writer or any(work.glob("*.zarr"))):
            # The new store grows in the work folder, under a name that only the same job finds.
            job = hashlib.sha256(repr((feed.identity, selection, period)).encode()).hexdigest()
            target = work / f"{job[:16]}.zarr"
            for other in set(work.glob("*.zarr")) - {target}:
                shutil.rmtree(other)
            writer = stack.enter_context(StoreWriter.open(target)) if is_store(target) else None
        filling = Filling(target, feed, writer, stack)
        if feed.remote:
            check_space(path, _stored_bytes(feed, selection.grid, filling.count_new(filling.todo)))
        spread = stack.enter_context(dask_workers(scheduler, workers, feed.remote))
        advance = stack.enter_context(progress_bar("Ingesting", len(filling.todo)))
        for record, times in feed.deliver(filling.todo, work / "downloads"):
            transfer = Transfer.prepare(record, selection.grid, feed.step, period, feed.remote)
            listed = times[transfer.available(times)]
            filling.admit(transfer, listed)
            advance(len(times) - len(listed))
            with closing(spread(transfer, listed)) as blocks:
                for block in blocks:
                    filling.write(block)
                    advance(len(block.times), format_time(block.times[-1]))
        return {"store": str(out), "fields": feed.fields, **filling.finish(path)}


@contextmanager
def _work_folder(store: Path) -> Iterator[Path]:
    """Lock a folder beside the store. After a failure it stays only if it holds work to resume."""
    folder = store.with_name(f".{store.name}.ingest")
    with locked(folder, store):
        shutil.rmtree(folder / "unpacked", ignore_errors=True)
        try:
            yield folder
        except BaseException as error:
            if not any(folder.glob("*.zarr")) and not any(folder.glob("downloads/*.json")):
                shutil.rmtree(folder)
            if is_disk_full(error):
                raise ClimopError(
                    f"The disk of {store} is full. Make room and repeat the command: it continues "
                    "where it stopped."
                ) from error
            raise
        shutil.rmtree(folder)


def _stored_bytes(feed: Feed, grid: Grid | None, count: int) -> int:
    changed = {"time": count} | ({"latitude": grid.nlat, "longitude": grid.nlon} if grid else {})
    shapes = ([changed.get(dim, n) for dim, n in sizes.items()] for sizes in feed.sizes.values())
    return 4 * sum(map(math.prod, shapes))
