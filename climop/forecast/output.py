"""What a run keeps of its steps: snapshots at an interval, or means over days or months."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from climop.data import split_field, variables
from climop.data.fields import match_fields
from climop.data.times import TIME_DTYPE, Duration, format_duration, parse_duration, seconds
from climop.emulator import Spec
from climop.errors import ClimopError, suggest

_PERIODS = {"daily": "D", "monthly": "M", "yearly": "Y"}


@dataclass(frozen=True)
class Schedule:
    """The rows of a run. Row i is made of steps first[i] to last[i], counted from 1.

    `first` and `last` also hold the row after the end, which an extended run completes.
    """

    times: np.ndarray
    first: np.ndarray
    last: np.ndarray
    bounds: np.ndarray | None = None


def _snapshots(start: np.datetime64, step: np.timedelta64, steps: int, every: Duration) -> Schedule:
    interval = parse_duration(every)
    if interval % step:
        raise ClimopError(f"--every must be a multiple of the step, {format_duration(step)}.")
    stride = int(interval // step)
    last = np.arange(stride, steps + stride + 1, stride)
    return Schedule(start + step * last[:-1], last - stride + 1, last)


def _means(start: np.datetime64, step: np.timedelta64, steps: int, mean: str) -> Schedule:
    """Average the steps that end after a period's start, up to and including its end."""
    if mean not in _PERIODS:
        raise ClimopError(f"Unknown mean '{mean}'. {suggest(mean, _PERIODS)}")
    unit = f"datetime64[{_PERIODS[mean]}]"
    edges = np.arange(start.astype(unit), (start + step * steps).astype(unit) + 2).astype(
        TIME_DTYPE
    )
    edges = edges[edges >= start]
    marks = (edges - start) // step
    if (np.diff(marks) == 0).any():
        raise ClimopError(f"A step of {format_duration(step)} is too long for {mean} means.")
    bounds = np.stack([edges[:-2], edges[1:-1]], axis=-1)
    return Schedule(edges[:-2], marks[:-1] + 1, marks[1:], bounds)


class Output:
    """Reduce steps to rows.

    A snapshot of an accumulated field, such as precipitation, is the total since the last one.
    A mean covers a whole calendar period, and bears its first instant as its time; the
    part-periods at the two ends of a run are left out.
    """

    def __init__(
        self,
        spec: Spec,
        start: np.datetime64,
        steps: int,
        names: list[str],
        every: Duration | None,
        mean: str | None,
    ) -> None:
        if every is not None and mean is not None:
            raise ClimopError("Give --every or --mean, not both.")
        step, self.mean = spec.time_step, mean and mean.lower()
        self.names = match_fields(names, spec.outputs) if names else spec.outputs
        self.channels = [spec.outputs.index(name) for name in self.names]
        self._whole = self.names == spec.outputs
        if self.mean:
            self.schedule = _means(start, step, steps, self.mean)
        else:
            self.schedule = _snapshots(start, step, steps, step if every is None else every)
        if not len(self.schedule.times):
            raise ClimopError(f"The run is too short for one whole output ({mean or every}).")
        self.attrs = {
            name: dict(spec.fields[spec.outputs.index(name)].attrs) for name in self.names
        }
        self.summed = []
        for index, (name, attrs) in enumerate(self.attrs.items()):
            if self.mean:
                attrs["cell_methods"] = "time: mean"
            if variables.describe(split_field(name)[0]).accumulated:
                self.summed.append(index)
                stride = 1 if self.mean else int(self.schedule.last[0])
                attrs[variables.PERIOD] = seconds(step) * stride
        self.total: Tensor | None = None

    def add(self, step: int, outputs: Tensor) -> Tensor | None:
        """Take a step's outputs (member, output, ...), and return a row if this completes one."""
        row = int(np.searchsorted(self.schedule.last, step))
        if step < self.schedule.first[row]:
            return None
        count = self.schedule.last[row] - self.schedule.first[row] + 1
        kept = outputs if self._whole else outputs[:, self.channels]
        if count == 1:
            return kept
        term = (kept if self.mean else kept[:, self.summed]).double()
        self.total = term if self.total is None else self.total + term
        if step < self.schedule.last[row]:
            return None
        total, self.total = self.total, None
        if self.mean:
            return (total / count).float()
        return kept.index_copy(
            1, torch.tensor(self.summed, device=kept.device).long(), total.float()
        )
