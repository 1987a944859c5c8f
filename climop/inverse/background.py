"""The covariance of a background's errors, from the model's own weather.

Differences between states of a free run that lie a day apart are balanced as errors are
(Polavarapu et al. 2005). They give one matrix between fields and input times for each degree,
under an envelope in latitude.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from climop.emulator import Emulator, Forcing, State
from climop.emulator.noise import covariance_factor, random_fields
from climop.forecast.stepping import advance

_MEMBERS, _DAYS, _LEAST_STEPS = 4, 6, 12
# The few samples overstate how closely fields go together. This share of each covariance is kept.
_KEPT = 0.98


@dataclass(frozen=True)
class BackgroundError:
    """A root of the covariance: it turns white noise into errors (input time, field, ...)."""

    model: Emulator
    factor: Tensor
    envelope: Tensor

    @classmethod
    def around(cls, model: Emulator, state: State, forcing: Forcing) -> Self:
        """Measure it in a short run from a state."""
        lag = max(86400 // model.spec.step_seconds, 1)
        members = _MEMBERS if model.stochastic else 1
        keys = [(0, member) for member in range(members)] if model.stochastic else None
        run = advance(model, state.repeat(members), forcing, keys, max(_DAYS * lag, _LEAST_STEPS))
        daily = [now.fields for step, (now, _) in enumerate(run, 1) if step % lag == 0]
        samples = torch.stack(daily).diff(dim=0).flatten(0, 1)
        # A start without a past stays one, so both of its input times get the same error.
        if (state.fields == state.fields[:, -1:]).all():
            samples = samples[:, -1:]
        valid = model.valid[: samples.shape[2]]
        zonal = (samples * valid).square().mean(0).sum(-1, True) / valid.sum(-1, True).clamp(min=1)
        envelope = zonal.sqrt() * valid
        even = torch.where(envelope > 0, samples / envelope, 0).flatten(1, 2)
        factor = covariance_factor(model.spec.domain, even, model.power.shape[1], _KEPT)
        return cls(model, factor, envelope)

    def controls(self) -> list[Tensor]:
        """Return zeros in the shapes of the white noise."""
        zeros: list[Tensor] = []

        def draw(shape: tuple[int, ...]) -> Tensor:
            zeros.append(self.factor.new_zeros(1, *shape))
            return zeros[-1]

        random_fields(self.model.spec.domain, self.factor, draw)
        return zeros

    def __call__(self, controls: list[Tensor]) -> Tensor:
        parts = iter(controls)
        fields = random_fields(self.model.spec.domain, self.factor, lambda _: next(parts))
        return self.envelope * fields.view(self.envelope.shape)
