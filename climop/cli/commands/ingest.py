"""``climop ingest``."""

from pathlib import Path
from typing import Annotated

import typer

from climop.cli.options import AsJson, End, Overwrite, Start, Variables, split_names
from climop.errors import ClimopError
from climop.report.printing import show


def command(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...",
            help="Files, folders or globs; or one of wb2, arco, cds, opendata or a Zarr URL.",
        ),
    ],
    out: Annotated[Path, typer.Option(help="The store to write, resume or extend.")],
    variables: Variables = None,
    model: Annotated[str | None, typer.Option(help="Add the fields that this model uses.")] = None,
    grid: Annotated[str | None, typer.Option(help="Regrid conservatively, as in 48x96.")] = None,
    start: Start = None,
    end: End = None,
    step: Annotated[str | None, typer.Option(help="Time step, such as 6h or 1d.")] = None,
    units: Annotated[
        list[str] | None, typer.Option(help="Units that a file lacks, as in u=m/s; repeatable.")
    ] = None,
    accumulation: Annotated[
        str | None, typer.Option(help="Period of each total, if the files do not say.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the requests and sizes, and stop.")
    ] = False,
    scheduler: Annotated[str | None, typer.Option(help="Address of a Dask cluster.")] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Blocks in work at once.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Copy ERA5 or other gridded data into a store."""
    from rich.filesize import decimal

    from climop.data import ingest

    pairs = [pair.partition("=") for option in units or [] for pair in option.split(",")]
    if not all(name.strip() and text.strip() for name, _, text in pairs):
        raise ClimopError("Write --units as NAME=UNITS, such as --units u=m/s.")
    names = split_names(variables)
    if model:
        from climop.emulator.saving import read_spec

        names = [*(field.name for field in read_spec(model).fields), *(names or ())]
    result = ingest(
        sources,
        out,
        names,
        grid,
        start,
        end,
        step,
        overwrite,
        units={name.strip(): text.strip() for name, _, text in pairs},
        accumulation=accumulation,
        dry_run=dry_run,
        scheduler=scheduler,
        workers=workers,
    )
    if dry_run and not as_json:
        for request in result["requests"]:
            print(request)
        result["requests"] = len(result["requests"])
        result["download_size"] = f"about {decimal(result.pop('download_bytes'))}"
        result["size_on_disk"] = decimal(result.pop("store_bytes"))
    show(result, as_json)
