"""``climop train``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from climop.cli.options import AsJson, Device, End, Overwrite, Start, Variables
from climop.report.printing import show


def command(
    data: Annotated[str, Option(help="The record or the samples to train on.")],
    out: Annotated[Path, Option(help="The model folder to write.")],
    config: Annotated[Path | None, Argument(help="A YAML recipe; else the default one.")] = None,
    arch: Annotated[
        str | None, Option(help="sfno (the default), fno, afno, deeponet or graph.")
    ] = None,
    minutes: Annotated[float | None, Option(help="Time budget; 10 by default.")] = None,
    steps: Annotated[int | None, Option(help="Budget in updates, which is reproducible.")] = None,
    seed: Annotated[int | None, Option(help="Seed of the random numbers.")] = None,
    start: Start = None,
    end: End = None,
    variables: Variables = None,
    start_from: Annotated[str | None, Option("--from", help="A model to start from.")] = None,
    overrides: Annotated[
        list[str] | None, Option("--set", help="Change the recipe, as in model.width=128.")
    ] = None,
    tracking: Annotated[str | None, Option(help="An MLflow address, or off.")] = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Train an emulator. The same command continues an interrupted run."""
    from climop.emulator import describe_model
    from climop.settings import parse_overrides
    from climop.training import train

    flags = {"data.start": start, "data.end": end, "data.prognostic": variables}
    settings = parse_overrides(overrides or []) | {k: v for k, v in flags.items() if v is not None}
    model = train(
        data,
        out,
        config,
        settings=settings,
        arch=arch,
        minutes=minutes,
        steps=steps,
        seed=seed,
        start_from=start_from,
        tracking=tracking,
        device=device,
        overwrite=overwrite,
    )
    show({"model": out, **describe_model(model)}, as_json)
