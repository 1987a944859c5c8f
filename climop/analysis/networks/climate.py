"""Networks of the places whose anomalies vary together."""

import logging
from collections.abc import Callable

import numpy as np
import xarray as xr
from scipy import sparse

from climop.analysis.flow import inputs
from climop.analysis.flow.graphs import communities, described, graph_dataset, to_sparse
from climop.analysis.flow.mesh import Mesh
from climop.analysis.networks import significance
from climop.analysis.networks.correlation import (
    MAX_LINKS,
    standardised,
    strongest_links,
    too_many_links,
)
from climop.analysis.networks.measures import invariant_clustering, invariant_degree
from climop.analysis.seasons import anomalies, seasonal_cycle
from climop.analysis.stream import Data, blocks, map_field, map_names, provenance
from climop.data.times import Time
from climop.errors import ClimopError
from climop.sphere import Grid
from climop.sphere.regrid import conservative

DENSITY = 0.005
MIN_TIMES = 20
MAX_NODES = 200_000
MAX_VALUES = 500_000_000
FREEZING = 271.5  # K; SST products hold the water under ice at -1.8 °C

log = logging.getLogger(__name__)


def climate_network(
    data: Data,
    variable: str | None = None,
    *,
    density: float | None = None,
    threshold: float | None = None,
    max_lag: int = 0,
    grid: str | None = None,
    start: Time | None = None,
    end: Time | None = None,
    member: int | None = None,
) -> xr.Dataset:
    """Link the grid cells whose anomalies are strongly and significantly correlated.

    Parameters
    ----------
    data, variable
        The record and its field: by default ``sst``, else ``z500``, ``msl`` or the first.
        The seasonal and daily cycles and the trend are removed. Cells that are ever missing or
        constant are left out, and so is sea that is frozen for most of the time.
    density
        The share of all pairs to link, the strongest first; 0.005 by default.
    threshold
        Instead of that, the absolute correlation above which a pair is linked.
    max_lag
        Each pair takes its strongest correlation within this many time steps.
    grid
        Coarsen to this global grid first, such as ``90x180``.
    start, end, member
        The period and the ensemble member to use.

    Returns
    -------
    xarray.Dataset
        An undirected graph, with the signed correlation as ``weight``, and the ``lag`` by which
        the source leads. Its nodes have a ``degree``, an ``area_degree``, a ``clustering`` and a
        ``community``, and may be a significant ``hub``.
    """
    if density is not None and threshold is not None:
        raise ClimopError("Give --density or --threshold, not both.")
    if not all(0 < value < 1 for value in (density, threshold) if value is not None):
        raise ClimopError("--density and --threshold must lie between 0 and 1.")
    ds = inputs.one_member(inputs.open_period(data, start, end), member)
    names = map_names(ds)
    field = map_field(
        ds, variable or next((n for n in ("sst", "z500", "msl", *names) if n in names), None)
    )
    _check_times(inputs.times_of(field), max_lag)
    share = None if threshold else density or DENSITY
    mesh, nodes, series = _anomalies(field, grid, share or 0)

    pairs = len(series) * (len(series) - 1) // 2
    count = None if share is None else max(round(share * pairs), 1)
    strong = strongest_links(series, count, threshold or 0, max_lag)
    threshold = threshold or float(np.abs(strong.correlation).min(initial=1))
    samples = significance.effective_samples(series, strong)
    real = significance.discoveries(strong, samples, pairs * (2 * max_lag + 1))
    links = strong.where(real)
    if real.size and not real.any():
        log.warning(
            "No link is significant: the record is short for its memory. Give a longer one."
        )
    elif not real.all():
        log.info(
            "Dropped %d of the %d strongest links as not significant.", (~real).sum(), real.size
        )

    row, column = np.nonzero(nodes)
    area = mesh.area[nodes] / mesh.area[nodes].sum()
    hub = significance.hubs(links, samples[real], threshold, nodes, mesh)
    places = {
        "node_latitude": described("node", mesh.latitude[row], "Latitude", "degrees_north"),
        "node_longitude": described("node", mesh.longitude[column], "Longitude", "degrees_east"),
        "area": described("node", area, "Share of the network's area", "1"),
        "hub": described("node", hub, "Whether its degree is more than smooth noise gives"),
    }
    weight = described("link", links.correlation, "Correlation", "1")
    graph = graph_dataset(places, links.first, links.second, weight, directed=False)
    graph["lag"] = described("link", links.lag, "Time steps by which the source leads")
    graph = graph.assign(_measures(to_sparse(graph), area))
    settings = {"variable": field.name, "threshold": threshold, "max_lag": max_lag}
    graph = graph.assign_coords(latitude=mesh.latitude, longitude=mesh.longitude)
    return graph.assign_attrs(provenance(ds, "climate_network") | settings)


def _check_times(times: np.ndarray, max_lag: int) -> None:
    if times.size < MIN_TIMES:
        raise ClimopError(
            f"Correlations need {MIN_TIMES} times or more, and the data has {times.size}."
        )
    if not 0 <= max_lag <= (longest := min(times.size // 4, 1000)):
        raise ClimopError(
            f"--max-lag must be 0 to {longest} time steps for a record of this length."
        )
    steps = np.diff(times)
    if max_lag and steps.max() > max(1.5 * np.median(steps), np.median(steps) + inputs.DAY):
        raise ClimopError("Lags need a record without gaps. Choose one with --start and --end.")


def _anomalies(
    field: xr.DataArray, grid: str | None, density: float
) -> tuple[Mesh, np.ndarray, np.ndarray]:
    """Return the mesh, the mask of its nodes, and their standardised series (node, time)."""
    mesh = source = Mesh.of(field)
    regrid: Callable[[np.ndarray], np.ndarray] = np.asarray
    if grid:
        target = Grid.parse(grid)
        mesh = Mesh(target.latitude, target.longitude)
        regrid = conservative(source.latitude, source.longitude, mesh.latitude, mesh.longitude)
    count = int(np.isfinite(regrid(inputs.maps(field.isel(time=0)))).sum())
    if count > MAX_NODES or mesh.area.size * field.sizes["time"] > MAX_VALUES:
        raise ClimopError(
            f"The field has {count:,} cells at {field.sizes['time']:,} times; the limits are "
            f"{MAX_NODES:,} cells and {MAX_VALUES:,} values. Coarsen it, as with --grid 90x180."
        )
    if density * count**2 / 2 > MAX_LINKS:
        raise too_many_links()
    values = np.empty((field.sizes["time"], *mesh.shape), np.float32)
    for at, (block,) in blocks(field, task="Reading"):
        values[at["time"]] = regrid(block)
    nodes = np.ptp(values, axis=0) > 0
    if field.name == "sst" and np.nanmax(values[0], initial=0) > FREEZING:
        nodes &= (values < FREEZING).mean(axis=0) <= 0.5
    record = xr.DataArray(
        values[:, None, nodes], {"time": field["time"].values}, ("time", "y", "x")
    )
    del values
    if record.sizes["x"] < 2:
        raise ClimopError(f"{field.name} has no two cells that vary and are never missing.")
    series = anomalies(record, seasonal_cycle(record, trend=True)).values[:, 0]
    times = record["time"].values
    if np.ptp(times) > 5 * inputs.DAY > 5 * np.median(np.diff(times)):
        # Tides would link the whole tropics, and a record under a year has no fitted daily cycle.
        clock = times - times.astype("M8[D]")
        for hour in np.unique(clock):
            series[clock == hour] -= series[clock == hour].mean(axis=0)
    # What is left of a cell that has only a seasonal cycle is rounding error.
    varies = series.std(axis=0) > 2e-7 * np.abs(record.values[:, 0]).max(axis=0)
    if varies.sum() < 2:
        raise ClimopError(f"{field.name} has only a seasonal cycle. Choose another --variable.")
    nodes[nodes] = varies
    return mesh, nodes, standardised(np.ascontiguousarray(series.T[varies]))


def _measures(correlation: sparse.csr_array, area: np.ndarray) -> dict[str, xr.Variable]:
    scale = sparse.diags_array(area / area.max())
    community = communities(scale @ correlation.maximum(0) @ scale)
    return {
        "degree": described("node", np.diff(correlation.indptr), "Number of links"),
        "area_degree": described(
            "node", invariant_degree(correlation, area) - area, "Share of the area linked to", "1"
        ),
        "clustering": described(
            "node", invariant_clustering(correlation, area), "Area-weighted clustering", "1"
        ),
        "community": described("node", community, "Community of positive links"),
    }
