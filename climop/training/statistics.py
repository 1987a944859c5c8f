"""A new emulator, with its normalisation and climate measured on the training period alone."""

import logging
from collections import deque
from typing import Any

import numpy as np
import torch
from torch import Tensor

from climop.data import split_field, variables
from climop.data.times import format_time
from climop.emulator import Emulator, Spec, clock
from climop.emulator.plane import Plane
from climop.emulator.step import combine
from climop.errors import ClimopError
from climop.forecast.health import WINDOWS_IN_YEAR, Window, Windows
from climop.sphere.harmonics import harmonics, power
from climop.sphere.insolation import year_phase
from climop.training.config import Recipe
from climop.training.record import Record

log = logging.getLogger(__name__)

# The climatology takes a random sample of at most this size, and the scales a smaller one.
_CLIMATE_BYTES, _LEAST_CLIMATE_TIMES, _SCALE_TIMES = 2**33, 2000, 512
_HEALTH_YEARS, _MEANS_TIMES = 10, 2000
_KEPT_ATTRS = ("units", "long_name", "standard_name", variables.PERIOD)


def _sample(index: np.ndarray, count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(index)[:count])


def perpetual_date(times: np.ndarray, step: np.timedelta64) -> str | None:
    """Return a day in the middle of the record's season, or None if it has all the seasons."""
    phase = year_phase(times)
    if (
        times[-1] - times[0] + step >= 365 * clock.DAY
        and len(np.unique((12 * phase).astype(int))) == 12
    ):
        return None
    turn = np.exp(2j * np.pi * phase)
    return str(times[(turn * turn.mean().conj()).real.argmax()].astype("datetime64[D]"))


def _climatology(record: Record, seasonal: bool) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the cycles on both bases, the points that are never NaN, and the extremes."""
    count = max(_CLIMATE_BYTES // record.bytes_per_time, _LEAST_CLIMATE_TIMES)
    index = _sample(np.arange(record.split), count)
    basis = torch.from_numpy(clock.season_basis(record.times, clock.FORCING_HARMONICS * seasonal))
    # Sums are taken about the first time, which keeps float32 accurate.
    origin = record.read(index[:1])
    sums = torch.zeros(basis.shape[1], *origin.shape[1:], dtype=torch.float64)
    low, high = origin[0], origin[0]
    for block in record.blocks(index):
        values = record.read(block)
        low, high = torch.minimum(low, values.amin(0)), torch.maximum(high, values.amax(0))
        for field in (~(high - low).isfinite().flatten(1).any(1)).nonzero()[:, 0].tolist():
            when = record.times[block[values[:, field].isfinite().flatten(1).sum(1).argmin()]]
            raise ClimopError(
                f"{list(record.fields)[field]} is all NaN at {format_time(when)}, or has no point "
                "that is always valid. Leave it out, or choose other times."
            )
        sums += torch.tensordot(basis[block].T, values.sub_(origin), 1)
    valid = (high - low).isfinite()
    for name, points in zip(record.fields, valid, strict=False):
        if not (points.all() or variables.describe(split_field(name)[0]).masked):
            log.warning("%s is NaN at times, so the model masks %d points.", name, (~points).sum())
    gram = basis[index].double().T @ basis[index].double()

    def fit(terms: int) -> Tensor:
        cycle = combine(torch.linalg.pinv(gram[:terms, :terms], rtol=1e-3), sums[:terms]).float()
        cycle[0] += origin[0]
        return torch.where(valid, cycle, 0)

    low, high = torch.where(valid, low, torch.inf), torch.where(valid, high, -torch.inf)
    extremes = torch.stack([low.amin((1, 2)), high.amax((1, 2))], dim=1)
    return fit(1 + 2 * clock.HARMONICS * seasonal), fit(len(gram)), valid, extremes


def _positive(scale: float, mean: float) -> float:
    """Keep a scale above zero and above rounding, for a field that never varies."""
    return max(scale, 1e-6 * abs(mean)) or 1.0


def _static(record: Record, name: str) -> tuple[Tensor, dict[str, Any]]:
    values = torch.tensor(record.domain.read(record.fields[name]))
    valid = values.isfinite()
    if not valid.any():
        raise ClimopError(f"{name} is all NaN. Leave it out with data.static.")
    weights = record.domain.weights(valid)
    mean = float((values * weights)[valid].sum())
    values = torch.where(valid, values, mean)
    deviation = _positive(float(((values - mean).square() * weights).sum().sqrt()), mean)
    scales = dict.fromkeys(("deviation", "anomaly", "change"), deviation)
    extremes = values.min().item(), values.max().item()
    return values, {"mean": mean, **scales, "extremes": extremes, "shifts": (0, 0)}


def new_emulator(record: Record, recipe: Recipe, name: str) -> Emulator:
    """Return an untrained emulator that knows the climate of the training period."""
    climate, times = recipe.step.climate, np.unique(record.times[: record.split])
    date = perpetual_date(times, record.step) if climate else None
    cycle, fine_cycle, valid, extremes = _climatology(record, seasonal=climate and date is None)
    count = sum(role in ("prognostic", "diagnostic") for role in record.roles.values())
    weights, grid = record.domain.weights(valid), record.domain.grid
    mean = (cycle[0].double() * weights).sum((1, 2)).float()[:, None, None]
    cycle[0], fine_cycle[0] = (
        torch.where(valid & climate, c[0], mean) for c in (cycle, fine_cycle)
    )
    cycle, fine_cycle = cycle[:, :count], fine_cycle[:, count:]

    moments, spectra = [], []
    for block in record.blocks(_sample(record.starts(2), _SCALE_TIMES)):
        now, later = record.read(block), record.read(record.successor[block])
        basis = torch.from_numpy(clock.season_basis(record.times[block], len(fine_cycle) // 2))
        normal = torch.cat([combine(basis[:, : len(c)], c) for c in (cycle, fine_cycle)], dim=1)
        anomaly = now - normal
        parts = [(now - mean).square(), anomaly.square(), (later - now).square(), anomaly]
        moments.append(torch.stack([(part * weights).nansum((2, 3)) for part in parts], dim=1))
        if grid:
            spectra.append(power(harmonics(grid).to_modal(anomaly[:, :count])))
    scales, shifts = torch.cat(moments)[:, :3].mean(0).sqrt(), torch.cat(moments)[:, 3]

    fields, static = [], []
    for index, (field, array) in enumerate(record.fields.items()):
        if record.roles[field] == "static":
            values, numbers = _static(record, field)
            static.append(values)
        else:
            centre = mean[index].item()
            sizes = (_positive(scale, centre) for scale in scales[:, index].tolist())
            numbers = dict(zip(("deviation", "anomaly", "change"), sizes, strict=True))
            numbers |= {"mean": centre, "extremes": extremes[index].tolist()}
            numbers["shifts"] = [bound.item() for bound in shifts[:, index].aminmax()]
        attrs = {
            key: np.asarray(array.attrs[key]).item() for key in _KEPT_ATTRS if key in array.attrs
        }
        role, series = record.roles[field], record.domain.dims[-1] not in array.dims
        fields.append({"name": field, "role": role, "attrs": attrs, "series": series, **numbers})
    described = {
        "name": name,
        **({"plane": record.domain} if isinstance(record.domain, Plane) else record.domain.coords),
        "unfolded": record.unfolded,
        "step_seconds": int(record.step.astype(np.int64)),
        "fields": fields,
        "perpetual_date": date,
        "model": recipe.model,
        "step": recipe.step,
    }
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        model = Emulator(Spec.check(described, "the data"))
    # With its bandwidth written down, the network can be built for any other grid.
    modes = getattr(model.network, "modes", None)
    model.spec = model.spec.replace(model=recipe.model.model_dump() | {"modes": modes})
    model.climatology, model.forcing_climatology = cycle.clone(), fine_cycle.clone()
    model.valid, model.forcing_valid = valid[:count].clone(), valid[count:].clone()
    if static:
        model.static = torch.stack(static)
    if grid:
        model.power = torch.cat(spectra).mean(0)
    _fit_global_means(model, record)
    if climate:
        model.weather = _weather(model, record)
    return model


def _fit_global_means(model: Emulator, record: Record) -> None:
    if not model.means:
        return
    count, outputs, parts = len(model.means.persistence), len(model.spec.outputs), []
    for block in record.blocks(_sample(record.starts(2), _MEANS_TIMES)):
        now, later = record.read(block), record.read(record.successor[block])
        dates = model.dates(record.times[block] + record.step)
        normal = model.normal(dates)[:, :count]
        means = [model.area_mean((x[:, :count] - normal).nan_to_num()) for x in (now, later)]
        parts.append(
            (*means, model.conditions(dates, model.departure(later[:, outputs:], dates)).drivers)
        )
    before, after, drivers = map(torch.cat, zip(*parts, strict=True))
    model.means.fit(before, after, drivers, model.spec.step_seconds / 86400)


def _weather(model: Emulator, record: Record) -> Tensor:
    """Measure the training period as the health checks will measure runs."""
    meter, outputs = Windows(model), len(model.spec.outputs)
    interval, times = record.step * meter.stride, record.times[: record.split]
    daily = np.flatnonzero((times - times[0]) % interval == np.timedelta64(0, "s"))
    year: deque[Window] = deque(maxlen=WINDOWS_IN_YEAR)
    months, weather, drifts = [], [], []
    previous = times[0] - interval
    for index in daily[: meter.length * WINDOWS_IN_YEAR * _HEALTH_YEARS]:
        if times[index] - previous != interval:
            meter.sums.clear()
        previous = times[index]
        values = model.fill(record.read(np.array([index]))[:, :outputs], times[index : index + 1])
        if window := meter.add(values, times[index]):
            year.append(window)
            months.append(window.month)
            weather.append(window.weather[:, 0])
            drifts += [meter.drift(year)[0]] * (len(year) == WINDOWS_IN_YEAR)
    reference = model.weather.clone()
    for month in range(12 if weather else 0):
        chosen = [w for m, w in zip(months, weather, strict=True) if m == month]
        reference[:3, month] = torch.stack(chosen or weather).mean(0)
    if drifts:
        reference[3] = torch.stack(drifts).amax(0)
    return reference
