"""``climop rollout``."""

import logging
import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from climop.cli.options import AsJson, Device, Model, Overwrite, Seed, Variables, split_names
from climop.errors import ClimopError, HealthError
from climop.report.printing import show


def _constants(pairs: list[str]) -> dict[str, float]:
    try:
        return {name: float(value) for name, value in (pair.split("=") for pair in pairs)}
    except ValueError:
        raise ClimopError("Write --constant as a name and a number, such as co2=420.") from None


def command(
    days: Annotated[float, Option(help="Length of the run.")] = 10,
    model: Model = "starter",
    init: Annotated[str | None, Option(help="Data to start from; else ERA5 of 1959-01-02.")] = None,
    start: Annotated[str | None, Option(help="Time to start from; else the data's last.")] = None,
    out: Annotated[Path, Option(help="The store to write.")] = Path("run.zarr"),
    members: Annotated[int | None, Option(help="Size of the ensemble.")] = None,
    seed: Seed = 0,
    noise: Annotated[bool, Option(help="Without noise: the best single forecast.")] = True,
    every: Annotated[str | None, Option(help="Keep snapshots this far apart, such as 1d.")] = None,
    mean: Annotated[str | None, Option(help="Keep daily, monthly or yearly means.")] = None,
    variables: Variables = None,
    forcing: Annotated[
        str, Option(help="climatology, persist (the initial anomaly), or data.")
    ] = "climatology",
    sst_offset: Annotated[float, Option(help="Uniform warming of the sea, in K.")] = 0.0,
    constant: Annotated[list[str] | None, Option(help="Fixed forcing, such as co2=420.")] = None,
    perpetual: Annotated[str | None, Option(help="A date whose season never ends.")] = None,
    extrapolate: Annotated[
        bool, Option("--extrapolate", help="Accept forcing that training never saw.")
    ] = False,
    grid: Annotated[str | None, Option(help="Run on another grid, such as 96x192.")] = None,
    device: Device = "auto",
    precision: Annotated[str, Option(help="auto, float32 or bf16.")] = "auto",
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Run a model forward. The same command continues or extends a run."""
    from climop.data import field_names
    from climop.data.times import format_time
    from climop.forecast.rollouts import rollout

    run = rollout(
        model,
        init,
        start,
        days,
        members=members,
        seed=seed,
        noise=noise,
        every=every,
        mean=mean,
        variables=split_names(variables),
        forcing=forcing,
        sst_offset=sst_offset,
        constants=_constants(constant or []),
        perpetual=perpetual,
        extrapolate=extrapolate,
        grid=grid,
        out=out,
        overwrite=overwrite,
        device=device,
        precision=precision,
    )
    times = run["time"].values
    result = {"run": out, "times": len(times), "first": format_time(times[0])}
    result |= {"last": format_time(times[-1]), "fields": field_names(run)}
    told = ("model", "season", "health", "health_checks", "health_alarms", "caveats")
    texts = {key: run.attrs[key].replace("\n", " ") for key in told}
    show(result | {key: text for key, text in texts.items() if text or as_json}, as_json)
    logging.getLogger("climop").info("To see the run: climop report %s", shlex.quote(str(out)))
    if run.attrs["health"] != "passed":
        raise typer.Exit(HealthError.exit_code)
