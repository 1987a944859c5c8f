"""``climop simulate``: make training data."""

from pathlib import Path
from typing import Annotated, Any

import typer

from climop.cli.options import AsJson, Overwrite, Seed
from climop.report.printing import show

command = typer.Typer(help="Make training data with a numerical model.", no_args_is_help=True)

Samples = Annotated[int, typer.Option(help="Independent cases.")]
Points = Annotated[int, typer.Option(help="Points written along each axis.")]
Refine = Annotated[int | None, typer.Option(help="The solver's cells for each one written.")]


@command.command()
def gcm(
    out: Annotated[Path, typer.Option(help="The store to write, such as gcm.zarr.")],
    years: Annotated[float, typer.Option(help="Length of the record; a fraction will do.")] = 1,
    seed: Seed = 0,
    sst_offset: Annotated[
        float | None,
        typer.Option(help="Add this many K to the SST climatology, instead of varying the SST."),
    ] = None,
    start: Annotated[str, typer.Option(help="First time written (UTC).")] = "2001-01-01",
    spin_up_days: Annotated[int, typer.Option(min=0, help="Days run first and discarded.")] = 180,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Run the SPEEDY GCM with seasons: six-hourly, on the 48x96 Gauss grid.

    Repeat an interrupted command to continue it. Needs the gcm extra.
    """
    from climop.simulate.gcm import simulate_gcm

    ds = simulate_gcm(
        out,
        years,
        seed=seed,
        sst_offset=sst_offset,
        start=start,
        spin_up_days=spin_up_days,
        overwrite=overwrite,
    )
    _show_store(out, ds, as_json)


@command.command()
def shallow_water(
    out: Annotated[Path, typer.Option(help="The store to write, such as flow.zarr.")],
    case: Annotated[
        str, typer.Option(help="random, galewsky, polar, displacement or split.")
    ] = "random",
    days: Annotated[float | None, typer.Option(help="Length; each case has its default.")] = None,
    grid: Annotated[str | None, typer.Option(help="A Gauss grid, such as 64x128.")] = None,
    every: Annotated[str, typer.Option(help="Time between outputs.")] = "6h",
    members: Annotated[int | None, typer.Option(help="Size of an ensemble.")] = None,
    seed: Seed = 0,
    start: Annotated[str, typer.Option(help="First time written (UTC).")] = "2001-01-01",
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Run the shallow-water equations: turbulence, an unstable jet, or a polar vortex."""
    from climop.simulate.shallow_water import simulate_shallow_water

    ds = simulate_shallow_water(
        out,
        case,
        days=days,
        grid=grid,
        every=every,
        members=members,
        seed=seed,
        start=start,
        overwrite=overwrite,
    )
    _show_store(out, ds, as_json)


@command.command()
def burgers(
    out: Annotated[Path, typer.Option(help="The store to write, such as burgers.zarr.")],
    samples: Samples = 1000,
    points: Points = 256,
    viscosity: float = 0.1,
    rough: Annotated[bool, typer.Option("--rough", help="Start with more short waves.")] = False,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Solve Burgers' equation on a circle: pairs of a start and an end."""
    from climop.simulate.planar.burgers import simulate_burgers

    ds = simulate_burgers(
        out,
        samples,
        points=points,
        viscosity=viscosity,
        rough=rough,
        seed=seed,
        overwrite=overwrite,
    )
    _show_store(out, ds, as_json)


@command.command()
def darcy(
    out: Annotated[Path, typer.Option(help="The store to write, such as darcy.zarr.")],
    samples: Samples = 1000,
    points: Points = 85,
    refine: Refine = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Solve Darcy's law on a square: pairs of a permeability and a pressure."""
    from climop.simulate.planar.darcy import simulate_darcy

    ds = simulate_darcy(out, samples, points=points, refine=refine, seed=seed, overwrite=overwrite)
    _show_store(out, ds, as_json)


@command.command()
def navier_stokes(
    out: Annotated[Path, typer.Option(help="The store to write, such as flows.zarr.")],
    samples: Samples = 1000,
    points: Points = 64,
    viscosity: float = 1e-3,
    times: Annotated[int, typer.Option(help="Units of time; each is written as a day.")] = 50,
    refine: Refine = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Solve Navier-Stokes on a torus: trajectories of the vorticity."""
    from climop.simulate.planar.navier_stokes import simulate_navier_stokes

    ds = simulate_navier_stokes(
        out,
        samples,
        points=points,
        viscosity=viscosity,
        times=times,
        refine=refine,
        seed=seed,
        overwrite=overwrite,
    )
    _show_store(out, ds, as_json)


def _show_store(out: Path, ds: Any, as_json: bool) -> None:
    from climop.data import field_names
    from climop.data.times import format_time

    summary: dict[str, Any] = {"store": out}
    if "sample" in ds.dims:
        summary["samples"] = ds.sizes["sample"]
    if "time" in ds.dims:
        times = ds["time"].values
        summary |= {"start": format_time(times[0]), "end": format_time(times[-1])}
        summary["times"] = len(times)
    show(summary | {"fields": field_names(ds)}, as_json)
