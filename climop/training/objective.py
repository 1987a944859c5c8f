"""From samples of a record to a loss: rollouts of the emulator's own step."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from climop import ranks
from climop.devices import send
from climop.emulator import Conditions, Emulator, State
from climop.emulator.noise import Draw, draws
from climop.training.batches import Batch
from climop.training.config import Recipe, Stage
from climop.training.losses import Loss
from climop.training.record import Record
from climop.training.residual import equation_residual

_NOISE_SAMPLES, _NOISE_BYTES, _VALIDATION_SAMPLES = 256, 2**29, 16


def perturb(model: Emulator, state: State, size: float, draw: Draw) -> State:
    """Add errors like those of a long run, so that the model learns to shed them.

    Data never leaves balance, so it says nothing of how a state out of balance should evolve, and
    a network fitted to it alone has growing modes. Each field therefore gets a share of its own
    weather, turned by a random longitude; a smooth zonal pattern; and white noise.
    """
    _, times, count, nlat, nlon = state.fields.shape
    anomaly = state.fields - model.normal(model.dates(state.time))[:, None, :count]
    anomaly = model.without_means(anomaly)

    def turned(maps: Tensor) -> Tensor:
        shifts = (draw((1, count, 1, 1)) * nlon).long()
        columns = (torch.arange(nlon, device=model.device) + shifts) % nlon
        return maps.gather(-1, columns.expand_as(maps)) * draw((1, count, 1, 1))

    weather = turned(anomaly) + 2 * turned(anomaly - anomaly[:, -1:])
    angles = torch.linspace(0, np.pi, nlat, device=model.device)
    waves = torch.cos(torch.arange(8, device=model.device)[:, None] * angles)
    zonal = (draw((1, count, len(waves))) @ waves)[..., None]
    rest = (zonal + draw((times, count, nlat, nlon))) / 4 * model.statistic("anomaly", "prognostic")
    error = size * draw((1, 1, 1, 1)) * (weather + rest) * model.valid[:count]
    return State(state.fields + model.without_means(error), state.time, state.air_mass)


class Objective(nn.Module):
    """Score a model on a record."""

    def __init__(self, model: Emulator, record: Record, recipe: Recipe) -> None:
        super().__init__()
        self.model, self.record, self.recipe = model, record, recipe
        self.loss, self.history = Loss(model, recipe.weights), model.spec.step.history
        self.residual = recipe.physics and equation_residual(model, recipe.physics)

    def _state(self, values: Tensor, times: np.ndarray) -> State:
        return self.model.start(values[:, :, : len(self.model.spec.names("prognostic"))], times)

    def _conditions(self, forcing: Tensor, times: np.ndarray) -> Conditions:
        dates = self.model.dates(times)
        return self.model.conditions(dates, self.model.departure(forcing, dates))

    def _truth(self, values: Tensor, times: np.ndarray) -> tuple[Conditions, Tensor]:
        count = len(self.model.spec.outputs)
        return self._conditions(values[:, count:], times), self.model.fill(values[:, :count], times)

    def state(self, index: np.ndarray) -> State:
        """Return the states at the input times (start, history)."""
        values = send(self.record.read(index), self.model.device)
        return self._state(values, self.record.times[index[:, -1]])

    def truth(self, index: np.ndarray) -> tuple[Conditions, Tensor]:
        """Return the conditions and the outputs of the steps that end at these times."""
        return self._truth(
            send(self.record.read(index), self.model.device), self.record.times[index]
        )

    def forward(self, stage: Stage, batch: Batch) -> Tensor:
        """Return the mean loss of a batch."""
        model, recipe = self.model, self.recipe
        members = stage.members if stage.loss == "crps" else 1

        def source(*streams: int) -> Draw:
            return draws([(key, n) for key in batch.keys.tolist() for n in streams], model.device)

        state = self._state(batch.start, batch.times[:, self.history - 1])
        if recipe.perturbation:
            state = perturb(model, state, recipe.perturbation, source(-1))
        if batch.alone:
            state = replace(state, fields=state.fields[:, -1:].expand_as(state.fields))
        state, draw = state.repeat(members), source(*range(members))
        noise, leads = draw if members > 1 else None, iter(batch.times[:, self.history :].T)
        with torch.no_grad():
            for forcing in batch.forcing.repeat_interleave(members, 0).unbind(1):
                conditions = self._conditions(forcing, next(leads).repeat(members))
                state, _ = model.step(state, conditions, noise)
        losses, ends = [], batch.ends.repeat_interleave(members, 0).unbind(1)
        for lead, values in enumerate(ends, batch.forcing.shape[1] + 1):
            conditions, target = self._truth(values, next(leads).repeat(members))
            if model.spec.step.refinements:
                return self._denoising(state, conditions, target, draw, batch.refinement)
            state, outputs = model.step(state, conditions, noise)
            normal = model.normal(model.dates(state.time))
            # Errors grow with the lead; this keeps every lead's loss of one size.
            unit = model.scale * lead**0.5
            forecast, wanted = (
                ((x - normal) / unit).unflatten(0, (-1, members)) for x in (outputs, target)
            )
            losses.append(self.loss(stage.loss, forecast, wanted[:, :1]))
        return torch.stack(losses).mean() + self._unphysical(stage, batch)

    def _unphysical(self, stage: Stage, batch: Batch) -> Tensor | float:
        """Return the weighted residual of a step from blended states, sized as a stage's loss."""
        if not (self.residual and self.recipe.physics) or batch.mixed is None:
            return 0.0
        model, times = self.model, batch.times[:, self.history - 1]
        state = self._state(batch.mixed, times)
        conditions, _ = self._truth(batch.mixed[:, -1], times + model.spec.time_step)
        after, _ = model.step(state, conditions)
        error = self.residual(state.fields[:, -1], after.fields[:, -1])
        anomaly = (after.fields[:, -1] - model.normal(model.dates(after.time))).detach()
        name = stage.loss if stage.loss in ("l1", "relative_l2") else "l2"
        loss = self.loss(name, (anomaly + error) / model.scale, anomaly / model.scale)
        return self.recipe.physics.weight * loss

    def _denoising(
        self, state: State, conditions: Conditions, target: Tensor, draw: Draw, index: int
    ) -> Tensor:
        """Return PDE-Refiner's loss (Lippe et al. 2023): predict, or find one pass's noise."""
        model, estimate = self.model, None
        inputs, base = model.prepare(state, conditions, draw)
        wanted = change = (target - base) / model.scale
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
        size = max(self.recipe.batch // (self.recipe.accumulate * ranks.count()), 1)
        for first in range(0, len(starts), size):
            index = self.record.follow(starts[first : first + size], self.history + 1)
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
