"""``climop simulate``: make training data."""

from pathlib import Path
from typing import Annotated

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
    from climop.data import field_names
    from climop.data.times import format_time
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
    times = ds["time"].values
    summary = {
        "store": out,
        "start": format_time(times[0]),
        "end": format_time(times[-1]),
        "times": len(times),
        "fields": field_names(ds),
    }
    show(summary, as_json)
