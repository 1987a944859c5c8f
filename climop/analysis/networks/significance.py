"""Which links, and which hubs, are more than smooth and persistent noise would give."""

import numpy as np
from scipy import fft, special

from climop.analysis.flow.mesh import Mesh
from climop.analysis.networks.correlation import Links

ALPHA = 0.05


def effective_samples(series: np.ndarray, links: Links) -> np.ndarray:
    """Return how many independent samples each link rests on, if both series are AR(1)."""
    memory = np.einsum("nt,nt->n", series[:, 1:], series[:, :-1])
    product = np.maximum(memory[links.first] * memory[links.second], 0)
    return (series.shape[1] - np.abs(links.lag)) * (1 - product) / (1 + product)


def discoveries(links: Links, samples: np.ndarray, tests: int) -> np.ndarray:
    """Tell which correlations pass a t test, at a false-discovery rate of `ALPHA`.

    `tests` counts every pair at every lag, and not only the strong ones given here.
    """
    residual = np.maximum(1 - links.correlation.astype(float) ** 2, 0)
    p = special.betainc(np.maximum(samples - 2, 1e-3) / 2, 0.5, residual)
    ranked = np.sort(p)
    passed = ranked[ranked <= ALPHA * np.arange(1, p.size + 1) / tests]
    return p <= passed.max(initial=-1)


def typical_reach(links: Links, nodes: np.ndarray, mesh: Mesh) -> np.ndarray:
    """Return, for each row, the area that its typical node would link to if there were no land.

    A displacement counts if it is linked in most of the pairs of nodes that it separates. So
    the result knows how smooth the field is at that latitude, in each direction.
    """
    row, column = np.nonzero(nodes)
    rows, period = mesh.shape[0], mesh.shape[1] * (1 if mesh.periodic else 2)
    one, two = np.append(links.first, links.second), np.append(links.second, links.first)
    keys = (row[one] * rows + row[two]) * period + (column[two] - column[one]) % period
    keys, linked = np.unique(keys, return_counts=True)
    source, target, shift = np.unravel_index(keys, (rows, rows, period))
    waves, reach = fft.rfft(nodes, period), np.zeros(rows)
    bounds = np.searchsorted(source, np.arange(rows + 1))
    for own in np.unique(source):
        part = slice(bounds[own], bounds[own + 1])
        pairs = np.rint(fft.irfft(waves[own].conj() * waves, period)[target[part], shift[part]])
        reach[own] = mesh.area[target[part], 0] @ (2 * linked[part] >= pairs)
    return reach


def hubs(
    links: Links, samples: np.ndarray, threshold: float, nodes: np.ndarray, mesh: Mesh
) -> np.ndarray:
    """Tell which nodes link to more area than the field's smoothness accounts for.

    In a smooth field the correlations of a node err together, and give it a whole bundle of
    false links. So each of them is cut by its full sampling error, at a level that allows for
    the number of independent patches. A hub still links to more area than the typical node of
    its latitude, and than the mean node. The nodes that it links to, and that link to still more
    area, belong to it.
    """
    area = mesh.area[nodes]

    def reach(chosen: Links) -> np.ndarray:
        ends = ((chosen.first, chosen.second), (chosen.second, chosen.first))
        return area + sum(np.bincount(own, area[other], area.size) for own, other in ends)

    full = reach(links)
    mean = np.average(full, weights=area)
    error = -special.ndtri(ALPHA * mean / area.sum()) / np.sqrt(np.maximum(samples - 3, 1e-6))
    firm = np.abs(links.correlation) > np.tanh(np.arctanh(min(threshold, 1 - 1e-9)) + error)
    typical = typical_reach(links, nodes, mesh)[np.nonzero(nodes)[0]] + area
    core = reach(links.where(firm)) > np.maximum(typical, mean) * (1 + 1e-9)
    hub = core.copy()
    for own, other in ((links.first, links.second), (links.second, links.first)):
        hub[other[core[own] & (full[other] > full[own])]] = True
    return hub
