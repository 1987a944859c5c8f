"""Run an experiment into a store, a stretch at a time, so that it can be resumed."""

import io
import logging
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from climop.data.store import Store, StoreWriter, is_store
from climop.data.store.chunks import replace_file
from climop.data.times import Time, format_time, parse_time
from climop.data.variables import PERIOD
from climop.errors import ClimopError
from climop.progress import progress_bar
from climop.simulate.gcm.experiment import Experiment, Ocean
from climop.sphere import Grid

if TYPE_CHECKING:
    from climop.simulate.gcm.speedy import Speedy, State

GRID = Grid("gauss", 48, 96)
FIELDS = (
    *(f"{name}{level}" for name in "ztuv" for level in (850, 500, 250, 50)),
    *("z1000", "q850", "vo850", "sp", "msl", "tp", "t2m", "sst", "siconc"),
)
STRETCH = 64  # times between restart points: 16 days
_RESTART = ".restart.npz"
_SETTINGS = ("years", "start", "seed", "sst_offset", "spin_up_days")
_FIELD_ATTRS: dict[str, dict[str, Any]] = {
    "tp": {PERIOD: 6 * 3600},
    "t2m": {"comment": "SPEEDY's air temperature at sigma 0.99, in the last hour before the time."},
    "sst": {"comment": "Prescribed. Under ice it is the freezing point plus the SST departure."},
    "siconc": {"comment": "Prescribed, and the same every year."},
}

log = logging.getLogger(__name__)


def simulate_gcm(
    out: str | Path,
    years: float,
    *,
    seed: int = 0,
    sst_offset: float | None = None,
    start: Time = "2001-01-01",
    spin_up_days: int = 180,
    overwrite: bool = False,
) -> xr.Dataset:
    """Run SPEEDY (T31, eight levels) and write it six-hourly on the 48×96 Gauss grid.

    Repeating an interrupted call continues it, and gives the numbers of an unbroken run.

    Parameters
    ----------
    out
        The store to write.
    years
        The length of the record; a fraction will do.
    seed
        Seeds the initial state and the SST.
    sst_offset
        Use the SST climatology plus this many kelvin. By default the SST has smooth anomalies,
        and a uniform offset between -2 and 2 K that changes from year to year.
    start
        The first time written. It sets the season; the climate is the same in any year.
    spin_up_days
        Days run before `start` and discarded.
    overwrite
        Start again, replacing any store at `out`.

    Returns
    -------
    xarray.Dataset
        The record, opened lazily.
    """
    offset = None if sst_offset is None else float(sst_offset)
    experiment = Experiment(float(years), parse_time(start), seed, offset, spin_up_days)
    out, attrs = Path(out), _describe(experiment)
    with ExitStack() as stack:
        if is_store(out) and not overwrite:
            _check_settings(Store(out), attrs)
            if Store(out).complete.all():
                log.info("%s is already complete.", out)
                return Store(out).dataset()
            store = stack.enter_context(StoreWriter.open(out))
            model = _load_model()
        else:
            StoreWriter.check_target(out, overwrite)
            model = _load_model()
            store = stack.enter_context(
                StoreWriter.create(
                    out,
                    FIELDS,
                    experiment.times,
                    GRID.latitude,
                    GRID.longitude,
                    static=model.static,
                    attrs=attrs | {"jcm_version": version("jcm")},
                    field_attrs=_FIELD_ATTRS,
                    overwrite=overwrite,
                )
            )
        _integrate(model, experiment, store)
    return Store(out).dataset()


def _load_model() -> "Speedy":
    try:
        from climop.simulate.gcm.speedy import Speedy
    except ImportError as error:
        raise ClimopError(
            f"The GCM needs jcm, which is optional ({error})."
            ' In climop\'s folder, run: pip install ".[gcm]"'
        ) from error
    return Speedy()


def _describe(experiment: Experiment) -> dict[str, Any]:
    return {
        "title": "Simulated weather from the SPEEDY GCM; not observations",
        "source": "climop simulate gcm: SPEEDY physics at T31 L8, through jcm",
        "simulated": "true",
        "comment": "A simplified model with no diurnal cycle. Dates give the season and no more.",
        "gcm_years": experiment.years,
        "gcm_start": format_time(experiment.start),
        "gcm_seed": experiment.seed,
        "gcm_sst_offset": "varied" if experiment.sst_offset is None else experiment.sst_offset,
        "gcm_spin_up_days": experiment.spin_up_days,
    }


def _check_settings(store: Store, attrs: dict[str, Any]) -> None:
    """Refuse to continue a store that other settings began."""
    cure = "Give --overwrite to replace it, or a new path."
    if any(f"gcm_{name}" not in store.attrs for name in _SETTINGS):
        raise ClimopError(f"{store.path} exists and is not a GCM run. {cure}")
    changes = [
        f"--{name.replace('_', '-')} {old} (now {new})"
        for name in _SETTINGS
        if (old := store.attrs[f"gcm_{name}"]) != (new := attrs[f"gcm_{name}"])
    ]
    if changes:
        raise ClimopError(f"{store.path} was made with {', '.join(changes)}. {cure}")


def _integrate(model: "Speedy", experiment: Experiment, store: StoreWriter) -> None:
    ocean, times = Ocean(experiment, GRID.latitude, GRID.longitude), experiment.times
    done, state = _load_restart(store)
    if done:
        log.info("Continuing from %s.", format_time(times[done]))
    else:
        state = _spin_up(model, experiment, ocean)
    with progress_bar("Simulating", len(times), done) as advance:
        for first in range(done, len(times), STRETCH):
            stretch = times[first : first + STRETCH]
            state, fields = model.run(state, stretch, ocean.departure(stretch))
            store.write(first, fields)
            # Saved second: a kill in between repeats a stretch, and cannot skip one.
            _save_restart(store, first + len(stretch), state)
            advance(len(stretch), format_time(stretch[-1]))
    (store.path / _RESTART).unlink()


def _spin_up(model: "Speedy", experiment: Experiment, ocean: Ocean) -> "State":
    log.info("Compiling the model and spinning it up for %d days.", experiment.spin_up_days)
    state, times = model.initial_state(experiment.seed), experiment.spin_up_times
    with progress_bar("Spinning up", len(times)) as advance:
        for first in range(0, len(times), STRETCH):
            stretch = times[first : first + STRETCH]
            state, _ = model.run(state, stretch, ocean.departure(stretch))
            advance(len(stretch))
    return state


def _save_restart(store: Store, done: int, state: "State") -> None:
    content = io.BytesIO()
    np.savez(content, done=done, **state)
    replace_file(store.path / _RESTART, content.getvalue())


def _load_restart(store: Store) -> tuple[int, "State"]:
    """Return how many times are done and the state after them, or 0 if that is lost."""
    path = store.path / _RESTART
    if not path.exists():
        return 0, {}
    with np.load(path, allow_pickle=False) as saved:
        state = dict(saved)
    done = int(state.pop("done"))
    return (done, state) if store.complete[:done].all() else (0, {})
