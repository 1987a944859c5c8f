"""``climop simulate``: make training data."""

from pathlib import Path
from typing import Annotated, Any

import typer

from climop.cli.options import AsJson, Overwrite, Seed, show

command = typer.Typer(help="Make training data with a numerical model.", no_args_is_help=True)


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


def _show_store(out: Path, ds: Any, as_json: bool) -> None:
    from climop.data import field_names
    from climop.data.times import format_time

    times = ds["time"].values
    summary = {
        "store": out,
        "start": format_time(times[0]),
        "end": format_time(times[-1]),
        "times": len(times),
        "fields": field_names(ds),
    }
    show(summary, as_json)
