"""Run an analysis for a command: claim its files, compute, save, draw and print."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import xarray as xr

from climop.analysis.results import result_file, write_netcdf
from climop.plot import FIGURE_SUFFIXES, plot_result, save_figure
from climop.report.printing import show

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

    Both paths are checked before the work starts.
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
    show({**summarise(result), **written}, as_json)
    if not (written or as_json):
        log.info("\nKeep the whole result with --out FILE.nc, and draw it with --figure FILE.png.")
