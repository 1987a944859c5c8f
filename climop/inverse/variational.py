"""4D-Var: the start whose forecast best fits both the observations and a background.

It minimises ½ ‖v‖² + ½ Σ ((forecast - observed) / error)², where the start is the background
plus B^½ v, and the forecast is the emulator's own step.
"""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch import Tensor

from climop import ranks
from climop.data import StoreWriter, assemble, open_dataset, split_field, variables
from climop.data.files import Sources
from climop.data.times import TIME_DTYPE, format_time
from climop.emulator import Emulator, Forcing, State, load_model
from climop.emulator.initial import record_times
from climop.errors import ClimopError, suggest
from climop.forecast.health import Health, physical_bounds
from climop.forecast.rollouts import starting_state
from climop.forecast.stepping import advance, masked
from climop.inverse.background import BackgroundError
from climop.inverse.observations import read_observations
from climop.inverse.trajectory import trajectory
from climop.progress import progress_bar
from climop.sphere.points import bilinear

log = logging.getLogger(__name__)

MAX_WINDOW_STEPS, MAX_AGE_STEPS = 40, 120
# An observation is rejected this many expected deviations from the background.
_GROSS = 10
_LEAST_BACKGROUND_ERROR = 0.05


def _usable(model: Emulator, table: pd.DataFrame) -> pd.DataFrame:
    """Keep the rows whose field the model carries, and refuse values that it cannot have."""
    names = model.spec.names("prognostic")
    for line, name in table["variable"].drop_duplicates().items():
        if name not in names and split_field(name)[0] not in variables.VARIABLES:
            raise ClimopError(
                f"Line {line} has the unknown variable '{name}'. {suggest(name, names)}"
            )
    known = table["variable"].isin(names)
    lacking = ", ".join(table["variable"][~known].unique()[:8])
    if not known.any():
        raise ClimopError(f"The model's state has none of {lacking}. It has: {', '.join(names)}.")
    if lacking:
        log.warning(
            "Leaving out %d observations that the model lacks: %s.", (~known).sum(), lacking
        )
    table = table[known].assign(channel=table["variable"][known].map(names.index))
    low, high = physical_bounds(model).cpu().numpy()[:, table["channel"]]
    for line, row in table[(table["value"] < low) | (table["value"] > high)][:1].iterrows():
        units = model.spec.fields[row["channel"]].attrs.get("units", "")
        raise ClimopError(
            f"Line {line} has {row['variable']} = {row['value']:g}, which cannot be in {units}. "
            "Name its units in a column 'units', or remove the row."
        )
    return table


class Window:
    """The cost of a start, as a function of the control variables.

    Attributes
    ----------
    table
        The observations in use.
    size
        The background's error, over that of the model's weather in a day.
    """

    def __init__(self, model: Emulator, table: pd.DataFrame, background: xr.Dataset) -> None:
        self.model, self.forcing, step = model, Forcing(model), model.spec.time_step
        table, domain = _usable(model, table), model.spec.earth
        times = table["time"].to_numpy(TIME_DTYPE)
        self.state = self._background(background, times.min())
        place = (times - self.state.time[0]) / step
        self.steps = int(np.ceil(place.max()))
        if self.steps > MAX_WINDOW_STEPS:
            raise ClimopError(
                f"The observations run from {format_time(times.min())} to "
                f"{format_time(times.max())}, over {MAX_WINDOW_STEPS} steps. Split them."
            )
        cells, weights = bilinear(
            domain.latitude, domain.longitude, table["latitude"], table["longitude"]
        )
        cells += table["channel"].to_numpy()[:, None] * model.valid[0].numel()
        inside = np.where(model.valid.flatten().cpu().numpy()[cells], weights, 0).sum(1) > 0.999
        if not inside.any():
            raise ClimopError("No observation lies where the model has values.")
        if not inside.all():
            log.warning(
                "Leaving out %d observations where the model has no values.", (~inside).sum()
            )
        # Each observation lies between two steps.
        sides = np.stack([np.floor(place), np.ceil(place)], axis=1)[..., None].astype(int)
        shares = np.stack([1 - place % 1, place % 1], axis=1)[..., None]
        index = sides * self.state.fields[0, 0].numel() + cells[:, None]
        self._select(table, index, shares * weights[:, None], inside)
        self.error = BackgroundError.around(model, self.state, self.forcing)
        self.controls, self.size = self.error.controls(), 1.0
        usual = self.error.envelope[-1].flatten().cpu().numpy()[cells[inside]].max(1)
        self._weigh(usual, index[inside], (shares * weights[:, None])[inside])

    def _background(self, data: xr.Dataset, first: np.datetime64) -> State:
        """Forecast from the data's last time before the observations, to the step before them."""
        known, model = record_times(data), self.model
        if "member" in data.dims:
            raise ClimopError("The background must be one state. Select one of its members.")
        start = known[known <= first].max(initial=known[0])
        if not 0 <= (age := (first - start) // model.spec.time_step) <= MAX_AGE_STEPS:
            raise ClimopError(
                f"The observations begin at {format_time(first)}, and the background's nearest "
                f"is {format_time(start)}. It must be 0 to {MAX_AGE_STEPS} steps earlier."
            )
        state = starting_state(model, data, start, None)
        self.forcing.persist(data, state.time)
        for state, _ in advance(model, state, self.forcing, None, int(age)):  # noqa: B007, B020
            pass
        return state

    def _select(
        self, table: pd.DataFrame, index: np.ndarray, weights: np.ndarray, kept: np.ndarray
    ) -> None:
        self.table = table[kept]
        parts = index[kept], weights[kept], self.table["value"], self.table["error"]
        self._index, self._weights, self._values, self._errors = (
            torch.tensor(np.asarray(part), device=self.model.device) for part in parts
        )

    @torch.no_grad()
    def _weigh(self, usual: np.ndarray, index: np.ndarray, weights: np.ndarray) -> None:
        """Size the background's error by its distance from the observations, and drop wild ones."""
        errors, usual = self.table["error"].to_numpy(), usual.clip(1e-30)
        squares = (self.misfits().cpu().numpy() * errors) ** 2
        # The median is safe from wild values; that of a squared normal variable is 0.455.
        rough = np.median(squares / usual**2) / 0.455
        sound = squares <= _GROSS**2 * (max(rough, 1) * usual**2 + errors**2)
        if not sound.all():
            lines = ", ".join(map(str, self.table.index[~sound][:8]))
            log.warning(
                "Rejecting %d observations far from the background: lines %s.",
                (~sound).sum(),
                lines,
            )
        trust = 1 / (usual**2 + errors**2)[sound] ** 2
        excess = (trust * (squares - errors**2)[sound] * usual[sound] ** 2).sum()
        self.size = (
            max(excess / (trust * usual[sound] ** 4).sum(), _LEAST_BACKGROUND_ERROR**2) ** 0.5
        )
        self._select(self.table, index, weights, sound)

    def shift(self) -> Tensor:
        """Return the start's departure from the background."""
        return self.size * self.error(self.controls)

    def forecast(self) -> Tensor:
        """Return the prognostic fields (time, field, latitude, longitude) across the window."""
        maps = trajectory(self.model, self.forcing, self.state, self.shift(), self.steps)
        return torch.stack([fields[: len(maps[0])] for fields in maps])

    def misfits(self) -> Tensor:
        """Return forecast minus observation, over the observation's error."""
        found = (self.forecast().flatten()[self._index] * self._weights).sum((1, 2))
        return (found - self._values) / self._errors

    def cost(self) -> Tensor:
        return (self.misfits().square().sum() + sum(v.square().sum() for v in self.controls)) / 2

    def minimise(self, iterations: int) -> None:
        """Move the controls by L-BFGS."""
        controls = [control.requires_grad_() for control in self.controls]
        optimiser = torch.optim.LBFGS(
            controls, 1, iterations, history_size=20, line_search_fn="strong_wolfe"
        )
        with progress_bar("Assimilating", iterations) as tick:

            def evaluate() -> Tensor:
                optimiser.zero_grad()
                (cost := self.cost()).backward()
                tick(note=f"cost {cost.item():.5g}")
                return cost

            optimiser.step(evaluate)
        for control in controls:
            control.requires_grad_(False)


def assimilate(
    observations: str | Path | pd.DataFrame,
    model: str | Path | Emulator,
    background: Sources,
    *,
    iterations: int = 80,
    out: str | Path | None = None,
    overwrite: bool = False,
    device: str = "auto",
) -> xr.Dataset:
    """Fit a model's state to observations by 4D-Var, and return it in the dataset shape.

    The result runs from the model's last step before the observations to its first after them.
    A rollout starts from its last time, which all of the observations have informed.

    Parameters
    ----------
    observations
        A table, as `read_observations` takes it.
    background
        Data with a state from before the observations. The last such state is forecast up to them.
    iterations
        The most steps of the minimiser. Each costs about three forecasts across the window.
    out, overwrite
        A store to write.
    """
    ranks.require_one("assimilate")
    if not 1 <= iterations <= 10_000:
        raise ClimopError(f"Give 1 to 10,000 iterations, not {iterations}.")
    if out is not None:
        StoreWriter.check_target(out, overwrite)
    table, emulator = read_observations(observations), load_model(model).frozen(device, "float32")
    spec, window = emulator.spec, Window(emulator, table, open_dataset(background))
    before = window.misfits().square().mean().sqrt().item()
    window.minimise(iterations)
    start = (window.state.fields + window.shift())[0]
    past = start[:0] if len(window.error.envelope) == 1 else start[:-1]
    maps = torch.cat([past, window.forecast()]).clamp(
        min=emulator.correctors.floor[: start.shape[1]]
    )
    times = window.state.time[0] + spec.time_step * np.arange(-len(past), window.steps + 1)
    if fault := Health(emulator).out_of_bounds(maps[-1:], times[-1]):
        raise ClimopError(f"The fitted state is not physical: {fault}. Check the errors' column.")
    values, grid = masked(emulator, maps), spec.domain.coords
    fields = {
        field.name: xr.DataArray(values[:, index], {"time": times, **grid}, attrs=field.attrs)
        for index, field in enumerate(spec.select("prognostic"))
    }
    static = zip(spec.names("static"), emulator.static.cpu().numpy(), strict=True)
    attrs = {
        "title": f"A state of the emulator {spec.name}, fitted to observations by 4D-Var",
        "simulated": "true",
        "model": spec.name,
        "caveats": "\n".join(spec.caveats),
        "observations_used": len(window.table),
        "observations_left_out": len(table) - len(window.table),
        "background_error": round(float(window.size), 4),
        "misfit_before": round(before, 4),
        "misfit_after": round(window.misfits().square().mean().sqrt().item(), 4),
    }
    result = assemble(fields | {name: xr.DataArray(maps, grid) for name, maps in static}, attrs)
    if out is None:
        return result
    with StoreWriter.create(out, result, overwrite=overwrite) as store:
        store.write(0, fields)
    return open_dataset(out)
