"""Compare training recipes, and the FNO with the SFNO, at equal cost on one GCM record.

Each recipe takes the same one-step model further, with the same number of passes through the
network; a pass with gradients counts as three. Tuning is off, so the figures are each recipe's
own. The record's last tenth, which no model trains on, scores the forecasts.
"""

import time
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import climop
from climop.analysis.climate import climate
from climop.errors import HealthError
from climop.forecast.evaluate import evaluate
from climop.training import Recipe

COMMON = {"step.diurnal": False, "tuning.share": 0}
SILENT = {"step.residual_noise": False}
LENGTHS = [1, 2, 4, 8]
RECIPES: dict[str, dict[str, Any]] = {
    "one-step L2, no noise": {"stages": [{}], **SILENT},
    "one-step L2": {"stages": [{}]},
    "one-step L2, inputs not perturbed": {"stages": [{}], "perturbation": 0},
    "two-step L2": {"stages": [{"lengths": [2], "gradient_steps": 2}]},
    "L2 to 8 steps": {"stages": [{"lengths": LENGTHS}]},
    "AMSE to 8 steps, no noise": {"stages": [{"loss": "amse", "lengths": LENGTHS}], **SILENT},
    "CRPS to 8 steps": {"stages": [{"loss": "crps", "lengths": LENGTHS}]},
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
        climop.train(data, folder, settings=COMMON | settings, tracking="off", **options)
    return folder


def row(name: str, model: Path, data: Any, reference: Any) -> str:
    """Score a model at three days and over a year, as medians over its fields."""
    emulator = climop.load_model(model)
    fields = emulator.spec.names("prognostic")
    options = {"days": 3, "every": "3d", "starts": 10, "variables": fields, "regions": ["global"]}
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
        year = climate(run, reference=reference)
        cells += [(year["bias_rms"] / year["reference_amplitude"]).median()]
        cells += [year[key].median() for key in ("amplitude_ratio", "daily_change_ratio")]
        health = run.attrs["health"]
    except HealthError:
        cells, health = [*cells, np.nan, np.nan, np.nan], "blew up"
    numbers = [f"{float(cell):.2f}".replace("nan", "–") for cell in cells]
    return f"| {name} | {' | '.join(numbers)} | {health} |"


def main(
    data: Annotated[str, typer.Argument(help="A record from `climop simulate gcm`.")],
    folder: Annotated[Path, typer.Argument(help="Where the models and runs are kept.")],
    first: Annotated[int, typer.Option(help="Passes for the shared one-step model.")] = 9000,
    further: Annotated[int, typer.Option(help="Passes for each recipe after that.")] = 4500,
    only: Annotated[list[int] | None, typer.Option(help="Just these rows, from 0.")] = None,
) -> None:
    """Print the table of docs/training.md."""
    record = climop.open_dataset(data)
    one_step = {"stages": [{}]}
    shared = trained(record, folder / "shared", one_step, steps=steps_for(one_step, first))
    reference = climop.load_model(shared)
    print("| Recipe | RMSE | CRPS | Spread | Bias | Amplitude | 24 h change | Health |")
    for index, (name, settings) in enumerate(RECIPES.items()):
        if not only or index in only:
            began, settings = time.process_time(), settings | {"learning_rate": 0.005}
            steps = steps_for(settings, further)
            model = trained(record, folder / str(index), settings, steps=steps, start_from=shared)
            seconds = time.process_time() - began
            print(row(name, model, record, reference), f"({seconds:.0f} CPU s)", flush=True)


if __name__ == "__main__":
    typer.run(main)
