"""One training run, from a recipe and data to a model folder."""

import logging
import time
import uuid
from collections.abc import Mapping
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xarray as xr

from climop import ranks
from climop.data import open_dataset
from climop.data.files import Sources
from climop.data.store.guards import LOCK, locked
from climop.data.times import format_time
from climop.devices import choose_device
from climop.emulator import Emulator, load_model, save_model
from climop.emulator.saving import SPEC_FILE, digest, model_hash
from climop.errors import ClimopError
from climop.settings import merge, read_yaml
from climop.sphere.insolation import YEAR_DAYS
from climop.tensor_files import unpack
from climop.training import tuning
from climop.training.calibration import calibrate
from climop.training.config import CLIMATE, IDEALISED, Recipe
from climop.training.loop import Trainer, budget_seconds
from climop.training.objective import Objective
from climop.training.record import Record
from climop.training.statistics import new_emulator
from climop.training.tracking import Tracker
from climop.training.warm_start import warm_start

log = logging.getLogger(__name__)

CHECKPOINT_FILE = "checkpoint.safetensors"
# A training step costs about as much as this many steps without gradients.
_STEP_COST = 3
# The default rate would undo what a starting model has learned.
_FINE_TUNING_RATE = 0.002
_SIMULATED = "This model learned from simulated data, not from observations."


def _recipe(
    config: str | Path | Mapping[str, Any] | None,
    changes: Mapping[str, Any],
    source: Emulator | None,
    data: xr.Dataset,
) -> Recipe:
    """Lay the recipe over the defaults for this data, and the architecture of a starting model."""
    # Whether there is a day and a night depends on the data, as does the inputs' range.
    kept, own = {"model", "step"}, {"step": {"diurnal", "clip"}}
    base = source.spec.model_dump(include=kept, exclude=own) if source else {}
    base |= {"learning_rate": _FINE_TUNING_RATE} if source else {}
    from_file = isinstance(config, str | Path)
    given = merge(base, read_yaml(config) if isinstance(config, str | Path) else config or {})
    if {"minutes", "steps"} & set(changes):
        given |= {"minutes": None, "steps": None}
    given, planar = merge(given, changes), "latitude" not in data.dims
    climate = given["step"].get("climate") if isinstance(given.get("step"), Mapping) else None
    if not (climate if climate is not None else not planar and "sample" not in data.dims):
        given = merge(IDEALISED | {"model": {"arch": "fno" if planar else "sfno"}}, given)
    else:
        given = merge(CLIMATE, given)
    return Recipe.check(given, str(config) if from_file else "the recipe")


def _identity(recipe: Recipe) -> dict[str, Any]:
    """Return the settings that decide the result."""
    return recipe.model_dump(mode="json", exclude={"accumulate", "checkpointing"})


def _check_target(out: Path) -> None:
    ours = (out / SPEC_FILE).exists() or (out / CHECKPOINT_FILE).exists() or (out / LOCK).exists()
    if out.exists() and not (ours or (out.is_dir() and not any(out.iterdir()))):
        raise ClimopError(f"{out} exists and is not a model folder. Choose another --out.")


def _check_fit(record: Record, recipe: Recipe) -> None:
    """Refuse a recipe that the data or the number of ranks cannot serve."""
    if recipe.batch < ranks.count():
        raise ClimopError(f"Each rank needs a sample. Give --set batch={ranks.count()}, or more.")
    if record.pairs and (recipe.step.history > 1 or any(s.lengths != (1,) for s in recipe.stages)):
        raise ClimopError("Pairs have no times: step.history and the stages' lengths must be 1.")
    if wanted := recipe.data.symmetries:
        domain, alike = (
            record.domain,
            len({*zip(record.domain.space, record.domain.periodic, strict=True)}) == 1,
        )
        if "x" not in domain.dims or "static" in record.roles.values():
            raise ClimopError("data.symmetries needs planar data without static fields.")
        if "transpose" in wanted and not (alike and len(domain.dims) == 2):
            raise ClimopError("The symmetry 'transpose' needs two axes that are alike.")
    needed = recipe.step.history + max(max(stage.lengths) for stage in recipe.stages)
    if not record.starts(needed).size:
        raise ClimopError(
            f"The recipe needs {needed} times in a row, and the {record.split} training times "
            "have no such stretch. Give more data, or shorten the stages' lengths."
        )


def _provenance(record: Record, source: Emulator | None) -> dict[str, Any]:
    periods = {"trained": record.times[: record.split], "validated": record.times[record.split :]}
    if record.cases > 1:
        periods = {} if record.pairs else {"trained": record.times}
    described = map(record.attrs.get, ("title", "source", "institution", "attribution"))
    return {
        "climop": version("climop"),
        "data": str(next(iter(filter(None, described)), "not stated")),
        "simulated": record.simulated,
        **{k: [format_time(t[0]), format_time(t[-1])] for k, t in periods.items() if len(t)},
        **(
            {"samples": record.cases * record.split // len(record.times)}
            if record.cases > 1
            else {}
        ),
        **({"started_from": source.spec.name} if source else {}),
    }


def _finish(trainer: Trainer) -> dict[str, Any]:
    """Choose and tune the weights, and return what that took."""
    objective, recipe, position = trainer.objective, trainer.recipe, trainer.position
    model, began = objective.model.requires_grad_(False), time.monotonic()
    tuning.choose(objective, [*trainer.kept, trainer.average], fit_noise=not position.noise_fitted)
    share, years = recipe.tuning.share, recipe.tuning.years
    if recipe.steps:
        steps = _STEP_COST * recipe.steps * recipe.batch * share / (1 - share)
        years = min(years, steps * model.spec.step_seconds / 86400 / YEAR_DAYS)
    seconds = budget_seconds(recipe) - position.seconds - ranks.highest(time.monotonic() - began)[0]
    years = tuning.tune(objective, seconds, years if share else 0)
    if years:
        calibrate(objective)
    loss = objective.validate()
    return {
        "steps": position.step,
        "minutes": round((position.seconds + time.monotonic() - began) / 60, 2),
        "tuning_years": round(years, 1),
        "validation_loss": loss and round(loss, 4),
    }


def train(
    data: Sources,
    out: str | Path,
    config: str | Path | Mapping[str, Any] | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    arch: str | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    start_from: str | Path | Emulator | None = None,
    tracking: str | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> Emulator:
    """Train an emulator on a record, trajectories or pairs, and save it in the folder `out`.

    The same call continues an interrupted run, exactly so under a budget in steps. Under
    ``torchrun`` the ranks share each batch, and any number of them can continue a run.

    Parameters
    ----------
    config, settings
        A recipe, as a YAML file or a mapping, and changes to it such as ``{"model.width": 128}``.
    arch, minutes, steps, seed
        Shorthands for those settings.
    start_from
        A model whose architecture and weights to start from, on any grid and with any fields.
    tracking
        An MLflow address, or ``off``. By default ``MLFLOW_TRACKING_URI``, or ``mlflow.db``
        beside `out`.
    overwrite
        Replace another model in `out`, once the new one is finished.
    """
    out, place = Path(out), choose_device(device)
    source = None if start_from is None else load_model(start_from)
    shorthands = {"model.arch": arch, "minutes": minutes, "steps": steps, "seed": seed}
    changes = {**(settings or {}), **{k: v for k, v in shorthands.items() if v is not None}}
    _check_target(out)
    if (out / SPEC_FILE).exists() and not overwrite:
        raise ClimopError(f"{out} holds a model. Give --overwrite to replace it, or a new --out.")
    recipe = _recipe(config, changes, source, opened := open_dataset(data))
    record = Record(opened, recipe.data)
    _check_fit(record, recipe)
    model = new_emulator(record, recipe, recipe.name or out.resolve().name)
    if source:
        warm_start(model, source)
    model.to(place).set_precision(recipe.precision)
    sample = digest(record.read(record.starts(2)[[0, -1]]))
    identity: dict[str, Any] = {
        "recipe": _identity(recipe),
        "data": [list(record.fields), str(record.times[0]), len(record.times), sample],
        "--from": source and model_hash(source),
    }
    objective, checkpoint = Objective(model, record, recipe), out / CHECKPOINT_FILE
    with locked(out, out) if ranks.leading() else nullcontext():
        trainer = Trainer(objective, checkpoint, {"identity": identity, "key": uuid.uuid4().hex})
        if checkpoint.exists():
            _resume(trainer, overwrite)
        ranks.agree_on(trainer.position.step, out)
        tracker = Tracker(
            tracking if ranks.leading() else "off",
            out.resolve().parent,
            model.spec.name,
            trainer.notes["key"],
            identity["recipe"],
        )
        try:
            trainer.run(tracker)
            provenance = _provenance(record, source) | _finish(trainer)
            caveats = recipe.caveats or (_SIMULATED,) * provenance["simulated"]
            provenance["recipe"] = identity["recipe"]
            model.spec = model.spec.replace(provenance=provenance, caveats=caveats)
            if ranks.leading():
                save_model(model, out)
                checkpoint.unlink()
        finally:
            tracker.close(trainer.position.curves, finished=not checkpoint.exists())
    ranks.wait()
    return load_model(out)


def _resume(trainer: Trainer, overwrite: bool) -> None:
    groups, notes = unpack(trainer.checkpoint, trainer.model.device)
    earlier = notes["identity"] | {"recipe": _identity(Recipe.check(notes["identity"]["recipe"]))}
    changed = [key for key, value in trainer.notes["identity"].items() if earlier.get(key) != value]
    if not changed:
        trainer.resume(groups, notes)
        log.info("Continuing from step %d.", trainer.position.step)
    elif not overwrite:
        raise ClimopError(
            f"{trainer.checkpoint.parent} holds unfinished training with another {changed[0]}. "
            "Repeat its command, or give --overwrite to start again."
        )
