"""Transport by a flow, as a network of trajectories or of the boxes between which they move."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from scipy import sparse, special

from climop.analysis.flow import inputs
from climop.analysis.flow.graphs import communities, described, graph_dataset
from climop.analysis.flow.mesh import Mesh
from climop.analysis.networks.advection import Flow, Trajectories, advect
from climop.analysis.networks.coherence import coherent_sets, encounters, transfer_operator
from climop.analysis.networks.measures import invariant_clustering
from climop.analysis.networks.spaces import Plane, Space, Sphere
from climop.analysis.stream import Data, provenance, span
from climop.data.flags import is_periodic
from climop.data.times import Time
from climop.errors import ClimopError, suggest

PARTICLES = {"encounter": 6000, "flow": 15_000}
MAX_PARTICLES = 200_000
RADIUS = 1.3  # seed spacings
_WIND_DAYS, _OCEAN_DAYS = 5, 30
_DAY = 86400.0


def lagrangian_network(
    data: Data,
    *,
    level: float | None = None,
    days: float | None = None,
    particles: int | None = None,
    links: str | None = None,
    radius: float | None = None,
    sets: int | None = None,
    periodic: Sequence[str] | None = None,
    start: Time | None = None,
    member: int | None = None,
) -> xr.Dataset:
    """Follow particles, and find the sets of them that do not mix with the rest.

    Parameters
    ----------
    data
        The wind ``u`` and ``v``, ocean currents, or a sea-surface height whose geostrophic
        currents are used; global or regional. Planar data has ``u`` and ``v`` in m s-1 along
        ``y`` and ``x`` in metres.
    level
        In hPa; by default the level nearest to 250.
    days
        How long to follow: by default 5 days in a wind, 30 in an ocean, and a whole planar record.
    particles
        About how many to release: by default 6,000 for encounters, and 15,000 for boxes.
    links
        ``encounter`` links the trajectories that come near each other; its sets may travel, as
        eddies do. ``flow`` links boxes by the fluid that moves between them; its sets are regions
        that fluid seldom leaves, such as those between jets. The default is ``flow`` for winds on
        the sphere, unless `radius` or `sets` is given, and otherwise ``encounter``.
    radius
        How near an encounter is, in km; by default 1.3 times the spacing of the particles.
    sets
        How many coherent sets to cut the encounter network into; by default the eigengap decides.
    periodic
        The axes of planar data that wrap around; by default those with the attribute ``periodic``.
    start, member
        When to release the particles, and in which ensemble member.

    Returns
    -------
    xarray.Dataset
        A graph with the ``coherent_set`` of each node, and each particle's start and ``ftle``.
    """
    if links is not None and links not in PARTICLES:
        raise ClimopError(f"Unknown kind of link '{links}'. {suggest(links, PARTICLES)}")
    if particles is not None and not 100 <= particles <= MAX_PARTICLES:
        raise ClimopError(f"--particles must be 100 to {MAX_PARTICLES:,}.")
    if links == "flow" and (radius, sets) != (None, None):
        raise ClimopError("--radius and --sets belong to the encounter network. Leave them out.")
    if sets is not None and not 2 <= sets <= 100:
        raise ClimopError("--sets must be 2 to 100.")
    if not all(0 < value < np.inf for value in (days, radius) if value is not None):
        raise ClimopError("--days and --radius must be positive.")
    ds = inputs.one_member(inputs.open_period(data, start, None, planar=True), member)
    fields, usual_days = _fields(ds, level)
    flow = _flow(fields, periodic)
    seconds = min(usual_days * _DAY, flow.seconds[-1]) if days is None else days * _DAY
    _check_record(flow.seconds, seconds, usual_days, span(ds["time"].values))
    # In a few days the wind stretches too little for encounters to outweigh the sphere's geometry.
    links = links or (
        "flow" if usual_days == _WIND_DAYS and (radius, sets) == (None, None) else "encounter"
    )
    paths = advect(flow, particles or PARTICLES[links], seconds)
    if paths.present[-1].sum() < 50:
        raise ClimopError("Nearly all particles leave the region. Shorten --days, or widen it.")
    graph = _encounter_graph(paths, radius, sets) if links == "encounter" else _flow_graph(paths)
    dim = "node" if links == "encounter" else "particle"
    graph = graph.assign(paths.space.describe(paths.positions[0], dim))
    graph["ftle"] = described(dim, paths.ftle * _DAY, "Finite-time Lyapunov exponent", "day-1")
    for name, last in paths.space.describe(paths.positions[-1], dim).items():
        graph[name.replace(dim, "final")] = last
    used = ds.isel(time=slice(np.searchsorted(flow.seconds, seconds) + 1))
    settings = {"links": links, "days": seconds / _DAY} | inputs.level_attrs(fields)
    return graph.assign_attrs(provenance(used, "lagrangian_network") | settings)


def _fields(ds: xr.Dataset, level: float | None) -> tuple[xr.Dataset, float]:
    """Return the two components of the flow, or its height, and how many days to follow it."""
    for wind in (["u", "v"], ["u10", "v10"]):
        if set(wind) <= set(ds):
            return inputs.at_level(ds, wind, level), np.inf if "x" in ds.dims else _WIND_DAYS
    height = inputs.ocean_height(ds)
    if names := inputs.ocean_currents(ds) or (height and [height]):
        return inputs.at_level(ds, names, level), _OCEAN_DAYS
    raise inputs.lacking(ds, "the wind u and v, ocean currents, or sea-surface height")


def _flow(fields: xr.Dataset, periodic: Sequence[str] | None) -> Flow:
    times = inputs.times_of(fields)
    if times.size < 2:
        raise ClimopError("Trajectories need the flow at two times or more. Give a longer record.")
    space: Space
    if {"y", "x"} <= set(fields.dims):
        fields = fields.sortby(["y", "x"])
        if periodic is None:
            periodic = [axis for axis in "yx" if is_periodic(fields[axis])]
        if not set(periodic) <= {"x", "y"}:
            raise ClimopError("--periodic takes x, y or x,y.")
        y, x = (fields[axis].values.astype(float) for axis in "yx")
        if any(
            axis.size < 3 or np.ptp(np.diff(axis)) > 0.01 * (axis[1] - axis[0]) for axis in (y, x)
        ):
            raise ClimopError("x and y must be evenly spaced. Regrid the data first.")
        space = Plane(y, x, ("y" in periodic, "x" in periodic))
    else:
        space = Sphere(Mesh.of(fields))

    def read(index: int) -> tuple[np.ndarray, np.ndarray]:
        maps = [inputs.maps(array.isel(time=index)).astype(float) for array in fields.values()]
        if not np.isfinite(maps).any():
            raise ClimopError(f"The flow is missing at {times[index]}. Choose another --start.")
        return Mesh.of(fields).geostrophic(maps[0]) if len(maps) == 1 else (maps[0], maps[1])

    return Flow(space, (times - times[0]) / np.timedelta64(1, "s"), read)


def _check_record(record: np.ndarray, seconds: float, usual_days: float, period: str) -> None:
    if seconds > record[-1]:
        raise ClimopError(f"The flow lasts {record[-1] / _DAY:g} days ({period}). Lower --days.")
    gap = np.diff(record[: np.searchsorted(record, seconds) + 1]).max() / _DAY
    if gap > usual_days / 4:
        raise ClimopError(
            f"The flow is known only every {gap:g} days, and trajectories in it need "
            f"{usual_days / 4:g} or less. Give more frequent data."
        )


def _encounter_graph(paths: Trajectories, radius: float | None, sets: int | None) -> xr.Dataset:
    reach = RADIUS * paths.spacing if radius is None else 1e3 * radius
    if reach > 5 * paths.spacing:
        raise ClimopError(
            f"--radius may be at most {5e-3 * paths.spacing:.3g} km, five times the spacing of the "
            "particles, or the network is not sparse. Lower it, or --particles."
        )
    met = sparse.coo_array(encounters(paths, reach))
    adjacency = sparse.csr_array(met + met.T, dtype=float)
    # Particles that leave at once have no time to mix, and would pass for a coherent set.
    lasting = sparse.diags_array((paths.present.mean(axis=0) >= 0.25).astype(float))
    labels, eigenvalues = coherent_sets(lasting @ adjacency @ lasting, sets)
    clustering = invariant_clustering(adjacency, np.ones(labels.size))
    nodes = {
        "coherent_set": described("node", labels, "Coherent set"),
        "degree": described("node", np.diff(adjacency.indptr), "Trajectories met"),
        "clustering": described("node", clustering, "Clustering", "1"),
    }
    weight = described("link", np.ones(met.nnz, np.float32), "Whether the two met")
    graph = graph_dataset(nodes, met.row, met.col, weight, directed=False)
    graph["eigenvalue"] = described("mode", eigenvalues, "Eigenvalue of the normalised cut", "1")
    return graph.assign_attrs(radius_km=reach / 1e3)


def _flow_graph(paths: Trajectories) -> xr.Dataset:
    centres, origin, transitions = transfer_operator(paths)
    moves, labels = sparse.coo_array(transitions), communities(transitions)
    entropy = np.bincount(moves.row, special.entr(moves.data), labels.size) / paths.seconds
    nodes = paths.space.describe(centres, "node") | {
        "coherent_set": described("node", labels, "Coherent set"),
        "out_degree": described("node", np.diff(transitions.indptr), "Boxes reached"),
        "in_degree": described(
            "node", np.bincount(moves.col, minlength=labels.size), "Boxes drawn on"
        ),
        "entropy": described("node", entropy * _DAY, "Entropy of the transitions", "day-1"),
    }
    weight = described("link", moves.data, "Share of the source that ends in the target", "1")
    graph = graph_dataset(nodes, moves.row, moves.col, weight, directed=True)
    return graph.assign(box=described("particle", origin, "The node in which the particle starts"))
