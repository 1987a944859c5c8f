"""``climop eddies``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from climop.cli.options import AsJson, End, Overwrite, Start


def command(
    data: Annotated[
        list[str],
        Argument(metavar="DATA...", help="Sea-surface height or currents, 1/4° or finer."),
    ],
    method: Annotated[str, Option(help="contours or okubo-weiss.")] = "contours",
    wavelength: Annotated[float, Option(help="Remove scales above this, in km; 0 for none.")] = 500,
    start: Start = None,
    end: End = None,
    member: Annotated[int | None, Option(help="Of an ensemble; else the first.")] = None,
    out: Annotated[Path | None, Option(help="Write the eddies: eddies.csv or eddies.nc.")] = None,
    graphml: Annotated[Path | None, Option(help="Write their mergers and splits.")] = None,
    figure: Annotated[Path | None, Option(help="Draw them, as in eddies.png.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Detect and track ocean eddies."""
    from functools import partial

    from climop.analysis.eddies import find_eddies, summarise_eddies
    from climop.report.graph_delivery import deliver_graph

    analyse = partial(
        find_eddies, data, method=method, wavelength=wavelength, start=start, end=end, member=member
    )
    deliver_graph(analyse, summarise_eddies, out, graphml, figure, overwrite, as_json)
