"""``climop report``."""

from pathlib import Path
from typing import Annotated

import typer

from climop.cli.options import AsJson, Overwrite, Variables, split_names
from climop.report.printing import show


def command(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run, or any other data.")],
    reference: Annotated[str | None, typer.Option(help="Data to compare with.")] = None,
    model: Annotated[
        str | None, typer.Option(help="Compare with this model's saved statistics instead.")
    ] = None,
    variables: Variables = None,
    out: Annotated[Path, typer.Option(help="The page to write.")] = Path("report.html"),
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write one HTML page on a run: its verdict, maps, drift, seasons and spectra."""
    from climop.report.page import write_report

    names = split_names(variables)
    result = write_report(
        run, out, reference=reference, model=model, variables=names, overwrite=overwrite
    )
    show(result, as_json)
