"""``climop forecast``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from climop.cli.options import AsJson
from climop.report.printing import show


def command(
    pipeline: Annotated[Path, Argument(help="The pipeline's YAML file.")],
    overrides: Annotated[
        list[str] | None, Option("--set", help="Change the pipeline, as in backfill=7d.")
    ] = None,
    now: Annotated[str | None, Option(help="Act as if it were this time.")] = None,
    as_json: AsJson = False,
) -> None:
    """Publish a scheduled forecast. Exit codes: 3 unhealthy, 4 late data, 5 busy."""
    from climop.cycle import run_pipeline
    from climop.settings import parse_overrides

    status = run_pipeline(pipeline, settings=parse_overrides(overrides or []), now=now)
    show({key: value for key, value in status.items() if as_json or value}, as_json)
