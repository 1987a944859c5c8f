"""``climop sensitivity``."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from climop.cli.options import AsJson, Device, Model, Overwrite


def command(
    days: Annotated[float, Option(help="Length of the forecast.")] = 3,
    model: Model = "starter",
    init: Annotated[str | None, Option(help="Data to start from; else ERA5 of 1959-01-02.")] = None,
    start: Annotated[str | None, Option(help="Time to start from; else the data's last.")] = None,
    variable: Annotated[str | None, Option(help="A field; else the polar vortex's wind.")] = None,
    region: Annotated[str | None, Option(help="A name, or south,north[,west,east].")] = None,
    device: Device = "auto",
    out: Annotated[Path | None, Option(help="Write the maps, as in sensitivity.nc.")] = None,
    figure: Annotated[Path | None, Option(help="Draw them, as in sensitivity.png.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Map how a field's mean over a region, at a forecast's end, depends on its start."""
    from climop.inverse.adjoint import sensitivity, summarise_sensitivity
    from climop.report.delivery import deliver

    analyse = partial(
        sensitivity, model, init, start, days, variable=variable, region=region, device=device
    )
    deliver(analyse, summarise_sensitivity, out, figure, overwrite, as_json)
