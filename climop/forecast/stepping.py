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
_CPU_POINTS = 2**15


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
    # A CPU is fastest on what fits its cache, and memory then does not grow with the members.
    most = max(_CPU_POINTS // model.valid[0].numel(), 1) if model.device.type == "cpu" else size
    parts = [
        slice(first, min(first + most, own.stop)) for first in range(own.start, own.stop, most)
    ]

    def prepare(times: np.ndarray) -> list[tuple[Conditions, Draw | None]]:
        conditions = forcing(times)
        if keys is None:
            return [(conditions[part], None) for part in parts]
        timed = [(*key, t) for key, t in zip(keys, times.astype(np.int64).tolist(), strict=True)]
        return [(conditions[part], draws(timed[part], model.device)) for part in parts]

    for step in range(steps):
        if not step:
            drivers = prepare(state.time + model.spec.time_step)
        gain = model.noise_gain(taken + step)
        found = [
            predict(state[part], *pair, gain) for part, pair in zip(parts, drivers, strict=True)
        ]
        outputs = ranks.gather(torch.cat(found) if len(found) > 1 else found[0], size)
        state = model.following(state, outputs)
        # A GPU is still at work, so this costs nothing now.
        if step + 1 < steps:
            drivers = prepare(state.time + model.spec.time_step)
        yield state, outputs


def masked(model: Emulator, outputs: Tensor) -> np.ndarray:
    """Return (..., leading outputs, latitude, longitude) for users: NaN where they are masked."""
    valid = model.valid[: outputs.shape[-3]]
    return fetch(outputs if valid.all() else torch.where(valid, outputs, torch.nan))
