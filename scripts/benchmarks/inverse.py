"""The experiments of docs/inverse.md. All observations in them are simulated."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import typer
import xarray as xr
from scipy.special import eval_legendre

import climop
from climop.analysis.regions import area_mean
from climop.data import select_field
from climop.emulator.domain import Domain
from climop.simulate.planar.navier_stokes import NavierStokes, initial_vorticity, standard_forcing
from climop.simulate.planar.samples import axis
from climop.sphere import EARTH_RADIUS

app = typer.Typer(help=__doc__)
DAY = np.timedelta64(86400, "s")


def observe(
    truth: xr.Dataset,
    errors: dict[str, float],
    cells: np.ndarray,
    rng: np.random.Generator,
    noise: float,
) -> pd.DataFrame:
    """Sample every time of each field at the same grid points."""
    rows, columns = (xr.DataArray(i) for i in np.divmod(cells, truth.sizes["longitude"]))
    tables = []
    for name, error in errors.items():
        points = select_field(truth, name).load().isel(latitude=rows, longitude=columns)
        table = points.to_dataframe("value").reset_index().assign(variable=name, error=error)
        tables.append(table.assign(value=table["value"] + noise * rng.normal(0, error, len(table))))
    return pd.concat(tables)


def rmse(data: xr.Dataset, truth: xr.Dataset, names: list[str], when: np.datetime64) -> np.ndarray:
    pairs = ([select_field(d, name).sel(time=when) for d in (data, truth)] for name in names)
    return np.sqrt([area_mean((ours - theirs) ** 2).item() for ours, theirs in pairs])


@app.command()
def twin(seed: int = 0, stations: bool = False) -> None:
    """Two runs of starter part for four days. One is observed for a day, at 5% of its points.

    The points are new at each time, or with --stations always the same.
    """
    model, rng = climop.load_model("starter"), np.random.default_rng(seed)
    names, spun = model.spec.names("prognostic"), climop.rollout(model, days=20, seed=seed)
    truth = climop.rollout(model, spun, days=8, seed=seed + 1)
    start = spun["time"].values[-1] + 4 * DAY
    background = climop.rollout(model, spun, days=4, seed=seed + 2)
    errors = {field.name: 0.1 * field.anomaly for field in model.spec.select("prognostic")}
    window = truth.sel(time=slice(start, start + DAY))
    cells = [rng.choice(48 * 96, 230, replace=False) for _ in window["time"]]
    table = pd.concat(
        observe(window.isel(time=[index]), errors, cells[0 if stations else index], rng, 1)
        for index in range(len(cells))
    )
    began = time.perf_counter()
    fitted = climop.assimilate(table, model, background)
    print(f"{len(table)} observations in {time.perf_counter() - began:.0f} s")
    free, forecast = (
        climop.rollout(model, d, days=n, noise=False) for d, n in ((background, 4), (fitted, 3))
    )
    for label, ours, theirs, days in (
        ("start of the window", fitted, background, 0),
        ("end of the window", fitted, free, 1),
        ("3-day forecast", forecast, free, 4),
    ):
        ratio = np.divide(*(rmse(d, truth, names, start + days * DAY) for d in (ours, theirs)))
        worst = f"{ratio.max():.2f} ({names[ratio.argmax()]})"
        print(f"{label}: error over the background's, median {np.median(ratio):.2f}, worst {worst}")


@app.command()
def era5(data: str, dates: str = "2026-02-05,2026-02-09,2026-02-13") -> None:
    """ERA5's msl at 500 points, over 12 hours, corrects a two-day forecast of era5-surface."""
    truth, rng = climop.open_dataset(data), np.random.default_rng(0)
    for date in (np.datetime64(text, "s") for text in dates.split(",")):
        msl = select_field(truth, "msl").sel(time=date).load()
        area = np.cos(np.radians(msl["latitude"])).clip(0).broadcast_like(msl).values.ravel()
        cells = rng.choice(area.size, 500, replace=False, p=area / area.sum())
        table = observe(truth.sel(time=slice(date - DAY / 2, date)), {"msl": 100}, cells, rng, 0)
        old = truth.sel(time=slice(None, date - 2 * DAY))
        states = (
            climop.rollout("era5-surface", old, days=2, noise=False),
            climop.assimilate(table, "era5-surface", old),
        )
        area[cells] = 0
        for label, state in zip(("background", "analysis"), states, strict=True):
            error = Domain.of(msl).read(select_field(state, "msl").sel(time=date)) - msl.values
            print(f"{date} {label}: {np.average(error.ravel() ** 2, weights=area) ** 0.5:.0f} Pa")


@app.command()
def posterior(folder: Path, steps: int = 600, chains: int = 16, noise: float = 0.3) -> None:
    """Find Navier-Stokes' initial vorticity from 7x7 values ten time units later, at 32x32."""
    size, rng = 32, torch.Generator().manual_seed(0)
    solver, seen = NavierStokes(standard_forcing(size), 1e-3), np.arange(7) * size // 7

    def prior(white: torch.Tensor) -> torch.Tensor:
        return initial_vorticity(white, size)

    def solve(w: torch.Tensor) -> torch.Tensor:
        for _ in range(10):
            w = solver.advance(w)
        return w

    if not (folder / "model.json").exists():
        starts = prior(torch.randn(1000, size, size, generator=rng))
        pairs = {"start": starts, "end": torch.cat([solve(part) for part in starts.split(64)])}
        data = xr.Dataset(
            {name: (("sample", "y", "x"), w.numpy()) for name, w in pairs.items()},
            {name: axis(name, size, 1, True) for name in "yx"},
            {"simulated": "true"},
        )
        network = {"width": 16, "depth": 4, "modes": 6, "inner_points": 16, "norm": False}
        recipe = {"data": {"prognostic": "end"}, "model": network, "steps": 2000}
        climop.train(data, folder, recipe, tracking="off")
    operator, rng = climop.as_function(folder), rng.manual_seed(1)
    truth = prior(torch.randn(1, size, size, generator=rng))
    observed = solve(truth)[0, seen][:, seen] + noise * torch.randn(7, 7, generator=rng)
    results, seconds = [], []
    for seed, forward in enumerate((solve, lambda w: operator(w[:, None])[:, 0])):
        began = time.perf_counter()
        options = {"chains": chains, "steps": steps, "seed": seed}
        results.append(
            climop.sample_posterior(
                lambda w, f=forward: f(w)[:, seen][:, :, seen],
                observed,
                noise,
                (size, size),
                prior,
                **options,
            )
        )
        seconds.append(time.perf_counter() - began)
        print(
            f"{seconds[-1]:.1f} s, R-hat to {results[-1]['r_hat'].max().item():.3f}",
            results[-1].attrs,
        )
    exact, learned = results
    gap, chance = exact["mean"] - learned["mean"], np.hypot(*(r["standard_error"] for r in results))
    parts = {"the means differ by": gap, "chance explains": chance, "the mean is": exact["mean"]}
    parts |= {
        "the posterior's deviation is": exact["deviation"],
        "the mean misses the truth by": exact["mean"] - truth[0].numpy(),
    }
    for label, values in parts.items():
        print(f"{label} {np.sqrt((values**2).mean()).item():.4f} (RMS)")
    print(f"speed-up {seconds[0] / seconds[1]:.1f}")


def turning(profile: np.ndarray, days: float, decay: float, turn: float) -> tuple:
    """Return an exact solution with its diffusivity and wind: Legendre terms about a tilted axis.

    Over the period it turns east by `turn` radians, and degree l decays by exp(-decay l (l + 1)).
    """

    def exact(
        latitude: np.ndarray, longitude: np.ndarray, day: np.ndarray | float = 0
    ) -> np.ndarray:
        phi, lam = np.radians(latitude), np.radians(longitude) - turn * day / days
        along = 0.6 * np.sin(phi) + 0.8 * np.cos(phi) * np.cos(lam - 0.5)
        return sum(
            size * np.exp(-decay * n * (n + 1) * day / days) * eval_legendre(n, along)
            for n, size in enumerate(profile)
            if abs(size) > 1e-12
        )

    speed = turn * EARTH_RADIUS / (days * 86400)
    wind = (lambda latitude, _: speed * np.cos(np.radians(latitude)), lambda *_: 0)
    return exact, decay * EARTH_RADIUS**2 / (days * 86400), wind


def scattered(count: int, days: float, seed: int) -> tuple[np.ndarray, ...]:
    uniform = np.random.default_rng(seed).random((3, count))
    return np.degrees(np.arcsin(2 * uniform[0] - 1)), 360 * uniform[1], days * uniform[2]


def relative_error(heat: object, exact: object) -> float:
    places = scattered(20_000, 10, 99)
    return np.linalg.norm(heat(*places) - exact(*places)) / np.linalg.norm(exact(*places))


@app.command()
def pinn(seeds: int = 3) -> None:
    """A harmonic of degree 3 that turns and decays: forwards, and backwards with 5% noise."""
    exact, diffusivity, wind = turning(np.array([0, 0, 0, 1]), 10, 1 / 12, 1)
    began = time.perf_counter()
    error = relative_error(climop.solve_heat(exact, 10, diffusivity, wind), exact)
    print(f"relative L2 error {error:.2e}, in {time.perf_counter() - began:.0f} s", flush=True)
    for seed in range(seeds):
        values = exact(*(places := scattered(2000, 10, seed)))
        values += np.random.default_rng([seed, 1]).normal(0, 0.05 * values.std(), values.shape)
        found = climop.fit_diffusivity(*places, values, wind, seed=seed).diffusivity
        print(f"diffusivity off by {found / diffusivity - 1:+.2%}", flush=True)


@app.command()
def front(points: str = "250,500,1000", seeds: int = 3, iterations: int = 100) -> None:
    """A front 3° wide that turns by a radian, with even and with adaptive points."""
    nodes, weights = np.polynomial.legendre.leggauss(400)
    profile = [
        (n + 0.5) * weights @ (np.tanh(nodes / 0.025) * eval_legendre(n, nodes)) for n in range(240)
    ]
    exact, diffusivity, wind = turning(np.array(profile), 10, 1e-4, 1)

    def initial(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        return np.tanh(turning(np.array([0, 1]), 10, 0, 0)[0](latitude, longitude) / 0.025)

    for count in map(int, points.split(",")):
        for adaptive in (False, True):
            options = {"points": count, "adaptive": adaptive, "iterations": iterations, "width": 12}
            fits = (
                climop.solve_heat(initial, 10, diffusivity, wind, seed=s, **options)
                for s in range(seeds)
            )
            errors = [f"{relative_error(fit, exact):.4f}" for fit in fits]
            print(
                f"{count} points, {'adaptive' if adaptive else 'even'}: {', '.join(errors)}",
                flush=True,
            )


if __name__ == "__main__":
    app()
