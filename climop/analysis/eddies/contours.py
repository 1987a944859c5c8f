"""Eddies as the outermost round contours about single extrema (Mason et al. 2014).

All contours of a map are traced together, as unordered segments. Area, centroid, shape and mean
speed are sums over segments by Green's theorem, so the segments are never chained.
"""

from dataclasses import dataclass

import numpy as np

from climop.analysis.eddies.peaks import find_peaks
from climop.analysis.flow.graphs import Columns
from climop.analysis.flow.mesh import Mesh
from climop.analysis.flow.points import wrap_longitude
from climop.sphere import EARTH_RADIUS

STEP = 0.002  # m between contours
MIN_AMPLITUDE = 2 * STEP
MAX_SHAPE_ERROR = 0.55
MIN_CELLS = 5
MAX_RADIUS = 500e3  # m
_SPEED_CONTOURS = 8
# East, north, west and south, as steps in row and column.
_DOWN, _RIGHT = np.array([0, -1, 0, 1]), np.array([1, 0, -1, 0])


@dataclass(frozen=True)
class _Cells:
    """The cells above the contour of each peak. Columns run on across the date line."""

    row: np.ndarray
    column: np.ndarray
    height: np.ndarray
    peak: np.ndarray

    def above(self, level: np.ndarray) -> "_Cells":
        kept = np.flatnonzero(self.height > level[self.peak])
        return _Cells(self.row[kept], self.column[kept], self.height[kept], self.peak[kept])


@dataclass(frozen=True)
class _Surface:
    """A map, with an equal-area plane about one meridian for each of its peaks."""

    mesh: Mesh
    height: np.ndarray
    speed: np.ndarray
    meridian: np.ndarray

    def at(self, field: np.ndarray, row: np.ndarray, column: np.ndarray) -> np.ndarray:
        return field[row, column % self.mesh.longitude.size]

    def crossing(
        self,
        row: np.ndarray,
        column: np.ndarray,
        way: np.ndarray,
        peak: np.ndarray,
        level: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return where (x + iy, m) a contour passes a cell on one side, and the speed there."""
        beyond = row + _DOWN[way], column + _RIGHT[way]
        inner = self.at(self.height, row, column)
        share = (inner - level) / (inner - self.at(self.height, *beyond))
        phi = self.mesh.phi[:, 0]
        phi = phi[row] + share * (phi[beyond[0]] - phi[row])
        lam = (column + share * _RIGHT[way] - self.meridian[peak]) * np.radians(
            self.mesh.column_step
        )
        speed = (1 - share) * self.at(self.speed, row, column) + share * self.at(
            self.speed, *beyond
        )
        return EARTH_RADIUS * (lam * np.cos(phi) + 1j * phi), speed

    def trace(self, cells: _Cells, levels: np.ndarray) -> Columns:
        """Measure the contour at `levels` of each peak that has cells."""
        sides = self.at(self.height, cells.row + _DOWN[:, None], cells.column + _RIGHT[:, None])
        way, index = np.nonzero(sides <= levels[cells.peak])
        row, column, peak = cells.row[index], cells.column[index], cells.peak[index]
        level = levels[peak]
        start, speed = self.crossing(row, column, way, peak, level)
        # Anticlockwise, the contour next passes the diagonal cell, the cell ahead, or this one.
        ahead = (way + 1) % 4
        row_ahead, column_ahead = row + _DOWN[ahead], column + _RIGHT[ahead]
        diagonal = self.at(self.height, row_ahead + _DOWN[way], column_ahead + _RIGHT[way]) > level
        onward = diagonal | (self.at(self.height, row_ahead, column_ahead) > level)
        turn = 1 - onward.astype(int) - diagonal
        end, _ = self.crossing(
            np.where(onward, row_ahead, row) + diagonal * _DOWN[way],
            np.where(onward, column_ahead, column) + diagonal * _RIGHT[way],
            (way + turn) % 4,
            peak,
            level,
        )

        def total(values: np.ndarray) -> np.ndarray:
            return np.bincount(peak, values, levels.size)

        triangle, length = (start.conj() * end).imag / 2, np.abs(end - start)
        moment = triangle * (start + end) / 3
        with np.errstate(invalid="ignore", divide="ignore"):
            area = total(triangle)
            centre = (total(moment.real) + 1j * total(moment.imag)) / area
            wedge = (start - centre[peak]).conj() * (end - centre[peak])
            sector = np.angle(wedge) * area[peak] / (2 * np.pi)
            shared = np.where(np.abs(sector) < np.abs(wedge.imag / 2), sector, wedge.imag / 2)
            return {
                "radius": np.sqrt(area / np.pi),
                "centre": centre,
                # One loop turns left four times more than right; a ring's two loops cancel.
                "shape_error": np.where(total(turn) == 4, 2 * (1 - total(shared) / area), np.inf),
                "speed": total(length * speed) / total(length),
            }


def closed_contours(
    height: np.ndarray, speed: np.ndarray, mesh: Mesh
) -> tuple[np.ndarray, Columns]:
    """Find the eddies around the highs of a map.

    Returns
    -------
    labels
        For each cell the eddy that it lies in, or -1.
    columns
        The eddies' ``longitude`` and ``latitude`` (the centroid of the fastest contour),
        ``radius`` (m, of the circle with the outer contour's area), ``amplitude`` (m) and
        ``speed`` (m s-1, the mean along the fastest contour).
    """
    peaks = find_peaks(height, mesh.periodic, MIN_AMPLITUDE)
    top, width = peaks.top, mesh.longitude.size
    level = np.where(np.isfinite(top), peaks.saddle, np.inf)
    row, column = np.nonzero(peaks.height > level[peaks.basin])
    peak = peaks.basin[row, column]
    meridian = np.zeros(top.size, int)
    meridian[peak] = column
    if mesh.periodic:
        column = (column - meridian[peak] + width // 2) % width - width // 2 + meridian[peak]
    cells = _Cells(row, column, peaks.height[row, column % width], peak)
    surface = _Surface(mesh, peaks.height, np.nan_to_num(speed), meridian)

    outer, radius = _outermost(surface, cells, top, level)
    found = np.flatnonzero(np.isfinite(outer))
    cells = cells.above(outer)
    labels = np.full(mesh.shape, -1)
    labels[cells.row, cells.column % width] = np.searchsorted(found, cells.peak)

    amplitude = top[found] - outer[found]
    fastest, centre = np.full(found.size, -np.inf), np.zeros(found.size, complex)
    for _ in range(_SPEED_CONTOURS):
        contour = surface.trace(cells, outer)
        faster = contour["speed"][found] > fastest
        fastest[faster] = contour["speed"][found[faster]]
        centre[faster] = contour["centre"][found[faster]]
        outer[found] += amplitude / _SPEED_CONTOURS
        cells = cells.above(outer)
    centre /= EARTH_RADIUS
    longitude = mesh.longitude[meridian[found]] + np.degrees(centre.real / np.cos(centre.imag))
    return labels, {
        "longitude": wrap_longitude(longitude, mesh),
        "latitude": np.degrees(centre.imag),
        "radius": radius[found],
        "amplitude": amplitude,
        "speed": fastest,
    }


def _outermost(
    surface: _Surface, cells: _Cells, top: np.ndarray, level: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Raise each contour until it is round. Return its level, infinite if never, and radius."""
    outer, radius = np.full(top.size, np.inf), np.zeros(top.size)
    while cells.peak.size:
        large = np.bincount(cells.peak, minlength=top.size) >= MIN_CELLS
        level = np.where(large & (level <= top - MIN_AMPLITUDE), level, np.inf)
        cells = cells.above(level)
        contour = surface.trace(cells, level)
        passed = (contour["shape_error"] <= MAX_SHAPE_ERROR) & (contour["radius"] <= MAX_RADIUS)
        outer[passed], radius[passed] = level[passed], contour["radius"][passed]
        level[passed] = np.inf
        rising = np.isfinite(level)
        level[rising] += np.maximum(STEP, 0.02 * (top[rising] - level[rising]))
        cells = cells.above(level)
    return outer, radius
