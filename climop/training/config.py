"""The training recipe. Its defaults are the default recipe."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, model_validator

from climop.devices import Precision
from climop.emulator.spec import StepConfig
from climop.models import ModelConfig
from climop.settings import Names, Settings, lower

DEFAULT_MINUTES = 10.0
CLIMATE: dict[str, Any] = {"step": {"clip": 6}}
"""The defaults for the Earth that a saved model's file does not imply."""
IDEALISED: dict[str, Any] = {
    "step": {
        "climate": False,
        "history": 1,
        "damping": 0,
        "global_means": False,
        "residual_noise": False,
    },
    "stages": [{"loss": "relative_l2"}],
    "tuning": {"share": 0},
    "perturbation": 0,
    "epochs": 1000,
    "batch": 8,
}
"""The defaults for planar data, for samples, and wherever ``step.climate`` is false."""


def _text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


Text = Annotated[str | None, BeforeValidator(_text)]
LossName = Literal["l1", "l2", "relative_l2", "amse", "crps"]


class DataConfig(Settings):
    """Which fields and times to use. A role that is left out is filled from the data."""

    prognostic: Names = None
    diagnostic: Names = None
    forcing: Names = None
    static: Names = None
    start: Text = None
    end: Text = None
    # The model's step; by default the data's.
    step: Text = None
    # Use only this many of the data's samples or members.
    samples: int | None = Field(None, ge=1)
    # Predict all later times of a trajectory at once, from this many first ones.
    given: int | None = Field(None, ge=1)
    # Changes of a plane under which the problem stays the same, applied to samples at random.
    symmetries: tuple[
        Annotated[Literal["shift", "mirror", "transpose"], BeforeValidator(lower)], ...
    ] = ()
    # The last share of the times or samples, which is kept out of training and of the statistics.
    validation: float = Field(0.1, ge=0, le=0.9)


class Stage(Settings):
    """One part of the curriculum."""

    # Its share of the budget, relative to the other stages'.
    share: float = Field(1, gt=0)
    loss: Annotated[LossName, BeforeValidator(lower)] = "l2"
    # Each update draws one of these rollout lengths; repeat one to make it likelier.
    lengths: tuple[Annotated[int, Field(ge=1, le=400)], ...] = Field((1,), min_length=1)
    # How many of a rollout's last steps are scored and differentiated. Memory follows this alone.
    gradient_steps: int = Field(1, ge=1, le=40)
    # Members for each start, with CRPS.
    members: int = Field(2, ge=2, le=32)


class LossWeights(Settings):
    """What counts most. Each field is first scaled by the size of its one-step change."""

    # By variable (z) or field (z500), and by level in hPa. They multiply.
    fields: dict[str, NonNegativeFloat] = {}
    levels: dict[float, NonNegativeFloat] = {}
    # 0 weights rows by their area, and 1 weights them equally, which favours the poles.
    poles: float = Field(0, ge=0, le=1)
    # The share of CRPS that is taken on harmonic coefficients.
    spectral: float = Field(0.1, ge=0, le=1)


class Physics(Settings):
    """A loss for the residual of the data's equation, on states that the data does not hold."""

    equation: Annotated[Literal["navier-stokes", "shallow-water"], BeforeValidator(lower)]
    weight: float = Field(1, gt=0, le=1000)
    # Of Navier-Stokes.
    viscosity: float = Field(1e-3, gt=0)


class Tuning(Settings):
    """Free runs after training, which choose a checkpoint, cancel drift and size the noise."""

    # At most this share of the budget, and this many simulated years.
    share: float = Field(0.25, ge=0, le=0.9)
    years: float = Field(20, gt=0, le=10_000)
    members: int = Field(4, ge=1, le=256)
    # Checkpoints from the second half of training that compete on their long-run error.
    candidates: int = Field(1, ge=1, le=16)


class Recipe(Settings):
    """Everything that decides what training makes."""

    name: Text = None
    caveats: tuple[str, ...] = ()
    data: DataConfig = DataConfig()
    model: ModelConfig = ModelConfig()
    step: StepConfig = StepConfig()
    stages: tuple[Stage, ...] = Field(
        (Stage(share=0.6), Stage(share=0.4, loss="crps", lengths=(1, 2, 4, 8))), min_length=1
    )
    weights: LossWeights = LossWeights()
    physics: Physics | None = None
    tuning: Tuning = Tuning()
    # The budget: whichever ends first. With neither, DEFAULT_MINUTES.
    minutes: float | None = Field(None, gt=0, le=10**6)
    steps: int | None = Field(None, ge=1)
    # A budget in minutes also ends after this many passes over the data, before it overfits.
    epochs: float = Field(12, gt=0)
    batch: int = Field(2, ge=1, le=4096)
    # Two ways to save memory, which leave the result as it is: add up the gradients of this many
    # parts of the batch, and compute each block twice instead of keeping its activations.
    accumulate: int = Field(1, ge=1, le=4096)
    checkpointing: bool = False
    learning_rate: float = Field(0.01, gt=0, le=1)
    weight_decay: float = Field(0.03, ge=0, le=10)
    ema: float = Field(0.99, ge=0, lt=1)
    # The size of the errors put into the inputs, over each field's usual anomaly.
    perturbation: float = Field(0.03, ge=0, le=2)
    seed: int = Field(0, ge=0, lt=2**63)
    precision: Annotated[Precision, BeforeValidator(lower)] = "auto"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        losses = {stage.loss for stage in self.stages}
        if "crps" in losses and not (self.step.residual_noise or self.step.noise_channels):
            raise ValueError("CRPS needs noise. Set step.residual_noise or step.noise_channels.")
        if self.step.refinements and any(
            s.loss != "l2" or s.gradient_steps > 1 for s in self.stages
        ):
            raise ValueError("step.refinements needs stages with loss l2 and one gradient step.")
        return self
