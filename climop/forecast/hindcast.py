"""Forecasts from many past starts, in batches."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import torch
import xarray as xr
from numpy.typing import ArrayLike

from climop import ranks
from climop.data import assemble
from climop.data.times import TIME_DTYPE
from climop.emulator import Emulator, Forcing, initial_state, load_model
from climop.errors import ClimopError
from climop.forecast.stepping import advance, check_members, masked, member_keys

# A batch grows until it has this many grid points, or its result this many bytes.
_BATCH_POINTS = {"cpu": 2**15, "cuda": 2**21}
_BATCH_BYTES = 2**29


def hindcasts(
    model: str | Path | Emulator,
    data: xr.Dataset,
    starts: ArrayLike,
    steps: int,
    members: int = 1,
    seed: int = 0,
    *,
    every: int = 1,
    noise: bool | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> Iterator[xr.Dataset]:
    """Yield forecasts on (init_time, lead_time, member), for a batch of `starts` at a time.

    They know nothing of the future: forcing keeps the anomaly that it has at the start.

    Parameters
    ----------
    steps, every
        How many steps to take, and which to keep: the `every`-th, and its multiples.
    noise
        By default an ensemble has noise, and a single member is the best estimate without it.
    """
    model = load_model(model).frozen(device, precision)
    spec, starts = model.spec, np.asarray(starts, TIME_DTYPE)
    noise = members > 1 if noise is None else noise
    check_members(model, members, noise)
    if "member" in data.dims:
        raise ClimopError("Hindcasts start from one record. Select one member of the data.")
    leads = spec.time_step * np.arange(every, steps + 1, every)
    points = members * model.valid[0].numel()
    size = _BATCH_BYTES // (4 * points * len(spec.outputs) * max(len(leads), 1))
    size = max(min(size, ranks.count() * _BATCH_POINTS[model.device.type] // points), 1)
    size = max(size, ranks.count() // members)
    for first in range(0, len(starts), size):
        batch = starts[first : first + size]
        state = initial_state(model, data, batch).repeat(members)
        forcing = Forcing(model)
        forcing.persist(data, batch.repeat(members))
        keys = member_keys(seed, batch, range(members)) if noise else None
        kept = islice(advance(model, state, forcing, keys, steps), every - 1, None, every)
        outputs = torch.stack([outputs for _, outputs in kept], dim=1)
        values = masked(model, outputs.unflatten(0, (-1, members)).transpose(1, 2))
        coords = {"init_time": batch, "lead_time": leads, "member": np.arange(members)}
        coords |= spec.domain.coords
        fields = {
            field.name: xr.DataArray(values[:, :, :, index], coords, attrs=field.attrs)
            for index, field in enumerate(spec.select("prognostic", "diagnostic"))
        }
        yield assemble(fields, {"model": spec.name})
