"""``climop export``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from climop.cli.options import AsJson, Overwrite
from climop.report.printing import show


def command(
    runs: Annotated[list[str], Argument(metavar="RUN...", help="Several only for weatherbench.")],
    out: Annotated[Path, Option(help="FILE.nc, or for weatherbench STORE.zarr.")],
    layout: Annotated[str, Option(help="netcdf or weatherbench.")] = "netcdf",
    member: Annotated[int | None, Option(help="Keep one member, as CDO needs.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write runs as CF netCDF, or in WeatherBench 2's forecast layout."""
    from climop.forecast.export import export

    show({"out": export(runs, out, layout, member=member, overwrite=overwrite)}, as_json)
