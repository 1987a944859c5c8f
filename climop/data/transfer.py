"""Turn a record into blocks for the store: read, check, sum and regrid, spread by Dask."""

import itertools
import math
import os
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import xarray as xr

from climop.data import variables
from climop.data.accumulation import find_period, offsets
from climop.data.fields import join_field, label_axes
from climop.data.record import Record
from climop.data.regridding import Regrid, regridder
from climop.data.times import format_time, seconds
from climop.errors import ClimopError
from climop.sphere import Grid

BLOCK_BYTES = 32 * 2**20
"""How much of one variable a task reads."""

_LARGEST_BLOCK_BYTES = 256 * 2**20
"""How much it may read so as not to decompress a source's chunk twice."""

_CONNECTIONS = 8


@dataclass(frozen=True)
class Block:
    """Fields at some times, and for each time its standing as `Record.read` gives it."""

    times: np.ndarray
    values: dict[str, np.ndarray]
    standing: dict[str, np.ndarray]


@dataclass(frozen=True)
class Transfer:
    """How the values of a record become those of a store.

    Attributes
    ----------
    periods
        For each total, how long one of its values covers.
    land
        Where ocean fields that come without a mask get one.
    seamless
        Whether a hole in a map of the atmosphere can only be a part that failed to arrive.
    """

    record: Record
    step: np.timedelta64 | None
    periods: Mapping[str, np.timedelta64]
    grid: Grid | None
    regrid: Regrid | None
    land: np.ndarray | None
    seamless: bool

    @classmethod
    def prepare(
        cls,
        record: Record,
        grid: Grid | None,
        step: np.timedelta64 | None,
        accumulation: np.timedelta64 | None,
        seamless: bool = False,
    ) -> Self:
        """Check that a record can be stored on `grid` at `step`."""
        for name, (piece, *_) in record.pieces.items():
            mapped = "latitude" in piece.array.dims
            if mapped and name in variables.VARIABLES and not piece.array.attrs.get("units"):
                raise ClimopError(
                    f"{name} in {piece.origin} has no units. State them, as in "
                    f"--units '{name}={variables.VARIABLES[name].units}'."
                )
        periods = {name: find_period(record, name, step, accumulation) for name in record.pieces}
        totals = {name: period for name, period in periods.items() if period is not None}
        land = None
        if "lsm" in record.pieces and any(variables.describe(n).masked for n in record.pieces):
            land = record.read("lsm", None)[0][0, 0] > 0.5
        regrid = regridder(record.coords, grid) if grid else None
        return cls(record, step, totals, grid, regrid, land, seamless)

    @property
    def timed(self) -> list[str]:
        """The variables that change with time."""
        return [name for name in self.record.pieces if "time" in self.record.sizes(name)]

    def template(self, times: np.ndarray) -> xr.Dataset:
        """Return the store's layout, with the values of its static fields."""
        source = self.record.dataset(times)
        coords: dict[Any, Any] = {name: source[name].variable for name in source.coords}
        if self.grid:
            coords |= {"latitude": self.grid.latitude, "longitude": self.grid.longitude}
        template = label_axes(xr.Dataset(coords=coords, attrs=source.attrs))
        if self.regrid:
            shape = "x".join(str(source.sizes[axis]) for axis in ("latitude", "longitude"))
            template.attrs["regridded"] = f"conservatively, from {shape} to {self.grid}"
        for name in self.record.pieces:
            array = source[name]
            if name in self.timed:
                sizes = [template.sizes.get(dim, size) for dim, size in array.sizes.items()]
                values = np.broadcast_to(np.float32(np.nan), sizes)
            else:
                values = self._finish(name, array.values, None)
                if np.isnan(values).all():
                    raise ClimopError(f"{name} is NaN everywhere. Leave it out with --variables.")
            template[name] = (array.dims, values, dict(array.attrs))
            if name in self.periods:
                period = self.periods[name] if self.step is None else self.step
                template[name].attrs[variables.PERIOD] = seconds(period)
        return template

    def inputs(self, name: str, times: np.ndarray) -> np.ndarray:
        """Return the source's times, (time, term), that make a variable at `times`."""
        if name in self.periods and self.step is not None:
            return times[:, None] + offsets(self.periods[name], self.step)
        return times[:, None]

    def available(self, times: np.ndarray) -> np.ndarray:
        """Tell, without reading, at which times the record lists every input of every field."""
        listed = [np.isin(self.inputs(n, times), self.record.times(n)).all(1) for n in self.timed]  # type: ignore[arg-type]
        return np.all(listed, axis=0) if listed else np.ones(len(times), bool)

    def read(self, name: str, times: np.ndarray) -> Block:
        """Make the fields of one variable."""
        levels, inputs = self.record.levels(name), self.inputs(name, times)
        # Terms are read in batches, so that a long step of a fine grid fits in memory.
        batch = max(_LARGEST_BLOCK_BYTES // (len(times) * self._row_bytes(name)), 1)
        total, standing = None, np.full((1, 1), 2)
        for terms in np.array_split(inputs, math.ceil(inputs.shape[1] / batch), axis=1):
            values, ranks = self.record.read(name, terms.ravel(), levels if levels.size else None)
            known = variables.VARIABLES.get(name)
            if self.seamless and known and not known.masked:
                ranks[np.isnan(values.reshape(*ranks.shape, -1).min(axis=-1))] = 0
            values = self._finish(name, values, terms.ravel())
            if inputs.shape[1] > 1:
                values = values.reshape(*terms.shape, *values.shape[1:]).sum(1, np.float64)
            total = values if total is None else total + values
            standing = np.minimum(standing, ranks.reshape(*terms.shape, -1).min(axis=1))
        fields = [join_field(name, level) for level in levels.tolist() or [None]]
        by_level = np.asarray(total, np.float32).swapaxes(0, 1)
        return Block(
            times,
            dict(zip(fields, by_level, strict=True)),
            dict(zip(fields, standing.T, strict=True)),
        )

    def _finish(self, name: str, values: np.ndarray, times: np.ndarray | None) -> np.ndarray:
        if "latitude" not in self.record.sizes(name):
            return values
        known = variables.describe(name)
        if known.masked and self.land is not None:
            # Operational analyses put a placeholder on land, which would leak into coastal cells.
            unmasked = ~np.isnan(values).any(axis=(-2, -1), keepdims=True)
            values = np.where(unmasked & self.land, np.nan, values)
        _check_range(known, values, times)
        return self.regrid(name, values) if self.regrid else values

    def _row_bytes(self, name: str) -> int:
        """Bytes that are decoded to read one time of a variable."""
        piece = self.record.pieces[name][0]
        levels = max(len(self.record.levels(name)), piece.chunk_levels)
        return 4 * levels * math.prod(n for d, n in self.record.sizes(name).items() if d != "time")

    def split(self, times: np.ndarray) -> list[np.ndarray]:
        """Cut times into blocks that fit in memory and end where the source's chunks do."""
        if not times.size:
            return []
        row = max(self._row_bytes(n) * self.inputs(n, times[:1]).size for n in self.timed)
        starts = min(map(self.record.chunk_starts, self.timed), key=len)
        edges = np.unique(np.searchsorted(times, starts))
        edges = np.append(edges[edges < len(times)], len(times))
        cuts = [0]
        while cuts[-1] < len(times):
            least = min(cuts[-1] + max(BLOCK_BYTES // row, 1), len(times))
            most = cuts[-1] + max(_LARGEST_BLOCK_BYTES // row, 1)
            cuts.append(min(edges[np.searchsorted(edges, least)], most))
        return [times[first:stop] for first, stop in itertools.pairwise(cuts)]

    def task(self, name: str, times: np.ndarray) -> Callable[[], Block]:
        """Return `read` as a task that carries only the files it needs."""
        record = self.record.around(name, self.inputs(name, times)[0, 0], times[-1])
        return partial(replace(self, record=record).read, name, times)


def _check_range(
    variable: variables.Variable, values: np.ndarray, times: np.ndarray | None
) -> None:
    largest = float(np.finfo(np.float32).max)
    low, high = np.clip(variable.bounds, -largest, largest)
    if np.fmin.reduce(values, None) < low or np.fmax.reduce(values, None) > high:
        place = np.unravel_index(np.argmax((values < low) | (values > high)), values.shape)
        when = "" if times is None else f" at {format_time(times[place[0]])}"
        raise ClimopError(
            f"{variable.name} is {values[place]:g} {variable.units}{when}, which is not physical "
            f"({low:g} to {high:g}). If its units are wrong, give --units {variable.name}=UNITS; "
            "if that is a fill value, declare it in the file."
        )


Spread = Callable[[Transfer, np.ndarray], Generator[Block, None, None]]


@contextmanager
def dask_workers(scheduler: str | None, workers: int | None, remote: bool) -> Iterator[Spread]:
    """Yield a function that makes blocks, in order and a few at once, on threads or a cluster.

    Workers only read. Their blocks come back to this process, the store's one writer.
    """
    if scheduler is None:
        from dask.threaded import get

        count = workers or (_CONNECTIONS if remote else min(os.cpu_count() or 1, 4))
        # Each open netCDF file keeps a cache of chunks, so few may stay open.
        with ThreadPoolExecutor(count) as pool, xr.set_options(file_cache_maxsize=count + 2):
            yield partial(_blocks, partial(get, pool=pool), count)
        return
    from distributed import Client

    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClimopError(
            f"No Dask scheduler answers at {scheduler}. Check the address."
        ) from error
    with client:
        yield partial(_blocks, client.get, workers or max(sum(client.nthreads().values()), 2))


def _blocks(
    get: Callable, ahead: int, transfer: Transfer, times: np.ndarray
) -> Generator[Block, None, None]:
    def compute(block: np.ndarray) -> Block:
        graph = {f"{n}-{uuid.uuid4().hex}": (transfer.task(n, block),) for n in transfer.timed}
        parts = get(graph, list(graph))
        return Block(
            block,
            {field: values for part in parts for field, values in part.values.items()},
            {field: ranks for part in parts for field, ranks in part.standing.items()},
        )

    running: deque[Future[Block]] = deque()
    with ThreadPoolExecutor(ahead) as pool:
        for block in transfer.split(times):
            running.append(pool.submit(compute, block))
            if len(running) >= ahead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
