"""The flags and output habits that commands share."""

import json
from collections.abc import Mapping
from typing import Annotated, Any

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


def show(result: Mapping[str, Any], as_json: bool) -> None:
    """Print a command's result to standard output, as aligned lines or as JSON."""
    if as_json:
        print(json.dumps(result, default=str))
        return
    width = max(map(len, result), default=0)
    for key, value in result.items():
        text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else value
        print(f"{key.replace('_', ' '):<{width}}  {text}")
