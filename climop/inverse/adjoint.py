"""How a forecast quantity depends on the initial state."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch import Tensor

from climop.analysis.regions import Region, cell_areas
from climop.data import open_dataset, split_field
from climop.data.fields import match_fields
from climop.data.files import Sources
from climop.data.times import Time, format_time
from climop.emulator import Emulator, Forcing, load_model
from climop.errors import ClimopError
from climop.forecast.rollouts import DEFAULT_STATE, count_steps, starting_state
from climop.forecast.stepping import masked
from climop.inverse.trajectory import trajectory

Quantity = Callable[[Mapping[str, Tensor]], Tensor]

# Beyond a month, chaos leaves a gradient without meaning.
MAX_STEPS = 240
VORTEX_BAND = "55,65"


def _area_mean(model: Emulator, variable: str | None, region: str | None) -> tuple[Quantity, str]:
    names = model.spec.outputs
    if variable is None:
        winds = {
            level: n for n in names if (parts := split_field(n))[0] == "u" and (level := parts[1])
        }
        if not winds:
            raise ClimopError(
                f"The model has no polar vortex. Choose a --variable: {', '.join(names)}."
            )
        variable, region = winds[min(winds)], region or VORTEX_BAND
    name, *others = match_fields([variable], names)
    if others:
        raise ClimopError(
            f"'{variable}' has several levels. Choose from: {name}, {', '.join(others)}."
        )
    valid = xr.DataArray(model.valid[names.index(name)].cpu().numpy(), model.spec.earth.coords)
    weights = Region.parse(region or "global").weights(valid) * valid.values
    if not weights.any():
        raise ClimopError(f"The model has no {name} in the region {region}. Widen it.")
    share = torch.tensor(weights / weights.sum(), device=model.device)
    return lambda fields: (
        fields[name] * share
    ).sum(), f"mean {name} in the region {region or 'global'}"


def sensitivity(
    model: str | Path | Emulator = "starter",
    init: Sources | None = None,
    start: Time | None = None,
    days: float = 3,
    *,
    variable: str | Quantity | None = None,
    region: str | None = None,
    device: str = "auto",
) -> xr.Dataset:
    """Return the gradient of a forecast quantity with respect to the initial state.

    Parameters
    ----------
    model, init, start, days
        As for `rollout`. The forecast has no noise.
    variable, region
        The quantity is this field's mean over the region at the forecast's end. By default it is
        the polar vortex's strength: the model's highest ``u``, from 55°N to 65°N. `variable` may
        also be a function from the final maps, by name, to a scalar tensor.

    Returns
    -------
    xarray.Dataset
        A small change of the start, at all input times, changes the quantity by the area mean of
        its product with ``gradient``, summed over fields. ``influence`` is the gradient times the
        field's usual anomaly, which makes fields comparable.
    """
    emulator = load_model(model).frozen(device, "float32")
    spec, steps = emulator.spec, count_steps(emulator, days, MAX_STEPS)
    quantity, meaning = (
        (variable, "the quantity") if callable(variable) else _area_mean(emulator, variable, region)
    )
    data, forcing = open_dataset(DEFAULT_STATE if init is None else init), Forcing(emulator)
    if "member" in data.dims:
        raise ClimopError("The start must be one state. Select one of its members.")
    state = starting_state(emulator, data, start, None)
    forcing.persist(data, state.time, series_only=True)
    with torch.enable_grad():
        shift = torch.zeros_like(state.fields[0, 0], requires_grad=True)
        final = trajectory(emulator, forcing, state, shift, steps)[-1]
        value = quantity(dict(zip(spec.outputs, final, strict=True)))
        (slope,) = torch.autograd.grad(value, shift)
    coords = {"field": np.array(spec.names("prognostic"), object), **spec.domain.coords}
    gradient = xr.DataArray(masked(emulator, slope), coords)
    gradient = gradient / cell_areas(gradient)
    influence = gradient * emulator.statistic("anomaly", "prognostic").cpu().numpy()
    attrs = {"analysis": "sensitivity", "model": spec.name, "simulated": "true", "days": days}
    attrs |= {"quantity": meaning, "value": value.item(), "start": format_time(state.time[0])}
    size = np.sqrt((influence**2 * cell_areas(gradient)).sum(("latitude", "longitude")))
    return xr.Dataset(
        {"gradient": gradient, "influence": influence, "rms_influence": size}, attrs=attrs
    )


def summarise_sensitivity(result: xr.Dataset) -> dict[str, Any]:
    """Return the quantity, and the fields in order of their influence on it."""
    table = pd.DataFrame(result["rms_influence"].to_series().sort_values(ascending=False))
    told = {key: result.attrs[key] for key in ("quantity", "start", "days", "value")}
    return {**told, "fields": table.reset_index()}
