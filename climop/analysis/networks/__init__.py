"""Sparse networks of vortices, of trajectories and of correlated places."""

from climop.analysis.flow.graphs import node_table, to_igraph, to_networkx, to_sparse, write_graphml
from climop.analysis.networks.climate import climate_network
from climop.analysis.networks.lagrangian import lagrangian_network
from climop.analysis.networks.latent import latent_network
from climop.analysis.networks.summary import summarise_network
from climop.analysis.networks.vortical import vortical_network

__all__ = [
    "climate_network",
    "lagrangian_network",
    "latent_network",
    "node_table",
    "summarise_network",
    "to_igraph",
    "to_networkx",
    "to_sparse",
    "vortical_network",
    "write_graphml",
]
