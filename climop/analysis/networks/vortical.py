"""The Biot-Savart network of a global flow, reduced to its vortices and followed in time."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.spatial import KDTree

from climop.analysis.flow import inputs
from climop.analysis.flow.graphs import Columns, communities, described, graph_dataset, join_groups
from climop.analysis.flow.mesh import Mesh
from climop.analysis.flow.points import centroids, coordinates, lattice, unit_vectors
from climop.analysis.flow.tracks import Tracker
from climop.analysis.networks.biot_savart import centralities, kernel
from climop.analysis.stream import Data, provenance
from climop.data.times import Time
from climop.errors import ClimopError
from climop.progress import progress_bar
from climop.sphere import EARTH_RADIUS, Grid
from climop.sphere.regrid import conservative

FINEST = Grid("gauss", 192, 384)
MAX_VALUES = 100_000_000
MAX_TRACKING_STEP = 2 * inputs.DAY
INFLUENCES = 8  # links into each vortex
_ELEMENTS, _REACH, _MIN_ELEMENTS = 4000, 3.0, 3
_DIP = 0.8  # communities are one vortex unless the vorticity between them falls below this share
_MAPS = {
    "vorticity": ("Relative vorticity", "s-1"),
    "strength": ("In-strength: the sum of the speeds induced here", "m s-1"),
    "eigenvector_centrality": ("Eigenvector centrality", "1"),
    "katz_centrality": ("Katz centrality", "1"),
}


def vortical_network(
    data: Data,
    *,
    level: float | None = None,
    threshold: float = 1.0,
    grid: str | None = None,
    start: Time | None = None,
    end: Time | None = None,
    member: int | None = None,
) -> xr.Dataset:
    """Map how strongly the vorticity of a flow drives each place, and find its vortices.

    Parameters
    ----------
    data
        Global maps of the wind ``u`` and ``v``, or of the vorticity ``vo``.
    level
        In hPa; by default the level nearest to 250.
    threshold
        Vortices are made of the vorticity above this multiple of its root mean square.
    grid
        The grid to work on; by default that of the data, up to 192x384.
    start, end, member
        The period and the ensemble member to use.

    Returns
    -------
    xarray.Dataset
        Maps of ``vorticity``, ``strength`` and two centralities at each time, with a directed
        graph. Its nodes are the vortices of each time, with their ``circulation`` and ``track``.
        Each is linked from the eight that induce the highest speed at it.
    """
    if not 0 < threshold < np.inf:
        raise ClimopError("--threshold must be a positive number.")
    record = inputs.one_member(inputs.open_period(data, start, end), member)
    ds = inputs.dated(record)
    fields = _flow(ds, level)
    target, times = _working_grid(Mesh.of(fields), grid), fields["time"].values
    if times.size * target.nlat * target.nlon > MAX_VALUES:
        raise ClimopError(
            f"{times.size:,} maps on {target} are more than {MAX_VALUES:,} values. Shorten the "
            "period with --start and --end, or choose a coarser --grid."
        )
    mesh = Mesh(target.latitude, target.longitude)
    elements, follows = _Elements(mesh), inputs.follows(times, MAX_TRACKING_STEP)
    tracker, maps = Tracker(elements.area), np.empty((len(_MAPS), times.size, *target.shape), "f4")
    found: list[Columns] = []
    with progress_bar("Finding vortices", times.size) as advance:
        for vorticity in _vorticity(fields, target):
            maps[:, len(found) : len(found) + len(vorticity)] = (
                vorticity,
                *centralities(vorticity, target),
            )
            for frame in vorticity:
                labels, vortices = elements.vortices(frame, threshold)
                if not follows[len(found)]:
                    tracker.interrupt()
                vortices["track"] = tracker.add(labels, np.sign(vortices["circulation"]))
                found.append(
                    vortices | {"time": np.full(len(vortices["track"]), times[len(found)])}
                )
                advance()
    result = _graph(found, mesh).assign_coords(
        time=times, latitude=mesh.latitude, longitude=mesh.longitude
    )
    for values, (name, description) in zip(maps, _MAPS.items(), strict=True):
        result[name] = described(("time", "latitude", "longitude"), values, *description)
    return result.assign_attrs(provenance(record, "vortical_network") | inputs.level_attrs(fields))


def _flow(ds: xr.Dataset, level: float | None) -> xr.Dataset:
    """Return the wind at the level, or else the vorticity."""
    offered = [names for names in (["u", "v"], ["vo"], ["u10", "v10"]) if set(names) <= set(ds)]
    if not offered or "uo" in ds:
        raise inputs.lacking(ds, "the wind u and v, or the vorticity vo")
    at_level = [names for names in offered if level in inputs.shared_levels(ds, names)]
    return inputs.at_level(ds, (at_level or offered)[0], level)


def _working_grid(mesh: Mesh, grid: str | None) -> Grid:
    if not mesh.periodic or np.ptp(mesh.latitude) < 180 - 3 * mesh.spacing:
        raise ClimopError(
            "The data is regional, and Biot-Savart sums need the whole globe. For a region, try "
            "`climop network lagrangian` or `climop eddies`."
        )
    if grid:
        return Grid.parse(grid)
    if mesh.shape[0] > FINEST.nlat:
        return FINEST
    try:
        return Grid.from_coordinates(mesh.latitude, mesh.longitude)
    except ClimopError:
        return Grid("gauss", *mesh.shape)


def _vorticity(fields: xr.Dataset, grid: Grid) -> Iterator[np.ndarray]:
    """Yield stretches of the vorticity on the grid."""
    import torch

    from climop.sphere.harmonics import harmonics

    source = Mesh.of(fields)
    regrid = conservative(source.latitude, source.longitude, grid.latitude, grid.longitude, 0)
    for stretch in inputs.stretches(fields):
        values = np.stack([inputs.maps(array) for array in stretch.values()]).astype(np.float32)
        if not np.isfinite(values).all():
            raise ClimopError("The flow has missing values. Choose another --level or period.")
        values = regrid(values)
        if "vo" in fields:
            yield values[0]
        else:
            modal, _ = harmonics(grid).vorticity_divergence(*torch.from_numpy(values))
            yield harmonics(grid).to_nodal(modal).numpy()


class _Elements:
    """Vortex elements of equal area, in which a map's circulation is gathered."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh, self.points = mesh, lattice(_ELEMENTS)
        self.area = np.full(_ELEMENTS, 4 * np.pi * EARTH_RADIUS**2 / _ELEMENTS)
        self.tree, self.spacing = KDTree(self.points), np.sqrt(4 * np.pi / _ELEMENTS)

    @cached_property
    def sampler(self) -> sparse.csr_array:
        """The matrix that takes Gaussian area means of a map around the elements."""
        cells = unit_vectors(self.mesh.latitude[:, None], self.mesh.longitude).reshape(-1, 3)
        width = 0.5 * max(self.spacing, np.radians(self.mesh.spacing))
        near = self.tree.sparse_distance_matrix(KDTree(cells), 3 * width, output_type="ndarray")
        weights = np.exp(-((near["v"] / width) ** 2) / 2) * self.mesh.area.ravel()[near["j"]]
        weights /= np.bincount(near["i"], weights)[near["i"]]
        return sparse.csr_array((weights, (near["i"], near["j"])), (_ELEMENTS, len(cells)))

    @cached_property
    def coupling(self) -> sparse.csr_array:
        """The kernel between elements, cut off beyond a few of them."""
        near = self.tree.sparse_distance_matrix(
            self.tree, _REACH * self.spacing, output_type="ndarray"
        )
        near = near[near["i"] != near["j"]]
        return sparse.csr_array((kernel(near["v"]), (near["i"], near["j"])))

    def _rejoin(self, found: np.ndarray, strong: np.ndarray, size: np.ndarray) -> np.ndarray:
        """Join communities with no dip between them: modularity cuts up even a lone vortex."""
        found = np.where(found < 0, found.max(initial=0) + np.cumsum(found < 0), found)
        peak = np.zeros(found.max(initial=0) + 1)
        np.maximum.at(peak, found, size)
        pairs = KDTree(self.points[strong]).query_pairs(1.5 * self.spacing, output_type="ndarray")
        bridges = found[pairs[size[pairs].min(axis=1) >= _DIP * peak[found[pairs]].min(axis=1)]]
        return join_groups(bridges, peak.size)[found]

    def vortices(self, vorticity: np.ndarray, threshold: float) -> tuple[np.ndarray, Columns]:
        """Group the strong elements of each sign into communities, and reduce each to a point."""
        circulation = self.sampler @ vorticity.ravel() * self.area
        labels = np.full(_ELEMENTS, -1)
        for sign in (1, -1):
            strong = np.flatnonzero(
                sign * circulation > threshold * np.sqrt(np.mean(circulation**2))
            )
            influence = self.coupling[strong][:, strong] * np.abs(circulation[strong, None])
            found = self._rejoin(communities(influence), strong, np.abs(circulation[strong]))
            large = np.bincount(found) >= _MIN_ELEMENTS
            labels[strong] = np.where(large, np.cumsum(large) + labels.max(), -1)[found]
        inside = labels >= 0
        return labels, {
            "centre": centroids(self.points[inside], np.abs(circulation[inside]), labels[inside]),
            "circulation": np.bincount(labels[inside], circulation[inside]),
            "area": np.bincount(labels[inside], self.area[inside]),
        }


def _graph(found: list[Columns], mesh: Mesh) -> xr.Dataset:
    links, offset = [], 0
    for vortices in found:
        centre, count = vortices["centre"], len(vortices["centre"])
        chord = np.linalg.norm(centre[:, None] - centre, axis=-1) + 2 * np.eye(count)
        speed = np.abs(vortices["circulation"])[:, None] * kernel(chord)
        source = np.argsort(-speed, axis=0)[: min(INFLUENCES, max(count - 1, 0))]
        target = np.broadcast_to(np.arange(count), source.shape)
        links.append(
            (offset + source.ravel(), offset + target.ravel(), speed[source, target].ravel())
        )
        offset += count
    source, target, speed = map(np.concatenate, zip(*links, strict=True))
    columns = {name: np.concatenate([each[name] for each in found]) for name in found[0]}
    latitude, longitude = coordinates(columns["centre"], mesh)
    nodes = {
        "node_time": described("node", columns["time"], "Time"),
        "node_latitude": described("node", latitude, "Latitude", "degrees_north"),
        "node_longitude": described("node", longitude, "Longitude", "degrees_east"),
        "circulation": described("node", columns["circulation"], "Circulation", "m2 s-1"),
        "area": described("node", columns["area"], "Area", "m2"),
        "track": described("node", columns["track"], "Track"),
    }
    weight = described("link", speed, "Speed that the source induces at the target", "m s-1")
    return graph_dataset(nodes, source, target, weight, directed=True)
