"""What a report is about: a run, and what it is compared with."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from climop.analysis.climate import climate
from climop.analysis.stream import map_names
from climop.plot import style

if TYPE_CHECKING:
    from climop.emulator import Emulator


@dataclass(frozen=True)
class Subject:
    """What every section is given.

    Attributes
    ----------
    run
        Lazy, in the dataset shape, along time. It may be any record, and may have members.
    reference
        The data to compare with, if the user gave any.
    model
        The emulator whose saved statistics stand in for a reference, if it was found.
    names
        The fields to report on.
    """

    run: xr.Dataset
    reference: xr.Dataset | None = None
    model: "Emulator | None" = None
    names: tuple[str, ...] = ()

    @cached_property
    def climate(self) -> xr.Dataset | None:
        """The run's climate, against the reference or the model; None for a single time."""
        if self.run.sizes["time"] < 2:
            return None
        against = self.model if self.reference is None else self.reference
        return climate(self.run, self.names or None, reference=against)

    @property
    def days(self) -> float:
        """The time from the run's first map to its last."""
        return float(np.ptp(self.run["time"].values) / np.timedelta64(1, "D"))

    def headline(self, count: int) -> list[str]:
        """The fields to draw: those that the user named, or else the best known."""
        return list(self.names) or style.headline(map_names(self.run), count)

    def climates(self, count: int) -> list[xr.Dataset]:
        """The parts of `climate` for the fields to draw."""
        if self.climate is None:
            return []
        names = self.names or style.headline(self.climate["field"].values.tolist(), count)
        return [style.choose_field(self.climate, name) for name in names]
