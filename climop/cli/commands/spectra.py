"""``climop spectra``."""

from pathlib import Path
from typing import Annotated

import typer

from climop.cli.options import AsJson, End, Overwrite, Start


def command(
    data: Annotated[list[str], typer.Argument(metavar="DATA...", help="A store, a run or files.")],
    variable: Annotated[
        str | None, typer.Option(help="The field, such as z500; for a wind, u250.")
    ] = None,
    method: Annotated[
        str, typer.Option(help="sht, fft2, zonal, kinetic, flux, error or wheeler-kiladis.")
    ] = "sht",
    start: Start = None,
    end: End = None,
    anomaly: Annotated[
        bool, typer.Option("--anomaly", help="Remove the seasonal cycle first.")
    ] = False,
    keep: Annotated[
        list[str] | None, typer.Option(help="Do not average over time, or member; repeatable.")
    ] = None,
    max_degree: Annotated[int | None, typer.Option(min=1, help="The highest degree.")] = None,
    region: Annotated[
        str | None, typer.Option(help="For fft2 and zonal: a name, or south,north[,west,east].")
    ] = None,
    window: Annotated[bool, typer.Option(help="Detrend and taper axes that do not wrap.")] = True,
    reference: Annotated[str | None, typer.Option(help="Data to compare with.")] = None,
    fit: Annotated[
        tuple[float, float] | None, typer.Option(metavar="FROM TO", help="Fit a slope there.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write the spectra, as in spectra.nc.")] = None,
    figure: Annotated[Path | None, typer.Option(help="Draw them, as in spectra.png.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Show how a field's variance is spread over scales."""
    from climop.analysis.spectra import spectrum
    from climop.analysis.summaries import summarise_spectrum
    from climop.report.delivery import deliver

    deliver(
        lambda: spectrum(
            data,
            variable,
            method,
            start=start,
            end=end,
            anomaly=anomaly,
            keep=keep or (),
            max_degree=max_degree,
            region=region,
            window=window,
            reference=reference,
            fit=fit,
        ),
        summarise_spectrum,
        out,
        figure,
        overwrite,
        as_json,
    )
