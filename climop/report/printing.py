"""Print a command's result. ``climop --help`` imports this, so it loads no heavy library."""

import json
from collections.abc import Mapping
from typing import Any


def show(result: Mapping[str, Any], as_json: bool) -> None:
    """Print a result to standard output, as aligned lines or as strict JSON.

    A `pandas.DataFrame` prints as a table below the lines, or in JSON as a list for each column.
    """
    if as_json:
        # Through text, since JSON has no NaN or infinity and they must become null.
        plain = json.loads(json.dumps(result, default=_plain), parse_constant=lambda _: None)
        print(json.dumps(plain))
        return
    named = {key.replace("_", " "): value for key, value in result.items()}
    facts = {key: value for key, value in named.items() if not _is_table(value)}
    width = max(map(len, facts), default=0)
    for key, value in facts.items():
        print(f"{key:<{width}}  {_spell(value)}")
    for key, value in named.items():
        if _is_table(value):
            text = value.to_string(index=False, float_format=_spell, na_rep="-")
            print(f"\n{key}\n{text}")


def _is_table(value: Any) -> bool:
    return hasattr(value, "columns")


def _spell(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_spell, value)) or "none"
    return f"{value:.5g}" if isinstance(value, float) else str(value)


def _plain(value: Any) -> Any:
    if _is_table(value):
        return value.to_dict("list")
    return (
        value.tolist() if hasattr(value, "dtype") and value.dtype.kind not in "Mm" else str(value)
    )
