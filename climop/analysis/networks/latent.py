"""The links that a graph model has learned between the nodes of its mesh."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from climop.analysis.flow.graphs import communities, described, graph_dataset, to_sparse
from climop.errors import ClimopError

if TYPE_CHECKING:
    from climop.emulator import Emulator


def latent_network(model: "str | Path | Emulator") -> xr.Dataset:
    """Return the mesh of a model of ``--arch graph``, as a directed graph.

    A link's weight is the RMS, over blocks and heads, of the share of its source that its target
    takes. ``strength`` is the weight that leaves a node.
    """
    from climop.emulator import load_model
    from climop.models import GraphNetwork

    emulator = load_model(model)
    if not isinstance(network := emulator.network, GraphNetwork):
        raise ClimopError(f"{emulator.spec.name} has no mesh. Train a model with --arch graph.")
    sources, weights = network.mesh_links()
    targets = np.broadcast_to(np.arange(len(sources))[:, None], sources.shape)
    apart = sources != targets
    nodes = {
        "node_latitude": described("node", network.mesh[:, 0], "Latitude", "degrees_north"),
        "node_longitude": described("node", network.mesh[:, 1], "Longitude", "degrees_east"),
    }
    weight = described("link", weights[apart], "RMS weight of the source in the target")
    graph = graph_dataset(nodes, sources[apart], targets[apart], weight, directed=True)
    matrix = to_sparse(graph)
    graph["strength"] = described("node", matrix.sum(axis=1), "Weight of the outgoing links")
    graph["community"] = described("node", communities(matrix), "Louvain community")
    return graph.assign_attrs(analysis="latent_network", model=emulator.spec.name)
