"""The data that a model trains on: its fields, its split by time, and samples from it."""

from collections.abc import Iterator

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from climop.data import field_names, select_field, split_field, variables
from climop.data.fields import match_fields
from climop.data.times import format_duration, parse_duration, parse_time, seconds, time_step
from climop.emulator.domain import Domain
from climop.emulator.spec import ROLES, Role
from climop.errors import ClimopError
from climop.training.config import DataConfig

# A smaller record is held in memory, and a larger one read sample by sample.
MEMORY_BYTES = 6 * 2**30
_BLOCK_BYTES = 2**26
_FORCING = ("sst", "siconc")


def _usual_role(field: xr.DataArray) -> Role:
    if "time" not in field.dims:
        return "static"
    if "latitude" not in field.dims or field.name in _FORCING:
        return "forcing"
    accumulated = variables.describe(split_field(str(field.name))[0]).accumulated
    return "diagnostic" if accumulated else "prognostic"


def assign_roles(ds: xr.Dataset, config: DataConfig) -> dict[str, Role]:
    """Give each field that is used its role, in the order of the channels."""
    available = field_names(ds)
    roles: dict[str, Role] = {}
    for role in ROLES:
        for name in match_fields(getattr(config, role) or (), available):
            if name in roles:
                raise ClimopError(f"{name} cannot be both {roles[name]} and {role}.")
            usual = _usual_role(select_field(ds, name))
            if (usual == "static") != (role == "static"):
                has = "has no" if usual == "static" else "has a"
                raise ClimopError(f"{name} {has} time axis, so it cannot be {role}.")
            roles[name] = role
    for name in available:
        field = select_field(ds, name)
        role = _usual_role(field)
        # Choosing the prognostic fields chooses the outputs.
        wanted = getattr(config, role) is None and not (role == "diagnostic" and config.prognostic)
        if wanted and name not in roles and {"time", "latitude"} & set(field.dims):
            roles[name] = role
    if "prognostic" not in roles.values():
        maps = [n for n in roles if roles[n] == "forcing" and select_field(ds, n).ndim > 1]
        if not maps or config.forcing is not None:
            raise ClimopError("The data has no field to predict. Name one in data.prognostic.")
        roles |= dict.fromkeys(maps, "prognostic")
    return dict(sorted(roles.items(), key=lambda item: ROLES.index(item[1])))


class Record:
    """A record of fields in time, which may have gaps.

    Attributes
    ----------
    fields, roles
        The arrays by name and their roles, in the order of the channels.
    split
        The first index of the validation period.
    """

    def __init__(self, ds: xr.Dataset, config: DataConfig) -> None:
        self.domain, self.attrs = Domain.of(ds), ds.attrs
        if ds.sizes.get("member") == 1:
            ds = ds.isel(member=0, drop=True)
        if "time" not in ds.dims or {"member", "sample"} & set(ds.dims):
            raise ClimopError(f"Training needs one record in time, not the axes {list(ds.dims)}.")
        start = config.start and parse_time(config.start)
        ds = ds.sel(time=slice(start, config.end and parse_time(config.end, end=True)))
        own_step = time_step(ds["time"].values)
        if own_step is None:
            raise ClimopError(
                f"Training needs evenly spaced times (gaps are fine), and the {ds.sizes['time']} "
                "times chosen from the data are not."
            )
        self.step = parse_duration(config.step) if config.step else own_step
        self.roles = assign_roles(ds, config)
        self.fields = {name: select_field(ds, name) for name in self.roles}
        if self.step % own_step:
            raise ClimopError(
                f"data.step must be a multiple of the data's, {format_duration(own_step)}."
            )
        for name, field in self.fields.items():
            total = variables.describe(split_field(name)[0]).accumulated
            if total and field.attrs.get(variables.PERIOD) != seconds(self.step):
                raise ClimopError(
                    f"{name} must be a total over the step. Make it one with `climop ingest "
                    f"--step {format_duration(self.step)}`, or leave it out."
                )
        self.times = ds["time"].values
        self.split = len(self.times) - int(config.validation * len(self.times))
        self._varying = [f for name, f in self.fields.items() if self.roles[name] != "static"]
        self.bytes_per_time = 4 * len(self._varying) * int(np.prod(self.domain.shape))
        self._held: Tensor | None = None
        if self.bytes_per_time * len(self.times) <= MEMORY_BYTES:
            held = torch.empty(len(self.times), len(self._varying), *self.domain.shape)
            for index in self.blocks(np.arange(len(self.times))):
                held[index[0] : index[-1] + 1] = self.read(index)
            self._held = held
        # The index of each time's successor, or -1 at a gap and at the end of either period.
        following = np.searchsorted(self.times, self.times + self.step)
        found = np.isin(self.times + self.step, self.times)
        same_side = (following < self.split) == (np.arange(len(self.times)) < self.split)
        self.successor = np.where(found & same_side, following, -1)
        self._windows: dict[tuple[int, bool], np.ndarray] = {}

    def blocks(self, index: np.ndarray) -> Iterator[np.ndarray]:
        """Cut indices into pieces that are cheap to hold."""
        size = max(_BLOCK_BYTES // self.bytes_per_time, 1)
        return (index[first : first + size] for first in range(0, len(index), size))

    def read(self, index: np.ndarray) -> Tensor:
        """Return the fields that vary, as (*index.shape, field, latitude, longitude)."""
        if self._held is not None:
            return self._held[torch.from_numpy(index)]
        distinct, order = np.unique(index, return_inverse=True)
        maps = [self.domain.read(field.isel(time=distinct)) for field in self._varying]
        return torch.from_numpy(np.stack(maps, axis=1)[order.reshape(index.shape)])

    def follow(self, first: np.ndarray, length: int) -> np.ndarray:
        """Return the indices (start, `length`) of consecutive steps, with -1 after a gap."""
        chain = [first]
        for _ in range(length - 1):
            chain.append(np.where(chain[-1] < 0, -1, self.successor[chain[-1]]))
        return np.stack(chain, axis=1)

    def starts(self, length: int, validation: bool = False) -> np.ndarray:
        """Return where `length` consecutive times begin, within one period and with no gap."""
        if (length, validation) not in self._windows:
            first = np.arange(self.split, len(self.times)) if validation else np.arange(self.split)
            self._windows[length, validation] = first[self.follow(first, length)[:, -1] >= 0]
        return self._windows[length, validation]
