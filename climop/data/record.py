"""Join the pieces of many files into one record, along time and level."""

import copy
import itertools
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import xarray as xr

from climop.data.fields import ABSENT, label_axes, level_axis, match_fields, split_field
from climop.data.layout import Piece
from climop.data.lazy import Positions, as_index, lazy_variable
from climop.data.times import TIME_DTYPE, format_spans, format_time
from climop.data.variables import PERIOD
from climop.errors import ClimopError

log = logging.getLogger(__name__)


class Record:
    """Pieces on one grid, by variable.

    Where pieces overlap, final ERA5 wins over ERA5T and data over an empty map. Two pieces of
    the same standing must agree.

    Parameters
    ----------
    pieces, attrs
        The contents of the files, and their attributes.
    fields
        The fields to keep; all by default.
    adapt
        Applied to the pieces that are kept, before they are compared.
    """

    def __init__(
        self,
        pieces: Iterable[Piece],
        attrs: Mapping[str, Any],
        fields: Sequence[str] | None = None,
        adapt: Callable[[list[Piece]], list[Piece]] = list,
    ) -> None:
        pieces = list(pieces)
        available = {field: str(piece.array.name) for piece in pieces for field in piece.fields}
        if not available:
            raise ClimopError("The data holds no fields. Check that these are the right files.")
        self.fields = match_fields(fields, available) if fields else list(available)
        self.variables = {field: available[field] for field in self.fields}
        self.attrs = dict(attrs)
        self.pieces: dict[str, list[Piece]] = {}
        kept = [p for p in pieces if set(p.fields) & set(self.fields) and p.array.size]
        for piece in adapt(kept):
            if piece.fault:
                raise ClimopError(piece.fault)
            self.pieces.setdefault(str(piece.array.name), []).append(piece)
        self.coords = _shared_coordinates([p for group in self.pieces.values() for p in group])
        for group in self.pieces.values():
            _check_alike(group)

    @property
    def has_cases(self) -> bool:
        """Whether it holds forecasts from many starts, or independent samples."""
        return any({"init_time", "sample"} & set(self.sizes(name)) for name in self.pieces)

    def sizes(self, name: str) -> dict[str, int]:
        """Return the dimensions of a variable other than level, as its first piece has them."""
        return {str(d): n for d, n in self.pieces[name][0].array.sizes.items() if d != "level"}

    def chunk_starts(self, name: str) -> np.ndarray:
        """Return the times at which the chunks of a variable's files begin."""
        return np.concatenate(
            [p.chunk_starts for p in self.pieces[name] if p.chunk_starts is not None]
        )

    def around(self, name: str, first: np.datetime64, last: np.datetime64) -> "Record":
        """Return the part of the record that reading one variable over a period touches."""
        part, group = copy.copy(self), self.pieces[name]
        spans = [piece.array._coords["time"].values for piece in group]
        near = [p for p, t in zip(group, spans, strict=True) if t[0] <= last and t[-1] >= first]
        part.pieces = {name: near or group[:1]}
        return part

    def times(self, name: str) -> np.ndarray | None:
        """Return the times at which a variable has all its levels; None if it has no time."""
        group = self.pieces[name]
        if "time" not in group[0].array.dims:
            return None
        holders: dict[tuple[int, ...], None] = dict.fromkeys(
            tuple(i for i, piece in enumerate(group) if field in piece.fields)
            for field in self.fields
        )
        spans = [
            np.unique(np.concatenate([group[i].array["time"].values for i in indices]))
            for indices in holders
            if indices
        ]
        return reduce(np.intersect1d, spans)

    def levels(self, name: str) -> np.ndarray:
        """Return the chosen levels of a variable, in ascending order."""
        splits = map(split_field, self.fields)
        return level_axis(level for variable, level in splits if variable == name and level)

    def read(
        self,
        name: str,
        times: np.ndarray | None,
        levels: np.ndarray | None = None,
        others: Positions | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Read a variable at any times and levels; what no piece holds is NaN.

        Returns
        -------
        values
            With shape (time, level, ...). An axis that the variable lacks has length one.
        standing
            With shape (time, level): 0 where there is no data, 1 for ERA5T, 2 otherwise.
        """
        first = self.pieces[name][0].array
        wanted = {"time": times, "level": levels}
        rest = {d: as_index(p) for d, p in (others or {}).items() if d not in wanted}
        outer = tuple(1 if axis is None else len(axis) for axis in wanted.values())
        inner = [n for dim, n in first.variable.isel(rest).sizes.items() if dim not in wanted]
        values = np.empty((*outer, *inner), first.dtype)
        standing, holder = np.zeros(outer, np.int8), np.zeros(outer, int)
        for index, piece in enumerate(self.pieces[name]):
            (rows, at_rows), (planes, at_planes) = (
                _locate(piece.array, axis, labels) for axis, labels in wanted.items()
            )
            if not (rows.size and planes.size):
                continue
            block = _load(piece.array.variable, {"time": at_rows, "level": at_planes}, rest)
            for i, j in np.ndindex(block.shape[:2]):
                place, new = (rows[i], planes[j]), block[i, j]
                if np.isnan(new.flat[0]) and np.isnan(new).all():
                    continue
                rank = 1 if piece.preliminary[at_rows[i] % len(piece.preliminary)] else 2
                if rank == standing[place]:
                    when = "" if times is None else f" at {format_time(times[rows[i]])}"
                    _check_agree(values[place], new, self.pieces[name][holder[place]], piece, when)
                elif rank > standing[place]:
                    values[place], standing[place], holder[place] = new, rank, index
        values[standing == 0] = np.nan
        return values, standing

    def dataset(self, times: np.ndarray | None = None) -> xr.Dataset:
        """Return the record, lazily, at `times`; by default, at those that every field has."""
        coords: dict[str, Any] = dict(self.coords)
        if any("time" in group[0].array.dims for group in self.pieces.values()):
            coords["time"] = self._common_times() if times is None else times
            if (bounds := self._time_bounds(coords["time"])) is not None:
                coords["time_bounds"] = (("time", "bounds"), bounds)
        if (levels := level_axis(np.concatenate([*map(self.levels, self.pieces)]))).size:
            coords["level"] = levels
        data = {}
        for name, (piece, *_) in self.pieces.items():
            first, attrs = piece.array, dict(piece.array.attrs)
            sizes = {
                str(d): len(coords[str(d)]) if d in coords else n for d, n in first.sizes.items()
            }
            present = np.isin(levels, self.levels(name))
            if "level" in sizes and not present.all():
                attrs[ABSENT] = levels[~present].tolist()
            read = partial(self._read, name, coords.get("time"), np.where(present, levels, -1))
            data[name] = lazy_variable(sizes, first.dtype, read, attrs)
        return label_axes(xr.Dataset(data, coords, self.attrs))

    def _read(self, name: str, times: Any, levels: np.ndarray, at: Positions) -> np.ndarray:
        axes = {"time": times, "level": levels}
        labels = [axis[at[dim]] if dim in at else None for dim, axis in axes.items()]
        values = self.read(name, labels[0], labels[1], at)[0]
        block = xr.Variable([*axes, *(dim for dim in at if dim not in axes)], values)
        return block.squeeze([dim for dim in axes if dim not in at]).transpose(*at).values

    def _time_bounds(self, times: np.ndarray) -> np.ndarray | None:
        bounds = np.full((len(times), 2), "NaT", TIME_DTYPE)
        for piece in itertools.chain(*self.pieces.values()):
            if "time" in piece.array.dims:
                if piece.time_bounds is None:
                    return None
                rows, at_rows = _locate(piece.array, "time", times)
                bounds[rows] = piece.time_bounds[at_rows]
        return bounds

    def _common_times(self) -> np.ndarray:
        spans = [times for name in self.pieces if (times := self.times(name)) is not None]
        every, common = reduce(np.union1d, spans), reduce(np.intersect1d, spans)
        if not common.size:
            raise ClimopError(
                f"The fields ({', '.join(self.fields)}) have no time in common. Open them apart."
            )
        if common.size < every.size:
            left = ", ".join(format_spans(every, ~np.isin(every, common)))
            log.warning("Leaving out times that some fields lack: %s.", left)
        return common


def _locate(array: xr.DataArray, axis: str, labels: np.ndarray | None) -> tuple[Any, Any]:
    """Return pairs of positions, among `labels` and along an axis, that hold the same label."""
    if labels is None:
        return np.zeros(1, int), np.zeros(1, int)
    own = array._coords[axis].values
    first, stop = (np.searchsorted(own, labels, side) for side in ("left", "right"))
    places = np.repeat(np.arange(len(labels)), stop - first)
    return places, first[places] + np.arange(len(places)) - np.searchsorted(places, places)


def _load(variable: xr.Variable, outer: Positions, rest: Mapping[str, Any]) -> np.ndarray:
    chosen = {dim: as_index(positions) for dim, positions in outer.items() if dim in variable.dims}
    block = variable.isel({**chosen, **rest}).load()
    return block.set_dims([*outer, *(dim for dim in block.dims if dim not in outer)]).values


def agree(first: np.ndarray, second: np.ndarray, packing: float) -> bool:
    """Tell whether two copies of a map differ only by rounding."""
    # Files that do not state their packing mostly came through GRIB's 16 bits.
    rounding = 1e-4 * float(np.nanmax(second) - np.nanmin(second)) + packing
    return np.allclose(first, second, rtol=1e-6, atol=rounding, equal_nan=True)


def _check_agree(held: np.ndarray, new: np.ndarray, first: Piece, second: Piece, when: str) -> None:
    if not agree(held, new, first.packing + second.packing):
        raise ClimopError(
            f"{first.origin} and {second.origin} hold different values of {first.array.name}"
            f"{when}. Give only one of them."
        )


def _check_alike(group: Sequence[Piece]) -> None:
    def traits(piece: Piece) -> dict[str, Any]:
        stated = {key: piece.array.attrs.get(key) for key in ("units", PERIOD)}
        sizes = {d: n for d, n in piece.array.sizes.items() if d not in ("time", "level")}
        return {"dimensions": piece.array.dims, "sizes": sizes, **stated}

    first = traits(group[0])
    for piece in group[1:]:
        for trait, value in traits(piece).items():
            if value != first[trait]:
                raise ClimopError(
                    f"{piece.array.name} has {trait} {first[trait]} in {group[0].origin}, but "
                    f"{value} in {piece.origin}. Give files that match."
                )


def same_axis(name: str, first: np.ndarray, second: np.ndarray) -> bool:
    """Tell whether two axes are the same, allowing for rounded degrees."""
    if first.shape != second.shape or name not in ("latitude", "longitude"):
        return np.array_equal(first, second)
    return bool((np.abs((first - second + 180) % 360 - 180) < 2e-3).all())


def _shared_coordinates(pieces: Sequence[Piece]) -> dict[str, xr.Variable]:
    seen: dict[str, tuple[xr.Variable, str]] = {}
    for piece in pieces:
        for name in set(map(str, piece.array.coords)) - {"time", "level"}:
            coord = piece.array[name].variable
            first, origin = seen.setdefault(name, (coord, piece.origin))
            if not same_axis(name, first.values, coord.values):
                raise ClimopError(
                    f"{origin} and {piece.origin} differ in {name}. Give only files that match; "
                    "`climop ingest --grid` joins global ones."
                )
    return {name: coord for name, (coord, _) in seen.items()}
