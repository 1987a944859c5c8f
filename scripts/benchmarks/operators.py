"""Rerun the tables of docs/benchmarks.md. FOLDER keeps the data and the models, so it continues."""

from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
import xarray as xr
from matplotlib.figure import Figure

import climop

app = typer.Typer(help=__doc__)
CONFIGS = Path(__file__).parents[2] / "configs" / "benchmarks"
PROBLEMS = {
    "burgers": climop.simulate_burgers,
    "darcy": climop.simulate_darcy,
    "navier-stokes": climop.simulate_navier_stokes,
    "turbulent": partial(climop.simulate_navier_stokes, viscosity=1e-4, times=30, refine=1),
}
# Each recipe's published relative L2 error.
PUBLISHED = {
    "burgers-fno": 0.0149,
    "burgers-deeponet": 0.0215,
    "darcy-fno": 0.0108,
    "darcy-deeponet": 0.0298,
    "navier-stokes-fno": 0.0128,
    "navier-stokes-fno3d": 0.0086,
    "turbulent-fno": 0.1559,
}
# The samples and the points of the tests on a grid four times finer.
FINER = {"burgers-fno": (200, 1024), "navier-stokes-fno": (6, 256)}
TENTH_TIME = "2001-01-11"
PEER = {"model.arch": "torch-harmonics", "model.options": {"rows": 64, "width": 32, "depth": 3}}
SPHERICAL = {
    "SFNO": {},
    "FNO": {"model.arch": "fno", "model.modes": 20},
    "torch-harmonics": PEER,
    "torch-harmonics, half grid": {**PEER, "model.options.scale": 2},
}


def trained(data: xr.Dataset, folder: Path, recipe: str, settings: dict | None = None) -> Path:
    if not (folder / "model.json").exists():
        climop.train(data, folder, CONFIGS / f"{recipe}.yaml", settings=settings, tracking="off")
    return folder


def error(model: Path, test: xr.Dataset) -> str:
    stepping = climop.load_model(model).spec.names("prognostic")
    scores = climop.evaluate(model, test, TENTH_TIME if stepping else None).isel(model=0, field=0)
    return f"{scores['relative_l2'].item():.5f} ± {scores['standard_error'].item():.5f}"


@app.command()
def planar(folder: Path, recipes: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Burgers, Darcy and Navier-Stokes, with 1,000 samples to train on and 200 to test."""
    print("| Recipe | Relative L2 | Published | Minutes |")
    for recipe in recipes or PUBLISHED:
        name = recipe.rpartition("-")[0]
        simulate = PROBLEMS[name]
        test = simulate(folder / f"{name}-test.zarr", 200, seed=1)
        model = trained(simulate(folder / f"{name}-train.zarr", 1000), folder / recipe, recipe)
        minutes = climop.load_model(model).spec.provenance["minutes"]
        print(f"| {recipe} | {error(model, test)} | {PUBLISHED[recipe]} | {minutes} |", flush=True)
        if recipe in FINER:
            samples, points = FINER[recipe]
            fine = simulate(folder / f"{name}-fine.zarr", samples, points=points, seed=1)
            own = error(model, test.isel(sample=slice(samples)))
            print(f"  {samples} samples: {own}, and at {points} points {error(model, fine)}")


def shallow_water_data(folder: Path) -> tuple[xr.Dataset, xr.Dataset]:
    simulate = partial(climop.simulate_shallow_water, every="1h")
    return (
        simulate(folder / "shallow-water-train.zarr", days=1, members=96),
        simulate(folder / "shallow-water-test.zarr", days=0.5, members=16, seed=1),
    )


@app.command()
def shallow_water(folder: Path) -> None:
    """Our SFNO, our FNO and torch-harmonics' SFNO, each trained for the same time."""
    import peer_sfno  # noqa: F401

    train, test = shallow_water_data(folder)
    models = {
        name: trained(train, folder / f"shallow-water-{index}", "shallow-water", settings)
        for index, (name, settings) in enumerate(SPHERICAL.items())
    }
    scores = climop.evaluate(models, test, days=10 / 24)["anomaly_l2_by_step"].sel(step=[1, 10])
    print(scores.to_series().unstack(["step", "field"]).to_string(float_format="{:.5f}".format))
    truth = test.rename(member="sample")
    found = {
        name: climop.predict(model, test, steps=10).isel(time=-1) for name, model in models.items()
    }
    found["persistence"] = truth.isel(time=0, drop=True)
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for axes, (name, units) in zip(
        figure.subplots(1, 2), {"z": "m² s⁻²", "u": "m s⁻¹"}.items(), strict=True
    ):
        for label, forecast in found.items():
            squares = (forecast[name] - truth[name].isel(time=10, drop=True)) ** 2
            axes.semilogy(
                truth["latitude"], np.sqrt(squares.mean(("sample", "longitude"))), label=label
            )
        axes.set(
            xlabel="Latitude", ylabel=f"RMS error of {name} ({units})", xticks=range(-90, 91, 30)
        )
    figure.suptitle("Simulated shallow water after 10 hours")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.savefig(folder / "shallow-water.png", dpi=100)


@app.command()
def residual(folder: Path, steps: int = 1000, seed: int = 0) -> None:
    """A tenth of the samples, with and without the equation's residual, for as many updates."""
    flows = [
        PROBLEMS["navier-stokes"](folder / f"navier-stokes-{part}.zarr", count, seed=own)
        for part, count, own in (("train", 1000, 0), ("test", 200, 1))
    ]
    for equation, recipe, (train, test), samples, options in (
        ("navier-stokes", "navier-stokes-fno", flows, 100, {"start": TENTH_TIME}),
        ("shallow-water", "shallow-water", shallow_water_data(folder), 9, {"days": 10 / 24}),
    ):
        for physics in ({}, {"physics.equation": equation}):
            settings = {"steps": steps, "seed": seed, "data.samples": samples, **physics}
            model = trained(
                train, folder / f"tenth-{equation}-{len(physics)}-{steps}-{seed}", recipe, settings
            )
            errors = climop.evaluate(model, test, **options)["relative_l2"][0].to_series()
            print(equation, "with" if physics else "without", errors.round(5).to_dict(), flush=True)


if __name__ == "__main__":
    app()
