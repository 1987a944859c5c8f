"""``climop modes``."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from climop.cli.options import AsJson, End, Overwrite, Start, split_names
from climop.errors import ClimopError


def command(
    data: Annotated[
        list[str] | None, Argument(metavar="DATA...", help="A store, a run or files.")
    ] = None,
    variable: Annotated[str | None, Option(help="A field, or several with commas.")] = None,
    method: Annotated[str | None, Option(help="pod, dmd, or with --model, galerkin.")] = None,
    count: Annotated[int | None, Option(min=1, help="The number of POD modes.")] = None,
    region: Annotated[str | None, Option(help="A name, or south,north[,west,east].")] = None,
    seasons: Annotated[bool, Option("--seasons", help="Keep the seasonal cycle in.")] = False,
    detrend: Annotated[bool, Option("--detrend", help="Remove each point's trend.")] = False,
    start: Start = None,
    end: End = None,
    model: Annotated[
        str | None, Option(help="Linearise this model, on the modes of DATA or of its own run.")
    ] = None,
    date: Annotated[str | None, Option(help="The date of the model's mean state.")] = None,
    out: Annotated[Path | None, Option(help="Write the modes, as in modes.nc.")] = None,
    figure: Annotated[Path | None, Option(help="Draw them, as in modes.png.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Find the leading patterns of data, or the stability modes of a model."""
    import xarray as xr

    from climop.analysis.modes import modes
    from climop.analysis.stream import as_dataset
    from climop.analysis.summaries import summarise_modes
    from climop.report.delivery import deliver

    def galerkin() -> xr.Dataset:
        from climop.forecast.linear import linearise

        record = as_dataset(data, start, end) if data else None
        return linearise(model or "starter", record, count=count, date=date)

    if model or method == "galerkin":
        if variable or region or seasons or detrend or method not in (None, "galerkin"):
            raise ClimopError(
                "A model is linearised in all its fields, everywhere. Leave out --variable, "
                "--method, --region, --seasons and --detrend."
            )
        analyse = galerkin
    elif not data or date:
        raise ClimopError("Give DATA for POD or DMD, or --model for a linear model on a --date.")
    else:
        analyse = partial(
            modes,
            data,
            split_names(variable),
            method or "pod",
            count=count,
            region=region,
            seasons=seasons,
            detrend=detrend,
            start=start,
            end=end,
        )
    deliver(analyse, summarise_modes, out, figure, overwrite, as_json)
