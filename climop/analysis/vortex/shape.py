"""The shape of a vortex: its moments and its edge. The south is mirrored to be a north."""

import numpy as np

from climop.analysis.flow.graphs import Columns
from climop.analysis.flow.mesh import Mesh
from climop.sphere import EARTH_RADIUS

MIN_EDGE_WIND = 15.2  # m s-1, below which Nash et al. see no vortex
_MIN_COVER = 0.01  # of the hemisphere; a few cells have no shape to speak of
_EDGE_LATITUDES = np.arange(45.0, 82.5, 0.5)


def moments(depth: np.ndarray, mesh: Mesh) -> Columns:
    """Return the moments of weights (time, latitude, longitude) in the stereographic plane.

    The weight is how far the height lies below that of the vortex edge (Seviour et al. 2013).
    The results are NaN where there is no vortex: where the weight covers little, or fills most
    of the outermost row, as it does around a summer high.
    """
    stretch = 1 / (1 + np.sin(mesh.phi))
    plane = (np.cos(mesh.phi) * stretch * np.exp(1j * np.radians(mesh.longitude))).ravel()
    mass = (depth * (mesh.area * stretch**2 / EARTH_RADIUS**2)).reshape(len(depth), -1)
    total = mass.sum(axis=1)
    covered = (depth > 0).sum(axis=-1) @ mesh.area[:, 0] / (2 * np.pi * EARTH_RADIUS**2)
    absent = (covered < _MIN_COVER) | ((depth[:, -1] > 0).mean(axis=1) > 0.5)
    mass /= np.where(absent, np.nan, total)[:, None]
    centre = mass @ plane.real + 1j * (mass @ plane.imag)
    x, y = plane.real - centre.real[:, None], plane.imag - centre.imag[:, None]
    xx, yy = x * x, y * y
    j20, j02, j11, fourth = ((mass * term).sum(axis=1) for term in (xx, yy, x * y, (xx + yy) ** 2))
    spread, skew = j20 + j02, np.hypot(2 * j11, j20 - j02)
    squared = (spread + skew) / np.where(spread > skew, spread - skew, np.nan)
    of_ellipse = 2 / 3 * (3 * squared**2 + 2 * squared + 3) / (squared + 1) ** 2
    return {
        "centroid_latitude": 90 - 2 * np.degrees(np.arctan(np.abs(centre))),
        "centroid_longitude": np.degrees(np.angle(centre)) % 360,
        "aspect_ratio": np.sqrt(squared),
        "orientation": np.degrees(np.arctan2(2 * j11, j20 - j02)) / 2 % 180,
        "kurtosis": fourth / spread**2 - of_ellipse,
    }


def edge_latitude(tracer: np.ndarray, speed: np.ndarray, mesh: Mesh) -> float:
    """Return the equivalent latitude at which the tracer's gradient times the wind is greatest.

    The tracer is a map of potential or absolute vorticity (Nash et al. 1996). A contour's
    equivalent latitude is that of the polar cap with the area that the contour encloses.
    """
    order = np.argsort(-tracer, axis=None)
    area = mesh.area.ravel()[order] / (2 * np.pi * EARTH_RADIUS**2)
    enclosed, width = np.append(0, np.cumsum(area)), max(mesh.spacing, 2.5)

    def band_mean(field: np.ndarray, offset: float) -> np.ndarray:
        bounds = _EDGE_LATITUDES + width * np.array([[offset + 0.5], [offset - 0.5]])
        caps = 1 - np.sin(np.radians(np.minimum(bounds, 90)))
        running = np.append(0, np.cumsum(field.ravel()[order] * area))
        inner, outer = np.interp(caps, enclosed, running)
        return (outer - inner) / (caps[1] - caps[0])

    wind = band_mean(speed, 0)
    best = np.argmax((band_mean(tracer, 0.5) - band_mean(tracer, -0.5)) * wind)
    return float(_EDGE_LATITUDES[best]) if wind[best] >= MIN_EDGE_WIND else np.nan
