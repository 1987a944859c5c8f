"""Eddies as the cores in which rotation outweighs strain."""

import numpy as np
from scipy import ndimage

from climop.analysis.eddies.contours import MIN_AMPLITUDE, MIN_CELLS
from climop.analysis.flow.graphs import Columns, join_groups
from climop.analysis.flow.mesh import Mesh
from climop.analysis.flow.points import centroids, coordinates, unit_vectors

THRESHOLD = 0.2  # standard deviations of W


def core_mask(u: np.ndarray, v: np.ndarray, mesh: Mesh) -> np.ndarray:
    """Return +1 in the anticyclonic cores of a current, -1 in the cyclonic, and 0 elsewhere."""
    parameter = mesh.okubo_weiss(u, v)
    water = np.isfinite(parameter)
    threshold = -THRESHOLD * parameter[water].std() if water.any() else 0
    return np.where(parameter < threshold, -np.sign(mesh.vorticity(u, v) * mesh.coriolis), 0)


def measure_cores(
    core: np.ndarray, height: np.ndarray, speed: np.ndarray, mesh: Mesh
) -> tuple[np.ndarray, Columns]:
    """Label the connected parts of a mask, with the columns of `closed_contours`.

    The centre is the core's centroid, the amplitude its range of height, and the speed its highest.
    """
    labels, count = ndimage.label(core & np.isfinite(height))
    if mesh.periodic:
        seam = labels[(labels[:, 0] > 0) & (labels[:, -1] > 0)][:, [0, -1]]
        labels = join_groups(seam, count + 1)[labels]
    row, column = np.nonzero(labels)
    part = np.unique(labels[row, column], return_inverse=True)[1]
    cells, area = np.bincount(part), mesh.area[row, column]

    def highest(values: np.ndarray) -> np.ndarray:
        result = np.full(cells.size, -np.inf)
        np.maximum.at(result, part, values[row, column])
        return result

    points = unit_vectors(mesh.latitude[row], mesh.longitude[column])
    latitude, longitude = coordinates(centroids(points, area, part), mesh)
    columns = {
        "longitude": longitude,
        "latitude": latitude,
        "radius": np.sqrt(np.bincount(part, area) / np.pi),
        "amplitude": highest(height) + highest(-height),
        "speed": highest(speed),
    }
    kept = (cells >= MIN_CELLS) & (columns["amplitude"] >= MIN_AMPLITUDE)
    labels = np.full(mesh.shape, -1)
    labels[row, column] = np.where(kept, np.cumsum(kept) - 1, -1)[part]
    return labels, {name: values[kept] for name, values in columns.items()}
