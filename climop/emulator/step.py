"""The one step that training, evaluation and rollouts all take."""

import copy
from collections.abc import Callable
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from climop.data.times import parse_time
from climop.devices import choose_device, choose_dtype, send
from climop.emulator import clock
from climop.emulator.correctors import Correctors
from climop.emulator.global_means import GlobalMeans
from climop.emulator.memory import check_memory
from climop.emulator.noise import Draw, ResidualNoise, random_fields, scale_factors
from climop.emulator.spec import Role, Spec
from climop.emulator.state import Conditions, State
from climop.models import build_network, freeze

# The deviation of the noise in PDE-Refiner's last pass, over that of one step's change.
_FINEST_NOISE = 0.01
_INFLATION_DAYS = 7


def input_names(spec: Spec) -> list[str]:
    """Name the network's input channels."""
    prognostic, forcing, climate = (
        spec.names("prognostic"),
        spec.names("forcing"),
        spec.step.climate,
    )
    lags = range(spec.step.history - 1, 0, -1)
    return [
        *(f"{name} anomaly" for name in prognostic),
        *(f"{name} climatology" for name in prognostic * climate),
        *(f"{name} change over {lag}" for lag in lags for name in prognostic),
        *(f"no change over {lag}" for lag in lags),
        *spec.names("static"),
        *(f"{name} anomaly" for name in forcing),
        *(f"{name} climatology" for name in forcing * climate),
        *clock.clock_names(spec),
        *(f"noise {index}" for index in range(spec.step.noise_channels)),
        *(f"{name} estimate" for name in [*spec.outputs, "pass"] if spec.step.refinements),
    ]


class Emulator(nn.Module):
    """A network with its grid, fields, normalisation, noise and correctors.

    Attributes
    ----------
    spec
        The description of the model.
    climatology, forcing_climatology
        (term, field, latitude, longitude): the training period's seasonal cycle of the outputs
        and of the forcing, on `clock.season_basis`.
    correction
        Like `climatology`: what is added at every step to cancel the drift of long runs.
    valid, forcing_valid
        (field, latitude, longitude): false where a field is NaN, such as SST over land.
    power
        (output, degree): the training period's spectrum of anomalies, for unmasked global fields.
    weather
        (statistic, month, output): what the health checks compare a run with.
    """

    climatology: Tensor
    forcing_climatology: Tensor
    correction: Tensor
    static: Tensor
    valid: Tensor
    forcing_valid: Tensor
    power: Tensor
    weather: Tensor

    def __init__(self, spec: Spec, degrees: int | None = None) -> None:
        super().__init__()
        self.spec, self.precision = spec, torch.float32
        self.network = build_network(
            spec.model,
            len(input_names(spec)),
            len(spec.outputs),
            spec.domain.periodic,
            spec.domain.grid,
            spec.unfolded and spec.unfolded[1],
        )
        self.correctors = Correctors(spec)
        shape, grid, outputs = spec.domain.shape, spec.domain.grid, len(spec.outputs)
        forcings, statics = len(spec.names("forcing")), len(spec.names("static"))
        terms = 1 + 2 * clock.HARMONICS * spec.seasonal
        forcing_terms = 1 + 2 * clock.FORCING_HARMONICS * spec.seasonal
        degrees = degrees or (grid.max_degree + 1 if grid else min(spec.domain.space) // 2 + 1)
        self.noise = None
        if spec.step.residual_noise:
            self.noise = ResidualNoise(spec.domain, degrees, outputs, terms)
        self.means = None
        if grid and spec.step.global_means:
            self.means = GlobalMeans(len(spec.names("prognostic")), forcings + 4)
        for name, array in {
            "climatology": torch.zeros(terms, outputs, *shape),
            "forcing_climatology": torch.zeros(forcing_terms, forcings, *shape),
            "correction": torch.zeros(terms, outputs, *shape),
            "static": torch.zeros(statics, *shape),
            "valid": torch.ones(outputs, *shape, dtype=torch.bool),
            "forcing_valid": torch.ones(forcings, *shape, dtype=torch.bool),
            "power": torch.full((outputs, degrees), torch.nan),
            "weather": torch.full((4, 12, outputs), torch.nan),
        }.items():
            self.register_buffer(name, array)
        self._constants: dict[tuple[object, ...], Tensor] = {}

    def __repr__(self) -> str:
        return f"<Emulator {self.spec.name}: {', '.join(self.spec.outputs)} on {self.spec.domain}>"

    @property
    def device(self) -> torch.device:
        return self.climatology.device

    @property
    def stochastic(self) -> bool:
        """Whether members of an ensemble differ."""
        return bool(self.noise or self.spec.step.noise_channels or self.spec.step.refinements)

    def _constant(self, key: tuple[object, ...], make: Callable[[], Tensor]) -> Tensor:
        """Return a tensor that is made once for each device."""
        key = (*key, self.device)
        if key not in self._constants:
            with torch.inference_mode(False):
                self._constants[key] = make()
        return self._constants[key]

    def statistic(self, name: str, *roles: Role) -> Tensor:
        """Return a `FieldSpec` statistic of the fields with these roles, as (field, 1, 1)."""

        def make() -> Tensor:
            values = [getattr(field, name) for field in self.spec.select(*roles)]
            return torch.tensor(values, device=self.device)[..., None, None]

        return self._constant((name, roles), make)

    @property
    def _mask(self) -> Tensor:
        return self._constant(("mask",), self.valid.float)

    def area_mean(self, maps: Tensor, forcing: bool = False) -> Tensor:
        """Average (..., leading outputs or forcing, latitude, longitude) over its valid points."""
        valid = self.forcing_valid if forcing else self.valid
        weights = self._constant(("area", forcing), lambda: self.spec.domain.weights(valid))
        return (maps * weights[: maps.shape[-3]]).sum((-2, -1))

    @property
    def scale(self) -> Tensor:
        """The physical size (output, 1, 1) of one unit of the network's output."""
        return torch.cat(
            [self.statistic("change", "prognostic"), self.statistic("anomaly", "diagnostic")]
        )

    def set_precision(self, precision: str) -> None:
        """Choose the network's dtype. The errors of idealised problems are near bf16's rounding."""
        dtype = choose_dtype(precision, self.device)
        exact = not self.spec.model.built_in or (precision == "auto" and not self.spec.step.climate)
        self.precision = torch.float32 if exact else dtype

    def frozen(self, device: str = "auto", precision: str = "auto") -> Self:
        """Return a copy for running, not training: on the device, at the fastest precision."""
        place = choose_device(device)
        check_memory(self.spec, len(input_names(self.spec)), place)
        frozen = copy.deepcopy(self).requires_grad_(False).to(place)
        frozen.set_precision(precision)
        freeze(frozen.network, frozen.precision)
        return frozen

    def dates(self, times: np.ndarray, perpetual: np.datetime64 | None = None) -> np.ndarray:
        """Return the times whose season and sun the model feels."""
        own = self.spec.perpetual_date
        return clock.hold_date(times, parse_time(own) if own else perpetual)

    def season(self, dates: np.ndarray, forcing: bool = False) -> Tensor:
        """Return the basis (time, term) of `climatology`, or of `forcing_climatology`."""
        terms = len(self.forcing_climatology if forcing else self.climatology)
        return send(clock.season_basis(dates, terms // 2), self.device)

    def normal(self, dates: np.ndarray, forcing: bool = False) -> Tensor:
        """Return the climatology (time, field, latitude, longitude) of outputs or of forcing."""
        cycle = self.forcing_climatology if forcing else self.climatology
        return combine(self.season(dates, forcing), cycle)

    def departure(self, forcing: Tensor, dates: np.ndarray) -> Tensor:
        """Return the anomaly of forcing (time, field, ...), with 0 where it is not known."""
        return (forcing - self.normal(dates, forcing=True)).nan_to_num(0, 0, 0)

    def conditions(self, dates: np.ndarray, anomaly: Tensor) -> Conditions:
        """Prepare steps that end at `dates`, given the forcing's departure from its climatology."""
        spread = self.statistic("deviation", "forcing")
        # Forcing that never varied in training must not magnify a small departure.
        unit = torch.maximum(self.statistic("anomaly", "forcing"), 0.1 * spread)
        normal = self.normal(dates, forcing=True) - self.statistic("mean", "forcing")
        channels = [
            torch.where(self.forcing_valid, anomaly, 0) / unit,
            *[normal / spread] * self.spec.step.climate,
            send(clock.clock_channels(self.spec, dates), self.device),
        ]
        hours = send(clock.hour_basis(dates), self.device)
        drivers = torch.cat([self.area_mean(channels[0], forcing=True), hours], dim=1)
        return Conditions(self.season(dates), torch.cat(channels, dim=1), drivers)

    def fill(self, outputs: Tensor, times: np.ndarray) -> Tensor:
        """Put the climatology into the masked and NaN points of (time, leading outputs, ...)."""
        count = outputs.shape[1]
        normal = self.normal(self.dates(times))[:, :count]
        return torch.where(self.valid[:count] & outputs.isfinite(), outputs, normal)

    def start(self, fields: Tensor, time: np.ndarray) -> State:
        """Return the state of fields that may have NaN in them."""
        fields = torch.stack([self.fill(one, time) for one in fields.unbind(1)], dim=1)
        return State(fields, time, self.correctors.air_mass(fields[:, -1]))

    def prepare(
        self, state: State, conditions: Conditions, draw: Draw | None
    ) -> tuple[Tensor, Tensor]:
        """Return the network's inputs, and the outputs to which its scaled answer is added."""
        now, count = state.fields[:, -1], state.fields.shape[2]
        normal = combine(conditions.season, self.climatology)
        anomaly = (now - normal[:, :count]) * self._mask[:count]
        mean, deviation = (self.statistic(name, "prognostic") for name in ("mean", "deviation"))
        static = self.static - self.statistic("mean", "static")
        changes = [(now - past) / self.scale[:count] for past in state.fields[:, :-1].unbind(1)]
        # A state with no past repeats its present, and the network is told so.
        alone = [(change.abs().amax((1, 2, 3), True) == 0).to(now) for change in changes]
        base = normal + combine(conditions.season, self.correction)
        if self.means:
            mean_now = self.area_mean(anomaly)
            anomaly = anomaly.addcmul(mean_now[..., None, None], self._mask[:count], value=-1)
            changes = [self.without_means(change) for change in changes]
            mean_next = self.means(mean_now, conditions.drivers)[..., None, None]
            base[:, :count].addcmul_(mean_next, self._mask[:count])
        inputs = [
            anomaly / self.statistic("anomaly", "prognostic"),
            *[(normal[:, :count] - mean) / deviation] * self.spec.step.climate,
            *changes,
            *(flag.expand(-1, -1, *now.shape[2:]) for flag in alone),
            (static / self.statistic("deviation", "static")).expand(len(now), -1, -1, -1),
            conditions.channels,
        ]
        channels = self.spec.step.noise_channels
        if channels and draw:
            factor = scale_factors(self.power.shape[1], channels, self.device)
            inputs.append(random_fields(self.spec.domain, factor, draw))
        elif channels:
            inputs.append(now.new_zeros(len(now), channels, *now.shape[2:]))
        kept = (1 - self.spec.step.damping) ** (self.spec.step_seconds / 86400)
        base[:, :count].add_(anomaly, alpha=kept)
        joined, clip = torch.cat(inputs, dim=1), self.spec.step.clip
        # Beyond what it saw in training, as in a rare burst of a jet, a network can run away.
        return joined if clip is None else joined.clamp_(-clip, clip), base

    def without_means(self, maps: Tensor) -> Tensor:
        """Remove the means that `GlobalMeans` carries from (..., output, latitude, longitude)."""
        if not self.means:
            return maps
        means = self.area_mean(maps)
        means[..., len(self.means.persistence) :].zero_()
        return maps.addcmul(means[..., None, None], self._mask[: maps.shape[-3]], value=-1)

    def noise_level(self, refinement: int) -> float:
        """Return the deviation of the noise that a pass of PDE-Refiner removes."""
        return float(_FINEST_NOISE ** (refinement / self.spec.step.refinements))

    def call_network(
        self, inputs: Tensor, estimate: Tensor | None = None, index: int = 0
    ) -> Tensor:
        """Return the scaled prediction or, in a refinement, the noise found in `estimate`."""
        if self.spec.step.refinements:
            blank = inputs.new_zeros(len(inputs), len(self.spec.outputs), *inputs.shape[2:])
            marker = torch.full_like(blank[:, :1], index)
            inputs = torch.cat([inputs, blank if estimate is None else estimate, marker], dim=1)
        inputs = inputs.to(self.precision).view(*inputs.shape[:2], *self.spec.domain.space)
        return self.network(inputs).float().reshape(len(inputs), -1, *self.spec.domain.shape)

    def noise_gain(self, taken: float) -> float:
        """Return the factor on the residual noise after this many steps of a forecast.

        Noise that gives a long run its variance is too weak for a forecast, whose error also
        holds what the model has wrong. That part fades as the start is forgotten.
        """
        days = taken * self.spec.step_seconds / 86400
        return float(self.spec.inflation ** np.exp(-((days / _INFLATION_DAYS) ** 2)))

    def predict(
        self,
        state: State,
        conditions: Conditions,
        draw: Draw | None = None,
        gain: float | Tensor = 1.0,
    ) -> Tensor:
        """Return the outputs of the next step. `gain` scales the residual noise.

        This takes no value from the host and sends none to it, so a GPU never waits.
        """
        inputs, base = self.prepare(state, conditions, draw)
        change = self.call_network(inputs)
        if draw:
            for index in range(1, self.spec.step.refinements + 1):
                change = change + self.noise_level(index) * draw(change.shape[1:])
                change = change - self.noise_level(index) * self.call_network(inputs, change, index)
        change = self.without_means(change)
        if draw and self.noise:
            change = change + gain * self.noise(conditions.season, draw)
        return self.correctors(base.addcmul(change * self.scale, self._mask), state.air_mass)

    def following(self, state: State, outputs: Tensor) -> State:
        """Return the state that a step with these outputs leads to."""
        newest = outputs[:, None, : state.fields.shape[2]]
        fields = torch.cat([state.fields[:, 1:], newest], dim=1)
        return State(fields, state.time + self.spec.time_step, state.air_mass)

    def step(
        self, state: State, conditions: Conditions, draw: Draw | None = None
    ) -> tuple[State, Tensor]:
        """Advance a batch by one time step. This is differentiable.

        Returns the next state and all outputs (batch, output, latitude, longitude), whose
        masked points hold the climatology. Without `draw` there is no noise, and the result is
        the best single estimate.
        """
        outputs = self.predict(state, conditions, draw)
        return self.following(state, outputs), outputs


def combine(season: Tensor, cycle: Tensor) -> Tensor:
    """Evaluate a seasonal cycle (term, ...) on a basis (time, term)."""
    return torch.tensordot(season, cycle, 1)
