"""Forcing for a run: the model's climatology, a persisted anomaly, or a file."""

import hashlib
from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from climop.data import field_names, select_field
from climop.data.fields import match_fields
from climop.data.times import format_time
from climop.emulator.state import Conditions
from climop.emulator.step import Emulator
from climop.errors import ClimopError

# How far forcing may pass its training range, as a share of its deviation: in the area mean,
# and at single points.
_MEAN_MARGIN, _POINT_MARGIN = 0.05, 0.3
# Monthly values are interpolated; a longer gap is missing data.
_LONGEST_GAP = np.timedelta64(32, "D")


class Forcing:
    """The conditions of each step of a run. What is not given follows the climatology.

    Parameters
    ----------
    model
        The emulator that is driven.
    record
        Forcing fields or scalar series, on any grid. They are interpolated linearly in time.
    sst_offset
        A uniform warming of the sea surface, in K.
    constants
        Fixed values, such as ``{"co2": 420}``.
    perpetual
        A date whose season and sun every day takes.
    """

    def __init__(
        self,
        model: Emulator,
        record: xr.Dataset | None = None,
        sst_offset: float = 0.0,
        constants: Mapping[str, float] | None = None,
        perpetual: np.datetime64 | None = None,
    ) -> None:
        self.model, self.perpetual, self.names = model, perpetual, model.spec.names("forcing")
        if perpetual is not None and not model.spec.seasonal:
            raise ClimopError(f"This model's season is fixed: {model.spec.season}.")
        self._shift = torch.zeros(1, *model.forcing_valid.shape, device=model.device)
        if sst_offset:
            self._shift[:, self._channel("sst")] = sst_offset
        self._constants = {self._channel(name): value for name, value in (constants or {}).items()}
        self._fields = {} if record is None else self._find(record)
        self._times = None if record is None else record["time"].values
        if record is not None and not self._fields:
            raise ClimopError(
                f"The forcing data has none of the model's forcing ({self._listed()})."
            )
        self._recorded = lru_cache(maxsize=4)(self._read)

    def _listed(self) -> str:
        return ", ".join(self.names) or "it takes none"

    def _channel(self, name: str) -> int:
        try:
            return self.names.index(match_fields([name], self.names)[0])
        except ClimopError:
            raise ClimopError(
                f"'{name}' is not a forcing of the model ({self._listed()})."
            ) from None

    def _find(self, data: xr.Dataset) -> dict[int, xr.DataArray]:
        present = field_names(data)
        found = {i: select_field(data, n) for i, n in enumerate(self.names) if n in present}
        for array in found.values():
            if "time" not in array.dims or "member" in array.dims:
                raise ClimopError(f"The forcing {array.name} needs a time axis and no members.")
        return found

    def _departure(self, fields: Mapping[int, xr.DataArray], times: np.ndarray) -> Tensor:
        """Return the fields' anomalies at these times of theirs, 0 for all else."""
        normal = self.model.normal(self.model.dates(times), forcing=True)
        anomaly = torch.zeros_like(normal)
        for channel, array in fields.items():
            values = torch.from_numpy(self.model.spec.domain.read(array.sel(time=times)))
            values = values.to(normal.device)
            lacking = values[:, self.model.forcing_valid[channel]].isnan().float().mean(1)
            if lacking.max() > 0.5:
                when = format_time(times[int(lacking.argmax())])
                raise ClimopError(f"The forcing {array.name} is mostly NaN at {when}.")
            anomaly[:, channel] = (values - normal[:, channel]).nan_to_num()
        return anomaly

    def _read(self, time: np.datetime64) -> Tensor:
        times = np.array([time])
        normal = self.model.normal(self.model.dates(times), forcing=True)
        return (normal + self._departure(self._fields, times))[0]

    def persist(self, data: xr.Dataset, starts: np.ndarray, series_only: bool = False) -> None:
        """Keep the anomaly that `data` has at each start, for each entry of the batch."""
        names = [f.name for f in self.model.spec.select("forcing") if f.series or not series_only]
        fields = self._find(data[[name for name in names if name in data]])
        fields = {i: field for i, field in fields.items() if i not in self._fields}
        self._shift = self._shift + self._departure(fields, starts)

    def anomaly(self, times: np.ndarray) -> Tensor:
        """Return the departure from the climatology (time, field, latitude, longitude)."""
        anomaly = self._shift.expand(len(times), -1, -1, -1)
        if self._times is None and not self._constants:
            return anomaly
        normal = self.model.normal(self.model.dates(times, self.perpetual), forcing=True)
        anomaly = anomaly.clone()
        if self._times is not None:
            channels, known = list(self._fields), self._times
            for row, time in enumerate(times):
                after = min(int(np.searchsorted(known, time)), len(known) - 1)
                value = self._recorded(known[after])
                if known[after] > time and after:
                    share = (known[after] - time) / (known[after] - known[after - 1])
                    value = value.lerp(self._recorded(known[after - 1]), float(share))
                anomaly[row, channels] += (value - normal[row])[channels]
        for channel, constant in self._constants.items():
            anomaly[:, channel] = constant - normal[:, channel]
        return anomaly

    def __call__(self, times: np.ndarray) -> Conditions:
        """Return the conditions of the steps that end at these times."""
        return self.model.conditions(self.model.dates(times, self.perpetual), self.anomaly(times))

    def _covering(self, first: np.datetime64, last: np.datetime64) -> np.ndarray:
        """Return the record's times from which those of a period are interpolated."""
        known = np.empty(0, first.dtype) if self._times is None else self._times
        return known[
            max(np.searchsorted(known, first, "right") - 1, 0) : np.searchsorted(known, last) + 1
        ]

    def digest(self, start: np.datetime64, last: np.datetime64) -> str:
        """Return a SHA-256 of the forcing data that a run from `start` to `last` uses."""
        sha = hashlib.sha256()
        for time in self._covering(start + self.model.spec.time_step, last):
            for field in self._fields.values():
                sha.update(np.nan_to_num(field.sel(time=time).values.astype("f4")).tobytes())
        return sha.hexdigest()

    def check(self, first: np.datetime64, last: np.datetime64, extrapolate: bool = False) -> None:
        """Refuse forcing that does not cover the steps, or lies outside the training range."""
        times = np.array([first])
        if self._times is not None:
            known = self._times
            if known[0] > first or known[-1] < last:
                raise ClimopError(
                    f"The forcing covers {format_time(known[0])} to {format_time(known[-1])}, and "
                    f"the run needs {format_time(first)} to {format_time(last)}."
                )
            times = self._covering(first, last)
            gaps = np.diff(times) > np.maximum(_LONGEST_GAP, 1.5 * np.median(np.diff(known)))
            if gaps.any():
                raise ClimopError(
                    f"The forcing has a gap after {format_time(times[gaps.argmax()])}."
                )
        for time in times:
            anomaly = self.anomaly(np.repeat(time, len(self._shift)))
            if not extrapolate:
                self._check_range(time, anomaly)

    def _check_range(self, time: np.datetime64, anomaly: Tensor) -> None:
        model, valid = self.model, self.model.forcing_valid
        values = anomaly + model.normal(model.dates(np.array([time]), self.perpetual), forcing=True)
        shifts = model.area_mean(anomaly, forcing=True)
        for channel, field in enumerate(model.spec.select("forcing")):
            tests = [
                ("its mean departure from the climatology", shifts, field.shifts, _MEAN_MARGIN)
            ]
            if channel in self._fields or channel in self._constants:
                tests.append(("it", values[:, :, valid[channel]], field.extremes, _POINT_MARGIN))
            for what, found, (low, high), margin in tests:
                excess = (found[:, channel].flatten() - (low + high) / 2).abs() - (high - low) / 2
                if not excess.max() <= margin * field.deviation:
                    worst = found[:, channel].flatten()[excess.argmax()]
                    raise ClimopError(
                        f"The forcing {field.name} is outside what the model trained on: at "
                        f"{format_time(time)} {what} reaches {worst:.4g}, and training saw "
                        f"{low:.4g} to {high:.4g}. Give --extrapolate to run all the same."
                    )
