"""The loop that advances a batch of members, for rollouts and hindcasts alike."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from climop import ranks
from climop.devices import fetch
from climop.emulator import Conditions, Emulator, State
from climop.emulator.noise import Draw, draws
from climop.errors import ClimopError
from climop.forecast.replay import fastest_predictor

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
    steps: int,
    taken: float = 0,
) -> Iterator[tuple[State, Tensor]]:
    """Yield each of the next `steps` states with its outputs. No `keys` means no noise.

    A step's noise comes from the keys and its time, so a restart needs no generator's state.
    `taken` counts the steps since the forecast's start. Each rank computes its share of the
    batch, and all yield the whole.
    """
    size, predict = len(state.time), fastest_predictor(model, steps)
    own = ranks.share(size)

    def prepare(times: np.ndarray) -> tuple[Conditions, Draw | None]:
        if keys is None:
            return forcing(times)[own], None
        clocks = times.astype(np.int64).tolist()
        timed = [(*key, clock) for key, clock in zip(keys, clocks, strict=True)]
        return forcing(times)[own], draws(timed[own], model.device)

    for step in range(steps):
        if not step:
            drivers = prepare(state.time + model.spec.time_step)
        outputs = ranks.gather(predict(state[own], *drivers, model.noise_gain(taken + step)), size)
        state = model.following(state, outputs)
        # A GPU is still at work, so this costs nothing now.
        if step + 1 < steps:
            drivers = prepare(state.time + model.spec.time_step)
        yield state, outputs


def masked(model: Emulator, outputs: Tensor) -> np.ndarray:
    """Return (..., leading outputs, latitude, longitude) for users: NaN where they are masked."""
    valid = model.valid[: outputs.shape[-3]]
    return fetch(outputs if valid.all() else torch.where(valid, outputs, torch.nan))
