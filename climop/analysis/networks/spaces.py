"""The surfaces on which particles move. Positions are in metres, with shape (axis, particle)."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy.spatial import KDTree

from climop.analysis.flow.graphs import described
from climop.analysis.flow.mesh import Mesh
from climop.analysis.flow.points import coordinates, lattice
from climop.sphere import EARTH_RADIUS


@dataclass(frozen=True)
class Sphere:
    """The globe or a region of it. Positions and velocities are 3D, and so smooth at the poles."""

    mesh: Mesh

    @property
    def periodic(self) -> tuple[bool, bool]:
        return False, self.mesh.periodic

    @property
    def cell(self) -> float:
        """The size of a cell, in metres."""
        return EARTH_RADIUS * np.radians(self.mesh.spacing)

    @property
    def _bounds(self) -> tuple[float, float]:
        """The southern and northern limits. Rows that nearly reach a pole are taken to cover it."""
        edges = self.mesh.latitude[[-1, 0]]
        capped = self.mesh.periodic & (np.abs(edges) > 90 - 1.5 * self.mesh.spacing)
        south, north = np.where(capped, 90 * np.sign(edges), edges)
        return south, north

    def seeds(self, count: int) -> tuple[np.ndarray, float]:
        """Return about `count` evenly spread positions, and the distance between neighbours."""
        width = 360 if self.mesh.periodic else np.ptp(self.mesh.longitude)
        band = np.diff(np.sin(np.radians(self._bounds)))[0]
        points = lattice(count, *self._bounds, self.mesh.longitude[0], width)
        return EARTH_RADIUS * points.T, EARTH_RADIUS * np.sqrt(band * np.radians(width) / count)

    def components(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Return maps of an east and a north velocity as (latitude, longitude, axis)."""
        phi, lam = self.mesh.phi, np.radians(self.mesh.longitude)
        inward = v * np.sin(phi)
        x, y = -u * np.sin(lam) - inward * np.cos(lam), u * np.cos(lam) - inward * np.sin(lam)
        return np.stack([x, y, v * np.cos(phi)], axis=-1)

    def indices(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the fractional row and column of positions; outside a region, beyond its size."""
        latitude, longitude = coordinates(points.T, self.mesh)
        rows, (south, north) = np.arange(self.mesh.shape[0]), self._bounds
        row = np.interp(-latitude, -self.mesh.latitude, rows)
        row[(latitude < south) | (latitude > north)] = -1
        return row, (longitude - self.mesh.longitude[0]) / self.mesh.column_step

    def settle(self, points: np.ndarray) -> np.ndarray:
        """Put positions back on the surface."""
        return points * (EARTH_RADIUS / np.sqrt((points * points).sum(axis=0)))

    def tangents(self, points: np.ndarray) -> np.ndarray:
        """Return two orthogonal unit vectors (2, axis, particle) along the surface."""
        east = np.stack([-points[1], points[0], np.zeros_like(points[0])]) / np.hypot(*points[:2])
        return np.stack([east, np.cross(points / EARTH_RADIUS, east, axis=0)])

    def tree(self, points: np.ndarray) -> KDTree:
        """Index positions by distance."""
        return KDTree(points.T)

    def wrapped(self, points: np.ndarray) -> np.ndarray:
        """Return positions as `tree` takes them in a query."""
        return points.T

    def describe(self, points: np.ndarray, dim: str) -> dict[str, xr.Variable]:
        """Return the coordinates of positions, as variables along `dim`."""
        latitude, longitude = coordinates(points.T, self.mesh)
        return {
            f"{dim}_latitude": described(dim, latitude, "Latitude", "degrees_north"),
            f"{dim}_longitude": described(dim, longitude, "Longitude", "degrees_east"),
        }


@dataclass(frozen=True)
class Plane:
    """A rectangle with even, ascending `y` and `x`. A periodic axis omits its repeated end."""

    y: np.ndarray
    x: np.ndarray
    periodic: tuple[bool, bool]

    @property
    def _steps(self) -> np.ndarray:
        return np.array([[self.y[1] - self.y[0]], [self.x[1] - self.x[0]]])

    @property
    def _origin(self) -> np.ndarray:
        return np.array([[self.y[0]], [self.x[0]]])

    @property
    def _lengths(self) -> np.ndarray:
        return self._steps[:, 0] * (np.array([self.y.size, self.x.size]) - 1 + self.periodic)

    @property
    def cell(self) -> float:
        """The size of a cell."""
        return float(self._steps.max())

    def seeds(self, count: int) -> tuple[np.ndarray, float]:
        """Return about `count` evenly spread positions, and the distance between neighbours."""
        spacing = np.sqrt(self._lengths.prod() / count)
        sizes = np.maximum(np.rint(self._lengths / spacing), 1)
        axes = [
            (np.arange(n) + 0.5) * length / n
            for n, length in zip(sizes, self._lengths, strict=True)
        ]
        return self._origin + np.reshape(np.meshgrid(*axes, indexing="ij"), (2, -1)), spacing

    def components(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Return maps of the velocity along x and y as (y, x, axis)."""
        return np.stack([v, u], axis=-1)

    def indices(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the fractional row and column of positions."""
        row, column = (points - self._origin) / self._steps
        return row, column

    def settle(self, points: np.ndarray) -> np.ndarray:
        """Return positions as they are: they are not wrapped, so that neighbours stay near."""
        return points

    def tangents(self, points: np.ndarray) -> np.ndarray:
        """Return two orthogonal unit vectors (2, axis, 1)."""
        return np.eye(2)[..., None]

    def tree(self, points: np.ndarray) -> KDTree:
        """Index positions by distance, across the periodic edges too."""
        return KDTree(self.wrapped(points), boxsize=self._lengths * self.periodic)

    def wrapped(self, points: np.ndarray) -> np.ndarray:
        """Return positions as `tree` takes them in a query: from the corner, within one period."""
        offsets = (points - self._origin).T
        # Twice, since the remainder of a tiny negative number rounds to the period itself.
        return np.where(self.periodic, offsets % self._lengths % self._lengths, offsets)

    def describe(self, points: np.ndarray, dim: str) -> dict[str, xr.Variable]:
        """Return the coordinates of positions, as variables along `dim`."""
        y, x = self.wrapped(points).T + self._origin
        return {f"{dim}_y": described(dim, y, "y", "m"), f"{dim}_x": described(dim, x, "x", "m")}


Space = Sphere | Plane
