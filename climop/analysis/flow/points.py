"""Points on the sphere as unit vectors, which know no pole and no date line."""

import numpy as np

from climop.analysis.flow.mesh import Mesh
from climop.sphere.points import local_axes


def unit_vectors(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Return the positions (..., 3) of coordinates in degrees."""
    return local_axes(latitude, longitude)[0]


def coordinates(points: np.ndarray, mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """Return the latitude and longitude of vectors (..., 3), in the longitudes of `mesh`."""
    x, y, z = np.moveaxis(points, -1, 0)
    latitude = np.degrees(np.arctan2(z, np.sqrt(x * x + y * y)))
    return latitude, wrap_longitude(np.degrees(np.arctan2(y, x)), mesh)


def wrap_longitude(longitude: np.ndarray, mesh: Mesh) -> np.ndarray:
    """Bring longitudes within 0 to 360 on a global mesh, or else nearest to the region."""
    west = 0 if mesh.periodic else mesh.longitude.mean() - 180
    return longitude - 360 * np.floor((longitude - west) / 360)


def lattice(
    count: int, south: float = -90, north: float = 90, west: float = 0, width: float = 360
) -> np.ndarray:
    """Spread `count` points evenly by area over the globe or a box: a Fibonacci lattice."""
    index = np.arange(count)
    low, high = np.sin(np.radians([south, north]))
    latitude = np.degrees(np.arcsin(high + (low - high) * (index + 0.5) / count))
    return unit_vectors(latitude, west + width * (index * (np.sqrt(5) - 1) / 2 % 1))


def centroids(points: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the direction (group, 3) of the weighted mean of each group of points."""
    sums = np.stack([np.bincount(groups, weights * axis) for axis in points.T], axis=-1)
    return sums / np.linalg.norm(sums, axis=-1, keepdims=True)
