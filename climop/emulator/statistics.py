"""The statistics that a model keeps of its training data, as datasets."""

import numpy as np
import torch
import xarray as xr
from numpy.typing import ArrayLike

from climop.data import assemble
from climop.data.times import TIME_DTYPE
from climop.emulator.step import Emulator


def climatology(model: Emulator, times: ArrayLike) -> xr.Dataset:
    """Return the training period's seasonal climatology of the outputs, in the dataset shape."""
    times = np.asarray(times, TIME_DTYPE)
    values = torch.where(model.valid, model.normal(model.dates(times)), torch.nan).cpu().numpy()
    coords = {"time": times, **model.spec.domain.coords}
    outputs = enumerate(model.spec.select("prognostic", "diagnostic"))
    return assemble({f.name: xr.DataArray(values[:, i], coords, attrs=f.attrs) for i, f in outputs})


def statistics(model: Emulator) -> xr.Dataset:
    """Return each output's statistics over the training period, in its own units.

    `anomaly` is the RMS about the seasonal climatology and `change` that of one step's change.
    `power` is the anomalies' spectrum, which is NaN for masked fields and for a region.
    """
    outputs = model.spec.select("prognostic", "diagnostic")
    scalars = {
        name: ("field", [getattr(field, name) for field in outputs])
        for name in ("mean", "deviation", "anomaly", "change")
    }
    return xr.Dataset(
        {**scalars, "power": (("field", "degree"), model.power.cpu().numpy())},
        {"field": model.spec.outputs, "degree": np.arange(model.power.shape[1])},
    )
