"""A POD-Galerkin linear model of an emulator about its mean state."""

from pathlib import Path

import numpy as np
import torch
import xarray as xr

from climop.analysis.matching import on_grid
from climop.analysis.modes.basis import Basis, decompose
from climop.analysis.modes.dynamics import linear_modes
from climop.analysis.stream import Data, as_dataset, map_field
from climop.data.times import Time, format_time, parse_time
from climop.emulator import Emulator, Forcing, State, load_model
from climop.emulator.statistics import climatology
from climop.forecast.rollouts import rollout
from climop.progress import progress_bar

_DEFAULT_DATE, _SPIN_UP_DAYS, _SAMPLE_DAYS = "2001-01-15", 10, 90
_MODES, _BATCH_POINTS, _NUDGE = 40, 2**15, 1e-4


def linearise(
    model: str | Path | Emulator = "starter",
    data: Data | None = None,
    *,
    count: int | None = None,
    date: Time | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """Project the derivative of a model's step on POD modes, and analyse that linear system.

    The mean state is the model's climatology on `date`. The derivative comes from autograd,
    without noise, and for a model with a daily cycle it is averaged over the hours.

    Parameters
    ----------
    model
        A bundled name, a folder, or a loaded model.
    data
        A record of the prognostic fields, whose anomalies give the modes. By default, 90 days of
        the model's own weather on that date, which `seed` decides.
    count
        The number of POD modes, by default 40. The result holds within their span alone.
    date
        By default 15 January, or the date of a perpetual-season model.

    Returns
    -------
    xarray.Dataset
        The ``operator``, its stability modes in order of ``growth_rate``, and its resolvent's
        ``gain``, ``optimal_forcing`` and ``optimal_response``.
    """
    emulator = load_model(model)
    spec = emulator.spec
    held = None if date is None and not spec.seasonal else parse_time(date or _DEFAULT_DATE)
    forcing, day = (
        Forcing(emulator, perpetual=held),
        parse_time(spec.perpetual_date or date or _DEFAULT_DATE),
    )
    normal = climatology(emulator, day + spec.time_step * np.arange(2))
    if data is None:
        days, names = _SPIN_UP_DAYS + _SAMPLE_DAYS, spec.names("prognostic")
        run = rollout(emulator, normal, days=days, seed=seed, perpetual=held, variables=names)
        data = run.sel(time=slice(day + np.timedelta64(_SPIN_UP_DAYS, "D"), None))
    ds = as_dataset(data)
    fields = [on_grid(map_field(ds, name), normal) for name in spec.names("prognostic")]
    basis = decompose(fields, _MODES if count is None else count, seasons=True, detrend=False)
    hours = max(86400 // spec.step_seconds, 1) if spec.step.diurnal else 1
    operators = galerkin_operators(
        emulator, basis, forcing, day + spec.time_step * np.arange(hours)
    )
    result = linear_modes(operators, spec.step_seconds / 86400, basis, by="growth_rate")
    attrs = {"analysis": "modes", "method": "galerkin", "model": spec.name, "simulated": "true"}
    return result.assign_attrs(attrs, date=format_time(day), variance_kept=basis.share)


@torch.enable_grad()
def galerkin_operators(
    model: Emulator, basis: Basis, forcing: Forcing, times: np.ndarray
) -> np.ndarray:
    """Return (lag, i, j): how much of mode i a step makes of mode j, averaged over `times`.

    Each copy of the mean state in a batch is differentiated for one mode i, which gives a row.
    """
    patterns = torch.tensor(basis.patterns.fillna(0).values, dtype=torch.float32).to(model.device)
    duals = patterns * torch.from_numpy(basis.weights).to(patterns)
    size, history = len(patterns), model.spec.step.history
    rows = torch.zeros(size, history, size)
    batches = torch.arange(size).split(max(_BATCH_POINTS // patterns[0, 0].numel(), 1))
    with progress_bar("Differentiating", len(times) * size) as advance:
        for time in times:
            for batch in batches:
                now = np.repeat(time, len(batch))
                unknown = patterns.new_full((len(batch), history, *patterns.shape[1:]), torch.nan)
                # What is NaN in a start becomes the climatology.
                mean = model.start(unknown, now)
                shifts = patterns.new_zeros(len(batch), history, size)
                # A past that equals the present exactly would tell the model that it has none.
                shifts[:, :-1, 0] = _NUDGE
                shifts.requires_grad_()
                state = State(
                    mean.fields + torch.tensordot(shifts, patterns, 1), now, mean.air_mass
                )
                after, _ = model.step(state, forcing(now + model.spec.time_step))
                projection = (after.fields[:, -1] * duals[batch]).sum()
                rows[batch] += torch.autograd.grad(projection, shifts)[0].cpu()
                advance(len(batch))
    return rows.flip(1).transpose(0, 1).double().numpy() / len(times)
