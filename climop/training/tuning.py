"""Tuning by free runs, as a climate model is tuned.

Short rollouts say little of a model's climate: a tendency too small to move their loss adds up
to a large bias in a year. So an ensemble runs freely under the training period's forcing, and after
each round two things are moved towards the training period's climate: a fixed seasonal
correction to the tendency, and the size of the noise at each degree. Both end as constants of the
model. Nothing looks at the climate during a user's run.
"""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from climop import ranks
from climop.emulator import Conditions, Emulator, State
from climop.emulator.step import combine
from climop.forecast.health import Health
from climop.forecast.stepping import advance
from climop.progress import progress_bar
from climop.sphere.harmonics import harmonics, power
from climop.sphere.insolation import YEAR_DAYS, year_phase
from climop.training.objective import Objective

log = logging.getLogger(__name__)

_ROUND_STEPS, _SPECTRUM_EVERY = 100, 5
_GOLDEN_RATIO = (1 + 5**0.5) / 2
# A steady tendency shifts the mean state by about this many times the size of the weather over
# the size of the one-step errors, which are the tendencies that drive that weather. Taking less
# would make the tuning overshoot and swing.
_RESPONSE = 10
# Each raises the damping. More of that would cost the model its skill, and cure nothing.
_MOST_BLOW_UPS = 4
# Fields share their variance, so the noise of one cannot always mend its own. This pull towards
# the other fields' change keeps it from running away in the attempt.
_GAIN_LEAK = 0.2
# Lower degrees differ too much from their neighbours to be averaged with them.
_SMOOTH_FROM = 4


@dataclass(frozen=True)
class Climate:
    """What a round of free running shows.

    `bias` is the mean anomaly (member, output, ...), and `season` the members' mean basis.
    `power` is the anomalies' spectrum (output, degree), and `variance` their mean square.
    """

    bias: Tensor
    season: Tensor
    power: Tensor
    variance: Tensor


class FreeRuns:
    """An ensemble that runs on, round after round, with members spread around the year."""

    def __init__(self, objective: Objective) -> None:
        self.objective, self.model = objective, objective.model
        record, history = objective.record, objective.history
        # Fewer members than terms could not tell the terms of the seasonal cycle apart.
        members = max(objective.recipe.tuning.members, len(self.model.correction))
        starts = record.starts(history)
        starts = starts[np.argsort(year_phase(record.times[starts]), kind="stable")]
        self.index = record.follow(starts[len(starts) * np.arange(members) // members], history)
        self.state: State | None = None
        self.rounds = 0
        self.years = members * _ROUND_STEPS * self.model.spec.step_seconds / 86400 / YEAR_DAYS

    def _forcing(self) -> Callable[[np.ndarray], Conditions]:
        """Give each member the forcing's anomaly of a training time, spread over the period.

        Part of the data's variance is forced, and the noise must not make up for that part too.
        """
        model, record, members = self.model, self.objective.record, len(self.index)
        place = (np.arange(members) / members + self.rounds * _GOLDEN_RATIO / members) % 1
        index = (place * record.split).astype(int)
        values = record.read(index, len(model.spec.outputs)).to(model.device)
        anomaly = model.departure(values, model.dates(record.times[index]))
        return lambda times: model.conditions(model.dates(times), anomaly)

    @torch.no_grad()
    def round(self) -> Climate | None:
        """Run one round. If it blows up, return None and start again from the data."""
        recipe = self.objective.recipe
        model = self.model.frozen(str(self.model.device), recipe.precision)
        state, self.state = self.state or self.objective.state(self.index), None
        self.rounds += 1
        keys = [(recipe.seed, member, -self.rounds) for member in range(len(self.index))]
        health, grid = Health(model), model.spec.domain.grid
        total, seasons, spectra, variances = torch.zeros(()), [], [], []
        steps = advance(model, state, self._forcing(), keys, _ROUND_STEPS, np.inf)
        for step, (state, outputs) in enumerate(steps):
            seasons.append(model.season(model.dates(state.time)))
            anomaly = outputs - combine(seasons[-1], model.climatology)
            total = total + anomaly
            if step % _SPECTRUM_EVERY == _SPECTRUM_EVERY - 1:
                if health.out_of_bounds(outputs, state.time[0]):
                    return None
                variances.append(model.area_mean(anomaly.square()))
                spectra.append(
                    power(harmonics(grid).to_modal(anomaly)) if grid else model.power[None]
                )
        self.state = state
        means = (torch.cat(part).mean(0) for part in (spectra, variances))
        return Climate(total / _ROUND_STEPS, torch.stack(seasons).mean(0), *means)

    def error(self, rounds: int) -> float:
        """Return the mean over fields of relative bias plus |log| of relative amplitude."""
        self.state, self.rounds = None, 0
        climates = [climate for _ in range(rounds) if (climate := self.round())]
        if len(climates) < rounds:
            return np.inf
        unit = self.model.statistic("anomaly", "prognostic", "diagnostic")
        bias = torch.cat([climate.bias for climate in climates]).mean(0) / unit
        bias = self.model.area_mean(bias.square())
        variance = torch.stack([climate.variance for climate in climates]).mean(0)
        return (bias.sqrt() + (variance.sqrt() / unit.flatten()).log().abs()).mean().item()


def _smooth(spectra: Tensor) -> Tensor:
    """Average (output, degree from 1) over three neighbouring degrees."""
    smooth = functional.avg_pool1d(spectra, 3, 1, 1, count_include_pad=False)
    return torch.cat([spectra[:, : _SMOOTH_FROM - 1], smooth[:, _SMOOTH_FROM - 1 :]], dim=1)


@torch.no_grad()
def _response(objective: Objective) -> float:
    """Estimate over how many steps a change of tendency builds up in the mean state."""
    model, (errors, _) = objective.model, objective.errors(8)
    anomaly = model.statistic("anomaly", "prognostic").flatten()
    error = model.area_mean((errors * model.scale).square()).mean(0).sqrt()[: len(anomaly)]
    return _RESPONSE * (anomaly / error).nan_to_num(1, 1).quantile(0.5).clamp(min=1).item()


@torch.no_grad()
def _adjust(
    model: Emulator, climate: Climate, gain: float, response: float, trained: Tensor
) -> None:
    count = len(model.spec.names("prognostic"))
    bias = combine(torch.linalg.pinv(climate.season, rtol=0.05), climate.bias)
    # An output that is not fed back responds at once.
    bias[:, :count] /= response
    model.correction -= gain * model.without_means(bias)
    if model.noise:
        # Degree 0 is left alone, since it follows the forcing more slowly than a round lasts.
        wanted = (model.power[:, 1:] / climate.power[:, 1:]).log()
        whole = model.statistic("anomaly", "prognostic", "diagnostic")[..., 0] ** 2
        wanted = torch.where(wanted.isfinite(), wanted, (whole / climate.variance[:, None]).log())
        wanted = _smooth(wanted.nan_to_num(0, 0, 0).clamp(-1, 1))
        moved = (model.noise.log_gain - trained)[1:, 0]
        apart = moved - moved.mean(1, keepdim=True).clamp(-1, 1)
        model.noise.log_gain[1:, 0] += gain * (wanted.T / 2 - _GAIN_LEAK * apart)


def choose(objective: Objective, candidates: list[dict[str, Tensor]], fit_noise: bool) -> None:
    """Give the model the weights whose free run is nearest the training period's climate."""

    def take(weights: dict[str, Tensor]) -> None:
        objective.model.load_state_dict(weights, strict=False)
        if fit_noise:
            objective.fit_noise()

    best = candidates[-1]
    if len(candidates) > 1:
        errors = []
        for weights in candidates:
            take(weights)
            errors.append(FreeRuns(objective).error(rounds=2))
        log.info("Long-run errors of the checkpoints: %s", ", ".join(f"{e:.3g}" for e in errors))
        best = candidates[len(errors) - 1 - int(np.argmin(errors[::-1]))]
    take(best)


def tune(objective: Objective, seconds: float, years: float) -> float:
    """Tune the model for at most this long, and return the years that it simulated."""
    if seconds <= 0 or not years:
        return 0
    runs, model, began = FreeRuns(objective), objective.model, time.monotonic()
    tuned = [model.correction, *([model.noise.log_gain.data] if model.noise else [])]
    means, adjusted, done = [tensor.clone() for tensor in tuned], 0, 0.0
    response, trained = _response(objective), tuned[-1].clone()
    with progress_bar("Tuning the climate", 1) as tick:
        while years >= runs.years and done < 1:
            if climate := runs.round():
                adjusted += 1
                _adjust(model, climate, 0.7 / (1 + adjusted / 6) ** 0.5, response, trained)
                # Each round's weather is in its adjustment; an average that favours the later
                # rounds takes it out.
                for mean, tensor in zip(means, tuned, strict=True):
                    mean.lerp_(tensor, 3 / (adjusted + 2))
            elif runs.rounds - adjusted > _MOST_BLOW_UPS:
                log.warning("Free runs keep blowing up. Lower learning_rate or step.clip.")
                break
            else:
                step = model.spec.step
                damping = 1 - 0.98 * (1 - step.damping)
                log.info("A free run blew up. Raising the damping to %.3g a day.", damping)
                model.spec = model.spec.replace(step=step.model_dump() | {"damping": damping})
            elapsed = ranks.highest(time.monotonic() - began)[0] * (runs.rounds + 0.5) / runs.rounds
            spent = max(elapsed / seconds, (runs.rounds + 0.5) * runs.years / years)
            tick(spent - done)
            done = spent
    for mean, tensor in zip(means, tuned, strict=True):
        tensor.copy_(mean)
    return runs.rounds * runs.years
