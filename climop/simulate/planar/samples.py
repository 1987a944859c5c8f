"""Write independent samples of a planar problem to a store, batch by batch."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from climop.data.store import Store, StoreWriter, is_store
from climop.errors import ClimopError, HealthError
from climop.progress import progress_bar

log = logging.getLogger(__name__)

MAX_SAMPLES = 1_000_000
# A batch of this many solver points stays in the cache.
_BATCH_POINTS = 2**16


def axis(name: str, points: int, length: float, periodic: bool) -> xr.Variable:
    """Return evenly spaced points from 0. A periodic axis omits its repeated end."""
    values = np.linspace(0, length, points, endpoint=not periodic)
    return xr.Variable(name, values, {"periodic": str(periodic).lower()})


def check_range(name: str, value: float, low: float, high: float) -> None:
    """Refuse a setting outside its limits."""
    if not low <= value <= high:
        raise ClimopError(f"--{name} must be {low:,} to {high:,}, not {value}.")


def write_samples(
    out: str | Path,
    command: str,
    layout: xr.Dataset,
    fields: Mapping[str, Mapping[str, str]],
    solve: Callable[[list[np.random.Generator]], Sequence[Tensor]],
    solver_points: int,
    samples: int,
    seed: int,
    overwrite: bool,
) -> xr.Dataset:
    """Solve the samples that `out` lacks, and return the store.

    Parameters
    ----------
    command
        The problem and its settings, as arguments of ``climop simulate``.
    layout, fields
        The axes of one sample with any static fields, and the attributes of each other field.
    solve
        Given a generator for each sample of a batch, returns the fields in their order.
    """
    check_range("samples", samples, 1, MAX_SAMPLES)
    source = f"climop simulate {command} --samples {samples} --seed {seed}"
    if is_store(out) and not overwrite and Store(out).attrs.get("source") == source:
        store = StoreWriter.open(out)
    else:
        dims = ["sample", *(dim for dim in ("time", "y", "x") if dim in layout.dims)]
        blank = np.broadcast_to(np.float32(0), [samples, *(layout.sizes[d] for d in dims[1:])])
        template = layout.assign_coords(sample=np.arange(samples)).assign(
            {name: (dims, blank, {**more, "units": "1"}) for name, more in fields.items()}
        )
        title = f"Simulated solutions of {command.split()[0].title()}; not observations"
        attrs = {"title": title, "source": source, "simulated": "true"}
        store = StoreWriter.create(out, template, attrs=attrs, overwrite=overwrite)
    size = max(_BATCH_POINTS // solver_points, 1)
    with store, torch.inference_mode():
        complete = store.complete
        if complete.all():
            log.info("%s is already complete.", out)
        with progress_bar("Simulating", samples, complete.sum()) as tick:
            for first in range(0, samples, size):
                numbers = range(first, min(first + size, samples))
                if complete[first : numbers.stop].all():
                    continue
                values = solve([np.random.default_rng([seed, number]) for number in numbers])
                if not all(field.isfinite().all() for field in values):
                    raise HealthError(
                        f"The solver broke down near sample {first}. Refine its grid."
                    )
                store.write(first, dict(zip(fields, map(Tensor.numpy, values), strict=True)))
                tick(len(numbers))
    return Store(out).dataset()
