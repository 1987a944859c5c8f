"""Random batches of a record. An update's batch depends on the seed and its number alone."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from climop import ranks
from climop.devices import send
from climop.training.config import Recipe, Stage
from climop.training.record import Record

# How often the earlier input times are withheld, so that a run can start from a single state.
_SINGLE_TIME_SHARE = 0.05


@dataclass(frozen=True)
class Batch:
    """Rollouts to score. Maps are (sample, time, field, row, column).

    Attributes
    ----------
    times
        (sample, time), from the first input time to the last lead.
    start, forcing, ends
        All fields at the input times, the forcing at the leads that are not scored, and all
        fields at those that are.
    mixed
        For the residual loss: `start`, blended with another sample's.
    keys
        (sample,), from which each sample's noise comes.
    alone
        Whether the earlier input times are withheld.
    refinement
        The pass of PDE-Refiner to train.
    """

    times: np.ndarray
    start: Tensor
    forcing: Tensor
    ends: Tensor
    mixed: Tensor | None
    keys: np.ndarray
    alone: bool
    refinement: int


def _transformed(maps: Tensor, key: int, recipe: Recipe, periodic: tuple[bool, ...]) -> Tensor:
    """Apply to one sample's maps a random one of the problem's symmetries."""
    rng, wanted = np.random.default_rng(key), recipe.data.symmetries
    for axis, wraps in enumerate(periodic, -len(periodic)):
        if "shift" in wanted and wraps:
            maps = maps.roll(int(rng.integers(maps.shape[axis])), axis)
        if "mirror" in wanted and rng.integers(2):
            maps = maps.flip(axis)
    return maps.mT if "transpose" in wanted and rng.integers(2) else maps


class Batches:
    """This rank's share of each update's batch. The next is read while this one trains."""

    def __init__(self, record: Record, recipe: Recipe, device: torch.device) -> None:
        self.record, self.recipe, self.device = record, recipe, device
        self.outputs = sum(role in ("prognostic", "diagnostic") for role in record.roles.values())
        self._reader = ThreadPoolExecutor(1)
        self._ahead: dict[tuple[Stage, int], Future[list[Batch]]] = {}

    def __call__(self, stage: Stage, update: int) -> list[Batch]:
        """Return the share in `recipe.accumulate` parts."""
        ready = self._ahead.get((stage, update))
        batches = ready.result() if ready else self._read(stage, update)
        # On a CPU, a thread that only copies from memory would take a core from the network.
        if self.device.type == "cuda" or not self.record.in_memory:
            self._ahead = {(stage, update + 1): self._reader.submit(self._read, stage, update + 1)}
        return batches

    def _read(self, stage: Stage, update: int) -> list[Batch]:
        record, recipe, history = self.record, self.recipe, self.recipe.step.history
        rng = np.random.default_rng([recipe.seed, update])
        length = history + int(rng.choice(stage.lengths))
        index = record.follow(rng.choice(record.starts(length), recipe.batch), length)
        keys, alone = rng.integers(2**62, size=recipe.batch), rng.random() < _SINGLE_TIME_SHARE
        refinement = int(rng.integers(recipe.step.refinements + 1))
        partners = record.follow(rng.choice(record.starts(history), recipe.batch), history)
        blend = torch.from_numpy(rng.random((recipe.batch, 1, 1, 1, 1), np.float32))
        scored = max(length - stage.gradient_steps, history)
        own, batches = np.array_split(np.arange(recipe.batch), ranks.count())[ranks.number()], []
        for part in np.array_split(own, min(recipe.accumulate, len(own))):
            groups = [
                record.read(np.delete(index[part], np.s_[history:scored], axis=1)),
                record.read(index[part, history:scored], self.outputs),
            ]
            for maps in groups if recipe.data.symmetries else ():
                for one, key in zip(maps, keys[part], strict=True):
                    one.copy_(_transformed(one.clone(), key, recipe, record.domain.periodic))
            whole, forcing = (send(maps, self.device) for maps in groups)
            start, ends = whole[:, :history], whole[:, history:]
            times, mixed = record.times[index[part]], None
            if recipe.physics:
                mixed = send(
                    groups[0][:, :history].lerp(record.read(partners[part]), blend[part]),
                    self.device,
                )
            batches.append(Batch(times, start, forcing, ends, mixed, keys[part], alone, refinement))
        return batches
