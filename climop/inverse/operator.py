"""A trained model as a plain function of tensors, for samplers and optimisers."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from torch import Tensor

from climop.emulator import Emulator, Forcing, load_model
from climop.emulator.clock import NO_TIME
from climop.errors import ClimopError


def as_function(
    model: str | Path | Emulator, steps: int = 1, device: str = "auto"
) -> Callable[[Tensor], Tensor]:
    """Return a differentiable map from (batch, field, *space) to the outputs, in that layout.

    A model of pairs takes its inputs. One that steps in time takes its prognostic fields, and
    goes `steps` ahead without noise, in the season of 1 January.
    """
    emulator = load_model(model).frozen(device, "float32")
    spec, forcing = emulator.spec, Forcing(emulator)
    names = spec.names("prognostic") or spec.names("forcing")

    def function(inputs: Tensor) -> Tensor:
        if inputs.shape[1:] != (wanted := (len(names), *spec.domain.space)):
            raise ClimopError(f"The model takes {', '.join(names)}, as (batch, *{wanted}).")
        maps = inputs.to(emulator.static).reshape(len(inputs), len(names), *spec.domain.shape)
        times = np.repeat(NO_TIME, len(inputs))
        fields = maps[:, None, : len(spec.names("prognostic"))]
        state = emulator.start(fields.expand(-1, spec.step.history, -1, -1, -1), times)
        if spec.names("prognostic"):
            for _ in range(steps):
                state, outputs = emulator.step(state, forcing(state.time + spec.time_step))
        else:
            outputs = emulator.predict(
                state, emulator.conditions(times, emulator.departure(maps, times))
            )
        return outputs.reshape(len(inputs), -1, *spec.domain.space).to(inputs)

    return function
