"""The data that a model trains on: its fields, its split, and reading from it."""

from collections.abc import Iterator

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from climop.data import select_field, split_field, variables
from climop.data.flags import is_simulated
from climop.data.times import format_duration, parse_duration, parse_time, seconds, time_step
from climop.emulator.cases import as_cases, check_axes, domain_of, unfold
from climop.emulator.clock import DAY, NO_TIME
from climop.errors import ClimopError
from climop.training.config import DataConfig
from climop.training.roles import assign_roles

# A smaller record is held in memory, and a larger one read as it is needed.
MEMORY_BYTES = 6 * 2**30
_BLOCK_BYTES = 2**24


def _step(times: np.ndarray, wanted: str | None) -> np.timedelta64:
    if (own := time_step(times)) is None:
        raise ClimopError(
            f"Training needs evenly spaced times (gaps are fine), and the {len(times)} "
            "times chosen from the data are not."
        )
    step = parse_duration(wanted) if wanted else own
    if step % own:
        raise ClimopError(f"data.step must be a multiple of the data's, {format_duration(own)}.")
    return step


class Record:
    """One record, many trajectories, or pairs, as one row of entries that have successors.

    Trajectories follow each other, with a gap between. A pair is an entry that succeeds itself,
    so that its inputs are the forcing of the step whose outputs it holds.

    Attributes
    ----------
    fields, roles
        The arrays by name and their roles, in the order of the channels.
    times
        The time of each entry.
    split
        The first entry of the validation data: the last times of a record, or the last cases.
    unfolded
        The numbers of given and of predicted times, if trajectories were made into pairs.
    """

    def __init__(self, ds: xr.Dataset, config: DataConfig) -> None:
        self.attrs, self.simulated = ds.attrs, is_simulated(ds)
        self.domain, ds = domain_of(ds), as_cases(ds)
        ds, self.unfolded = ds.isel(sample=slice(config.samples)), None
        if "time" in ds.dims:
            if ds["time"].dtype.kind != "M":
                raise ClimopError("The times must be dates. Write a unit of time as one day.")
            start = config.start and parse_time(config.start)
            ds = ds.sel(time=slice(start, config.end and parse_time(config.end, end=True)))
        if config.given:
            self.unfolded = config.given, ds.sizes.get("time", 0) - config.given
            ds = unfold(ds, config.given)
        self.pairs, self.cases = "time" not in ds.dims, ds.sizes["sample"]
        times = np.array([NO_TIME]) if self.pairs else ds["time"].values
        self.step = DAY if self.pairs else _step(times, config.step)
        self.roles = assign_roles(ds, config)
        self.fields = {name: check_axes(select_field(ds, name), self.domain) for name in self.roles}
        for name, field in self.fields.items():
            total = variables.describe(split_field(name)[0]).accumulated and not self.pairs
            if total and field.attrs.get(variables.PERIOD) != seconds(self.step):
                raise ClimopError(
                    f"{name} must be a total over the step. Make it one with `climop ingest "
                    f"--step {format_duration(self.step)}`, or leave it out."
                )
        self.times, self._length = np.tile(times, self.cases), len(times)
        unit = self._length if self.cases > 1 else 1
        self.split = len(self.times) - unit * int(config.validation * len(self.times) / unit)
        self.successor = self._successors(times)
        self._windows: dict[tuple[int, bool], np.ndarray] = {}
        self._varying = [
            field.variable for name, field in self.fields.items() if self.roles[name] != "static"
        ]
        self.bytes_per_time = 4 * len(self._varying) * int(np.prod(self.domain.shape))
        self._held: Tensor | None = None
        if self.bytes_per_time * len(self.times) <= MEMORY_BYTES:
            held = torch.empty(len(self.times), len(self._varying), *self.domain.shape)
            for index in self.blocks(np.arange(len(self.times))):
                held[index[0] : index[-1] + 1] = self.read(index)
            self._held = held

    def _successors(self, times: np.ndarray) -> np.ndarray:
        """Return each entry's successor, or -1 at a gap and at the end of either part."""
        entries = np.arange(len(self.times))
        if self.pairs:
            return entries
        later = np.tile(np.searchsorted(times, times + self.step), self.cases)
        following = entries - entries % self._length + later
        found = np.isin(self.times + self.step, times)
        return np.where(found & ((following < self.split) == (entries < self.split)), following, -1)

    @property
    def in_memory(self) -> bool:
        return self._held is not None

    def blocks(self, index: np.ndarray) -> Iterator[np.ndarray]:
        """Cut indices into pieces that are cheap to hold."""
        size = max(_BLOCK_BYTES // self.bytes_per_time, 1)
        return (index[first : first + size] for first in range(0, len(index), size))

    def read(self, index: np.ndarray, first: int = 0) -> Tensor:
        """Return the fields that vary, from the `first`, as (*index.shape, field, row, column)."""
        if self._held is not None:
            return self._held[:, first:][torch.from_numpy(index)]
        distinct, order = np.unique(index, return_inverse=True)
        values = np.empty((len(distinct), len(self._varying) - first, *self.domain.shape), "f4")
        cases, times = np.divmod(distinct, self._length)
        # Each read takes many samples of pairs, or many times of one trajectory.
        groups = [np.flatnonzero(cases == case) for case in np.unique(cases)]
        for rows in [np.arange(len(cases))] if self.pairs and groups else groups:
            at = {"sample": cases if self.pairs else cases[rows[0]], "time": times[rows]}
            for channel, field in enumerate(self._varying[first:]):
                maps = field.isel(at, missing_dims="ignore").load()
                maps = maps.transpose(..., *self.domain.dims, missing_dims="ignore")
                shape = self.domain.shape if self.domain.dims[-1] in maps.dims else (1, 1)
                values[rows, channel] = maps.values.reshape(-1, *shape)
        return torch.from_numpy(values[order.reshape(index.shape)])

    def follow(self, first: np.ndarray, length: int) -> np.ndarray:
        """Return the indices (start, `length`) of consecutive steps, with -1 after a gap."""
        chain = [first]
        for _ in range(length - 1):
            chain.append(np.where(chain[-1] < 0, -1, self.successor[chain[-1]]))
        return np.stack(chain, axis=1)

    def starts(self, length: int, validation: bool = False) -> np.ndarray:
        """Return where `length` consecutive entries begin, within one part and with no gap."""
        if (length, validation) not in self._windows:
            first = np.arange(self.split, len(self.times)) if validation else np.arange(self.split)
            self._windows[length, validation] = first[self.follow(first, length)[:, -1] >= 0]
        return self._windows[length, validation]
