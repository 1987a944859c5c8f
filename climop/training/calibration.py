"""Size the noise of a forecast's first days, so that an ensemble's spread matches its error."""

import logging

import numpy as np
import torch

from climop.forecast.stepping import advance
from climop.training.objective import Objective

log = logging.getLogger(__name__)

_STARTS, _MEMBERS, _DAYS, _MOST_STEPS = 8, 3, 5, 20
_LIMITS = 0.5, 2.0


@torch.no_grad()
def spread_over_error(objective: Objective) -> float | None:
    """Return the ratio's median over fields and leads, on validation times if there are enough."""
    record, recipe, history = objective.record, objective.recipe, objective.history
    model = objective.model.frozen(str(objective.model.device), recipe.precision)
    steps = int(np.clip(_DAYS * 86400 // model.spec.step_seconds, 1, _MOST_STEPS))
    starts = record.starts(history + steps, validation=True)
    starts = starts if len(starts) >= _STARTS else record.starts(history + steps)
    if len(starts) < _STARTS:
        return None
    index = record.follow(starts[len(starts) * np.arange(_STARTS) // _STARTS], history + steps)
    squares = torch.zeros(steps, 2, len(model.spec.outputs), device=model.device)
    for number, chain in enumerate(index):
        conditions, targets = zip(
            *(objective.truth(time.repeat(_MEMBERS)) for time in chain[history:]), strict=True
        )
        state, known = objective.state(chain[None, :history]).repeat(_MEMBERS), iter(conditions)
        keys = [(recipe.seed, member, number) for member in range(_MEMBERS)]
        run = advance(model, state, lambda _, known=known: next(known), keys, steps)  # type: ignore[misc]
        for lead, (_, outputs) in enumerate(run):
            error = (outputs.mean(0) - targets[lead][0]).square()
            squares[lead] += model.area_mean(torch.stack([outputs.var(0), error]))
    ratio = ((1 + 1 / _MEMBERS) * squares[:, 0] / squares[:, 1]).sqrt().nanmedian().item()
    return ratio if 0 < ratio < np.inf else None


def calibrate(objective: Objective) -> None:
    """Set the model's inflation. Spread is nearly in proportion to the noise."""
    model = objective.model
    if model.noise and (ratio := spread_over_error(objective)):
        inflation = float(np.clip(model.spec.inflation / ratio, *_LIMITS))
        log.info(
            "Spread over error was %.2f. Forecasts start with %.2f times the noise.",
            ratio,
            inflation,
        )
        model.spec = model.spec.replace(inflation=round(inflation, 3))
