"""Roll an emulator out from an initial state."""

import json
import logging
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from climop.data import field_names, open_dataset
from climop.data.fields import match_fields
from climop.data.files import Sources
from climop.data.times import Duration, Time, format_duration, format_time, parse_time
from climop.emulator import Emulator, Forcing, State, initial_state, load_model
from climop.emulator.initial import record_times
from climop.emulator.resolution import on_grid
from climop.emulator.saving import digest, model_hash
from climop.errors import ClimopError
from climop.forecast.health import Health
from climop.forecast.output import Output
from climop.forecast.run import Run
from climop.forecast.stepping import check_members, member_keys
from climop.forecast.writing import gather, stream

log = logging.getLogger(__name__)

DEFAULT_STATE = Path(__file__).parents[1] / "assets" / "era5_19590102.nc"
MAX_STEPS = 10_000_000
# A model that knows one season is still right about the season for about this long.
_SEASON_DAYS = 30


def count_steps(model: Emulator, days: float, most: int = MAX_STEPS) -> int:
    """Return the whole steps in this many days, and refuse none or too many."""
    steps = days * 86400 / model.spec.step_seconds
    if not 1 <= steps + 1e-6 <= most + 1e-3:
        step = format_duration(model.spec.time_step)
        raise ClimopError(f"A run takes 1 to {most:,} steps of {step}; {days:g} days is not.")
    return int(steps + 1e-6)


def starting_state(
    model: Emulator, data: xr.Dataset, start: Time | None, members: int | None
) -> State:
    """Return the members' state at `start`, refusing one that is not physical."""
    starts = record_times(data)[-1:] if start is None else np.array([parse_time(start)])
    state = initial_state(model, data, starts)
    if "member" not in data.dims:
        state = state.repeat(members or 1)
    elif members not in (None, len(state.time)):
        raise ClimopError(f"The initial data has {len(state.time)} members, not {members}.")
    if fault := Health(model).out_of_bounds(state.fields[:, -1], starts[0]):
        raise ClimopError(f"The initial state is not one that this model can take: {fault}.")
    return state


def rollout(
    model: str | Path | Emulator = "starter",
    init: Sources | None = None,
    start: Time | None = None,
    days: float = 10,
    *,
    members: int | None = None,
    seed: int = 0,
    noise: bool = True,
    every: Duration | None = None,
    mean: str | None = None,
    variables: Sequence[str] | None = None,
    forcing: Sources | None = None,
    sst_offset: float = 0.0,
    constants: Mapping[str, float] | None = None,
    perpetual: Time | None = None,
    extrapolate: bool = False,
    grid: str | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    device: str = "auto",
    precision: str = "auto",
) -> xr.Dataset:
    """Run a model forward, and return the run in the dataset shape.

    Parameters
    ----------
    model
        A bundled name, a folder, or a loaded model.
    init, start
        The data to start from, on any grid, and its time; by default its last. With no data the
        run starts from the bundled ERA5 state of 1959-01-02. The first output follows `start`.
    days
        The length of the run.
    members, seed, noise
        An ensemble's size. A member's noise depends on the seed, its number and the start
        alone. Without noise the run is the best single forecast, which fades with time.
    every, mean, variables
        What to keep: snapshots at an interval such as ``1d``, or ``daily``, ``monthly`` or
        ``yearly`` means, and of which fields. By default every field at every step.
    forcing
        ``climatology`` (the default), ``persist`` for the initial anomaly on top of it, or data.
    sst_offset, constants, perpetual
        A uniform warming in K, fixed forcing such as ``{"co2": 420}``, and a date to hold.
    extrapolate
        Accept forcing outside the range that the model trained on.
    grid
        Run on this global grid instead of the model's own.
    out, overwrite
        A store to stream to. The same call continues an interrupted run, and more `days` extend
        a finished one; anything else there is replaced only with `overwrite`.
    device, precision
        ``auto`` takes CUDA if present, and bf16 where it is native; or ``float32`` or ``bf16``.

    Returns
    -------
    xarray.Dataset
        Its attribute ``health`` is ``passed`` or ``failed``, with causes in ``health_alarms``.

    Raises
    ------
    HealthError
        If the state leaves physical bounds. The times before that stay in `out`.
    """
    source = load_model(model)
    emulator = (on_grid(source, grid) if grid else source).frozen(device, precision)
    spec, steps = emulator.spec, count_steps(emulator, days)
    domain = spec.earth
    try:
        data = open_dataset(DEFAULT_STATE if init is None else init)
        state = starting_state(emulator, data, start, members)
    except ClimopError as error:
        hint = " That is the bundled state: give your own with --init." * (init is None)
        raise ClimopError(f"{error}{hint}") from None
    first, ensemble = state.time[0], members is not None or "member" in data.dims
    if "member" not in data.dims:
        check_members(emulator, members, noise)

    held = None if perpetual is None else parse_time(perpetual)
    mode = forcing.lower() if isinstance(forcing, str) else "data" if forcing is not None else ""
    mode = mode or "climatology"
    record = (
        None if mode in ("climatology", "persist") or forcing is None else open_dataset(forcing)
    )
    if mode == "persist":
        match_fields(spec.names("forcing"), field_names(data))
    driver = Forcing(emulator, record, sst_offset, constants, held)
    driver.persist(data, np.array([first]), series_only=mode != "persist")
    driver.check(first + spec.time_step, first + spec.time_step * steps, extrapolate)

    names = [variables] if isinstance(variables, str) else list(variables or ())
    output = Output(spec, first, steps, names, every, mean)
    keys = member_keys(seed, state.time[:1], range(len(state.time))) if noise else None
    run = Run(emulator, state, driver, keys, output)
    settings = {
        "model": model_hash(source),
        "grid": str(domain),
        "start": format_time(first),
        "initial state": digest(state.fields[: data.sizes.get("member", 1)]),
        "number of members": len(state.time) if ensemble else None,
        "seed": seed if noise else None,
        "output": [output.names, output.mean or int(output.schedule.last[0])],
        "forcing": digest(driver.anomaly(state.time[:1] + spec.time_step).round(decimals=2) + 0),
        "kind of forcing": [
            mode if record is None else "data",
            sst_offset + 0.0,
            held and format_time(held),
        ],
        "precision": str(emulator.precision),
    }
    attrs = _attributes(emulator, settings, held, days)
    if out is None:
        result = gather(run, steps, ensemble, attrs)
    else:
        if record is not None:
            last = first + spec.time_step * steps
            attrs |= {
                "forcing_until": format_time(last),
                "forcing_sha256": driver.digest(first, last),
            }
        stream(run, steps, ensemble, attrs, Path(out), overwrite)
        result = open_dataset(out)
    if run.health.alarms:
        log.warning("The run failed its health checks. %s.", result.attrs["health_alarms"])
    return result


def _attributes(
    model: Emulator, settings: dict[str, Any], held: np.datetime64 | None, days: float
) -> dict[str, Any]:
    spec = model.spec
    date = spec.perpetual_date if held is None else format_time(held)
    caveats = list(spec.caveats)
    if date:
        caveats.append(f"Perpetual-season run: every day has the sun and climate of {date[:10]}.")
        if days > _SEASON_DAYS:
            log.info(caveats[-1])
    return {
        "Conventions": "CF-1.10",
        "title": f"Simulated weather from the emulator {spec.name}; not observations",
        "source": f"climop {version('climop')}",
        "simulated": "true",
        "model": spec.name,
        "model_sha256": settings["model"],
        "start": settings["start"],
        "season": f"perpetual-season ({date[:10]})" if date else spec.season,
        "caveats": "\n".join(caveats),
        "settings": json.dumps(settings),
    }
