"""Sparse graphs held in a Dataset, and their export.

A graph has variables along ``node``, and ``source``, ``target`` and ``weight`` along ``link``.
An undirected link is listed once. Maps and series may lie beside them, so the nodes'
own coordinates are ``node_latitude``, ``node_longitude`` and ``node_time``.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from climop.errors import ClimopError

if TYPE_CHECKING:
    import igraph
    import networkx

Columns = dict[str, np.ndarray]


def described(dims: Any, values: Any, long_name: str, units: str | None = None) -> xr.Variable:
    """Return a variable with its CF attributes."""
    return xr.Variable(dims, values, {"long_name": long_name} | ({"units": units} if units else {}))


def graph_dataset(
    nodes: Mapping[str, xr.Variable],
    source: np.ndarray,
    target: np.ndarray,
    weight: xr.Variable,
    directed: bool,
) -> xr.Dataset:
    """Put nodes, and the links between their positions, into a Dataset."""
    ends = {
        "source": ("link", source.astype(np.int32)),
        "target": ("link", target.astype(np.int32)),
    }
    return xr.Dataset({**nodes, **ends, "weight": weight}, attrs={"directed": int(directed)})


def node_table(graph: xr.Dataset) -> pd.DataFrame:
    """Return a row for each node: for `find_eddies`, each eddy at each time."""
    return pd.DataFrame(columns_along(graph, "node"))


def to_sparse(graph: xr.Dataset) -> sparse.csr_array:
    """Return the weighted adjacency matrix, with a row for each source.

    It is symmetric if the graph is undirected.
    """
    ends, _, _ = _parts(graph)
    matrix = sparse.csr_array((graph["weight"].values, ends), (graph.sizes["node"],) * 2)
    return matrix if graph.attrs["directed"] else matrix + matrix.T


def to_networkx(graph: xr.Dataset) -> "networkx.Graph":
    """Return a NetworkX graph with the variables of the nodes and links as attributes."""
    import networkx

    ends, nodes, links = _parts(graph)
    result = networkx.DiGraph() if graph.attrs["directed"] else networkx.Graph()
    result.add_nodes_from(enumerate(_records(nodes)))
    result.add_edges_from(zip(ends[0].tolist(), ends[1].tolist(), _records(links), strict=True))
    return result


def to_igraph(graph: xr.Dataset) -> "igraph.Graph":
    """Return an igraph graph. igraph is under the GPL, so climop does not install it."""
    try:
        import igraph
    except ImportError as error:
        raise ClimopError("igraph is not installed. Run: pip install igraph") from error

    ends, nodes, links = _parts(graph)
    return igraph.Graph(
        graph.sizes["node"],
        np.column_stack(ends).tolist(),
        directed=bool(graph.attrs["directed"]),
        vertex_attrs={name: _plain(values) for name, values in nodes.items()},
        edge_attrs={name: _plain(values) for name, values in links.items()},
    )


def write_graphml(graph: xr.Dataset, path: str | Path) -> None:
    """Write a graph as GraphML, which Gephi, Cytoscape, igraph and NetworkX read."""
    import networkx

    networkx.write_graphml(to_networkx(graph), path)


def communities(weights: sparse.sparray) -> np.ndarray:
    """Label the Louvain communities of non-negative weights, from 0 for the largest.

    The matrix may be directed. A node without links is labelled -1.
    """
    from sknetwork.clustering import Louvain

    matrix = sparse.csr_matrix(weights)
    linked = np.flatnonzero(matrix.getnnz(axis=0) + matrix.getnnz(axis=1))
    labels = np.full(matrix.shape[0], -1)
    if linked.size:
        matrix = matrix[linked][:, linked]
        louvain = Louvain(return_probs=False, return_aggregate=False, random_state=0)
        labels[linked] = louvain.fit_predict(matrix / matrix.max())
    return labels


def join_groups(pairs: np.ndarray, count: int) -> np.ndarray:
    """Renumber `count` groups so that the two of each of `pairs` (pair, 2) become one."""
    joins = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), (count, count))
    return connected_components(joins, directed=False)[1]


def columns_along(result: xr.Dataset, dim: str) -> Columns:
    """Return the variables that lie along one dimension, without its name in front of theirs."""
    return {
        str(name).removeprefix(f"{dim}_"): array.values
        for name, array in result.items()
        if array.dims == (dim,)
    }


def _parts(graph: xr.Dataset) -> tuple[tuple[np.ndarray, np.ndarray], Columns, Columns]:
    if "link" not in graph.dims or "directed" not in graph.attrs:
        raise ClimopError("This is no graph. Give the result of a network or an eddy analysis.")
    nodes, links = columns_along(graph, "node"), columns_along(graph, "link")
    return (links.pop("source"), links.pop("target")), nodes, links


def _plain(values: np.ndarray) -> list[Any]:
    return (values.astype("M8[s]").astype(str) if values.dtype.kind == "M" else values).tolist()


def _records(columns: Columns) -> list[dict[str, Any]]:
    rows = zip(*map(_plain, columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
