"""Initial states from any dataset."""

import numpy as np
import torch
import xarray as xr

from climop.data import field_names, select_field, split_field
from climop.data.times import format_time
from climop.emulator.state import State
from climop.emulator.step import Emulator
from climop.errors import ClimopError

# Coasts differ between products, so a masked field may lack this share of the model's points.
_MISSING_AT_COASTS = 0.2
# Two orographies are the same within this geopotential (m2 s-2). Where the data has none, its
# surface pressure must be within this RMS (Pa) of the derived one, which is about 20 m of height.
_SAME_GROUND, _SAME_PRESSURE = 10.0, 250.0


def usable_starts(model: Emulator, data: xr.Dataset) -> np.ndarray:
    """Return the times at which `data` has all the input times that the model can use."""
    times = record_times(data)
    return times[np.isin(times - model.spec.time_step * (model.spec.step.history - 1), times)]


def record_times(data: xr.Dataset) -> np.ndarray:
    """Return the times of data that is to start a run."""
    if "time" not in data.dims:
        raise ClimopError("The data has no time axis, so there is no time to start from.")
    return data["time"].values


def _require(times: np.ndarray, starts: np.ndarray) -> None:
    for start in starts[~np.isin(starts, times)]:
        raise ClimopError(
            f"The data has no time {format_time(start)}. It runs from {format_time(times[0])} to "
            f"{format_time(times[-1])}; the nearest is "
            f"{format_time(times[np.abs(times - start).argmin()])}."
        )


def surface_pressure(
    geopotential: np.ndarray, levels: np.ndarray, ground: np.ndarray
) -> np.ndarray:
    """Return the pressure (Pa) at the ground's geopotential, hydrostatically.

    `geopotential` is (level, ...), at `levels` in hPa from the bottom up. In hydrostatic balance
    ln p is nearly linear in it; the parabola through three levels allows for the lapse rate.
    """
    points = min(len(levels), 3)
    below = (geopotential <= ground).sum(axis=0)
    index = np.clip(below - 1, 0, len(levels) - points) + np.indices((points, *below.shape))[0]
    z, log_p = np.take_along_axis(geopotential.astype(float), index, 0), np.log(100 * levels)[index]
    terms = [
        np.prod([(ground - z[j]) / (z[i] - z[j]) for j in range(points) if j != i], axis=0)
        * log_p[i]
        for i in range(points)
    ]
    return np.exp(np.sum(terms, axis=0)).astype(np.float32)


def _heights(model: Emulator, names: list[str]) -> dict[float, str]:
    """Return the geopotentials, from the bottom up, that give the model its surface pressure."""
    split = {name: split_field(name) for name in names}
    found = {level: name for name, (var, level) in split.items() if var == "z" and level}
    low = {level: found[level] for level in sorted(found, reverse=True) if level >= 250}
    wanted = "sp" in model.spec.names("prognostic") and "zs" in model.spec.names("static")
    return low if wanted and len(low) >= 2 else {}


def needed_fields(model: Emulator) -> list[str]:
    """Name the fields that an initial state must have."""
    names = model.spec.names("prognostic")
    return [name for name in names if name != "sp" or not _heights(model, names)]


def _pressure_on_own_ground(model: Emulator, data: xr.Dataset) -> np.ndarray | None:
    """Derive surface pressure, unless the data's lies on the model's orography already."""
    domain, names = model.spec.domain, field_names(data)
    if not (heights := _heights(model, names)):
        return None
    ground = model.static[model.spec.names("static").index("zs")].cpu().numpy()
    geopotential = np.stack([domain.read(select_field(data, name)) for name in heights.values()])
    derived = surface_pressure(geopotential, np.array(list(heights), float), ground)
    if "sp" not in names:
        return derived
    if "zs" in names and data["zs"].ndim == 2:
        own = np.abs(domain.read(data["zs"]) - ground).max() < _SAME_GROUND
    else:
        own = np.std(domain.read(select_field(data, "sp")) - derived) < _SAME_PRESSURE
    return None if own else derived


def initial_state(model: Emulator, data: xr.Dataset, starts: np.ndarray) -> State:
    """Return the state at each start, regridded to the model.

    A model with two input times starts from one where the data lacks the earlier.
    If the data has members, the batch runs over starts and then over members.
    """
    spec, domain = model.spec, model.spec.earth
    _require(record_times(data), starts)
    needed = starts[:, None] - spec.time_step * np.arange(spec.step.history)[::-1]
    needed = np.where(np.isin(needed, record_times(data)), needed, starts[:, None])
    times, index = np.unique(needed, return_inverse=True)
    data = data.sel(time=times)
    derived = _pressure_on_own_ground(model, data) if "sp" in spec.names("prognostic") else None
    columns = []
    for field, valid in zip(spec.select("prognostic"), model.valid.cpu().numpy(), strict=False):
        if field.name == "sp" and derived is not None:
            values = derived
        else:
            array = select_field(data, field.name)
            units, expected = array.attrs.get("units"), field.attrs.get("units")
            if units and expected and units != expected:
                raise ClimopError(f"{field.name} is in {units}, and the model needs {expected}.")
            if "time" not in array.dims:
                raise ClimopError(f"{field.name} has no time axis in the data.")
            values = domain.read(array)
        missing = (~np.isfinite(values[..., valid])).mean(axis=-1).max()
        if missing > (0 if valid.all() else _MISSING_AT_COASTS):
            raise ClimopError(
                f"The initial {field.name} is NaN at {missing:.1%} of the model's points."
            )
        columns.append(values.reshape(len(times), -1, *domain.shape))
    # (start, input time, member, field, ...) to (start and member, input time, field, ...)
    stacked = np.stack(np.broadcast_arrays(*columns), axis=2)[index.reshape(needed.shape)]
    fields = torch.from_numpy(stacked).transpose(1, 2).flatten(0, 1)
    return model.start(fields.to(model.device), starts.repeat(stacked.shape[2]))
