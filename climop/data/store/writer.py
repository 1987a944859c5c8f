"""Write a store so that a crash, a full disk or a second writer costs nothing already written."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from climop.data.fields import locate_fields
from climop.data.store.guards import LOCK, check_space, check_target, locked
from climop.data.store.reader import Status, Store, is_store
from climop.data.store.schema import (
    cut_axes,
    encode,
    lay_out,
    save_metadata,
    stored_bytes,
    template_of,
)
from climop.data.times import TIME_DTYPE
from climop.errors import ClimopError


class StoreWriter(Store):
    """The one writer of a store. Get one from `create` or `open`, and use it in a ``with`` block.

    A new store is built beside `path`, and takes its place with the first `write`. Until then
    an older result stays as it is, and an error leaves no trace.

    Attributes
    ----------
    fields : list of str
        The fields that each `write` must hold.
    sync : bool
        Whether data is flushed to the device before it is marked complete, so that the marks
        hold through a power cut as well as through a killed process. False by default.

    Examples
    --------
    >>> with StoreWriter.create("run.zarr", ["msl", "z500"], times, latitude, longitude) as store:
    ...     store.write(0, {"msl": msl, "z500": z500})
    """

    def __init__(self, path: Path, destination: Path, locks: ExitStack) -> None:
        super().__init__(path)
        self._destination, self._locks, self.sync = destination, locks, False
        ds = self.layout()
        self._places = {
            field: (name, None if level is None else ds.indexes["level"].get_loc(level))
            for field, (name, level) in locate_fields(ds).items()
            if self.axis in ds[name].dims
        }
        self.fields = list(self._places)

    @classmethod
    def create(
        cls,
        path: str | Path,
        fields: Sequence[str] | xr.Dataset,
        times: ArrayLike | None = None,
        latitude: ArrayLike | None = None,
        longitude: ArrayLike | None = None,
        *,
        members: int | ArrayLike | None = None,
        static: Mapping[str, ArrayLike] | None = None,
        attrs: Mapping[str, Any] | None = None,
        field_attrs: Mapping[str, Mapping[str, Any]] | None = None,
        time_bounds: ArrayLike | None = None,
        overwrite: bool = False,
        room: int | None = None,
    ) -> Self:
        """Start a store with no time complete.

        Parameters
        ----------
        path
            Where the store goes.
        fields
            Names such as ``z500``, or a template in the dataset shape. A template gives the
            dimensions (planar ones, ``sample`` and scalar series too), the attributes, and the
            values of its static fields; its other values are not read.
        times
            Ascending times; by default the template's.
        latitude, longitude, members, static
            With names: the grid, the number or labels of members, and maps that have no time.
        attrs, field_attrs
            Attributes of the dataset, and of variables by name.
        time_bounds
            For means: the start and end of each, with shape (time, 2).
        overwrite
            Replace a store at `path`. Anything else there is never replaced.
        room
            For how many times the disk must have space; by default all.
        """
        if isinstance(fields, xr.Dataset):
            template = fields.copy()
        else:
            template = template_of(fields, latitude, longitude, members, static or {})
        axis = next((dim for dim in ("sample", "init_time") if dim in template.dims), "time")
        own = template[axis].values if axis in template.dims else np.empty(0, TIME_DTYPE)
        rows = _ascending(own if times is None else times)
        if times is None and time_bounds is None:
            time_bounds = template.coords.get("time_bounds")
        template.attrs.update(attrs or {})
        for name, extra in (field_attrs or {}).items():
            template[name].attrs.update(extra)

        path = Path(path).resolve()
        check_target(path, overwrite)
        staging = path.with_name(f".{path.name}.new")
        with ExitStack() as locks:
            locks.enter_context(locked(staging, path))
            locks.callback(_discard, staging, (staging / LOCK).stat().st_ino)
            if is_store(path):
                locks.enter_context(locked(path, path))
            check_target(path, overwrite)
            for stale in staging.glob("*/"):
                shutil.rmtree(stale)
            check_space(path, stored_bytes(template, len(rows) if room is None else room, axis))
            lay_out(staging, template, axis, rows, time_bounds is not None)
            writer = cls(staging, path, locks)
            writer._append(rows, time_bounds)
            writer._locks = locks.pop_all()
        return writer

    @classmethod
    def open(cls, path: str | Path) -> Self:
        """Reopen a store, to resume or extend it. `complete` tells what is left to write."""
        path = Store(path).path.resolve()
        with ExitStack() as locks:
            locks.enter_context(locked(path, path))
            writer = cls(path, path, locks)
            writer._locks = locks.pop_all()
        return writer

    check_target = staticmethod(check_target)

    def write(
        self, start_index: int, values: Mapping[str, ArrayLike], preliminary: ArrayLike = False
    ) -> None:
        """Write consecutive times of every field, then mark them complete.

        Parameters
        ----------
        start_index
            The position of the first of them in `times`.
        values
            For each of `fields`, an array of shape (time, [member,] latitude, longitude).
        preliminary
            Whether the data is ERA5T, for all the times or for each.
        """
        if set(values) != set(self.fields):
            raise ClimopError(f"The store takes the fields {self.fields}, not {list(values)}.")
        blocks = {field: np.asarray(block) for field, block in values.items()}
        count, status = len(blocks[self.fields[0]]), self.array("status")
        if not 0 <= start_index <= status.shape[0] - count:
            raise ClimopError(f"The store has {status.shape[0]} times. Extend it to write more.")
        for field, (name, _) in self._places.items():
            sizes = zip(self.dims(name)[1:], self.array(name).shape[1:], strict=True)
            shape = (count, *(size for dim, size in sizes if dim != "level"))
            if blocks[field].shape != shape:
                raise ClimopError(f"{field} has shape {blocks[field].shape}, not {shape}.")
        # A time that is being replaced is neither the old data nor the new.
        if status.read({self.axis: np.arange(start_index, start_index + count)}).any():
            status.write(start_index, np.zeros(count), sync=self.sync)
        for field, (name, level) in self._places.items():
            array, dims = self.array(name), self.dims(name)
            outer = [dim for dim in dims[1 : 1 + cut_axes(dims[1:])] if dim != "level"]
            for place in np.ndindex(blocks[field].shape[1 : 1 + len(outer)]):
                plane = place if level is None else (*place, level)
                array.write(start_index, blocks[field][(slice(None), *place)], plane, self.sync)
        marks = np.where(preliminary, Status.PRELIMINARY, Status.COMPLETE)
        status.write(start_index, np.broadcast_to(marks, count), sync=self.sync)
        self._publish()

    def extend(
        self, times: ArrayLike, time_bounds: ArrayLike | None = None, room: int | None = None
    ) -> None:
        """Add later times, as yet incomplete. The arguments are those of `create`."""
        rows = _ascending(times)
        _ascending(np.concatenate([self.times[-1:], rows[:1]]))
        self.check_room(len(rows) if room is None else room)
        if rows.size:
            self._append(rows, time_bounds)

    def check_room(self, count: int) -> None:
        """Refuse to go on if the disk cannot hold `count` more times."""
        size = partial(stored_bytes, self.layout(), axis=self.axis)
        check_space(self.path, size(count) - size(0))

    def truncate(self, length: int | None = None) -> None:
        """Keep the first `length` times; by default, those up to the last complete one."""
        if length is None:
            length = int(np.flatnonzero(self.complete).max(initial=-1)) + 1
        if length < len(self.times):
            for name in self._resize(length):
                self.array(name).drop_from(length)

    def update_attrs(self, attrs: Mapping[str, Any]) -> None:
        """Add or change attributes of the dataset; None removes one."""
        merged = {**self.metadata[".zattrs"], **attrs}
        self.metadata[".zattrs"] = {
            key: value for key, value in merged.items() if value is not None
        }
        save_metadata(self.path, self.metadata, self.sync)

    def close(self) -> None:
        """Put a new store in its place if no write did, and let other writers in."""
        with self._locks:
            self._publish()

    def move_to(self, path: Path) -> None:
        """Put the store at `path`, in place of any store there, whose lock the caller holds."""
        check_target(path, overwrite=True)
        self._destination = path
        self._publish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._locks:
            if kind is None:
                self._publish()

    def _append(self, rows: np.ndarray, time_bounds: ArrayLike | None) -> None:
        start = self.array("status").shape[0]
        columns = {self.axis: rows, "status": np.zeros(len(rows), np.int8)}
        if "time_bounds" in self.names:
            columns["time_bounds"] = np.asarray(time_bounds, TIME_DTYPE)
            if columns["time_bounds"].shape != (len(rows), 2):
                raise ClimopError("Give time_bounds as a start and an end for every time.")
        for name, column in columns.items():
            self.array(name).write(start, encode(column)[0], sync=self.sync)
        self._resize(start + len(rows))

    def _resize(self, length: int) -> list[str]:
        names = [name for name in self.names if self.axis in self.dims(name)]
        for name in names:
            self.metadata[f"{name}/.zarray"]["shape"][0] = length
        save_metadata(self.path, self.metadata, self.sync)
        return names

    def _publish(self) -> None:
        if self.path == self._destination:
            return
        old = self._destination.with_name(f".{self._destination.name}.old")
        shutil.rmtree(old, ignore_errors=True)
        if self._destination.exists():
            self._destination.rename(old)
        self.path = self.path.rename(self._destination)
        shutil.rmtree(old, ignore_errors=True)


def _discard(staging: Path, own_lock: int) -> None:
    """Remove a store that never took its place, but not one that another writer has begun."""
    lock = staging / LOCK
    if lock.exists() and lock.stat().st_ino == own_lock:
        shutil.rmtree(staging)


def _ascending(times: ArrayLike) -> np.ndarray:
    rows = np.asarray(times)
    rows = rows.astype(TIME_DTYPE) if rows.dtype.kind in "MOU" else rows
    if rows.ndim != 1 or not (rows[1:] > rows[:-1]).all():
        raise ClimopError("The times of a store must ascend, without repeats.")
    return rows
