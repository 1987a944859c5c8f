"""``climop predict``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from climop.cli.options import AsJson, Device, Model, Overwrite
from climop.report.printing import show


def command(
    model: Model,
    data: Annotated[str, Option(help="Samples: inputs, or the first times of trajectories.")],
    out: Annotated[Path, Option(help="The store to write.")],
    start: Annotated[str | None, Option(help="The last time given; else the first.")] = None,
    steps: Annotated[int | None, Option(help="Steps to take; else to the data's end.")] = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Apply a model to independent samples, on their own grid."""
    from climop.data import field_names
    from climop.forecast.cases import predict

    result = predict(model, data, start, steps, out=out, overwrite=overwrite, device=device)
    show({"store": out, "samples": result.sizes["sample"], "fields": field_names(result)}, as_json)
