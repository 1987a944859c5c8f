"""A forecast without noise, as a differentiable function of its start."""

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from climop.emulator import Emulator, Forcing, State

# Over more grid points times steps than this, each step is computed again for its gradient.
_KEPT_POINTS = 2**17


def trajectory(
    model: Emulator, forcing: Forcing, state: State, shift: Tensor, steps: int
) -> list[Tensor]:
    """Return the fields of the shifted start, then the outputs of each step, without a batch."""
    state = model.start(state.fields + shift, state.time)
    maps, long = [state.fields[0, -1]], steps * model.valid[0].numel() > _KEPT_POINTS
    for _ in range(steps):
        inputs = state, forcing(state.time + model.spec.time_step)
        if long and torch.is_grad_enabled():
            outputs = checkpoint(model.predict, *inputs, use_reentrant=False)
        else:
            outputs = model.predict(*inputs)
        state = model.following(state, outputs)
        maps.append(outputs[0])
    return maps
