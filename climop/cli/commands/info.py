"""``climop info``."""

import json
import textwrap
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

import typer

from climop.cli.options import AsJson
from climop.report.printing import show


def command(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="A store, data files or a model.")
    ],
    as_json: AsJson = False,
) -> None:
    """Show the coverage, gaps, ranges and provenance of data, or the make-up of a model."""
    if len(paths) == 1 and _is_model(paths[0]):
        from climop.emulator import describe_model

        show(describe_model(paths[0]), as_json)
        return
    from climop.data import summarise
    from climop.data.store.chunks import to_json

    summary = json.loads(to_json(summarise(paths[0] if len(paths) == 1 else paths)))
    if as_json:
        show(summary, as_json)
        return
    fields, attributes = summary.pop("fields"), summary.pop("attributes")
    counted = "samples" if "sample" in summary["dimensions"] else "times"
    summary["dimensions"] = [f"{dim} {size}" for dim, size in summary["dimensions"].items()]
    sampled = summary.pop("sampled", None)
    show(summary, as_json)
    print(f"\nranges over {sampled} {counted}" if sampled else "\nranges")
    width = max(map(len, fields), default=0)
    for name, field in fields.items():
        print(f"{name:<{width}}  {_spell_range(field)}")
    if attributes:
        print()
        texts = {
            k: ", ".join(map(str, v)) if isinstance(v, list) else v for k, v in attributes.items()
        }
        show({key: textwrap.shorten(str(text), 300) for key, text in texts.items()}, as_json)


def _is_model(name: str) -> bool:
    """Tell a model from data without importing torch. A path comes before a bundled name."""
    path = Path(name).expanduser()
    folder = path if path.exists() else files("climop") / "assets" / "models" / name.lower()
    return (folder / "model.json").is_file()


def _spell_range(field: dict[str, Any]) -> str:
    if field["min"] is None:
        return "no data"
    holes = f", {field['nan_share']:.1%} NaN" if field["nan_share"] else ""
    return f"{field['min']:.6g} to {field['max']:.6g} {field['units'] or '(no units)'}{holes}"
