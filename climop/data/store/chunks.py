"""Uncompressed Zarr arrays, read and written in place.

Weather in float32 compresses by little, and without a codec every map has a fixed address: a
random sample costs one read of its own bytes, whatever else its chunk holds. The files follow
version 2 of the Zarr specification, in which consolidated metadata is standard.
"""

import itertools
import json
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from climop.data.lazy import Positions, take
from climop.errors import ClimopError

DIMENSIONS = "_ARRAY_DIMENSIONS"


def replace_file(path: Path, content: bytes | memoryview, sync: bool = False) -> None:
    """Write a file so that it is either whole or as it was."""
    unfinished = path.with_name(f".{path.name}.part")
    try:
        _write_at(unfinished, "wb", 0, content, sync)
        unfinished.replace(path)
    except OSError:
        unfinished.unlink(missing_ok=True)
        raise
    if sync:
        flush(path.parent)


def flush(path: Path) -> None:
    """Make a file, or a folder's list of names, last through a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _write_at(path: Path, mode: str, offset: int, content: bytes | memoryview, sync: bool) -> None:
    with path.open(mode) as file:
        file.seek(offset)
        file.write(content)
        if sync:
            file.flush()
            os.fsync(file.fileno())


def to_json(value: Any) -> bytes:
    """Encode metadata, NumPy values included."""

    def plain(item: Any) -> Any:
        numeric = isinstance(item, np.ndarray | np.generic) and item.dtype.kind in "biuf"
        return item.tolist() if numeric else str(item)

    return json.dumps(value, default=plain, indent=1).encode()


def array_metadata(shape: tuple[int, ...], chunks: tuple[int, ...], dtype: np.dtype) -> dict:
    """Return the ``.zarray`` document of an uncompressed array."""
    return {
        "zarr_format": 2,
        "shape": list(shape),
        "chunks": [max(size, 1) for size in chunks],
        "dtype": dtype.str,
        "fill_value": "NaN" if dtype.kind == "f" else None,
        "compressor": None,
        "filters": None,
        "order": "C",
    }


@dataclass(frozen=True)
class ChunkedArray:
    """An array chunked along its first axis; each other axis is whole, or cut into single planes.

    A row is one position on the first axis, and a plane one position on the axes that are cut.
    """

    folder: Path
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype

    @classmethod
    def at(cls, root: Path, name: str, metadata: Mapping[str, Any]) -> "ChunkedArray":
        """Return the array `name` of a store, given the store's consolidated metadata."""
        array = metadata[f"{name}/.zarray"]
        # A scalar lies on disk as one row does.
        shape, chunks = (tuple(array[key]) or (1,) for key in ("shape", "chunks"))
        return cls(root / name, shape, chunks, np.dtype(array["dtype"]))

    @property
    def _cut(self) -> int:
        """How many axes after the first are cut into planes."""
        return len(list(itertools.takewhile(lambda size: size == 1, self.chunks[1:])))

    @property
    def _row_bytes(self) -> int:
        return math.prod(self.chunks[1:]) * self.dtype.itemsize

    def _path(self, chunk: int, plane: tuple[int, ...]) -> Path:
        whole = (0,) * (len(self.shape) - 1 - len(plane))
        return self.folder / ".".join(map(str, (chunk, *plane, *whole)))

    def _runs(self, rows: np.ndarray) -> Iterator[tuple[slice, int, int]]:
        """Yield runs of rows that adjoin in a chunk: their places, the chunk, the row within."""
        breaks = np.flatnonzero((np.diff(rows) != 1) | (rows[1:] % self.chunks[0] == 0)) + 1
        for first, stop in itertools.pairwise(
            [0, *breaks.tolist(), len(rows)] if len(rows) else []
        ):
            yield slice(first, stop), *divmod(int(rows[first]), self.chunks[0])

    def write(self, start: int, values: np.ndarray, plane: tuple = (), sync: bool = False) -> None:
        """Write rows of one plane, from row `start`. The rest of a new chunk is NaN, or zero."""
        for places, chunk, row in self._runs(np.arange(start, start + len(values))):
            path, block = self._path(chunk, plane), np.ascontiguousarray(values[places], self.dtype)
            if len(block) < self.chunks[0] and path.exists():
                _write_at(path, "r+b", row * self._row_bytes, block.data, sync)
                continue
            if len(block) < self.chunks[0]:
                whole = np.empty((self.chunks[0], *block.shape[1:]), self.dtype)
                whole[:] = np.nan if self.dtype.kind == "f" else np.zeros((), self.dtype)
                whole[row : row + len(block)] = block
                block = whole
            replace_file(path, block.data, sync)

    def read(self, at: Positions, absent: frozenset[int] = frozenset()) -> np.ndarray:
        """Read an outer selection. Positions on the ``level`` axis that are `absent` give NaN."""
        rows, *others = at.values()
        cut, names = self._cut, list(at)[1:]
        planes, inner = others[:cut], self.shape[1 + cut :]
        values = np.empty([len(chosen) for chosen in at.values()], self.dtype)
        direct = values.shape[1:] == (1,) * cut + inner and all(
            (np.diff(chosen) == 1).all() for chosen in others[cut:]
        )
        runs = list(self._runs(rows))
        for place in np.ndindex(*map(len, planes)):
            plane = tuple(int(chosen[i]) for chosen, i in zip(planes, place, strict=True))
            target = values[(slice(None), *place)]
            if "level" in names[:cut] and plane[names.index("level")] in absent:
                target[:] = np.nan
                continue
            for places, chunk, row in runs:
                count = places.stop - places.start
                block = target[places] if direct else np.empty((count, *inner), self.dtype)
                self._read_into(block, self._path(chunk, plane), row)
                if not direct:
                    for axis, chosen in enumerate(others[cut:], 1):
                        block = take(block, axis, chosen)
                    target[places] = block
        return values

    def read_all(self) -> np.ndarray:
        """Read the whole array."""
        return self.read({str(axis): np.arange(size) for axis, size in enumerate(self.shape)})

    def _read_into(self, block: np.ndarray, path: Path, row: int) -> None:
        try:
            with path.open("rb") as file:
                file.seek(row * self._row_bytes)
                count = file.readinto(block.reshape(-1).view(np.uint8).data)
        except FileNotFoundError:
            count = -1
        if count != block.nbytes:
            raise ClimopError(
                f"The store is damaged: {path} is missing or cut short. Copy or make it again."
            )

    def drop_from(self, start: int) -> None:
        """Delete the chunks from row `start` on, and blank the rest of the chunk that it cuts."""
        last, kept = divmod(start, self.chunks[0])
        for path in self.folder.glob("[0-9]*"):
            chunk, *plane = map(int, path.name.split("."))
            if chunk > last or (chunk == last and not kept):
                path.unlink()
            elif chunk == last:
                blank = np.nan if self.dtype.kind == "f" else 0
                tail = np.full((self.chunks[0] - kept, *self.chunks[1:]), blank, self.dtype)
                self.write(start, tail, tuple(plane))
