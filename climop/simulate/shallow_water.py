"""Run a shallow-water experiment into a store."""

import logging
from pathlib import Path

import numpy as np
import torch
import xarray as xr

from climop.data.store import Store, StoreWriter, is_store
from climop.data.times import (
    Duration,
    Time,
    format_duration,
    format_time,
    parse_duration,
    parse_time,
    seconds,
)
from climop.data.variables import GRAVITY
from climop.errors import ClimopError, HealthError, suggest
from climop.progress import progress_bar
from climop.simulate.shallow_water_cases import CASES, Case, random_vorticity
from climop.simulate.shallow_water_solver import ShallowWater
from climop.sphere import Grid

FIELDS = ("z", "u", "v", "vo")
MAX_TIMES, MAX_MEMBERS = 1_000_000, 256
ROWS = range(32, 513)
_SPREAD = 0.5  # m s-1, by which members other than the first are disturbed

log = logging.getLogger(__name__)


def simulate_shallow_water(
    out: str | Path,
    case: str = "random",
    *,
    days: float | None = None,
    grid: str | None = None,
    every: Duration = "6h",
    members: int | None = None,
    seed: int = 0,
    start: Time = "2001-01-01",
    overwrite: bool = False,
) -> xr.Dataset:
    """Integrate the shallow-water equations on the rotating sphere.

    Repeating an interrupted call computes the run again, and writes the times that it lacks.

    Parameters
    ----------
    out
        The store to write: the geopotential ``z`` of the surface, ``u``, ``v`` and ``vo``.
    case
        ``random`` (decaying turbulence), ``galewsky`` (an unstable jet), ``polar`` (a steady Arctic
        vortex), or that vortex under mountains that rise and sink: ``displacement`` (wave 1) or
        ``split`` (wave 2).
    days, grid
        The length and the Gauss grid; each case has its own defaults.
    every
        The time between outputs. The first is the initial state.
    members, seed
        The size of an ensemble, and the seed of its random flows. Members after the first also
        start with a random wind of 0.5 m s-1.
    start
        The first time written. It has no effect on the flow.
    overwrite
        Start again, replacing any store at `out`.

    Returns
    -------
    xarray.Dataset
        The record, opened lazily.
    """
    if case not in CASES:
        raise ClimopError(f"Unknown case '{case}'. {suggest(case, CASES)}")
    experiment, step = CASES[case], parse_duration(every)
    days, mesh = experiment.days if days is None else days, Grid.parse(grid or experiment.grid)
    if mesh.kind != "gauss" or mesh.nlat not in ROWS or not 1.5 <= mesh.nlon / mesh.nlat <= 4:
        raise ClimopError(f"The solver needs a Gauss grid from 32x64 to 512x1024, not {mesh}.")
    count = days * 86400 / seconds(step) + 1e-6
    if not 1 <= count <= MAX_TIMES:
        raise ClimopError(
            f"--days must hold 1 to {MAX_TIMES:,} outputs of {format_duration(step)}."
        )
    if members is not None and not 1 <= members <= MAX_MEMBERS:
        raise ClimopError(f"--members must be 1 to {MAX_MEMBERS}.")
    times = parse_time(start) + step * np.arange(int(count) + 1)
    settings = (
        f"--case {case} --days {days:g} --grid {mesh} --every {format_duration(step)} "
        f"--seed {seed} --start {format_time(times[0])}"
        + (f" --members {members}" if members else "")
    )
    attrs = {
        "title": f"Simulated shallow-water flow ({case}); not observations",
        "source": f"climop simulate shallow-water {settings}",
        "simulated": "true",
    }
    if is_store(out) and not overwrite and Store(out).attrs.get("source") == attrs["source"]:
        store = StoreWriter.open(out)
    else:
        store = StoreWriter.create(
            out,
            FIELDS,
            times,
            mesh.latitude,
            mesh.longitude,
            members=members,
            attrs=attrs,
            overwrite=overwrite,
        )
    with store, torch.inference_mode():
        if store.complete.all():
            log.info("%s is already complete.", out)
        else:
            _integrate(experiment, ShallowWater(mesh), store, members, seed)
    return Store(out).dataset()


def _integrate(
    case: Case, solver: ShallowWater, store: StoreWriter, members: int | None, seed: int
) -> None:
    starts = []
    for member in range(members or 1):
        rng = np.random.default_rng([seed, member])
        starts.append(case.start(solver, rng))
        if member:
            starts[-1] += solver.balanced(random_vorticity(solver, rng, _SPREAD), 0)
    times, complete, floor = store.times, store.complete, case.floor(solver)
    interval = seconds(times[1] - times[0])
    states = solver.run(
        torch.stack(starts, dim=1) if members else starts[0], interval, floor, case.relaxation
    )
    with progress_bar("Simulating", len(times)) as advance:
        for index, state in zip(range(len(times)), states, strict=False):
            vo, depth, z = solver.sht.to_nodal(
                torch.stack([*state[::2], state[2] + floor(index * interval)])
            )
            if not depth.min() > GRAVITY:
                raise HealthError(
                    f"The flow broke down at {format_time(times[index])}. Try another --grid."
                )
            if not complete[index]:
                fields = zip(FIELDS, (z, *solver.sht.wind(state[0], state[1]), vo), strict=True)
                store.write(index, {name: field[None].numpy() for name, field in fields})
            advance()
