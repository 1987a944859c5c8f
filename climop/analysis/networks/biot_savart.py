"""The network of speeds that vorticity induces on a sphere, with no matrix.

A circulation Γ induces the speed |Γ| K(γ) at the angle γ, with K = cot(γ/2) / (4πa). Summing
over all cells is an isotropic convolution, and so a product with one number for each degree.
"""

import numpy as np

from climop.sphere import EARTH_RADIUS, Grid

_KATZ_TERMS = 16
_MAX_ITERATIONS = 2000


def kernel(chord: np.ndarray) -> np.ndarray:
    """Return K, in m-1, at the distances between unit vectors."""
    return np.sqrt(np.maximum(4 / chord**2 - 1, 0)) / (4 * np.pi * EARTH_RADIUS)


def kernel_spectrum(max_degree: int) -> np.ndarray:
    """Return the factor, in metres, by which convolving with K multiplies each degree."""
    n = np.arange(1, max_degree + 2)
    c, degree = np.append(1, np.cumprod((2 * n - 1) / (2 * n))), np.arange(max_degree + 1)
    return np.pi * EARTH_RADIUS / 2 * c[degree // 2] * c[(degree + 1) // 2]


def induced_speed(density: np.ndarray, grid: Grid) -> np.ndarray:
    """Return ∫ K density dA for maps (..., latitude, longitude): of |ζ|, the in-strength."""
    import torch

    from climop.sphere.harmonics import harmonics

    transform, field = harmonics(grid), torch.from_numpy(np.ascontiguousarray(density))
    spectrum = torch.from_numpy(kernel_spectrum(grid.max_degree)[:, None]).to(field)
    return transform.to_nodal(transform.to_modal(field) * spectrum).numpy()


def centralities(vorticity: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the in-strength, eigenvector centrality and Katz centrality of maps of vorticity.

    All three come from one power iteration of x → ∫ K |ζ| x dA, which starts from x = 1. Katz's
    attenuation is half the largest possible. Both centralities have an area mean of 1.
    """
    size = np.abs(vorticity)

    def mean(maps: np.ndarray) -> np.ndarray:
        means = maps.mean(axis=-1) @ grid.area.astype(maps.dtype)
        return np.maximum(means, 1e-30)[:, None, None]

    strength = induced_speed(size, grid)
    growth, walks = [mean(strength)], [strength / mean(strength)]
    vector, eigenvalue = walks[0].copy(), growth[0].copy()
    moving = np.arange(len(size))
    for _ in range(_MAX_ITERATIONS):
        if moving.size:
            following = induced_speed(size[moving] * vector[moving], grid)
            eigenvalue[moving] = mean(following)
            following /= eigenvalue[moving]
            change = mean(np.abs(following - vector[moving]))[:, 0, 0]
            vector[moving] = following
            moving = moving[change > 1e-4]
        if len(walks) < _KATZ_TERMS:
            walks.append(vector.copy())
            growth.append(eigenvalue.copy())
    katz = 1 + (np.cumprod(np.array(growth) / (2 * eigenvalue), axis=0) * walks).sum(axis=0)
    return strength, vector, katz / mean(katz)
