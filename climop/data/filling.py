"""One pass of a feed over a store: which times it needs, and whether the data belongs there."""

import logging
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import xarray as xr

from climop.data.fields import field_names, select_field
from climop.data.record import agree, same_axis
from climop.data.sources.feed import Feed
from climop.data.store import Status, Store, StoreWriter
from climop.data.times import format_duration, format_spans, format_time, parse_duration
from climop.data.transfer import Block, Transfer
from climop.data.variables import PERIOD
from climop.errors import ClimopError

log = logging.getLogger(__name__)

_ANEW = "Give --overwrite to replace it, or a new --out."
_HOPELESS = np.timedelta64(31, "D")


def _spell(step: np.timedelta64 | None) -> str:
    return "uneven" if step is None else format_duration(step)


def schedule(store: Store | None, feed: Feed) -> tuple[np.ndarray, np.ndarray]:
    """Return the times of a store once a feed has extended it, and those that need fetching."""
    if store is None:
        return feed.times, feed.times
    if "ingest_step" not in store.attrs:
        raise ClimopError(f"{store.path} exists, and ingestion did not make it. {_ANEW}")
    fields, axis, own = field_names(store.layout()), store.times, store.attrs["ingest_step"]
    if set(fields) != set(feed.fields):
        raise ClimopError(
            f"{store.path} holds {', '.join(fields)}, not {', '.join(feed.fields)}. {_ANEW}"
        )
    if not (axis.size and feed.times.size):
        return axis, axis[:0]
    if own == "uneven" and len(axis) == 1:
        own = _spell(feed.step)
    if own != "uneven" and feed.step is not None and own != _spell(feed.step):
        raise ClimopError(f"{store.path} has a step of {own}. Give --step {own} to extend it.")
    if own == "uneven":
        later = feed.times[feed.times > axis[-1]]
    else:
        feed.step = parse_duration(own)
        later = np.arange(axis[-1] + feed.step, feed.times[-1] + 1, feed.step)
    axis, status = np.concatenate([axis, later]), np.pad(store.status, (0, len(later)))
    if (strays := feed.times[~np.isin(feed.times, axis)]).size:
        raise ClimopError(
            f"{store.path} starts at {format_time(axis[0])} with a step of {own}, so it has no "
            f"place for {format_time(strays[0])}. A store grows only at its end. {_ANEW}"
        )
    stale = (status == Status.PRELIMINARY) & (axis <= feed.final_until)
    return axis, axis[((status == Status.MISSING) | stale) & np.isin(axis, feed.times)]


class Filling:
    """Writes what a feed delivers. The store is made, or changed, only once there is good data.

    Parameters
    ----------
    path, writer
        Where the store is to be, and its writer if it exists.
    stack
        Takes charge of the writer of a new store.
    """

    def __init__(
        self, path: Path, feed: Feed, writer: StoreWriter | None, stack: ExitStack
    ) -> None:
        self._path, self._feed, self._writer, self._stack = path, feed, writer, stack
        self._axis, self.todo = schedule(writer, feed)
        self._held = np.zeros(len(self._axis), np.int8)
        if writer:
            self._held[: len(writer.times)] = writer.status
        self._bounds: np.ndarray | None = None
        self._written = 0
        self._empty: Counter[str] = Counter()

    def count_new(self, times: np.ndarray) -> int:
        """Count those of `times` that take no space yet."""
        return int((self._held[np.searchsorted(self._axis, times)] == Status.MISSING).sum())

    def admit(self, transfer: Transfer, times: np.ndarray) -> None:
        """Lay out a new store for a record's `times`, or check that they fit the old one."""
        template, room = transfer.template(self._axis), self.count_new(times)
        if "time_bounds" in template.coords:
            self._bounds = template["time_bounds"].values
        if self._writer is None:
            attrs = {"ingested_from": self._feed.names, "ingest_step": _spell(self._feed.step)}
            writer = StoreWriter.create(self._path, template, attrs=attrs, room=room)
            self._writer = self._stack.enter_context(writer)
        else:
            _check_layout(self._writer, template)
            self._writer.check_room(room)
            if not self._feed.remote:
                _check_same_data(self._writer, transfer, template, self._feed.times)
        self._writer.sync = True

    def write(self, block: Block) -> None:
        """Write the times at which a block is whole, and better than what the store has."""
        assert self._writer is not None
        self._empty += {field: int((ranks == 0).sum()) for field, ranks in block.standing.items()}
        standing = np.min(list(block.standing.values()), axis=0)
        rows = np.searchsorted(self._axis, block.times)
        better = np.flatnonzero(standing > (self._held[rows] != Status.MISSING))
        if not better.size:
            # Some archives list fields that are NaN throughout; do not download decades of them.
            barren = not self._held.any() and block.times[-1] - self.todo[0] > _HOPELESS
            if self._feed.remote and barren:
                raise self._nothing_complete()
            return
        if not self._written:
            known = len(self._writer.times)
            bounds = None if self._bounds is None else self._bounds[known:]
            if known == 1:
                self._writer.update_attrs({"ingest_step": _spell(self._feed.step)})
            self._writer.extend(self._axis[known:], bounds, room=0)
            names = dict.fromkeys([*self._writer.attrs["ingested_from"], *self._feed.names])
            self._writer.update_attrs({"ingested_from": list(names)})
        for run in np.split(better, np.flatnonzero(np.diff(rows[better]) != 1) + 1):
            values = {field: array[run[0] : run[-1] + 1] for field, array in block.values.items()}
            self._writer.write(int(rows[run[0]]), values, preliminary=standing[run] == 1)
            self._held[rows[run]] = np.where(
                standing[run] == 1, Status.PRELIMINARY, Status.COMPLETE
            )
        self._written += len(better)

    def finish(self, destination: Path) -> dict[str, int]:
        """Put the store at `destination` and report its gaps, unless it would be nothing else."""
        if self._writer is None or (self._axis.size and not self._held.any()):
            raise self._nothing_complete()
        self._writer.move_to(destination)
        if self._empty:
            log.warning("%s.", self._spell_empty())
        if gaps := format_spans(self._axis, self._held == Status.MISSING):
            log.warning("Left incomplete, for a later run to fill: %s.", ", ".join(gaps))
        return {
            "times": len(self._axis),
            "written": self._written,
            "missing": int((self._held == Status.MISSING).sum()),
            "preliminary": int((self._held == Status.PRELIMINARY).sum()),
        }

    def _spell_empty(self) -> str:
        return "; ".join(f"{field} is NaN at {count} times" for field, count in self._empty.items())

    def _nothing_complete(self) -> ClimopError:
        cause = self._spell_empty() or "the source lacks a field, or part of a total, at each"
        return ClimopError(f"No time is complete: {cause}. Change --variables, --start or --end.")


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
        for key in ("units", PERIOD):
            if array.attrs.get(key) != layout[name].attrs.get(key):
                raise ClimopError(f"{store.path} has {name} with other {key}. {_ANEW}")


def _check_same_data(
    store: Store, transfer: Transfer, template: xr.Dataset, times: np.ndarray
) -> None:
    """Compare the first and last shared times, lest other data pass as already ingested."""
    held = store.dataset()
    final = np.intersect1d(store.times[store.status == Status.COMPLETE], times)
    shared = final[transfer.available(final)]
    shared = np.unique(shared[[0, -1]]) if shared.size else shared
    for name, pieces in transfer.record.pieces.items():
        pairs = [] if name in transfer.timed else [(held[name].values, template[name].values)]
        if name in transfer.timed and shared.size:
            block = transfer.read(name, shared)
            for field, values in block.values.items():
                rows = block.standing[field] == 2
                pairs += zip(
                    select_field(held, field).sel(time=shared[rows]).values,
                    values[rows],
                    strict=True,
                )
        packing = 2 * max(piece.packing for piece in pieces)
        if not all(agree(old, new, packing) for old, new in pairs):
            raise ClimopError(f"{store.path} holds other values of {name} than the source. {_ANEW}")
