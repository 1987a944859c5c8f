"""Apply a model to independent cases: pairs, or short trajectories from their first times."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import torch
import xarray as xr
from numpy.typing import ArrayLike
from torch import Tensor

from climop import ranks
from climop.data import StoreWriter, assemble, field_names, open_dataset, select_field
from climop.data.files import Sources
from climop.data.times import Time, format_duration, format_time, parse_time
from climop.emulator import Conditions, Emulator, State, load_model
from climop.emulator.cases import as_cases, check_axes, domain_of, unfold, unfolded_name
from climop.emulator.clock import NO_TIME
from climop.emulator.plane import Plane
from climop.emulator.resolution import on_grid, on_plane
from climop.errors import ClimopError
from climop.forecast.stepping import advance, masked
from climop.models import DeepONet
from climop.progress import progress_bar

MAX_STEPS = 10_000
_BATCH_POINTS = 2**16


class Cases:
    """A model on the grid of some data, with what it needs of that data.

    Attributes
    ----------
    times
        The times that are predicted; for pairs, one that means nothing.
    """

    def __init__(
        self,
        model: Emulator,
        data: xr.Dataset,
        start: Time | None = None,
        steps: int | None = None,
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        domain, spec = domain_of(data), model.spec
        if isinstance(domain, Plane):
            model = on_plane(model, domain)
        elif spec.plane:
            raise ClimopError(f"{spec.name} is a planar model, and the data has no axis x.")
        elif domain.grid and spec.domain.grid and spec.names("prognostic"):
            model = on_grid(model, domain.grid)
        self.model, self.data = model.frozen(device, precision), as_cases(data)
        self.first, self.times = np.array([NO_TIME]), np.array([NO_TIME])
        if spec.unfolded:
            self.data = unfold(self.data, spec.unfolded[0])
        elif spec.names("prognostic"):
            self._choose_times(start, steps)
        for maps, name in zip(self.model.static, spec.names("static"), strict=True):
            if name in field_names(data) or maps.isnan().any():
                given = maps.new_tensor(self.model.spec.domain.read(select_field(data, name)))
                maps.copy_(torch.where(given.isnan(), maps, given))

    def _choose_times(self, start: Time | None, steps: int | None) -> None:
        spec, known = self.model.spec, self.data.coords.get("time", np.empty(0))
        known, history = np.asarray(known), spec.step.history
        if known.dtype.kind != "M" or not known.ndim:
            raise ClimopError(f"{spec.name} steps in time, and the data has no axis of dates.")
        last = known[0] + spec.time_step * (history - 1) if start is None else parse_time(start)
        self.first = last - spec.time_step * np.arange(history)[::-1]
        for time in self.first[~np.isin(self.first, known)]:
            raise ClimopError(
                f"The start needs the time {format_time(time)}, which the data lacks."
            )
        steps = int((known[-1] - last) // spec.time_step) if steps is None else steps
        if not 1 <= steps <= MAX_STEPS:
            step = format_duration(spec.time_step)
            raise ClimopError(f"Give --steps from 1 to {MAX_STEPS:,}, each of {step}; not {steps}.")
        self.times = last + spec.time_step * np.arange(1, steps + 1)

    def read(self, names: list[str], part: slice, times: np.ndarray) -> Tensor:
        """Return fields of some samples, as (sample, time, field, row, column)."""
        domain, data = self.model.spec.domain, self.data.isel(sample=part)
        values = np.empty((data.sizes["sample"], len(times), len(names), *domain.shape), "f4")
        for index, name in enumerate(names):
            field = check_axes(select_field(data, name), domain)
            if "time" in field.dims:
                for time in times[~np.isin(times, field["time"].values)]:
                    raise ClimopError(f"The data has no {name} at {format_time(time)}.")
                field = field.sel(time=times)
            order = [dim for dim in ("sample", "time") if dim in field.dims]
            sizes = (field.sizes.get(dim, 1) for dim in ("sample", "time"))
            maps = domain.read(field.load().transpose(*order, ...))
            values[:, :, index] = maps.reshape(*sizes, *domain.shape)
        return torch.from_numpy(values).to(self.model.device)

    def inputs(self, part: slice) -> tuple[State, list[Conditions]]:
        """Return the start of some samples, and the conditions of each of their steps."""
        model, spec = self.model, self.model.spec
        fields = self.read(spec.names("prognostic"), part, self.first)
        forcing = self.read(spec.names("forcing"), part, self.times)
        for maps, valid in (
            (fields, model.valid[: fields.shape[2]]),
            (forcing, model.forcing_valid),
        ):
            for sample in (valid & ~maps.isfinite()).flatten(1).any(1).nonzero()[:1, 0].tolist():
                raise ClimopError(f"An input of sample {part.start + sample} is NaN or infinite.")
        conditions = []
        for time, maps in zip(self.times, forcing.unbind(1), strict=True):
            dates = model.dates(np.repeat(time, len(maps)))
            conditions.append(model.conditions(dates, model.departure(maps, dates)))
        return model.start(fields, self.first[-1:].repeat(len(fields))), conditions

    def parts(self) -> Iterator[slice]:
        """Cut the samples into batches."""
        count = self.data.sizes["sample"]
        depth = self.model.spec.unfolded[1] if self.model.spec.unfolded else 1
        size = max(_BATCH_POINTS // (depth * self.model.valid[0].numel()), 1)
        with progress_bar("Predicting", count) as tick:
            for first in range(0, count, size):
                yield slice(first, first + size)
                tick(size)

    def outputs(self, part: slice) -> Tensor:
        """Return the prediction (sample, time, output, row, column)."""
        state, conditions = self.inputs(part)
        run = advance(self.model, state, lambda _: conditions.pop(0), None, len(self.times))
        return torch.stack([outputs for _, outputs in run], dim=1)

    def folded(self, maps: Tensor) -> tuple[list[str], Tensor]:
        """Give outputs that stand for times a time axis again, and return the fields' names."""
        names, unfolded = self.model.spec.outputs, self.model.spec.unfolded
        if not unfolded:
            return names, maps
        first = unfolded_name("", unfolded[0] + 1)
        fields = [name.removesuffix(first) for name in names[:: unfolded[1]]]
        return fields, maps[:, 0].unflatten(1, (len(fields), -1)).transpose(1, 2)


def _labelled(cases: Cases, part: slice, data: xr.Dataset) -> xr.Dataset:
    spec = cases.model.spec
    names, maps = cases.folded(torch.from_numpy(masked(cases.model, cases.outputs(part))))
    coords = {"sample": cases.data["sample"].values[part]}
    if spec.unfolded:
        known = data["time"].values[: spec.unfolded[0]]
        step = np.diff(data["time"].values)[0] if data.sizes["time"] > 1 else spec.time_step
        coords["time"] = known[-1] + step * np.arange(1, spec.unfolded[1] + 1)
    elif spec.names("prognostic"):
        coords["time"] = cases.times
    shape = (*map(len, coords.values()), *spec.domain.space)
    coords |= spec.domain.coords
    fields = {
        name: xr.DataArray(values.reshape(shape).numpy(), coords, list(coords), attrs=field.attrs)
        for name, values, field in zip(
            names, maps.unbind(2), spec.fields[:: len(spec.outputs) // len(names)], strict=False
        )
    }
    title = f"Predictions of the model {spec.name}; not observations"
    attrs = {"title": title, "simulated": "true", "model": spec.name}
    # On a plane, a name such as u1 is no variable at a level.
    return xr.Dataset(fields, attrs=attrs) if spec.plane else assemble(fields, attrs)


@torch.no_grad()
def _at_points(cases: Cases, points: Mapping[str, ArrayLike]) -> xr.Dataset:
    model, plane = cases.model, cases.model.spec.plane
    if not (isinstance(model.network, DeepONet) and plane) or model.spec.names("prognostic"):
        raise ClimopError("Only a DeepONet of planar pairs predicts at free points.")
    if set(points) != set(plane.dims):
        raise ClimopError(f"Give the points' coordinates as {' and '.join(plane.dims)}.")
    places = np.stack(np.broadcast_arrays(*(np.ravel(points[dim]) for dim in plane.dims)), axis=1)
    unit = (places - plane.extent[:, 0]) / plane.extent[:, 1]
    if not (np.abs(unit - 0.5) <= np.where(plane.periodic, np.inf, 0.5 + 1e-6)).all():
        raise ClimopError("Some of the points lie outside the model's plane.")
    found = []
    for part in cases.parts():
        state, (conditions,) = cases.inputs(part)
        inputs, base = model.prepare(state, conditions, None)
        inputs = inputs.view(*inputs.shape[:2], *plane.space).to(model.precision)
        change = model.network.query(inputs, base.new_tensor(unit))
        found.append(base[:, :, 0, :1] + model.scale[..., 0] * change)
    values = zip(model.spec.outputs, torch.cat(found).cpu().unbind(1), strict=True)
    coords = {dim: ("point", column) for dim, column in zip(plane.dims, places.T, strict=True)}
    return xr.Dataset({name: (("sample", "point"), v.numpy()) for name, v in values}, coords)


def predict(
    model: str | Path | Emulator,
    data: Sources,
    start: Time | None = None,
    steps: int | None = None,
    *,
    points: Mapping[str, ArrayLike] | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    device: str = "auto",
    precision: str = "auto",
) -> xr.Dataset:
    """Apply a model to each sample of the data, on the data's grid and without noise.

    Parameters
    ----------
    start, steps
        For a model that steps in time: the last time that it is given, by default the first
        possible, and how many steps to take, by default to the data's end.
    points
        For a DeepONet: where to predict instead, such as ``{"x": [...], "y": [...]}``.
    out, overwrite
        A store to write, in place of a result in memory.
    """
    data = open_dataset(data)
    cases = Cases(load_model(model), data, start, steps, device, precision)
    if points is not None:
        return _at_points(cases, points)
    if out is None:
        return xr.concat([_labelled(cases, part, data) for part in cases.parts()], "sample")
    ranks.require_one("predict")
    StoreWriter.check_target(out, overwrite)
    template, samples = _labelled(cases, slice(0, 1), data), cases.data["sample"].values
    if samples.dtype.kind not in "iuf" or (np.diff(samples) <= 0).any():
        raise ClimopError(
            "A store's samples must be ascending numbers. Sort or renumber the data's."
        )
    with StoreWriter.create(out, template, samples, overwrite=overwrite) as store:
        for part in cases.parts():
            batch = _labelled(cases, part, data)
            store.write(part.start, {name: select_field(batch, name) for name in store.fields})
    return open_dataset(out)
