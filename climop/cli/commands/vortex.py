"""``climop vortex``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from climop.cli.options import AsJson, End, Overwrite, Start


def command(
    data: Annotated[list[str], Argument(metavar="DATA...", help="Data with z, or u and v.")],
    level: Annotated[float, Option(help="In hPa. Without 10 hPa, the highest is used.")] = 10,
    edge_height: Annotated[
        float | None, Option(help="Height (m) that bounds the vortex; else the winter mean at 60°.")
    ] = None,
    start: Start = None,
    end: End = None,
    out: Annotated[Path | None, Option(help="Write the series, as in vortex.nc.")] = None,
    figure: Annotated[Path | None, Option(help="Draw them, as in vortex.png.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Measure both polar vortices, and find their warmings, splits and displacements."""
    from functools import partial

    from climop.analysis.vortex import polar_vortex, summarise_vortex
    from climop.report.delivery import deliver

    analyse = partial(
        polar_vortex, data, level=level, edge_height=edge_height, start=start, end=end
    )
    deliver(analyse, summarise_vortex, out, figure, overwrite, as_json)
