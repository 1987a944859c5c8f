"""Finite differences on any latitude-longitude grid: global, regional, or masked by land."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import xarray as xr
from scipy import fft, ndimage
from scipy.sparse.linalg import LinearOperator, cg

from climop.data.variables import GRAVITY
from climop.errors import ClimopError
from climop.sphere.grid import EARTH_RADIUS, ROTATION, latitude_edges, wraps_around


@dataclass(frozen=True)
class Mesh:
    """Rows at `latitude` and evenly spaced columns at `longitude`, in degrees.

    Fields have shape (..., latitude, longitude), and are NaN on land.
    """

    latitude: np.ndarray
    longitude: np.ndarray

    @classmethod
    def of(cls, data: xr.Dataset | xr.DataArray) -> Self:
        """Return the mesh of a dataset or a field."""
        if min(data.sizes.get("latitude", 0), data.sizes.get("longitude", 0)) < 3:
            raise ClimopError("This needs maps with at least 3 latitudes and 3 longitudes.")
        mesh = cls(*(data[axis].values.astype(float) for axis in ("latitude", "longitude")))
        if np.ptp(np.diff(mesh.longitude)) > 0.1 * mesh.column_step:
            raise ClimopError("The longitudes are unevenly spaced. Regrid the data first.")
        return mesh

    @property
    def shape(self) -> tuple[int, int]:
        return self.latitude.size, self.longitude.size

    @cached_property
    def periodic(self) -> bool:
        return wraps_around(self.longitude)

    @property
    def column_step(self) -> float:
        """Degrees between columns."""
        return float(np.ptp(self.longitude)) / (self.longitude.size - 1)

    @property
    def spacing(self) -> float:
        """The larger of the usual steps in latitude and longitude, in degrees."""
        return max(self.column_step, float(np.median(np.abs(np.diff(self.latitude)))))

    @property
    def phi(self) -> np.ndarray:
        """Latitude in radians, with shape (latitude, 1)."""
        return np.radians(self.latitude)[:, None]

    @property
    def dx(self) -> np.ndarray:
        """Metres between columns, with shape (latitude, 1)."""
        return EARTH_RADIUS * np.radians(self.column_step) * np.cos(self.phi)

    @property
    def coriolis(self) -> np.ndarray:
        """In s-1, with shape (latitude, 1)."""
        return 2 * ROTATION * np.sin(self.phi)

    @cached_property
    def area(self) -> np.ndarray:
        """Each cell's area in m2, with shape (latitude, longitude)."""
        bands = np.abs(np.diff(latitude_edges(self.latitude)))[:, None]
        return np.broadcast_to(EARTH_RADIUS**2 * np.radians(self.column_step) * bands, self.shape)

    def eastward(self, field: np.ndarray) -> np.ndarray:
        """Return the eastward derivative, per metre."""
        return _slope(field, self.periodic) / self.dx

    def northward(self, field: np.ndarray) -> np.ndarray:
        """Return the northward derivative, per metre."""
        dy = EARTH_RADIUS * _slope(self.phi[:, 0], False)[:, None]
        return _slope(field.swapaxes(-1, -2), False).swapaxes(-1, -2) / dy

    def vorticity(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Return the relative vorticity. A row at a pole takes the mean of the next."""
        zeta = self.eastward(v) - self.northward(u) + u * np.tan(self.phi) / EARTH_RADIUS
        for pole, beside in ((0, 1), (-1, -2)):
            if abs(self.latitude[pole]) > 89.999:
                zeta[..., pole, :] = zeta[..., beside, :].mean(axis=-1, keepdims=True)
        return zeta

    def okubo_weiss(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Return strain squared less vorticity squared, in s-2."""
        curvature = np.tan(self.phi) / EARTH_RADIUS
        u_x, v_x = self.eastward(u) - v * curvature, self.eastward(v) + u * curvature
        return (u_x - self.northward(v)) ** 2 + 4 * v_x * self.northward(u)

    def geostrophic(self, height: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the east and north flow (m s-1) that balances a height in metres.

        Where f vanishes, the flow is blended into that of the equatorial β-plane, from the
        second derivatives of a smoothed height (Lagerloef et al. 1999).
        """
        near = np.abs(self.latitude) < 8
        share = np.where(near, np.exp(-((self.latitude / 2.2) ** 2)), 0)[:, None]
        factor = GRAVITY * (1 - share) / np.where(self.coriolis == 0, np.inf, self.coriolis)
        u, v = -factor * self.northward(height), factor * self.eastward(height)
        if near.sum() > 2:
            band = Mesh(self.latitude[near], self.longitude)
            slope = band.northward(band.smooth(height[..., near, :], 1.0))
            factor = GRAVITY * share[near] * EARTH_RADIUS / (2 * ROTATION * np.cos(band.phi))
            u[..., near, :] -= factor * band.northward(slope)
            v[..., near, :] += factor * band.eastward(slope)
        return u, v

    def smooth(self, field: np.ndarray, degrees: float) -> np.ndarray:
        """Return the Gaussian mean of the water around each cell."""
        valid = np.isfinite(field)
        total, weight = ndimage.gaussian_filter(
            np.stack([np.where(valid, field, 0), valid]),
            degrees / self.spacing,
            mode=("nearest", "wrap" if self.periodic else "nearest"),
            axes=(-2, -1),
        )
        return np.divide(total, weight, out=np.full_like(total, np.nan), where=valid)

    def integrate(self, east: np.ndarray, north: np.ndarray) -> np.ndarray:
        """Return the map whose differences best match these derivatives, up to a constant.

        This is least squares over the pairs of adjacent water cells, by conjugate gradients.
        The preconditioner is the exact solution for a mesh without land.
        """
        valid = np.isfinite(east + north)
        right = (east + np.roll(east, -1, axis=1)) / 2 * self.dx
        down = (north[1:] + north[:-1]) / 2 * EARTH_RADIUS * np.diff(self.phi, axis=0)
        open_right, open_down = valid & np.roll(valid, -1, axis=1), valid[1:] & valid[:-1]
        open_right[:, -1] &= self.periodic
        shift = 1e-7  # fixes the constant of each basin

        def gather(right: np.ndarray, down: np.ndarray) -> np.ndarray:
            right, down = np.where(open_right, right, 0), np.where(open_down, down, 0)
            return np.roll(right, 1, axis=1) - right - np.diff(down, axis=0, prepend=0, append=0)

        def laplace(flat: np.ndarray) -> np.ndarray:
            x = flat.reshape(self.shape)
            return (gather(np.roll(x, -1, axis=1) - x, np.diff(x, axis=0)) + shift * x).ravel()

        rows, columns = self.shape
        waves = np.arange(columns // 2 + 1) * 2 if self.periodic else np.arange(columns)
        eigenvalues = shift + 4 - 2 * np.cos(np.pi * waves / columns)
        eigenvalues = eigenvalues - 2 * np.cos(np.pi * np.arange(rows) / rows)[:, None]
        forward, back = (fft.rfft, fft.irfft) if self.periodic else (fft.dct, fft.idct)

        def solve(flat: np.ndarray) -> np.ndarray:
            modes = forward(fft.dct(flat.reshape(self.shape), axis=0)) / eigenvalues
            return fft.idct(back(modes, n=columns), axis=0).ravel()

        size = (valid.size, valid.size)
        operator, inverse = (LinearOperator(size, f, dtype=float) for f in (laplace, solve))
        result, _ = cg(operator, gather(right, down).ravel(), rtol=1e-4, M=inverse)
        return np.where(valid, result.reshape(self.shape), np.nan)


def _slope(field: np.ndarray, periodic: bool) -> np.ndarray:
    """Differentiate by the last index, to fourth order, or lower beside land and edges."""
    widths = [(0, 0)] * (field.ndim - 1) + [(2, 2)]
    if periodic:
        padded = np.pad(field, widths, mode="wrap")
    else:
        padded = np.pad(field, widths, constant_values=np.nan)
    size = field.shape[-1]
    far_left, left, right, far_right = (padded[..., i : i + size] for i in (0, 1, 3, 4))
    slope = (8 * (right - left) - (far_right - far_left)) / 12
    land = np.isnan(field)
    shore = np.isnan(slope) & ~land
    left, centre, right = left[shore], field[shore], right[shore]
    lower = (right - left) / 2
    for one_sided in (right - centre, centre - left, 0):
        lower = np.where(np.isnan(lower), one_sided, lower)
    slope[shore], slope[land] = lower, np.nan
    return slope
