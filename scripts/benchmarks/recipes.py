"""Compare training recipes, and the architectures, at equal cost on one GCM record.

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
# What suits each network to a 24x48 grid.
NETWORKS: dict[str, dict[str, Any]] = {
    "sfno": {},
    "fno": {},
    "afno": {"model.patch": 1},
    "graph": {"model.nodes": 642},
    "deeponet": {"model.modes": 12, "model.depth": 2},
}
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
def architectures(data: Data, folder: Folder, minutes: float = 4) -> None:
    """Train each network with the default recipe, and map the poles' weather in their years."""
    record = climop.open_dataset(data)
    years = {"GCM (simulated)": record.isel(time=slice(-1460, None, 4))}
    print(HEADER)
    for arch, settings in NETWORKS.items():
        model = trained(record, folder / arch, settings, arch=arch, minutes=minutes)
        print(row(arch, model, record), flush=True)
        years[arch] = climop.open_dataset(model.with_suffix(".zarr"))
    spectra(years, folder / "spectra.png")
    poles(years, folder / "poles.png")


@app.command()
def seeds(data: Data, folder: Folder, count: int = 3, first: int = 0) -> None:
    """Train with the default recipe, unchanged, from several seeds."""
    record = climop.open_dataset(data)
    print(HEADER)
    for seed in range(first, first + count):
        print(
            row(f"seed {seed}", trained(record, folder / str(seed), {}, seed=seed), record),
            flush=True,
        )


def spectra(years: dict[str, xr.Dataset], path: Path) -> None:
    """Draw each year's spectrum of the 24-hour change of z500, over the GCM's."""
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    changes = {
        name: select_field(year, "z500").diff("time").to_dataset() for name, year in years.items()
    }
    powers = {
        name: climop.spectrum(change, "z500")["power"][1:] for name, change in changes.items()
    }
    reference = powers.pop("GCM (simulated)")
    for name, power in powers.items():
        axes.plot(power["degree"], power / reference, label=name)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set(xlabel="Degree", ylabel="Power over the simulated GCM's", yscale="log")
    axes.set_title("The 24-hour change of z500 in a free year")
    axes.legend()
    figure.savefig(path, dpi=100)


def poles(years: dict[str, xr.Dataset], path: Path) -> None:
    """Draw the RMS 24-hour change of z500 over both poles."""
    figure = Figure(figsize=(2.4 * len(years), 5.2), layout="constrained")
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
            axes.set(ylim=(0, 60), xticks=[], yticks=[], title=f"{name}\n{pole} of {30 * sign}°")
            axes.set_theta_zero_location("S" if sign > 0 else "N")
    figure.colorbar(shown, ax=figure.axes, label="RMS 24-hour change of z500 (m² s⁻²)", shrink=0.7)
    figure.savefig(path, dpi=80)


if __name__ == "__main__":
    app()
