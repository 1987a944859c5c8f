"""Everything about an emulator that is not an array: the content of ``model.json``."""

from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from climop.data.times import parse_time
from climop.emulator.domain import Domain
from climop.emulator.plane import Plane
from climop.errors import ClimopError
from climop.models import ModelConfig
from climop.settings import Settings

FORMAT_VERSION = 1

Role = Literal["prognostic", "diagnostic", "forcing", "static"]
ROLES: tuple[Role, ...] = ("prognostic", "diagnostic", "forcing", "static")


class FieldSpec(Settings):
    """A field's part in the step, and its statistics over the training period.

    Prognostic fields are inputs and outputs, diagnostic ones outputs only, and forcing and
    static ones inputs only. Statistics are area-weighted, in the field's units.
    """

    name: str
    role: Role
    attrs: dict[str, str | float] = {}
    # A forcing with one value for each time, such as CO2.
    series: bool = False
    mean: float
    # RMS about the mean, about the seasonal climatology, and of one step's change.
    deviation: float = Field(gt=0)
    anomaly: float = Field(gt=0)
    change: float = Field(gt=0)
    # Extremes of the values, and of the area mean of their anomaly.
    extremes: tuple[float, float]
    shifts: tuple[float, float]


class StepConfig(Settings):
    """How the step uses its network."""

    # Input times.
    history: int = Field(2, ge=1, le=16)
    # Work on anomalies from a climatology, and know the sun. Idealised problems have neither.
    climate: bool = True
    # Give the network the local hour and each step's sunlight, not just the daily mean.
    diurnal: bool = True
    # The share of its anomaly that a field loses in a day, unless the network puts it back.
    damping: float = Field(0.1, ge=0, lt=1)
    # Hold the network's inputs within this many of their usual sizes. New climate models have 6.
    clip: float | None = Field(None, gt=0)
    # Let a linear model carry each field's global mean, instead of the network.
    global_means: bool = True
    # Add noise with the covariance of the network's errors.
    residual_noise: bool = True
    # Random fields that the network takes as inputs.
    noise_channels: int = Field(0, ge=0, le=64)
    # PDE-Refiner's denoising passes after the prediction.
    refinements: int = Field(0, ge=0, le=8)


class Spec(Settings):
    """An emulator's grid, fields, architecture and provenance."""

    format_version: int = FORMAT_VERSION
    name: str = "model"
    # What a reader of its runs must know.
    caveats: tuple[str, ...] = ()
    # A model has these two, or a plane.
    latitude: tuple[float, ...] = ()
    longitude: tuple[float, ...] = ()
    plane: Plane | None = None
    # For a model that predicts a whole trajectory at once: the times given, and predicted.
    unfolded: tuple[PositiveInt, PositiveInt] | None = None
    step_seconds: int = Field(gt=0, lt=10**9)
    fields: tuple[FieldSpec, ...] = Field(max_length=2000)
    # Set for a model that saw less than a year: it takes every day for this one.
    perpetual_date: str | None = None
    # The residual noise at a forecast's start, over that of a long run. Tuning sets it.
    inflation: float = Field(1, gt=0, le=10)
    model: ModelConfig = ModelConfig()
    step: StepConfig = StepConfig()
    provenance: dict[str, Any] = {}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        roles = [field.role for field in self.fields]
        if not self.outputs or roles != sorted(roles, key=ROLES.index):
            raise ValueError(f"fields must start with an output, in the order {ROLES}")
        if not self.plane and min(len(self.latitude), len(self.longitude)) < 2:
            raise ValueError("a model needs a plane, or two latitudes and two longitudes")
        if self.unfolded and len(self.outputs) % self.unfolded[1]:
            raise ValueError("the outputs must be whole fields at each of the predicted times")
        if self.plane and self.step.climate:
            raise ValueError("a plane has no climate. Set step.climate=false.")
        if self.perpetual_date:
            parse_time(self.perpetual_date)
        return self

    @cached_property
    def domain(self) -> Domain | Plane:
        return self.plane or Domain(self.latitude, self.longitude)

    @property
    def earth(self) -> Domain:
        """The domain of a model that steps through time on the Earth. Any other is refused."""
        if isinstance(self.domain, Plane) or not self.names("prognostic"):
            raise ClimopError(
                f"{self.name} is a model of planar data or of pairs. Use climop predict."
            )
        return self.domain

    @property
    def time_step(self) -> np.timedelta64:
        return np.timedelta64(self.step_seconds, "s")

    @property
    def seasonal(self) -> bool:
        return self.step.climate and self.perpetual_date is None

    @property
    def season(self) -> str:
        """Say which seasons the model knows."""
        if self.perpetual_date:
            return f"perpetual {self.perpetual_date}"
        return "annual cycle" if self.seasonal else "none"

    def select(self, *roles: Role) -> list[FieldSpec]:
        """Return the fields that have these roles, in the order of their channels."""
        return [field for field in self.fields if field.role in roles]

    def names(self, *roles: Role) -> list[str]:
        """Return the names of the fields that have these roles."""
        return [field.name for field in self.select(*roles)]

    @property
    def outputs(self) -> list[str]:
        return self.names("prognostic", "diagnostic")

    def replace(self, **changes: Any) -> Self:
        """Return a checked copy with other values."""
        return self.check({**self.model_dump(), **changes}, "the model")
