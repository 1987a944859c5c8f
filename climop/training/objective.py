"""From samples of a record to a loss: rollouts of the emulator's own step."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from climop.emulator import Conditions, Emulator, State
from climop.emulator.noise import Draw, draws
from climop.training.config import Recipe, Stage
from climop.training.losses import Loss
from climop.training.record import Record

_NOISE_SAMPLES, _NOISE_BYTES, _VALIDATION_SAMPLES = 256, 2**29, 16
# How often the earlier input time is withheld, so that a run can start from a single state.
_SINGLE_TIME_SHARE = 0.05


def perturb(model: Emulator, state: State, size: float, draw: Draw) -> State:
    """Add errors like those of a long run, so that the model learns to shed them.

    Data never leaves balance, so it says nothing of how a state out of balance should evolve, and
    a network fitted to it alone has growing modes. Each field therefore gets a share of its own
    weather, turned by a random longitude; a smooth zonal pattern; and white noise.
    """
    _, times, count, nlat, nlon = state.fields.shape
    anomaly = state.fields - model.normal(model.dates(state.time))[:, None, :count]
    anomaly = model.without_means(anomaly)
    turns = (draw((2, count))[0] * nlon).long().tolist()

    def turned(maps: Tensor, shifts: list[int]) -> Tensor:
        rolled = [one.roll(shift, -1) for one, shift in zip(maps.unbind(2), shifts, strict=True)]
        return torch.stack(rolled, dim=2) * draw((1, count, 1, 1))

    weather = turned(anomaly, turns[0]) + 2 * turned(anomaly - anomaly[:, -1:], turns[1])
    waves = torch.cos(torch.arange(8)[:, None] * torch.linspace(0, np.pi, nlat)).to(model.device)
    zonal = (draw((1, count, len(waves))) @ waves)[..., None]
    rest = (zonal + draw((times, count, nlat, nlon))) / 4 * model.statistic("anomaly", "prognostic")
    error = size * draw((1, 1, 1, 1)) * (weather + rest) * model.valid[:count]
    return State(state.fields + model.without_means(error), state.time, state.air_mass)


class Objective:
    """Score a model on a record."""

    def __init__(self, model: Emulator, record: Record, recipe: Recipe) -> None:
        self.model, self.record, self.recipe = model, record, recipe
        self.loss, self.history = Loss(model, recipe.weights), model.spec.step.history

    def state(self, index: np.ndarray) -> State:
        """Return the states at the input times (start, history)."""
        count = len(self.model.spec.names("prognostic"))
        fields = self.record.read(index)[:, :, :count].to(self.model.device)
        return self.model.start(fields, self.record.times[index[:, -1]])

    def truth(self, index: np.ndarray) -> tuple[Conditions, Tensor]:
        """Return the conditions and the outputs of the steps that end at these times."""
        model, times = self.model, self.record.times[index]
        values, count = self.record.read(index).to(model.device), len(model.spec.outputs)
        dates = model.dates(times)
        anomaly = model.departure(values[:, count:], dates)
        return model.conditions(dates, anomaly), model.fill(values[:, :count], times)

    def __call__(self, stage: Stage, rng: np.random.Generator) -> Tensor:
        """Return the loss of one random batch."""
        model, recipe = self.model, self.recipe
        length = int(rng.choice(stage.lengths))
        first = rng.choice(self.record.starts(self.history + length), recipe.batch)
        index = self.record.follow(first, self.history + length)
        members = stage.members if stage.loss == "crps" else 1

        def source(count: int) -> Draw:
            return draws(rng.integers(2**62, size=(count, 1)).tolist(), model.device)

        state = self.state(index[:, : self.history])
        if recipe.perturbation:
            state = perturb(model, state, recipe.perturbation, source(recipe.batch))
        if rng.random() < _SINGLE_TIME_SHARE:
            state = replace(state, fields=state.fields[:, -1:].expand_as(state.fields))
        state, draw = state.repeat(members), source(recipe.batch * members)
        losses = []
        for lead in range(1, length + 1):
            conditions, target = self.truth(index[:, self.history + lead - 1].repeat(members))
            scored = lead > length - stage.gradient_steps
            if scored and model.spec.step.refinements:
                return self._denoising(state, conditions, target, draw, rng)
            with torch.set_grad_enabled(scored):
                state, outputs = model.step(state, conditions, draw if members > 1 else None)
            if scored:
                normal = model.normal(model.dates(state.time))
                # Errors grow with the lead; this keeps every lead's loss of one size.
                unit = model.scale * lead**0.5
                forecast, wanted = (
                    ((x - normal) / unit).unflatten(0, (-1, members)) for x in (outputs, target)
                )
                losses.append(self.loss(stage.loss, forecast, wanted[:, :1]))
        return torch.stack(losses).mean()

    def _denoising(
        self,
        state: State,
        conditions: Conditions,
        target: Tensor,
        draw: Draw,
        rng: np.random.Generator,
    ) -> Tensor:
        """Return PDE-Refiner's loss (Lippe et al. 2023): predict, or find one pass's noise."""
        model = self.model
        inputs, base = model.prepare(state, conditions, draw)
        wanted = change = (target - base) / model.scale
        estimate, index = None, int(rng.integers(model.spec.step.refinements + 1))
        if index:
            wanted = draw(change.shape[1:])
            estimate = change + model.noise_level(index) * wanted
        return self.loss("l2", model.call_network(inputs, estimate, index), wanted)

    @torch.no_grad()
    def errors(self, count: int, validation: bool = False) -> tuple[Tensor, Tensor]:
        """Return scaled one-step errors without noise, and their seasons, for one sample."""
        starts = self.record.starts(self.history + 1, validation)
        starts = np.random.default_rng(0).permutation(starts)[:count]
        errors, seasons = [], []
        for first in range(0, len(starts), self.recipe.batch):
            index = self.record.follow(starts[first : first + self.recipe.batch], self.history + 1)
            conditions, target = self.truth(index[:, -1])
            _, outputs = self.model.step(self.state(index[:, :-1]), conditions)
            errors.append((outputs - target) / self.model.scale)
            seasons.append(conditions.season)
        return torch.cat(errors), torch.cat(seasons)

    def validate(self) -> float | None:
        """Return the one-step squared error in the validation period; persistence has about 1."""
        if not self.record.starts(self.history + 1, validation=True).size:
            return None
        errors, _ = self.errors(_VALIDATION_SAMPLES, validation=True)
        return self.loss("l2", errors, errors.new_zeros(())).item()

    def fit_noise(self) -> None:
        """Give the residual noise the covariance of the model's present errors."""
        if self.model.noise:
            count = min(_NOISE_SAMPLES, max(_NOISE_BYTES // self.record.bytes_per_time, 32))
            self.model.noise.fit(*self.errors(count))
