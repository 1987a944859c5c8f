"""The settings that shape a network."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from climop.settings import Settings, lower

ARCHITECTURES = ("sfno", "fno", "afno", "deeponet", "graph")
MAX_FILTER_WEIGHTS = 2_000_000_000


class ModelConfig(Settings):
    """A network's architecture. The limits lie well above real use."""

    # One of `ARCHITECTURES`, or the name that a network of the user's was registered under.
    arch: Annotated[str, BeforeValidator(lower), Field(max_length=100)] = "sfno"
    width: int = Field(64, ge=2, le=2048)
    depth: int = Field(4, ge=1, le=64)
    mlp_ratio: float = Field(2.0, gt=0, le=16)
    norm: bool = True
    # Degrees (SFNO) or wavenumbers along an axis (FNO) that the filters keep, or a DeepONet's
    # sensors along an axis.
    modes: int | None = Field(None, ge=2, le=1440)
    # SFNO: filter weights are interpolated between this many degrees; None frees every degree.
    knots: int | None = Field(6, ge=2, le=1440)
    # SFNO: latitudes of a coarser Gauss grid for the blocks.
    inner_latitudes: int | None = Field(None, ge=4, le=1440)
    # SFNO: also give the encoder the eastward and northward derivatives of its inputs.
    gradients: bool = True
    # FNO: points along each periodic axis of a coarser grid for the blocks.
    inner_points: int | None = Field(None, ge=4, le=4096)
    # FNO: zeros added to each axis that is not periodic, as a share of its length.
    padding: float = Field(0.125, ge=0, le=1)
    # FNO and AFNO: give the encoder each point's position.
    position: bool = True
    # AFNO: the side of the square of points that makes one token.
    patch: int = Field(2, ge=1, le=32)
    # Graph: the nodes of the mesh.
    nodes: int = Field(1024, ge=16, le=100_000)
    # The keywords of a network of the user's.
    options: dict[str, JsonValue] = {}

    @property
    def built_in(self) -> bool:
        return self.arch in ARCHITECTURES

    @property
    def any_grid(self) -> bool:
        """Whether the same weights mean the same operator on another grid."""
        return self.arch in ("sfno", "fno", "deeponet")

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        modes = self.modes or 1
        waves = 2 * modes**2 if self.arch == "fno" else modes
        if 2 * self.depth * waves * self.width**2 > MAX_FILTER_WEIGHTS:
            raise ValueError(f"the filters would have over {MAX_FILTER_WEIGHTS:,} weights.")
        return self
