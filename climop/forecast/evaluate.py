"""Score emulators on hindcasts from many starts."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from climop.analysis.matching import meaning
from climop.analysis.scores import BASELINES, Scorer, check_truth, comparable
from climop.analysis.stream import Data, as_dataset, span
from climop.data.flags import is_simulated
from climop.data.times import Duration, Time, format_duration, parse_duration, parse_time, time_step
from climop.emulator import Emulator, load_model
from climop.emulator.initial import usable_starts
from climop.errors import ClimopError
from climop.forecast.case_scores import score_cases
from climop.forecast.hindcast import hindcasts
from climop.progress import progress_bar

log = logging.getLogger(__name__)

Model = str | Path | Emulator

_DAY = np.timedelta64(86400, "s")
# Forecasts run for ten days if there are starts over this long, and otherwise for three.
_LONG_RECORD = 60 * _DAY


def evaluate(
    model: Model | Sequence[Model] | Mapping[str, Model],
    data: Data,
    start: Time | None = None,
    end: Time | None = None,
    *,
    days: float | None = None,
    every: Duration | None = None,
    starts: int = 50,
    members: int = 1,
    variables: Sequence[str] | None = None,
    regions: Sequence[str] | None = None,
    climatology: Data | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
) -> xr.Dataset:
    """Make hindcasts and score them on the data's grid, beside persistence and climatology.

    Parameters
    ----------
    model
        One model, or several to compare on the same starts, in a list or by name.
    data
        The initial states and the truth.
    start, end
        The first and the last start. Without either, the forecasts avoid the dates that any of
        the models trained on, and if possible those that it was validated on.
    days, every
        The longest lead, and the spacing of the leads. By default ten days, or three where the
        starts span under 60 days, at every step that the data can verify.
    starts
        The most starts, spread evenly.
    members
        The ensemble's size. One member, or a deterministic model, runs without noise.
    variables, regions, climatology
        As for `climop.analysis.scores.score`.
    seed
        For the members' noise and the bootstrap.
    device, precision
        As for `rollout`.

    Returns
    -------
    xarray.Dataset
        As `climop.analysis.scores.score` returns it or, for data made of independent samples,
        `climop.forecast.case_scores.score_cases`.
    """
    models, truth = _load(model), as_dataset(data)
    if {"sample", "x"} & set(truth.dims) or (
        "member" in truth.dims and not any(m.spec.step.climate for m in models.values())
    ):
        if end or every or variables or regions or climatology or members > 1:
            raise ClimopError("Independent samples are scored with --start and --days alone.")
        return score_cases(models, truth, start, days, device, precision)
    times = check_truth(truth)
    if starts < 1:
        raise ClimopError("Ask for one start or more.")
    names = None
    for emulator in models.values():
        offered = {
            field.name: meaning(
                xr.DataArray(name=field.name, attrs=field.attrs), emulator.spec.time_step
            )
            for field in emulator.spec.select("prognostic", "diagnostic")
            if names is None or field.name in names
        }
        names = comparable(offered, truth, variables)
    assert names is not None
    interval = _interval(list(models.values()), times, every)
    chosen, leads = _choose_starts(list(models.values()), truth, start, end, days, interval)
    chosen = chosen[
        np.unique(np.linspace(0, len(chosen) - 1, min(starts, len(chosen))).round().astype(int))
    ]
    scorer = Scorer(truth, names, chosen, leads, regions, climatology)
    any_noise = any(emulator.stochastic for emulator in models.values())
    with progress_bar("Hindcasts", len(models) * len(chosen)) as advance:
        for name, emulator in models.items():
            steps, stride = (int(lead // emulator.spec.time_step) for lead in (leads[-1], interval))
            size = 1 if any_noise and not emulator.stochastic else members
            options = {"every": stride, "device": device, "precision": precision}
            for batch in hindcasts(emulator, truth, chosen, steps, size, seed, **options):  # type: ignore[arg-type]
                scorer.add(name, batch)
                advance(batch.sizes["init_time"])
    return scorer.result(seed)


def _load(model: Model | Sequence[Model] | Mapping[str, Model]) -> dict[str, Emulator]:
    """Load the models, each under a name of its own."""
    if isinstance(model, Mapping):
        named = list(model.items())
    else:
        listed = [model] if isinstance(model, Model) else model
        named = [(m.spec.name if isinstance(m, Emulator) else str(m), m) for m in listed]
    names = [name for name, _ in named]
    if not names or len({*names, *BASELINES}) < len(names) + len(BASELINES):
        raise ClimopError(
            f"Give one model or more, with names that differ from each other and from the "
            f"baselines', not: {', '.join(names)}. In Python, a dict can name them."
        )
    return {name: load_model(source) for name, source in named}


def _interval(models: list[Emulator], times: np.ndarray, every: Duration | None) -> np.timedelta64:
    """Return the spacing of leads: a whole number of every model's steps, and of the data's."""
    step = time_step(times)
    if step is None:
        raise ClimopError("Hindcasts need data at several, regular times. Ingest it with --step.")
    steps = np.array([step, *(model.spec.time_step for model in models)])
    common = np.timedelta64(int(np.lcm.reduce(steps.astype(np.int64))), "s")
    interval = common if every is None else parse_duration(every)
    if interval % common:
        raise ClimopError(f"--every must be a multiple of {format_duration(common)}.")
    return interval


def _periods(models: list[Emulator], truth: xr.Dataset, *uses: str) -> list[list[np.datetime64]]:
    """Return the periods put to these uses. A simulation's dates say nothing of the real ones."""
    simulated = is_simulated(truth)
    return [
        [parse_time(time) for time in model.spec.provenance[use]]
        for model in models
        for use in uses
        if use in model.spec.provenance
        and model.spec.provenance.get("simulated", False) == simulated
    ]


def _choose_starts(
    models: list[Emulator],
    truth: xr.Dataset,
    start: Time | None,
    end: Time | None,
    days: float | None,
    interval: np.timedelta64,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the starts whose every lead can be verified, and those leads."""
    times = truth["time"].values
    candidates = as_dataset(truth, start, end)["time"].values
    for model in models:
        candidates = np.intersect1d(candidates, usable_starts(model, truth))

    def unseen(starts: np.ndarray, lead: np.timedelta64, *uses: str) -> np.ndarray:
        for first, last in _periods(models, truth, *uses):
            starts = starts[(starts > last) | (starts + lead < first)]
        return starts

    explicit = start is not None or end is not None
    for avoided in [()] if explicit else [("trained", "validated"), ("trained",)]:
        free = unseen(candidates, 0 * interval, *avoided)
        length = days
        if length is None:
            length = 10 if free.size and np.ptp(free) >= _LONG_RECORD else max(3, interval / _DAY)
        if not 1 <= (count := length * _DAY / interval + 1e-6) <= len(times):
            raise ClimopError(
                f"Leads come every {format_duration(interval)}, and the data covers {span(times)}, "
                f"so {length:g} days cannot be scored. Change --days."
            )
        leads = interval * np.arange(1, int(count) + 1)
        for lead in leads:
            free = free[np.isin(free + lead, times)]
        if (chosen := unseen(free, leads[-1], *avoided)).size:
            if unseen(chosen, leads[-1], "trained").size < chosen.size:
                log.warning("Some of these forecasts cover dates that a model trained on.")
            elif unseen(chosen, leads[-1], "validated").size < chosen.size:
                log.info("Some of these dates were used to choose the model's weights.")
            return chosen, leads
    trained = "; ".join(span(np.array(period)) for period in _periods(models, truth, "trained"))
    if explicit or not trained:
        raise ClimopError(
            f"No start has {length:g} days of data after it; the data covers {span(times)}. "
            "Lower --days, or start earlier."
        )
    raise ClimopError(
        f"The data ({span(times)}) has no {length:g} days outside the training period ({trained}). "
        "Give later data, lower --days, or choose the starts with --start."
    )
