"""Deliver a result that is a graph: also as a table of its nodes, and as GraphML."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import xarray as xr

from climop.analysis.flow.graphs import node_table, write_graphml
from climop.analysis.results import result_file
from climop.report.delivery import deliver


def deliver_graph(
    analyse: Callable[[], xr.Dataset],
    summarise: Callable[[xr.Dataset], Mapping[str, Any]],
    out: Path | None,
    graphml: Path | None,
    figure: Path | None,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Do as `deliver` does, where `out` may also end in ``.csv``."""
    whole, table = (out, None) if out and out.suffix.lower() == ".nc" else (None, out)

    def analyse_and_export() -> xr.Dataset:
        with (
            result_file(table, overwrite, ".csv", ".nc") as table_file,
            result_file(graphml, overwrite, ".graphml") as graph_file,
        ):
            graph = analyse()
            if table_file:
                node_table(graph).to_csv(table_file, index=False, float_format="%.7g")
            if graph_file:
                write_graphml(graph, graph_file)
        return graph

    written = {name: str(path) for name, path in (("out", table), ("graphml", graphml)) if path}
    deliver(
        analyse_and_export,
        lambda graph: {**summarise(graph), **written},
        whole,
        figure,
        overwrite,
        as_json,
    )
