"""What a step takes: a batch of states, and the conditions that drive it."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor


@dataclass(frozen=True)
class State:
    """A batch of atmospheres.

    Attributes
    ----------
    fields
        (batch, input time, prognostic field, latitude, longitude), in physical units and with
        the newest time last. Masked points hold the climatology.
    time
        (batch,), the newest time.
    air_mass
        (batch,), the mean pressure of dry air that the run conserves.
    """

    fields: Tensor
    time: np.ndarray
    air_mass: Tensor

    def __getitem__(self, part: slice) -> "State":
        return State(self.fields[part], self.time[part], self.air_mass[part])

    def repeat(self, members: int) -> "State":
        """Copy each entry of the batch, so that its members are neighbours."""
        return State(
            self.fields.repeat_interleave(members, 0),
            self.time.repeat(members),
            self.air_mass.repeat_interleave(members, 0),
        )


@dataclass(frozen=True)
class Conditions:
    """What drives a step: the season's basis, scaled forcing maps, and `GlobalMeans`' drivers."""

    season: Tensor
    channels: Tensor
    drivers: Tensor

    def __getitem__(self, part: slice) -> "Conditions":
        return Conditions(self.season[part], self.channels[part], self.drivers[part])
