"""``climop assimilate``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from climop.cli.options import AsJson, Device, Model, Overwrite
from climop.report.printing import show


def command(
    observations: Annotated[
        Path, Argument(help="A table: time, latitude, longitude, variable, level, value, error.")
    ],
    background: Annotated[str, Option(help="Data with a state from before the observations.")],
    out: Annotated[Path, Option(help="The store to write, such as state.zarr.")],
    model: Model = "starter",
    iterations: Annotated[int, Option(help="The most steps of the minimiser.")] = 80,
    device: Device = "auto",
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Fit a model's state to observations by 4D-Var. The result starts a rollout."""
    from climop.data.times import format_time
    from climop.inverse import assimilate

    state = assimilate(
        observations,
        model,
        background,
        iterations=iterations,
        out=out,
        overwrite=overwrite,
        device=device,
    )
    first, last = map(format_time, state["time"].values[[0, -1]])
    told = (
        "observations_used",
        "observations_left_out",
        "background_error",
        "misfit_before",
        "misfit_after",
    )
    show(
        {"state": out, "first": first, "last": last, **{key: state.attrs[key] for key in told}},
        as_json,
    )
