"""Area-weighted losses on forecasts (start, member, field, latitude, longitude).

Forecast and target are anomalies, each field in units of its usual one-step change.
"""

import torch
from torch import Tensor

from climop.data import split_field
from climop.data.fields import match_fields
from climop.emulator import Emulator
from climop.errors import ClimopError
from climop.sphere.harmonics import cross_power, harmonics, power
from climop.training.config import LossName, LossWeights

# Powers below this share of the target's are not told apart.
_RELATIVE_FLOOR = 1e-6


def fair_crps(ensemble: Tensor, target: Tensor) -> Tensor:
    """Return mean|x - y| - Σ|x - x'| / (2M(M - 1)) at each point; members are axis 1.

    Of complex values, this is the energy score in the plane.
    """
    members = ensemble.shape[1]
    first, second = torch.triu_indices(members, members, 1, device=ensemble.device)
    spread = (ensemble[:, first] - ensemble[:, second]).abs().mean(1)
    return (ensemble - target).abs().mean(1) - spread / 2


def _field_weights(names: list[str], config: LossWeights) -> Tensor:
    weights = torch.ones(len(names))
    for key, weight in config.fields.items():
        weights[[names.index(name) for name in match_fields([key], names)]] *= weight
    levels = [split_field(name)[1] for name in names]
    for level, weight in config.levels.items():
        if level not in levels:
            raise ClimopError(f"weights.levels names {level:g} hPa, where the model has no field.")
        weights[torch.tensor([own == level for own in levels])] *= weight
    if not weights.any():
        raise ClimopError("The loss weights are all zero.")
    return weights / weights.sum()


class Loss:
    """The losses of one model. Masked points count for nothing."""

    def __init__(self, model: Emulator, config: LossWeights) -> None:
        self.grid, self.spectral = model.spec.domain.grid, config.spectral
        self.fields = _field_weights(model.spec.outputs, config).to(model.device)
        area = model.spec.domain.weights(model.valid) ** (1 - config.poles) * model.valid
        self.area = area / area.sum((-2, -1), keepdim=True)

    def __call__(self, name: LossName, forecast: Tensor, target: Tensor) -> Tensor:
        return (getattr(self, name)(forecast, target) * self.fields).sum(-1).mean()

    def _mean(self, maps: Tensor) -> Tensor:
        return (maps * self.area).sum((-2, -1))

    def _modal(self, maps: Tensor) -> Tensor:
        if self.grid is None:
            raise ClimopError("AMSE needs a global grid. Choose another loss.")
        return harmonics(self.grid).to_modal(maps)

    def l1(self, forecast: Tensor, target: Tensor) -> Tensor:
        """Return the mean absolute error of each field."""
        return self._mean((forecast - target).abs())

    def l2(self, forecast: Tensor, target: Tensor) -> Tensor:
        """Return the mean squared error of each field."""
        return self._mean((forecast - target).square())

    def relative_l2(self, forecast: Tensor, target: Tensor) -> Tensor:
        """Return the norm of each field's error over the norm of its target."""
        size = self._mean(target.square()).clamp(min=_RELATIVE_FLOOR)
        return (self.l2(forecast, target) / size).clamp(min=1e-30).sqrt()

    def amse(self, forecast: Tensor, target: Tensor) -> Tensor:
        """Return Σ (√P - √Q)² + 2 max(P, Q)(1 - coherence) over degrees (Subich et al. 2025).

        Unlike the squared error, it gains nothing from damping what it cannot predict.
        """
        ours, theirs = self._modal(forecast), self._modal(target)
        floor = _RELATIVE_FLOOR * power(theirs).mean(-1, keepdim=True) + 1e-15
        p, q = power(ours) + floor, power(theirs) + floor
        coherence = (cross_power(ours, theirs) + floor) / (p.sqrt() * q.sqrt())
        return ((p.sqrt() - q.sqrt()).square() + 2 * torch.maximum(p, q) * (1 - coherence)).sum(-1)

    def crps(self, forecast: Tensor, target: Tensor) -> Tensor:
        """Return the fair CRPS, in part on harmonic coefficients to get the scales right."""
        nodal = self._mean(fair_crps(forecast, target))
        if not (self.spectral and self.grid):
            return nodal
        error = self._modal(forecast - target)
        # With this scale, white noise scores about the same in both terms.
        modal = fair_crps(error, error.new_zeros(())).sum((-2, -1)) / (2 * error.shape[-1])
        return (1 - self.spectral) * nodal + self.spectral * modal
