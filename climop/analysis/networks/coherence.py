"""Networks of trajectories, and the sets that stay together in them."""

import numpy as np
from scipy import sparse
from scipy.cluster.vq import kmeans, vq
from scipy.linalg import qr
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, eigsh

from climop.analysis.networks.advection import Trajectories
from climop.errors import ClimopError

MAX_SETS = 12
PARTICLES_PER_BOX = 25
_MIN_COMPONENT = 0.01  # of the particles


def encounters(paths: Trajectories, radius: float) -> sparse.csr_array:
    """Link the trajectories that ever come within `radius` (Padberg-Gehle and Schneide 2017).

    The result is the upper triangle. The radius is a chord, which on a sphere is the arc for
    all practical sizes.
    """
    count = paths.positions.shape[-1]
    met = sparse.csr_array((count, count), dtype=bool)
    for points, present in zip(paths.positions, paths.present, strict=True):
        pairs = paths.space.tree(points[:, present]).query_pairs(radius, output_type="ndarray")
        pairs = np.flatnonzero(present)[pairs]
        met += sparse.csr_array((np.ones(len(pairs), bool), tuple(pairs.T)), met.shape)
    return met


def coherent_sets(
    adjacency: sparse.sparray, sets: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Cut a symmetric graph into weakly linked sets, by the normalised cut (D - A) v = μ D v.

    By default there are as many sets as eigenvalues before the last gap that is at least half the
    widest. The widest alone may show only a jet, and miss the vortices on either side of it.

    Returns
    -------
    labels
        From 0 for the largest set. Nodes in tiny disconnected groups have -1.
    eigenvalues
        The lowest μ, ascending.
    """
    component = connected_components(adjacency, directed=False)[1]
    kept = np.bincount(component)[component] > max(_MIN_COMPONENT * component.size, 1)
    wanted = max(sets or 0, MAX_SETS) + 1
    if kept.sum() < 3 * wanted:
        raise ClimopError("Too few trajectories meet. Raise --radius or --particles.")
    adjacency = sparse.csr_array(adjacency, dtype=float)[kept][:, kept]
    root = np.sqrt(adjacency.sum(axis=1))
    normalised = sparse.csr_array(adjacency / root / root[:, None])
    # Separate basins have μ = 0 many times over, which Lanczos cannot count; so deflate them.
    basins = (component[kept, None] == np.unique(component[kept])) * root[:, None]
    basins /= np.linalg.norm(basins, axis=0)
    deflated = LinearOperator(
        normalised.shape, lambda x: normalised @ x - 2 * basins @ (basins.T @ x), dtype=float
    )
    rng = np.random.default_rng(0)
    count = max(wanted - basins.shape[1], 1)
    values, vectors = eigsh(
        deflated, count, which="LA", tol=1e-6, ncv=3 * count + 10, v0=rng.random(root.size)
    )
    eigenvalues = np.append(np.zeros(basins.shape[1]), 1 - values[::-1])
    gaps = np.diff(eigenvalues)[1:]
    sets = sets or int(np.flatnonzero(gaps >= gaps.max() / 2)[-1]) + 2
    embedding = np.column_stack([basins, vectors[:, ::-1]])[:, :sets] / root[:, None]
    embedding /= embedding.std()
    found = vq(embedding, kmeans(embedding, _spread(embedding, sets))[0])[0]
    labels = np.full(kept.size, -1)
    labels[kept] = np.argsort(np.argsort(-np.bincount(found), kind="stable"))[found]
    return labels, eigenvalues


def _spread(embedding: np.ndarray, count: int) -> np.ndarray:
    """Start k-means from rows that are as near orthogonal as can be (Damle et al. 2019)."""
    return embedding[qr(embedding.T, mode="r", pivoting=True)[1][:count]]


def transfer_operator(paths: Trajectories) -> tuple[np.ndarray, np.ndarray, sparse.csr_array]:
    """Estimate how the flow moves fluid between boxes of about `PARTICLES_PER_BOX` particles.

    Returns
    -------
    centres
        The position (axis, box) of each box: the fluid nearer to it than to any other.
    origin
        The box in which each particle starts.
    transitions
        The share of each box's particles that ends in each box (Ser-Giacomi et al. 2015).
    """
    space, (first, last) = paths.space, paths.positions[[0, -1]]
    area = space.seeds(1000)[1] ** 2 * 1000
    centres = space.seeds(max(round(area / paths.spacing**2 / PARTICLES_PER_BOX), 2))[0]
    centres = centres[:, np.unique(space.tree(centres).query(space.wrapped(first))[1])]
    origin, destination = (space.tree(centres).query(space.wrapped(at))[1] for at in (first, last))
    shares, stayed = 1 / np.bincount(origin)[origin], paths.present[-1]
    moves = origin[stayed], destination[stayed]
    return centres, origin, sparse.csr_array((shares[stayed], moves), (centres.shape[1],) * 2)
