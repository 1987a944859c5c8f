"""Tables of the orthonormal associated Legendre functions, with the Condon-Shortley phase."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from climop.errors import ClimopError

# What a table holds: P, dP/dθ, or m P / sin θ, with θ the colatitude.
Function = Literal["value", "meridional", "zonal"]

# The starting values of the recurrence underflow float64 somewhat beyond this degree.
MAX_DEGREE = 1500
_ORDERS_AT_ONCE = 32
# Smaller entries would become float32 subnormals, which slow matrix products down.
_NEGLIGIBLE = 1e-25


def _values(orders: np.ndarray, max_degree: int, theta: np.ndarray) -> np.ndarray:
    """Return P[order, degree, row] by the three-term recurrence in degree."""
    m = np.abs(orders)
    k = np.arange(1, m.max() + 1)
    sectoral = np.append(1, np.cumprod(-np.sqrt(1 + 0.5 / k))) / np.sqrt(4 * np.pi)
    current = sectoral[m, None] * np.sin(theta) ** m[:, None]
    current[orders < 0] *= (-1.0) ** m[orders < 0, None]
    table = np.zeros((m.size, max_degree + 1, theta.size))
    x, below = np.cos(theta), np.zeros_like(current)
    for degree in m + np.arange(max_degree + 1 - m.min())[:, None]:
        inside = np.flatnonzero(degree <= max_degree)
        table[inside, degree[inside]] = current[inside]
        n = np.stack([degree, degree + 1])[..., None]
        here, above = np.sqrt((n**2 - m[:, None] ** 2) / (4 * n**2 - 1))
        current, below = (x * current - here * below) / above, current
    return table


def tables(function: Function, max_degree: int, theta: np.ndarray) -> Iterator[np.ndarray]:
    """Yield one table [degree, row] for each order from 0, zero where degree < order.

    The derivatives come from the neighbouring orders, so they are regular at the poles.
    """
    if max_degree > MAX_DEGREE:
        raise ClimopError(f"Transforms reach degree {MAX_DEGREE} at most, not {max_degree}.")
    n = np.arange(max_degree + 1.0)[:, None]

    def root(square: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(square, 0))

    for first in range(0, max_degree + 1, _ORDERS_AT_ONCE):
        orders = np.arange(first - 1, min(first + _ORDERS_AT_ONCE, max_degree + 1) + 1)
        p = _values(orders, max_degree, theta)
        for m, lower, table, upper in zip(orders[1:-1], p, p[1:], p[2:], strict=False):
            if function == "meridional":
                table = (
                    root((n - m) * (n + m + 1)) * upper - root((n + m) * (n - m + 1)) * lower
                ) / 2
            elif function == "zonal":
                upper, lower = np.roll(upper, 1, axis=0), np.roll(lower, 1, axis=0)
                table = root((n - m) * (n - m - 1)) * upper + root((n + m) * (n + m - 1)) * lower
                table *= -root((2 * n + 1) / (2 * n - 1)) / 2
            yield np.where((n >= m) & (np.abs(table) > _NEGLIGIBLE), table, 0)
