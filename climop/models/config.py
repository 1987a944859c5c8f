"""The settings that shape a network."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from climop.settings import Settings, lower

MAX_FILTER_WEIGHTS = 2_000_000_000


class ModelConfig(Settings):
    """A network's architecture. The limits lie well above real use."""

    arch: Annotated[Literal["sfno", "fno"], BeforeValidator(lower)] = "sfno"
    width: int = Field(64, ge=2, le=2048)
    depth: int = Field(4, ge=1, le=64)
    mlp_ratio: float = Field(2.0, gt=0, le=16)
    norm: bool = True
    # Degrees (SFNO) or wavenumbers along an axis (FNO) that the filters keep; None keeps all.
    modes: int | None = Field(None, ge=2, le=1440)
    # SFNO: filter weights are interpolated between this many degrees; None frees every degree.
    knots: int | None = Field(6, ge=2, le=1440)
    # SFNO: latitudes of a coarser Gauss grid for the blocks.
    inner_latitudes: int | None = Field(None, ge=4, le=1440)
    # SFNO: also give the encoder the eastward and northward derivatives of its inputs.
    gradients: bool = True
    # FNO: zeros added to each axis that is not periodic, as a share of its length.
    padding: float = Field(0.125, ge=0, le=1)
    # FNO: give the encoder each point's position.
    position: bool = True

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        modes = self.modes or 1
        waves = modes if self.arch == "sfno" else 2 * modes**2
        if 2 * self.depth * waves * self.width**2 > MAX_FILTER_WEIGHTS:
            raise ValueError(f"the filters would have over {MAX_FILTER_WEIGHTS:,} weights.")
        return self
