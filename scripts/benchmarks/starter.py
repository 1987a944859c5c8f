"""Measure `starter` against GCM years that it never saw: the figures of its model card.

FOLDER holds test.zarr and warm.zarr, made as docs/models.md says. Runs are kept there too.
"""

from pathlib import Path

import numpy as np
import torch
import typer
import xarray as xr

import climop
from climop.analysis.regions import area_mean
from climop.data import select_field
from climop.emulator import initial_state
from climop.forecast.health import Health
from climop.forecast.rollouts import DEFAULT_STATE
from climop.sphere.harmonics import harmonics

app = typer.Typer(help=__doc__)
DECADE_DAYS, WARMING = 3652, 1.5


def tell(name: str, values: xr.DataArray) -> None:
    ends = (values[values.argmin("field")], values[values.argmax("field")])
    span = " to ".join(f"{end.item():.2f} ({end['field'].item()})" for end in ends)
    print(f"{name}: median {values.median().item():.2f}, {span}")


def long_run(folder: Path, model: str, days: int) -> xr.Dataset:
    """Return the default run from the ERA5 state, less two months of spin-up."""
    run = climop.rollout(model, days=days + 60, every="1d", out=folder / "long.zarr")
    print("health:", run.attrs["health"], run.attrs["health_alarms"])
    return run.isel(time=slice(60, None))


def compare(run: xr.Dataset, reference: xr.Dataset) -> xr.Dataset:
    result = climop.climate(run, reference=reference)
    for name in ("bias_over_noise", "amplitude_ratio", "daily_change_ratio"):
        tell(name, result[name])
    ratio = result["anomaly_power_ratio"].sel(degree=slice(1, 24))
    print("median power ratio at degrees 1 to 24:", ratio.median("field").values.round(2))
    print(f"fields and degrees within 25%: {(abs(ratio - 1) <= 0.25).mean():.0%}")
    return result


@app.command()
def climate(folder: Path, model: str = "starter") -> None:
    """Ten years against the GCM's ten."""
    fields = climop.load_model(model).spec.outputs
    if not (folder / "daily.zarr").exists():
        climop.ingest(folder / "test.zarr", folder / "daily.zarr", fields, step="1d")
    result = compare(
        long_run(folder, model, DECADE_DAYS), climop.open_dataset(folder / "daily.zarr")
    )
    wind = result.sel(field="u50")[["seasonal_cycle", "reference_seasonal_cycle"]]
    for latitude in (60, -60):
        ours, theirs = (cycle.values for cycle in wind.interp(latitude=latitude).values())
        worst = np.abs(ours - theirs).max() / np.ptp(theirs)
        print(f"u50 at {latitude}°: the worst month is off by {worst:.0%} of the annual range")


@app.command()
def century(folder: Path, model: str = "starter") -> None:
    """Extend the run to 100 years, and compare its last decade with its first."""
    run = long_run(folder, model, 10 * DECADE_DAYS + 5)
    compare(run.isel(time=slice(-DECADE_DAYS, None)), run.isel(time=slice(DECADE_DAYS)))


@app.command()
def response(folder: Path, model: str = "starter") -> None:
    """The global t850 under a uniform warming of the sea."""

    def mean(data: xr.Dataset) -> float:
        return area_mean(select_field(data, "t850").mean("time")).item()

    test, warm = (climop.open_dataset(folder / name) for name in ("test.zarr", "warm.zarr"))
    options = {"days": 545, "mean": "monthly", "variables": ["t850"]}
    runs = [climop.rollout(model, test, sst_offset=offset, **options) for offset in (0, WARMING)]
    cool, warmed = (mean(run.isel(time=slice(-12, None))) for run in runs)
    print(f"response: {warmed - cool:.2f} K; the GCM's: {mean(warm) - mean(test):.2f} K")


@app.command()
def skill(folder: Path, model: str = "starter", starts: int = 24, ensembles: int = 6) -> None:
    """Forecast errors, the ensemble's spread, and the first day from the real state."""
    emulator, test = climop.load_model(model), climop.open_dataset(folder / "test.zarr")
    options = {"start": test["time"].values[1], "every": "1d", "regions": ["global"]}
    options["variables"] = emulator.spec.names("prognostic")
    alone = climop.evaluate(emulator, test, days=3, starts=starts, **options)
    tell("72-hour RMSE over persistence, no noise", alone["rmse_over_persistence"][0, :, 0, -1])
    scores = climop.evaluate(emulator, test, days=10, starts=ensembles, members=16, **options)
    tell("the same, mean of 16", scores["rmse_over_persistence"][0, :, 0, 2])
    print(
        "spread over error by day:",
        scores["spread_error_ratio"][0, :, 0].median("field").values.round(2),
    )

    run = climop.rollout(emulator, days=1)
    state = initial_state(
        emulator,
        climop.open_dataset(DEFAULT_STATE),
        run["time"].values[:1] - emulator.spec.time_step,
    )
    ratios = {}
    for name, start in zip(options["variables"], state.fields[0, -1], strict=True):
        usual = select_field(test, name).isel(time=slice(0, 1460, 4)).diff("time")
        change = select_field(run, name)[-1] - start.numpy()
        ratios[name] = np.sqrt(area_mean(change**2) / area_mean(usual**2).mean()).item()
    tell(
        "first day's change over the GCM's usual",
        xr.DataArray([*ratios.values()], {"field": [*ratios]}),
    )


@app.command()
def health(folder: Path, model: str = "starter") -> None:
    """The health checks on the GCM's own years, and on spoilt copies of one."""
    emulator, test = climop.load_model(model), climop.open_dataset(folder / "test.zarr")
    transform, times = harmonics(emulator.spec.domain.grid), test["time"].values
    unit = emulator.statistic("anomaly", "prognostic", "diagnostic")

    def year(first: int) -> tuple[np.ndarray, torch.Tensor]:
        part = test.isel(time=slice(first, first + 1461))
        maps = np.stack([select_field(part, name) for name in emulator.spec.outputs], axis=1)
        return part["time"].values, torch.from_numpy(maps)

    def watch(monitor: Health, times: np.ndarray, values: torch.Tensor) -> list[str]:
        for time, outputs in zip(times, values, strict=True):
            monitor.watch(outputs[None], time)
        return list(monitor.alarms)

    monitor = Health(emulator)
    for first in range(0, len(times), 1461):
        alarms = watch(monitor, *year(first))
    print("true:", alarms)
    times, values = year(0)
    normal = emulator.normal(times)
    anomaly, low = values - normal, (torch.arange(transform.max_degree + 1) <= 15)[:, None]
    copies = {
        "frozen": lambda: normal + anomaly[:1],
        "half-amplitude": lambda: normal + anomaly / 2,
        "smoothed": lambda: normal + transform.to_nodal(transform.to_modal(anomaly) * low),
        "seasonless": lambda: normal.mean(0) + anomaly,
        "drifting": lambda: values + torch.linspace(0, 3, len(times)).view(-1, 1, 1, 1) * unit,
    }
    for name, copy in copies.items():
        print(f"{name}:", watch(Health(emulator), times, copy()))


if __name__ == "__main__":
    app()
