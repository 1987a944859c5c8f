"""The pipeline file. Its paths are relative to the file, since a scheduler may start anywhere."""

from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from climop.data.times import parse_duration
from climop.settings import Names, Settings

_HOUR = np.timedelta64(3600, "s")
# How long after its time a source usually has a state, with room to spare.
_DELAYS = {"opendata": 12 * _HOUR, "era5t": 144 * _HOUR}
MAX_CYCLES = 2000


def _duration(text: str) -> str:
    parse_duration(text)
    return text


Duration = Annotated[str, AfterValidator(_duration)]


class RolloutConfig(Settings):
    """The arguments of `climop.rollout`."""

    days: float = Field(10, gt=0)
    members: int | None = None
    seed: int = Field(0, ge=0)
    noise: bool = True
    every: Duration | None = None
    mean: str | None = None
    variables: Names = None
    forcing: str = "climatology"
    device: str = "auto"
    precision: str = "auto"


class Products(Settings):
    """What is published beside the run."""

    spectra: Names = ()
    vortex: bool = False
    report: bool = True
    netcdf: bool = False
    # Score earlier cycles against the states that have arrived since.
    scores: bool = True


class Pipeline(Settings):
    """A forecast to make again and again."""

    model: str = "starter"
    # opendata, era5t, bundled (the ERA5 state of 1959-01-02), or a folder to watch.
    source: str
    out: str
    # Cycles fall on multiples of this since midnight UTC.
    every: Duration = "1d"
    # An older state is stale. By default `every` plus the source's usual delay.
    max_age: Duration | None = None
    # How far back to make cycles that were missed.
    backfill: Duration | None = None
    # Delete the pipeline's own cycles once they are this old. By default nothing is deleted.
    keep: Duration | None = None
    rollout: RolloutConfig = RolloutConfig()
    products: Products = Products()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.reach // self.interval > MAX_CYCLES:
            raise ValueError(f"max_age and backfill may span {MAX_CYCLES} cycles at most.")
        if self.keep and parse_duration(self.keep) < self.reach:
            raise ValueError(
                "keep must be at least max_age and backfill, or cycles would be remade."
            )
        return self

    @property
    def kind(self) -> str:
        """The source's name, or ``folder``."""
        name = self.source.lower()
        return name if name in (*_DELAYS, "bundled") else "folder"

    @property
    def interval(self) -> np.timedelta64:
        return parse_duration(self.every)

    @property
    def freshness(self) -> np.timedelta64:
        """The greatest age of a fresh state."""
        usual = self.interval + _DELAYS.get(self.kind, self.interval)
        return parse_duration(self.max_age) if self.max_age else usual

    @property
    def reach(self) -> np.timedelta64:
        """The greatest age of a cycle that is still made."""
        return max(self.freshness, parse_duration(self.backfill or self.every))

    def located(self, folder: Path) -> Self:
        """Return the pipeline with its paths made absolute."""

        def path(text: str) -> str:
            return str(folder / Path(text).expanduser())

        forcing = self.rollout.forcing
        if forcing.lower() not in ("climatology", "persist"):
            forcing = path(forcing)
        changes = {
            "out": path(self.out),
            "source": path(self.source) if self.kind == "folder" else self.kind,
            "model": path(self.model) if Path(path(self.model)).is_dir() else self.model,
            "rollout": self.rollout.model_copy(update={"forcing": forcing}),
        }
        return self.model_copy(update=changes)
