"""The loop that advances a batch of members, for rollouts and hindcasts alike."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from climop.emulator import Conditions, Emulator, State
from climop.emulator.noise import draws
from climop.errors import ClimopError

MAX_MEMBERS = 1000


def member_keys(seed: int, starts: np.ndarray, members: Sequence[int]) -> list[tuple[int, ...]]:
    """Return the key of each start and member, which is all that its noise depends on."""
    return [(seed, member, int(start)) for start in starts.astype(np.int64) for member in members]


def check_members(model: Emulator, members: int | None, noise: bool) -> None:
    """Refuse an ensemble that is too large, or whose members would all be the same."""
    if members is not None and not 1 <= members <= MAX_MEMBERS:
        raise ClimopError(f"Ask for 1 to {MAX_MEMBERS} members, not {members}.")
    if (members or 1) > 1 and not (noise and model.stochastic):
        cause = "The run has no noise" if model.stochastic else "This model is deterministic"
        raise ClimopError(f"{cause}, so its members would all be the same. Ask for one.")


@torch.no_grad()
def advance(
    model: Emulator,
    state: State,
    forcing: Callable[[np.ndarray], Conditions],
    keys: Sequence[tuple[int, ...]] | None,
    taken: float = 0,
) -> Iterator[tuple[State, Tensor]]:
    """Yield each next state with its outputs, without end. No `keys` means no noise.

    A step's noise comes from the keys and its time, so a restart needs no generator's state.
    `taken` counts the steps since the forecast's start.
    """
    while True:
        times = state.time + model.spec.time_step
        draw = None
        if keys is not None:
            clocks = times.astype(np.int64).tolist()
            draw = draws([(*key, t) for key, t in zip(keys, clocks, strict=True)], model.device)
        state, outputs = model.step(state, forcing(times), draw, model.noise_gain(taken))
        taken += 1
        yield state, outputs


def masked(model: Emulator, outputs: Tensor) -> np.ndarray:
    """Return outputs (..., output, latitude, longitude) for users: NaN where they are masked."""
    values = outputs if model.valid.all() else torch.where(model.valid, outputs, torch.nan)
    return values.cpu().numpy()
