"""The training loop, with its budget, its average of the weights and its checkpoint."""

import logging
import time
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from climop import ranks
from climop.data.store.chunks import replace_file
from climop.errors import ClimopError
from climop.interrupts import deferred_interrupts
from climop.models.block import Block
from climop.progress import progress_bar
from climop.tensor_files import Groups, pack
from climop.training.batches import Batches
from climop.training.config import DEFAULT_MINUTES, Recipe, Stage
from climop.training.objective import Objective
from climop.training.optimiser import Optimiser
from climop.training.tracking import Tracker

log = logging.getLogger(__name__)

_WARM_UP = 0.04
_CHECKPOINT_SECONDS = 30.0
# How often, over the whole budget, the training and the validation loss are recorded.
_POINTS, _VALIDATIONS = 100, 10
# Reading a loss makes a GPU wait, so that is done after this many updates.
_UNREAD = {"cpu": 1, "cuda": 20}
# Compiling the blocks for a GPU takes about a minute, which a smaller budget would not earn back.
_SECONDS_TO_COMPILE, _UPDATES_TO_COMPILE = 600, 10_000


def budget_seconds(recipe: Recipe) -> float:
    """Return the time that training and tuning may take together."""
    return 60 * (recipe.minutes or (np.inf if recipe.steps else DEFAULT_MINUTES))


@dataclass
class Position:
    """How far training has come. `curves` holds (step, value) pairs by name."""

    step: int = 0
    seconds: float = 0.0
    noise_fitted: bool = False
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)


class Trainer:
    """Optimise a model. Each update's randomness comes from the seed and its number alone."""

    def __init__(self, objective: Objective, checkpoint: Path, notes: dict[str, Any]) -> None:
        self.objective, self.checkpoint, self.notes = objective, checkpoint, notes
        self.model, self.recipe = objective.model, objective.recipe
        self.weights = dict(self.model.requires_grad_(True).named_parameters())
        self.average = {name: weight.detach().clone() for name, weight in self.weights.items()}
        self.optimiser = Optimiser(self.weights, self.recipe.weight_decay)
        self.position = Position()
        # Earlier averages that may prove better in a long run, oldest first.
        self.kept: list[dict[str, Tensor]] = []
        samples = len(objective.record.starts(objective.history + 1))
        self.last_step = self.recipe.steps or self.recipe.epochs * samples / self.recipe.batch
        self.last_second = budget_seconds(self.recipe) * (1 - self.recipe.tuning.share)
        self.batches = Batches(objective.record, self.recipe, self.model.device)
        long = self.last_second >= _SECONDS_TO_COMPILE and self.last_step >= _UPDATES_TO_COMPILE
        for block in self.model.modules():
            if isinstance(block, Block):
                block.checkpointed = self.recipe.checkpointing
                if long and self.model.device.type == "cuda":
                    block.compile(dynamic=False)

    @property
    def done(self) -> float:
        """The share of the budget that is spent."""
        spent = self.position.step / self.last_step, self.position.seconds / self.last_second
        return min(max(spent), 1.0)

    def _stage(self) -> Stage:
        ends = np.cumsum([stage.share for stage in self.recipe.stages])
        return self.recipe.stages[int(np.searchsorted(ends, self.done * ends[-1], "right"))]

    def _update(self, objective: Any) -> Tensor:
        """Take one step. Return this rank's part of its loss, which is NaN if it diverged."""
        recipe, position, stage = self.recipe, self.position, self._stage()
        if stage.loss == "crps" and not position.noise_fitted:
            self.objective.fit_noise()
            position.noise_fitted = True
        batches, total = self.batches(stage, position.step), 0
        for batch in batches:
            local = ranks.count() > 1 and batch is not batches[-1]
            with objective.no_sync() if local else nullcontext():
                loss = objective(stage, batch) * len(batch.keys) / recipe.batch
                (loss * ranks.count()).backward()
            total += loss.detach()
        norm = torch.nn.utils.clip_grad_norm_(self.weights.values(), 1.0)
        ramp = min(self.done / _WARM_UP + 0.05, (1 - self.done) / (1 - _WARM_UP), 1)
        self.optimiser.step(recipe.learning_rate * ramp)
        position.step += 1
        decay = min(recipe.ema, position.step / (position.step + 9))
        for name, weight in self.weights.items():
            self.average[name].lerp_(weight.detach(), 1 - decay)
        return total + 0 * norm

    def _read(self, unread: list[Tensor]) -> list[float]:
        losses = ranks.total(torch.stack(unread)).tolist()
        if not np.isfinite(losses).all():
            raise ClimopError(
                f"Training diverged at step {self.position.step - 1}. Lower learning_rate, or "
                "shorten the stages' lengths."
            )
        return losses

    def _record(self, tracker: Tracker, name: str, value: float | None) -> None:
        if value is not None:
            self.position.curves.setdefault(name, []).append((self.position.step, value))
            tracker.metric(name, value, self.position.step)

    def run(self, tracker: Tracker) -> None:
        """Spend the rest of the budget."""
        position, objective = self.position, ranks.synchronised(self.objective)
        began, saved = time.monotonic() - position.seconds, position.seconds
        losses: list[float] = []
        contenders, stopping = self.recipe.tuning.candidates, 0.0
        with deferred_interrupts() as interrupted, progress_bar("Training", 1, self.done) as tick:
            while (before := self.done) < 1 and not stopping:
                unread: list[Tensor] = []
                while len(unread) < _UNREAD[self.model.device.type] and self.done < 1:
                    unread.append(self._update(objective))
                losses += self._read(unread)
                position.seconds, stopping = ranks.highest(
                    time.monotonic() - began, len(interrupted)
                )

                def passed(marks: int, before: float = before) -> bool:
                    return int(marks * self.done) > int(marks * before)

                tick(self.done - before, f"step {position.step}, loss {losses[-1]:.3g}")
                if passed(_POINTS):
                    self._record(tracker, "loss", float(np.mean(losses)))
                    losses.clear()
                if passed(_VALIDATIONS):
                    self._record(tracker, "validation", self.objective.validate())
                    latest = ", ".join(f"{k} {v[-1][1]:.4g}" for k, v in position.curves.items())
                    log.info("%3.0f%%  step %d, %s", 100 * self.done, position.step, latest)
                if passed(2 * contenders) and 0.5 + 0.5 / contenders <= self.done < 1:
                    self.kept.append({name: v.clone() for name, v in self.average.items()})
                if position.seconds > saved + _CHECKPOINT_SECONDS:
                    self.save()
                    saved = position.seconds
            self.save()
            if position.step >= self.last_step and not self.recipe.steps:
                log.info("Ending early, after %g passes over the data.", self.recipe.epochs)
            if stopping:
                log.info("Stopped at step %d. The same command continues it.", position.step)
        if stopping:
            # Another rank had the signal.
            raise KeyboardInterrupt

    def save(self) -> None:
        """Write the checkpoint in one move."""
        if not ranks.leading():
            return
        groups = {
            "model": self.model.state_dict(),
            "average": self.average,
            "optimiser": self.optimiser.state_dict(),
            **{f"kept{number}": weights for number, weights in enumerate(self.kept)},
        }
        notes = self.notes | {"position": asdict(self.position), "kept": len(self.kept)}
        replace_file(self.checkpoint, pack(groups, notes), sync=True)

    def resume(self, groups: Groups, notes: dict[str, Any]) -> None:
        """Go on from the content of a checkpoint."""
        self.model.load_state_dict(groups["model"])
        self.optimiser.load_state_dict(groups["optimiser"])
        self.average = groups["average"]
        self.kept = [groups[f"kept{number}"] for number in range(notes["kept"])]
        self.position, self.notes = Position(**notes["position"]), notes
