"""Values of a latitude-longitude grid at scattered points."""

import numpy as np
from numpy.typing import ArrayLike

from climop.sphere.grid import wraps_around


def bilinear(
    rows: ArrayLike, columns: ArrayLike, latitude: ArrayLike, longitude: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat indices and the weights (point, 4) of the cells around each point.

    `rows` run north to south and `columns` east. Beyond a global grid's last row its values hold.
    A point outside a region gets NaN weights.
    """
    rows, columns = np.asarray(rows, float), np.asarray(columns, float)
    around, spacing = wraps_around(columns), abs(rows[0] - rows[1])
    edges = np.append(columns, columns[0] + 360) if around else columns
    east = (np.asarray(longitude) - columns[0] + 1e-9) % 360 + columns[0] - 1e-9
    x = np.interp(east, edges, np.arange(len(edges)), right=np.nan)
    last = len(rows) - 1
    beyond = [end if around and abs(rows[end]) + spacing >= 90 else np.nan for end in (0, last)]
    y = np.interp(-np.asarray(latitude, float), -rows, np.arange(len(rows)), *beyond)
    row, column = (
        np.nan_to_num(v).astype(int).clip(0, n - 2) for v, n in ((y, len(rows)), (x, len(edges)))
    )
    down, right = np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])
    cells = (row[:, None] + down) * len(columns) + (column[:, None] + right) % len(columns)
    return cells, (1 - abs((y - row)[:, None] - down)) * (1 - abs((x - column)[:, None] - right))


def local_axes(latitude: ArrayLike, longitude: ArrayLike) -> np.ndarray:
    """Return the unit vectors up, east and north (3, point, 3) at points in degrees."""
    angles = np.radians(np.broadcast_arrays(latitude, longitude))
    (sin, sin_lon), (cos, cos_lon) = np.sin(angles), np.cos(angles)
    up, north = (cos * cos_lon, cos * sin_lon, sin), (-sin * cos_lon, -sin * sin_lon, cos)
    return np.moveaxis(np.array([up, (-sin_lon, cos_lon, 0 * sin), north]), 1, -1)
