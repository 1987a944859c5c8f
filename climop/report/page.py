"""The report: one self-contained HTML page about a run."""

import importlib
import pkgutil
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
import xarray as xr

from climop.analysis.results import result_file
from climop.analysis.stream import Data, as_dataset, map_names, require_sphere, span
from climop.data.flags import is_simulated
from climop.errors import ClimopError
from climop.progress import progress_bar
from climop.report import sections
from climop.report.parts import Section
from climop.report.subject import Subject

if TYPE_CHECKING:
    from climop.emulator import Emulator

_VERDICTS = {
    "passed": "Passed its health checks",
    "failed": "Failed its health checks",
    "unfinished": "The run is unfinished",
    "unchecked": "No health checks are recorded",
}


def write_report(
    run: Data,
    out: str | Path = "report.html",
    *,
    reference: Data | None = None,
    model: "str | Path | Emulator | None" = None,
    variables: Sequence[str] | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a page that opens with a run's verdict, and shows its maps, drift, seasons and spectra.

    Parameters
    ----------
    run
        A run, or any record along time.
    out, overwrite
        The page, and whether it may replace a file.
    reference
        Data to compare with. Its dates and its grid need not match.
    model
        Without a reference, the model whose saved statistics are used. By default it is the one
        that made the run, if that is bundled, or is a folder here or beside the run.
    variables
        The fields to show; by default all in the tables, and the best known in the figures.

    Returns
    -------
    dict
        The page's path, its verdict, what it compares with, and its sections.
    """
    if reference is not None and model is not None:
        raise ClimopError("Give a reference or a model to compare with, not both.")
    with result_file(out, overwrite, ".html", ".htm") as file:
        assert file is not None
        ds = as_dataset(run)
        require_sphere(ds)
        if "time" not in ds.dims or not map_names(ds):
            raise ClimopError("A report needs maps along a time axis. Give a run or a record.")
        subject = Subject(
            ds,
            None if reference is None else as_dataset(reference),
            _find_model(model, ds, run) if reference is None else None,
            tuple(map_names(ds, variables)) if variables else (),
        )
        verdict, body = _verdict(subject), _sections(subject)
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("climop.report", "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
        )
        environment.filters["cell"] = _cell
        template = environment.get_template("page.html")
        file.write_text(template.render(verdict, sections=body, version=version("climop")), "utf-8")
    return {
        "report": str(out),
        "verdict": verdict["verdict"],
        "compared_with": verdict["facts"]["Compared with"],
        "sections": [section.title for section in body],
    }


def _find_model(model: Any, ds: xr.Dataset, run: Data) -> "Emulator | None":
    if model is None and "model_sha256" not in ds.attrs:
        return None
    from climop.emulator.saving import load_model, model_hash

    if model is not None:
        return load_model(model)
    name = Path(str(ds.attrs.get("model"))).name
    beside = Path(run).parent if isinstance(run, str | Path) else Path()
    for place in (Path(name), beside / name):
        try:
            found = load_model(place)
        except ClimopError:
            continue
        if model_hash(found) == ds.attrs["model_sha256"]:
            return found
    return None


def _sections(subject: Subject) -> list[Section]:
    names = [module.name for module in pkgutil.iter_modules(sections.__path__)]
    modules = [importlib.import_module(f"{sections.__name__}.{name}") for name in names]
    made = []
    with progress_bar("Drawing", len(modules)) as advance:
        for module in sorted(modules, key=lambda module: module.ORDER):
            try:
                made.append(module.section(subject))
            except ClimopError as error:
                title = module.__name__.rpartition(".")[2].capitalize()
                made.append(Section(title, [f"Left out. {error}"]))
            advance()
    return [section for section in made if section]


def _verdict(subject: Subject) -> dict[str, Any]:
    """Gather what the top of the page says."""
    run, climate = subject.run, subject.climate
    attrs = {key: str(value) for key, value in run.attrs.items()}
    state = attrs["health"] if attrs.get("health") in _VERDICTS else "unchecked"
    against = None if climate is None else climate.attrs.get("reference")
    facts = {
        "Period": f"{span(run['time'].values)} ({run.sizes['time']:,} times)",
        "Grid": f"{run.sizes['latitude']}×{run.sizes['longitude']}",
        "Members": run.sizes.get("member"),
        "Season": attrs.get("season"),
        "Checks": attrs.get("health_checks"),
        "Compared with": against or "nothing; give --reference or --model",
    }
    figures = {}
    if climate is not None and against:
        if climate.attrs["period"] != span(run["time"].values) and "time_bounds" not in run.coords:
            facts["Compared over"] = "the times of year that the reference covers"
        ratios = {
            "weather amplitude, over the reference's": climate["amplitude_ratio"],
            "24-hour change, over the reference's": climate["daily_change_ratio"],
            "bias, over the reference's weather": climate["bias_rms"]
            / climate["reference_amplitude"],
        }
        figures = {k: float(v.median()) for k, v in ratios.items() if v.notnull().any()}
    simulated = is_simulated(run)
    return {
        "title": attrs.get("title") or ("Simulated data" if simulated else "Data report"),
        "simulated": simulated,
        "state": state,
        "verdict": _VERDICTS[state],
        "alarms": [alarm for alarm in attrs.get("health_alarms", "").split("; ") if alarm],
        "caveats": attrs.get("caveats", "").splitlines(),
        "figures": figures,
        "facts": {name: fact for name, fact in facts.items() if fact},
    }


def _cell(value: Any) -> Any:
    if not isinstance(value, float | np.floating):
        return value
    if np.isnan(value):
        return "–"
    return f"{value:,.0f}" if 100 <= abs(float(value)) < 1e7 else f"{value:#.3g}"
