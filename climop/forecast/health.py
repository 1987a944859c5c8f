"""Health checks that stream with a run, against the statistics saved with the model.

Once a day the state's anomaly from the climatology is added to a window of 30 days. Each window
gives, for each member and field, the variance of the weather about the window's mean, the mean
square of the 24-hour change, and the roughness of that change. Training measures its data with
the same `Windows`, by calendar month, and the last year of a run is compared with that.
"""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from climop.data import split_field, variables
from climop.data.times import format_time
from climop.emulator import Emulator
from climop.errors import HealthError
from climop.sphere.insolation import year_phase

WINDOW_DAYS, WINDOWS_IN_YEAR = 30, 12
# Fewer windows are too noisy to judge.
_LEAST_WINDOWS = 3
# For each statistic of a window: its name, and the bounds on its root over the training data's.
RATIOS = (("amplitude", 0.65, 1.6), ("24-hour change", 0.55, 1.7), ("small scales", 0.6, 1.6))
# The RMS of a year's mean anomaly, over the weather's: at least this, or this times training's.
_DRIFT, _DRIFT_OVER_TRAINING = 1.0, 1.5
# Bounds on the run's seasonal cycle over the model's, where the cycle is strong enough to tell.
_SEASONS, _STRONG_SEASONS = (0.6, 1.4), 0.5


@dataclass(frozen=True)
class Window:
    """A window's middle time, and its statistics in units of each field's usual anomaly.

    `weather` is (statistic of `RATIOS`, member, field), and `mean` the mean anomaly's maps.
    """

    time: np.datetime64
    weather: Tensor
    mean: Tensor

    @property
    def month(self) -> int:
        return int(12 * year_phase(self.time))


class Windows:
    """Gather daily samples of a run or a record into windows."""

    def __init__(self, model: Emulator, perpetual: np.datetime64 | None = None) -> None:
        self.model, self.perpetual = model, perpetual
        self.stride = max(round(86400 / model.spec.step_seconds), 1)
        self.length = max(round(WINDOW_DAYS * 86400 / model.spec.step_seconds / self.stride), 4)
        self.sums: dict[str, Tensor] = {}

    def add(self, outputs: Tensor, time: np.datetime64) -> Window | None:
        """Take the next sample (member, output, latitude, longitude); return a window if full."""
        model, sums = self.model, self.sums
        normal = model.normal(model.dates(np.array([time]), self.perpetual))
        unit = model.statistic("anomaly", "prognostic", "diagnostic")
        anomaly = torch.where(model.valid, (outputs - normal) / unit, 0)
        previous, sums["previous"] = sums.get("previous"), anomaly
        if previous is None:
            return None
        change = anomaly - previous
        rough = torch.zeros_like(change)
        rough[..., 1:-1, 1:-1] = change[..., 1:-1].diff(2, -2) + change[..., 1:-1, :].diff(2, -1)
        squares = torch.stack(
            [self.model.area_mean(part.square()) for part in (anomaly, change, rough)]
        )
        for name, term in {"count": torch.ones(()), "mean": anomaly, "squares": squares}.items():
            sums[name] = sums[name] + term if name in sums else term.clone()
        if sums["count"] < self.length:
            return None
        del sums["count"]
        mean, weather = sums.pop("mean") / self.length, sums.pop("squares") / self.length
        weather[0] = (weather[0] - self.model.area_mean(mean.square())).clamp(min=0)
        # Roughness is relative to the change, so that it speaks of the spectrum's shape alone.
        weather[2] /= weather[1].clamp(min=1e-12)
        middle = time - model.spec.time_step * (self.stride * (self.length - 1) // 2)
        return Window(model.dates(np.array([middle]), self.perpetual)[0], weather, mean)

    def drift(self, windows: "deque[Window]") -> Tensor:
        """Return the RMS (member, field) of the windows' mean anomaly."""
        return self.model.area_mean((sum(w.mean for w in windows) / len(windows)).square()).sqrt()  # type: ignore[union-attr]


def physical_bounds(model: Emulator) -> Tensor:
    """Return limits (2, output): the table's, or twice the training range beyond it if nearer."""
    limits = []
    for field in model.spec.select("prognostic", "diagnostic"):
        low, high = field.extremes
        reach = 2 * max(high - low, field.deviation)
        table = variables.describe(split_field(field.name)[0]).bounds
        limits.append(
            (max(low - reach, min(table[0], low)), min(high + reach, max(table[1], high)))
        )
    return torch.tensor(limits, device=model.device).T


class Health:
    """Watch a run. A blow-up raises `HealthError`; other faults are kept in `alarms`."""

    def __init__(self, model: Emulator, perpetual: np.datetime64 | None = None) -> None:
        self.model, self.windows = model, Windows(model, perpetual)
        self.perpetual = perpetual is not None
        self.bounds = physical_bounds(model)
        self.year: deque[Window] = deque(maxlen=WINDOWS_IN_YEAR)
        self.alarms: dict[str, str] = {}
        self.steps = 0

    def watch(self, outputs: Tensor, time: np.datetime64) -> None:
        """Take the outputs (member, output, latitude, longitude) of the next step."""
        if fault := self.out_of_bounds(outputs, time):
            self.alarms["blow-up"] = fault
            raise HealthError(f"The run blew up: {fault}.")
        self.steps += 1
        if self.steps % self.windows.stride == 0 and (window := self.windows.add(outputs, time)):
            self.year.append(window)
            if len(self.year) >= _LEAST_WINDOWS:
                self._judge(time)

    def out_of_bounds(self, fields: Tensor, time: np.datetime64) -> str | None:
        """Describe the first value that is out of bounds or not a number, if there is one."""
        extremes = torch.stack([fields.amin((-2, -1)), fields.amax((-2, -1))])
        low, high = self.bounds[:, : fields.shape[1]]
        outside = ~((extremes >= low) & (extremes <= high))
        if not outside.any():
            return None
        end, member, field = outside.nonzero()[0].tolist()
        return (
            f"{self._name(member, field, len(fields))} reached {extremes[end, member, field]:.6g} "
            f"at {format_time(time)}, outside its bounds of {low[field]:.6g} to {high[field]:.6g}"
        )

    def _name(self, member: int, field: int, members: int) -> str:
        return self.model.spec.outputs[field] + (f" of member {member}" if members > 1 else "")

    def scores(self) -> dict[str, tuple[Tensor, Tensor | float, Tensor | float]]:
        """Return each check's value (member, field) for the last year, with its bounds."""
        reference = self.model.weather[:, [window.month for window in self.year]].mean(1)
        weather = torch.stack([window.weather for window in self.year]).mean(0)
        ratios = (weather / reference[:3, None]).sqrt()
        # Chance moves the statistics of a few months further than those of a year.
        slack = (WINDOWS_IN_YEAR / len(self.year)) ** 0.5
        scores: dict[str, tuple[Tensor, Tensor | float, Tensor | float]] = {
            name: (ratio, low**slack, high**slack)
            for (name, low, high), ratio in zip(RATIOS, ratios, strict=True)
        }
        allowed = (_DRIFT_OVER_TRAINING * reference[3].nan_to_num()).clamp(min=_DRIFT)
        scores["drift"] = self.windows.drift(self.year), 0.0, slack * allowed
        if self.model.spec.seasonal and not self.perpetual and len(self.year) == WINDOWS_IN_YEAR:
            cycle = self.model.normal(np.array([window.time for window in self.year]))
            unit = self.model.statistic("anomaly", "prognostic", "diagnostic")
            cycle = (cycle - cycle.mean(0)) / unit
            strength = self.model.area_mean(cycle.square().mean(0))
            excess = sum(w.mean * c for w, c in zip(self.year, cycle, strict=True)) / len(cycle)
            slope = 1 + self.model.area_mean(excess) / strength  # type: ignore[arg-type]
            scores["seasons"] = (
                torch.where(strength > _STRONG_SEASONS**2, slope, math.nan),
                *_SEASONS,
            )
        return scores

    def _judge(self, time: np.datetime64) -> None:
        for check, (values, low, high) in self.scores().items():
            excess = torch.maximum(low / values.clamp(min=1e-6), values / high).nan_to_num()
            if check not in self.alarms and excess.max() > 1:
                member, field = divmod(int(excess.argmax()), values.shape[1])
                usual = "its usual anomaly" if check == "drift" else "the training data's"
                self.alarms[check] = (
                    f"{self._name(member, field, len(values))} had {values[member, field]:.2f} "
                    f"times {usual}, in the months to {format_time(time)[:-6]}"
                )

    def verdict(self) -> dict[str, str]:
        """Return the attributes that record the outcome so far."""
        checks = list(self.scores().items()) if len(self.year) >= _LEAST_WINDOWS else []
        ran = ["blow-up", *(name for name, score in checks if not score[0].isnan().all())]
        return {
            "health": "failed" if self.alarms else "passed",
            "health_checks": ", ".join(ran),
            "health_alarms": "; ".join(f"{check}: {text}" for check, text in self.alarms.items()),
        }

    def state_dict(self) -> dict[str, Tensor]:
        """Return the running statistics, for a restart. `alarms` is saved apart, as text."""
        tensors = {"steps": torch.tensor(self.steps)}
        tensors |= {f"sum.{name}": value for name, value in self.windows.sums.items()}
        if self.year:
            tensors["times"] = torch.tensor([int(w.time.astype(np.int64)) for w in self.year])
            tensors["weather"] = torch.stack([window.weather for window in self.year])
            tensors["means"] = torch.stack([window.mean for window in self.year])
        return tensors

    def load_state_dict(self, tensors: dict[str, Tensor]) -> None:
        """Take up the statistics of `state_dict`."""
        self.steps = int(tensors["steps"])
        self.windows.sums = {k[4:]: v for k, v in tensors.items() if k.startswith("sum.")}
        if "times" in tensors:
            times = tensors["times"].cpu().numpy().astype("datetime64[s]")
            self.year.extend(map(Window, times, tensors["weather"], tensors["means"]))
