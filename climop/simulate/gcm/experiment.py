"""What a GCM run is: its settings, its calendar and its ocean."""

from dataclasses import dataclass

import numpy as np

from climop.errors import ClimopError
from climop.simulate.gcm.sst import VariedSst

STEP = np.timedelta64(6 * 3600, "s")
DAY = np.timedelta64(86400, "s")
MAX_YEARS = 10_000
MAX_SST_OFFSET = 10.0  # K


@dataclass(frozen=True)
class Experiment:
    """The settings that decide every number in a run. See `simulate_gcm` for their meanings."""

    years: float
    start: np.datetime64
    seed: int
    sst_offset: float | None
    spin_up_days: int

    def __post_init__(self) -> None:
        if not (0 < self.years <= MAX_YEARS and self.end > self.start):
            raise ClimopError(f"--years must be six hours to {MAX_YEARS} years; got {self.years}.")
        if (self.start - self.start.astype("datetime64[D]")) % STEP:
            raise ClimopError(f"--start must be at 00, 06, 12 or 18 UTC; got {self.start}.")
        if self.seed < 0 or self.spin_up_days < 0:
            raise ClimopError("--seed and --spin-up-days cannot be negative.")
        if self.sst_offset is not None and not abs(self.sst_offset) <= MAX_SST_OFFSET:
            raise ClimopError(
                f"--sst-offset is a departure from the climatology, within ±{MAX_SST_OFFSET:g} K;"
                f" got {self.sst_offset}."
            )

    @property
    def end(self) -> np.datetime64:
        """One step past the last time. Whole years follow the calendar; a fraction has 365 days."""
        whole, fraction = divmod(self.years, 1)
        month = self.start.astype("datetime64[M]")
        anniversary = month + np.timedelta64(12 * int(whole), "M") + (self.start - month)
        return anniversary + round(fraction * 365 * (DAY / STEP)) * STEP

    @property
    def times(self) -> np.ndarray:
        """The times that are written."""
        return np.arange(self.start, self.end, STEP)

    @property
    def spin_up_times(self) -> np.ndarray:
        """The times that are computed first and discarded."""
        return np.arange(self.start - self.spin_up_days * DAY, self.start, STEP)


class Ocean:
    """The SST departure (K) that an experiment prescribes."""

    def __init__(self, experiment: Experiment, latitude: np.ndarray, longitude: np.ndarray) -> None:
        self._experiment = experiment
        self._shape = (len(latitude), len(longitude))
        years = int(np.ceil(experiment.years))
        self._varied = VariedSst(latitude, longitude, years, experiment.seed)

    def departure(self, times: np.ndarray) -> np.ndarray:
        """The departure at `times`, as (time, latitude, longitude)."""
        if self._experiment.sst_offset is None:
            return self._varied((times - self._experiment.start) / DAY)
        return np.full((len(times), *self._shape), self._experiment.sst_offset)
