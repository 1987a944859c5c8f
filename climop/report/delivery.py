"""Run an analysis for a command: claim its files, compute, save, draw and print."""

import json
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from climop.analysis.results import result_file, write_netcdf
from climop.plot import FIGURE_SUFFIXES, plot_result, save_figure

log = logging.getLogger(__name__)


def deliver(
    analyse: Callable[[], xr.Dataset],
    summarise: Callable[[xr.Dataset], Mapping[str, Any]],
    out: Path | None,
    figure: Path | None,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Compute a result, write it to `out` and draw it to `figure`, and print its summary.

    Both paths are checked before the work starts. In the summary, a `pandas.DataFrame` prints
    as a table, or in JSON as one list for each column.
    """
    with (
        result_file(out, overwrite, ".nc") as data_file,
        result_file(figure, overwrite, *FIGURE_SUFFIXES) as figure_file,
    ):
        result = analyse()
        if data_file:
            write_netcdf(result, data_file)
        if figure_file:
            save_figure(plot_result(result), figure_file)
    written = {name: str(path) for name, path in (("out", out), ("figure", figure)) if path}
    summary = {**summarise(result), **written}
    if as_json:
        # Through text, since JSON has no NaN or infinity and they must become null.
        plain = json.loads(json.dumps(summary, default=_plain), parse_constant=lambda _: None)
        print(json.dumps(plain))
        return
    tables = {key: value for key, value in summary.items() if isinstance(value, pd.DataFrame)}
    facts = {key.replace("_", " "): value for key, value in summary.items() if key not in tables}
    width = max(map(len, facts), default=0)
    for key, value in facts.items():
        print(f"{key:<{width}}  {f'{value:.5g}' if isinstance(value, float) else value}")
    for key, table in tables.items():
        text = table.to_string(index=False, float_format="{:.5g}".format, na_rep="-")
        print(f"\n{key.replace('_', ' ')}\n{text}")
    if not written:
        log.info("\nKeep the whole result with --out FILE.nc, and draw it with --figure FILE.png.")


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return value.to_dict("list")
    return value.tolist() if hasattr(value, "tolist") else str(value)
