"""Mesoscale ocean eddies: detection, tracks, and the network of mergers and splits."""

from climop.analysis.eddies.census import find_eddies, summarise_eddies
from climop.analysis.eddies.matches import matched
from climop.analysis.flow.graphs import node_table

__all__ = ["find_eddies", "matched", "node_table", "summarise_eddies"]
