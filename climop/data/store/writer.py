"""Write a store so that a crash, a full disk or a second writer costs nothing already written."""

import fcntl
import math
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from rich.filesize import decimal

from climop.data.fields import assemble, locate_fields
from climop.data.store.chunks import DIMENSIONS, ChunkedArray, array_metadata, replace_file, to_json
from climop.data.store.reader import FORMAT, FORMAT_VERSION, TIME_UNITS, Status, Store, is_store
from climop.data.times import TIME_DTYPE
from climop.errors import ClimopError

_CHUNK_BYTES = 2**20
_COORDINATE_ROWS = 4096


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
            template = _template(fields, latitude, longitude, members, static or {})
        axis = next((dim for dim in ("sample", "init_time") if dim in template.dims), "time")
        own = template[axis].values if axis in template.dims else np.empty(0, TIME_DTYPE)
        rows = _ascending(own if times is None else times)
        if times is None and time_bounds is None:
            time_bounds = template.coords.get("time_bounds")
        template.attrs.update(attrs or {})
        for name, extra in (field_attrs or {}).items():
            template[name].attrs.update(extra)

        path = Path(path).resolve()
        cls.check_target(path, overwrite)
        staging = path.with_name(f".{path.name}.new")
        with ExitStack() as locks:
            staging.mkdir(parents=True, exist_ok=True)
            locks.enter_context(_lock(staging, path))
            locks.callback(_discard, staging, (staging / ".lock").stat().st_ino)
            if is_store(path):
                locks.enter_context(_lock(path, path))
            cls.check_target(path, overwrite)
            for stale in staging.glob("*/"):
                shutil.rmtree(stale)
            check_space(path, _stored_bytes(template, len(rows) if room is None else room, axis))
            _lay_out(staging, template, axis, rows, time_bounds is not None)
            writer = cls(staging, path, locks)
            writer._append(rows, time_bounds)
            writer._locks = locks.pop_all()
        return writer

    @classmethod
    def open(cls, path: str | Path) -> Self:
        """Reopen a store, to resume or extend it. `complete` tells what is left to write."""
        path = Store(path).path.resolve()
        with ExitStack() as locks:
            locks.enter_context(_lock(path, path))
            writer = cls(path, path, locks)
            writer._locks = locks.pop_all()
        return writer

    @staticmethod
    def check_target(path: str | Path, overwrite: bool) -> None:
        """Raise what `create` would if `path` is taken, ahead of long work."""
        path = Path(path)
        if is_store(path):
            if not overwrite:
                raise ClimopError(f"{path} exists. Give --overwrite to replace it, or a new path.")
        elif path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise ClimopError(f"{path} exists and is not a climop store. Choose another path.")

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
            outer = [dim for dim in dims[1 : 1 + _cut_axes(dims[1:])] if dim != "level"]
            for place in np.ndindex(blocks[field].shape[1 : 1 + len(outer)]):
                plane = place if level is None else (*place, level)
                array.write(start_index, blocks[field][(slice(None), *place)], plane, self.sync)
        marks = np.where(preliminary, Status.PRELIMINARY, Status.COMPLETE)
        status.write(start_index, np.broadcast_to(marks, count), sync=self.sync)
        self._publish()

    def extend(self, times: ArrayLike, time_bounds: ArrayLike | None = None, room: int | None = None) -> None:
        """Add later times, as yet incomplete. The arguments are those of `create`."""
        rows = _ascending(times)
        _ascending(np.concatenate([self.times[-1:], rows[:1]]))
        size = partial(_stored_bytes, self.layout(), axis=self.axis)
        check_space(self.path, size(len(rows) if room is None else room) - size(0))
        if rows.size:
            self._append(rows, time_bounds)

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
        self.metadata[".zattrs"] = {key: value for key, value in merged.items() if value is not None}
        _save_metadata(self.path, self.metadata, self.sync)

    def close(self) -> None:
        """Put a new store in its place if no write did, and let other writers in."""
        with self._locks:
            self._publish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        self._locks.close()

    def _append(self, rows: np.ndarray, time_bounds: ArrayLike | None) -> None:
        start = self.array("status").shape[0]
        columns = {self.axis: rows, "status": np.zeros(len(rows), np.int8)}
        if "time_bounds" in self.names:
            columns["time_bounds"] = np.asarray(time_bounds, TIME_DTYPE)
            if columns["time_bounds"].shape != (len(rows), 2):
                raise ClimopError("Give time_bounds as a start and an end for every time.")
        for name, column in columns.items():
            self.array(name).write(start, _encode(column)[0], sync=self.sync)
        self._resize(start + len(rows))

    def _resize(self, length: int) -> list[str]:
        names = [name for name in self.names if self.axis in self.dims(name)]
        for name in names:
            self.metadata[f"{name}/.zarray"]["shape"][0] = length
        _save_metadata(self.path, self.metadata, self.sync)
        return names

    def _publish(self) -> None:
        if self.path == self._destination:
            return
        old = self.path.with_suffix(".old")
        shutil.rmtree(old, ignore_errors=True)
        if self._destination.exists():
            self._destination.rename(old)
        self.path = self.path.rename(self._destination)
        shutil.rmtree(old, ignore_errors=True)


def _stored_bytes(template: xr.Dataset, count: int, axis: str) -> int:
    """Return the size of a store with the fields of `template` and `count` times."""
    total = 0
    for name, _ in locate_fields(template).values():
        sizes = {**template[name].sizes, "level": 1}
        total += 4 * math.prod(count if dim == axis else size for dim, size in sizes.items())
    return total


def check_space(path: Path, needed: int) -> None:
    """Refuse to start on `path` if its disk has less than `needed` bytes free."""
    folder = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise ClimopError(
            f"{path} needs {decimal(needed)}, and its disk has {decimal(free)} free. "
            "Make room, or ask for fewer times or fields, or a coarser grid."
        )


@contextmanager
def _lock(folder: Path, store: Path) -> Iterator[None]:
    """Hold a lock that follows `folder` through a rename, and ends with the process."""
    with (folder / ".lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ClimopError(f"Another process is writing {store}. Wait for it to end.") from None
        yield


def _discard(staging: Path, own_lock: int) -> None:
    """Remove a store that never took its place, but not one that another writer has begun."""
    lock = staging / ".lock"
    if lock.exists() and lock.stat().st_ino == own_lock:
        shutil.rmtree(staging)


def _ascending(times: ArrayLike) -> np.ndarray:
    rows = np.asarray(times)
    rows = rows.astype(TIME_DTYPE) if rows.dtype.kind in "MOU" else rows
    if rows.ndim != 1 or not (rows[1:] > rows[:-1]).all():
        raise ClimopError("The times of a store must ascend, without repeats.")
    return rows


def _template(
    names: Sequence[str],
    latitude: ArrayLike | None,
    longitude: ArrayLike | None,
    members: int | ArrayLike | None,
    static: Mapping[str, ArrayLike],
) -> xr.Dataset:
    if latitude is None or longitude is None:
        raise ClimopError("A store of named fields needs their latitude and longitude.")
    grid = {"latitude": np.asarray(latitude, float), "longitude": np.asarray(longitude, float)}
    axes: dict[str, np.ndarray] = {"time": np.empty(0, TIME_DTYPE)}
    if members is not None:
        axes["member"] = np.arange(members) if isinstance(members, int) else np.asarray(members)
    axes |= grid
    empty = xr.DataArray(np.empty([len(axis) for axis in axes.values()], np.float32), axes)
    maps = {name: xr.DataArray(np.asarray(values), grid) for name, values in static.items()}
    return assemble(dict.fromkeys(names, empty) | maps)


def _encode(values: np.ndarray) -> tuple[np.ndarray, dict[str, str]]:
    kind = values.dtype.kind
    if kind in TIME_UNITS:
        return values.astype(f"{kind}8[s]").astype(np.int64), TIME_UNITS[kind]
    return values.astype(str) if kind in "OT" else values, {}


def _cut_axes(dims: Sequence[Any]) -> int:
    """Count the leading dimensions that get a chunk for each position: all up to the level."""
    return max((i + 1 for i, dim in enumerate(dims) if dim in ("member", "level")), default=0)


def _lay_out(root: Path, ds: xr.Dataset, axis: str, rows: np.ndarray, bounded: bool) -> None:
    """Write a store of no times: its metadata, coordinates and static fields."""
    flags = {"flag_values": list(Status), "flag_meanings": "missing complete preliminary"}
    coords = {str(name): ds[name].variable for name in ds.coords if axis not in ds[name].dims}
    coords[axis] = xr.Variable(axis, rows[:0], {"bounds": "time_bounds"} if bounded else {})
    coords["status"] = xr.Variable(axis, np.empty(0, np.int8), flags)
    if bounded:
        coords["time_bounds"] = xr.Variable((axis, "bounds"), np.empty((0, 2), TIME_DTYPE))
    listed = " ".join(name for name, coord in coords.items() if coord.dims != (name,))
    metadata: dict[str, Any] = {
        ".zgroup": {"zarr_format": 2},
        ".zattrs": {**ds.attrs, FORMAT: FORMAT_VERSION, "coordinates": listed},
    }
    for name, variable in ({str(n): ds[n].variable for n in ds.data_vars} | coords).items():
        if "/" in name or name.startswith("."):
            raise ClimopError(f"'{name}' cannot name an array in a store. Rename it.")
        if axis in variable.dims[1:]:
            raise ClimopError(f"{axis} must be the first dimension of {name}. Transpose it.")
        values, encoding, shape, chunks = None, {}, variable.shape, variable.shape
        if name in coords or axis not in variable.dims:
            values, encoding = _encode(variable.values)
        dtype = values.dtype if values is not None and name in coords else np.dtype("<f4")
        attrs = {**variable.attrs, **encoding, DIMENSIONS: list(variable.dims)}
        if axis in variable.dims:
            cut = _cut_axes(variable.dims[1:])
            fitting = max(_CHUNK_BYTES // (4 * math.prod(shape[1 + cut :])), 1)
            length = min(2 ** int(math.log2(fitting)), max(len(rows), 1), _COORDINATE_ROWS)
            length = _COORDINATE_ROWS if name in coords else length
            shape, chunks = (0, *shape[1:]), (length, *(1,) * cut, *shape[1 + cut :])
        metadata[f"{name}/.zarray"] = array_metadata(shape, chunks, dtype)
        metadata[f"{name}/.zattrs"] = attrs
        (root / name).mkdir()
        if values is not None:
            ChunkedArray.at(root, name, metadata).write(0, np.atleast_1d(values))
    _save_metadata(root, metadata, sync=False)


def _save_metadata(root: Path, metadata: Mapping[str, Any], sync: bool) -> None:
    """Write Zarr's documents. Readers go by the consolidated copy, so that comes last."""
    for key, document in metadata.items():
        replace_file(root / key, to_json(document))
    whole = {"zarr_consolidated_format": 1, FORMAT: FORMAT_VERSION, "metadata": metadata}
    replace_file(root / ".zmetadata", to_json(whole), sync)
