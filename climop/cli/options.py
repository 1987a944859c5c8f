"""The flags that commands share."""

from typing import Annotated

import typer

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an existing result.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Start = Annotated[str | None, typer.Option(help="First time, such as 2026-02-01T06 (UTC).")]
End = Annotated[str | None, typer.Option(help="Last time; a date includes its whole day.")]
Variables = Annotated[str | None, typer.Option(help="Comma-separated fields, such as msl,z500.")]
Seed = Annotated[int, typer.Option(min=0, help="Seed of the random numbers.")]
Model = Annotated[str, typer.Option(help="A bundled name or a model folder.")]
Device = Annotated[str, typer.Option(help="auto (CUDA when present), cpu or cuda:N.")]


def split_names(names: str | None) -> list[str] | None:
    """Split a comma-separated flag."""
    return None if names is None else names.replace(",", " ").split()
