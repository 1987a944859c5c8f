"""Compare training recipes, and the FNO with the SFNO, at equal cost on one GCM record.

Cost is counted in passes through the network; one with gradients counts as three. The record's
last tenth, which no model trains on, scores the forecasts.
"""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
import xarray as xr
from matplotlib.figure import Figure

import climop
from climop.analysis.climate import climate
from climop.data import select_field
from climop.errors import HealthError
from climop.forecast.evaluate import evaluate
from climop.training import Recipe

app = typer.Typer(help=__doc__)
Data = Annotated[str, typer.Argument(help="A record from `climop simulate gcm`.")]
Folder = Annotated[Path, typer.Argument(help="Where the models and runs are kept.")]

HEADER = "| Recipe | RMSE | CRPS | Spread | Bias | Amplitude | 24 h change | Health |"
UNTUNED = {"tuning.share": 0}
SILENT = {"step.residual_noise": False}
LENGTHS = [1, 2, 4, 8]
RECIPES: dict[str, dict[str, Any]] = {
    "one-step L2": {"stages": [{}]},
    "L2 to 8 steps": {"stages": [{"lengths": LENGTHS}]},
    "AMSE to 8 steps, no noise": {"stages": [{"loss": "amse", "lengths": LENGTHS}], **SILENT},
    "CRPS to 8 steps": {"stages": [{"loss": "crps", "lengths": LENGTHS}]},
    "CRPS to 8 steps, inputs not perturbed": {
        "stages": [{"loss": "crps", "lengths": LENGTHS}],
        "perturbation": 0,
    },
    "CRPS to 8 steps, noise as input": {
        "stages": [{"loss": "crps", "lengths": LENGTHS}],
        "step.noise_channels": 8,
        **SILENT,
    },
    "PDE-Refiner": {"stages": [{}], "step.refinements": 3, **SILENT},
}


def steps_for(settings: dict[str, Any], passes: int) -> int:
    """Return the updates that this many passes through the network pay for."""
    recipe = Recipe.check({"stages": settings["stages"]})
    (stage,) = recipe.stages
    per_start = np.mean(stage.lengths) + 2 * stage.gradient_steps
    return int(passes / (recipe.batch * per_start * (stage.members if stage.loss == "crps" else 1)))


def trained(data: Any, folder: Path, settings: dict[str, Any], **options: Any) -> Path:
    if not (folder / "model.json").exists():
        climop.train(data, folder, settings=settings, tracking="off", **options)
    return folder


def row(name: str, model: Path, data: Any) -> str:
    """Score a model at three days and over a year, as medians over its fields."""
    emulator = climop.load_model(model)
    fields = emulator.spec.names("prognostic")
    options = {"days": 3, "every": "3d", "starts": 8, "variables": fields, "regions": ["global"]}
    alone = evaluate({"model": emulator}, data, **options).squeeze()
    cells = [(alone["rmse"].sel(model="model") / alone["rmse"].sel(model="persistence")).median()]
    if emulator.stochastic:
        ensemble = evaluate({"model": emulator}, data, members=4, **options).squeeze()
        cells += [
            (ensemble["crps"] / ensemble["crps"].sel(model="persistence"))
            .sel(model="model")
            .median()
        ]
        cells += [ensemble["spread_error_ratio"].sel(model="model").median()]
    else:
        cells += [np.nan, np.nan]
    try:
        run = climop.rollout(
            emulator, data, days=370, every="1d", variables=fields, out=model.with_suffix(".zarr")
        )
        year = climate(run, reference=emulator)
        cells += [(year["bias_rms"] / year["reference_amplitude"]).median()]
        cells += [year[key].median() for key in ("amplitude_ratio", "daily_change_ratio")]
        health = run.attrs["health"]
    except HealthError:
        cells, health = [*cells, np.nan, np.nan, np.nan], "blew up"
    numbers = [f"{float(cell):.2f}".replace("nan", "–") for cell in cells]
    return f"| {name} | {' | '.join(numbers)} | {health} |"


@app.command()
def methods(data: Data, folder: Folder, first: int = 6000, further: int = 3000) -> None:
    """Take a one-step model of `first` passes on by `further` passes, with each recipe."""
    record, one_step = climop.open_dataset(data), {"stages": [{}], **UNTUNED}
    shared = trained(record, folder / "shared", one_step, steps=steps_for(one_step, first))
    print(HEADER)
    for index, (name, settings) in enumerate(RECIPES.items()):
        settings = settings | UNTUNED | {"learning_rate": 0.004}
        steps = steps_for(settings, further)
        model = trained(record, folder / str(index), settings, steps=steps, start_from=shared)
        print(row(name, model, record), flush=True)


@app.command()
def architectures(data: Data, folder: Folder, minutes: float = 2, seeds: int = 3) -> None:
    """Train both networks with the default recipe, and map the poles' weather in their years."""
    record = climop.open_dataset(data)
    print(HEADER)
    for arch, seed in [("sfno", 0), ("fno", 0), *(("sfno", seed) for seed in range(1, seeds))]:
        model = trained(record, folder / f"{arch}{seed}", {}, arch=arch, seed=seed, minutes=minutes)
        print(row(f"{arch.upper()}, seed {seed}", model, record), flush=True)
    years = {"GCM (simulated)": record.isel(time=slice(-1460, None, 4))}
    years |= {
        arch.upper(): climop.open_dataset(folder / f"{arch}0.zarr") for arch in ("sfno", "fno")
    }
    poles(years, folder / "poles.png")


def poles(years: dict[str, xr.Dataset], path: Path) -> None:
    """Draw the RMS 24-hour change of z500 over both poles."""
    figure = Figure(figsize=(9, 6), layout="constrained")
    for column, (name, year) in enumerate(years.items()):
        change = np.sqrt((select_field(year, "z500").diff("time") ** 2).mean("time"))
        change = change.pad(longitude=(0, 1), mode="wrap")
        for line, (pole, sign) in enumerate({"north": 1, "south": -1}.items()):
            axes = figure.add_subplot(2, len(years), line * len(years) + column + 1, polar=True)
            angle = sign * np.linspace(0, 2 * np.pi, change.sizes["longitude"])
            levels = np.arange(0, 1001, 100)
            shown = axes.contourf(
                angle, 90 - sign * change["latitude"], change, levels, extend="max"
            )
            axes.set(ylim=(0, 60), xticks=[], yticks=[], title=f"{name}, {pole} of {30 * sign}°")
            axes.set_theta_zero_location("S" if sign > 0 else "N")
    figure.colorbar(shown, ax=figure.axes, label="RMS 24-hour change of z500 (m² s⁻²)", shrink=0.7)
    figure.savefig(path, dpi=80)


if __name__ == "__main__":
    app()
