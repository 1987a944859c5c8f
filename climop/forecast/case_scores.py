"""Score models on independent cases by the relative L2 error, as the operator benchmarks do."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr

from climop.data.times import Time
from climop.emulator import Emulator
from climop.errors import ClimopError
from climop.forecast.cases import Cases


def _scores(cases: Cases, persistence: bool) -> xr.Dataset:
    model, squares = cases.model, []
    for part in cases.parts():
        truth = cases.read(model.spec.outputs, part, cases.times)
        if persistence:
            guess = cases.read(model.spec.outputs, part, cases.first[-1:])
        else:
            guess = cases.outputs(part)
        truth, guess = (torch.where(model.valid, maps, 0) for maps in (truth, guess))
        anomaly = truth - model.area_mean(truth)[..., None, None]
        means = [model.area_mean(maps.square()) for maps in (guess - truth, truth, anomaly)]
        names, folded = cases.folded(torch.stack(means, dim=-1))
        squares.append(folded.double().cpu().numpy())
    error, size, spread = np.moveaxis(np.concatenate(squares), -1, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        whole = np.sqrt(error.sum(1) / size.sum(1))
        by_step = {"relative_l2_by_step": error / size, "anomaly_l2_by_step": error / spread}
    return xr.Dataset(
        {
            "relative_l2": ("field", whole.mean(0)),
            "standard_error": ("field", whole.std(0) / np.sqrt(len(whole))),
            **{name: (("step", "field"), np.sqrt(v).mean(0)) for name, v in by_step.items()},
        },
        {"field": names, "step": np.arange(1, error.shape[1] + 1)},
    )


def score_cases(
    models: Mapping[str, Emulator],
    data: xr.Dataset,
    start: Time | None = None,
    days: float | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> xr.Dataset:
    """Return the mean over samples of ‖prediction - truth‖ / ‖truth‖, by model and field.

    `relative_l2` takes its norms over space and all predicted times, and `relative_l2_by_step`
    over space. `anomaly_l2_by_step` leaves the truth's area mean out of the denominator.
    """
    results = {}
    for name, model in models.items():
        steps = days and int(days * 86400 / model.spec.step_seconds + 1e-6)
        cases = Cases(model, data, start, steps, device, precision)  # type: ignore[arg-type]
        results[name] = _scores(cases, persistence=False)
    if model.spec.names("prognostic"):
        results["persistence"] = _scores(cases, persistence=True)
    try:
        joined = xr.concat(
            results.values(), pd.Index(list(results), object, name="model"), join="exact"
        )
    except ValueError:
        raise ClimopError(
            "These models predict different fields or times. Score each alone."
        ) from None
    return joined.assign_attrs(
        analysis="cases", samples=cases.data.sizes["sample"], grid=str(cases.model.spec.domain)
    )


def summarise_cases(scores: xr.Dataset) -> dict[str, Any]:
    """Return the table that ``climop evaluate`` prints."""
    table = scores[["relative_l2", "standard_error"]].to_dataframe(["model", "field"]).reset_index()
    facts = {"samples": scores.attrs["samples"], "grid": scores.attrs["grid"]}
    return {**facts, "steps": scores.sizes["step"], "errors": table}
