"""``climop evaluate``."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from climop.cli.options import AsJson, Device, Overwrite, Seed, Variables, split_names
from climop.errors import ClimopError


def command(
    data: Annotated[str, Option(help="The initial states and the truth, or a run's reference.")],
    model: Annotated[
        list[str] | None, Option(help="A bundled name or a folder; repeat it to compare models.")
    ] = None,
    run: Annotated[
        str | None, Option(help="Instead of hindcasts, compare this long run's climate.")
    ] = None,
    start: Annotated[str | None, Option(help="First start; by default, after training.")] = None,
    end: Annotated[str | None, Option(help="Last start; a date includes its whole day.")] = None,
    days: Annotated[float | None, Option(help="Longest lead: 10, or 3 on short data.")] = None,
    every: Annotated[str | None, Option(help="Spacing of the leads, such as 1d.")] = None,
    starts: Annotated[int | None, Option(min=1, help="The most starts; 50 by default.")] = None,
    members: Annotated[
        int | None, Option(min=1, help="Ensemble size, for CRPS and spread.")
    ] = None,
    variables: Variables = None,
    region: Annotated[
        list[str] | None, Option(help="A name, or south,north[,west,east]; repeatable.")
    ] = None,
    climatology: Annotated[str | None, Option(help="Data to fit the climatology to.")] = None,
    seed: Seed = 0,
    device: Device = "auto",
    out: Annotated[Path | None, Option(help="Write every score, as in scores.nc.")] = None,
    figure: Annotated[Path | None, Option(help="Draw one field's, as in scores.png.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Score a model's hindcasts beside persistence and climatology, or a long run's climate."""
    from climop.analysis.climate import climate
    from climop.analysis.summaries import summarise_climate, summarise_scores
    from climop.report.delivery import deliver

    names = split_names(variables)
    options: dict[str, Any] = {"days": days, "every": every, "starts": starts, "members": members}
    options |= {"regions": region or None, "climatology": climatology}
    given = {name: value for name, value in options.items() if value is not None}
    if run and (model or given):
        raise ClimopError(
            "--run takes --data, --variables, --start and --end, and no hindcast options."
        )
    if run:
        analyse = partial(climate, run, names, reference=data, start=start, end=end)
    else:
        from climop.forecast.evaluate import evaluate

        analyse = partial(
            evaluate,
            model or "starter",
            data,
            start,
            end,
            variables=names,
            seed=seed,
            device=device,
            **given,
        )

    def summarise(result: Any) -> Any:
        if result.attrs["analysis"] == "cases":
            from climop.forecast.case_scores import summarise_cases

            return summarise_cases(result)
        return summarise_climate(result) if run else summarise_scores(result)

    deliver(analyse, summarise, out, figure, overwrite, as_json)
