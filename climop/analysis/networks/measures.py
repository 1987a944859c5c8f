"""Measures of an undirected network whose nodes stand for unequal areas.

They are node-splitting invariant (Heitzig et al. 2012): a node may be cut in two linked twins
without changing them, so the crowding of a grid toward its poles does not show.
"""

import numpy as np
from scipy import sparse

_ROWS = 512


def _closed(adjacency: sparse.sparray) -> sparse.csr_array:
    """Return the pattern of links, with each node also linked to itself."""
    return sparse.csr_array((adjacency + sparse.eye_array(adjacency.shape[0]) != 0).astype(float))


def invariant_degree(adjacency: sparse.sparray, weights: np.ndarray) -> np.ndarray:
    """Return the weight of each node and its neighbours."""
    return _closed(abs(adjacency)) @ weights


def invariant_clustering(adjacency: sparse.sparray, weights: np.ndarray) -> np.ndarray:
    """Return the share, by weight, of the pairs in each neighbourhood that are linked."""
    weighted = _closed(abs(adjacency)) @ sparse.diags_array(weights)
    # Each pair is met once, in the upper triangle, and counted twice.
    upper = sparse.csr_array(2 * sparse.triu(weighted, 1) + sparse.diags_array(weights))
    triangles = np.empty(len(weights))
    for first in range(0, len(weights), _ROWS):
        rows = weighted[first : first + _ROWS]
        triangles[first : first + _ROWS] = ((rows @ upper) * (rows != 0)).sum(axis=1)
    return triangles / weighted.sum(axis=1) ** 2
