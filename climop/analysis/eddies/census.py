"""Count the eddies of a record, map by map, and follow them."""

import logging
from typing import Any

import numpy as np
import xarray as xr

from climop.analysis.eddies.contours import closed_contours
from climop.analysis.eddies.high_pass import high_pass
from climop.analysis.eddies.okubo_weiss import core_mask, measure_cores
from climop.analysis.flow import inputs
from climop.analysis.flow.graphs import Columns, described, graph_dataset, node_table
from climop.analysis.flow.mesh import Mesh
from climop.analysis.flow.tracks import Tracker
from climop.analysis.stream import Data, provenance
from climop.data.times import Time
from climop.data.variables import GRAVITY
from climop.errors import ClimopError, suggest
from climop.progress import progress_bar
from climop.sphere import EARTH_RADIUS

METHODS = ("contours", "okubo-weiss")
MAX_SPACING = 0.25  # degrees
MAX_TRACKING_STEP = 7 * inputs.DAY
MISSED_MAPS = 2

log = logging.getLogger(__name__)


def find_eddies(
    data: Data,
    *,
    method: str = "contours",
    wavelength: float = 500,
    start: Time | None = None,
    end: Time | None = None,
    member: int | None = None,
) -> xr.Dataset:
    """Detect and track mesoscale eddies in sea-surface height or currents.

    Parameters
    ----------
    data
        Maps at 1/4° or finer, global or regional, of height (``adt``, ``sla``, ``zos``) or of
        currents (``ugos`` and ``vgos``, or ``uo`` and ``vo``).
    method
        ``contours`` for closed contours of height, or ``okubo-weiss`` for rotating cores.
    wavelength
        Scales above this many kilometres are removed from the height; 0 removes none.
    start, end, member
        The period and the ensemble member to use.

    Returns
    -------
    xarray.Dataset
        A directed graph. A node is one eddy at one time, and a link joins it to an eddy that it
        overlaps at the next: two links in are a merger, and two out a split. The map ``height``
        is the filtered height at the last time.
    """
    if method not in METHODS:
        raise ClimopError(f"Unknown method '{method}'. {suggest(method, METHODS)}")
    if wavelength != 0 and not 100 <= wavelength <= 2000:
        raise ClimopError("--wavelength must be 100 to 2000 km, or 0 for no filter.")
    record = inputs.one_member(inputs.open_period(data, start, end), member)
    ds = inputs.dated(record)
    mesh, times = Mesh.of(ds), ds["time"].values
    _check_resolution(mesh)
    if not (inputs.ocean_height(ds) or inputs.ocean_currents(ds)):
        raise inputs.lacking(ds, "sea-surface height (adt, sla, zos) or currents (ugos and vgos)")
    follows = inputs.follows(times, MAX_TRACKING_STEP)
    if times.size > 1 and not follows.any():
        log.warning("The maps are more than 7 days apart, too far to track eddies between.")

    tracker, found = Tracker(mesh.area, MISSED_MAPS), []
    with progress_bar("Finding eddies", times.size) as advance:
        for index, time in enumerate(times):
            height, u, v = _surface(ds.isel(time=index), mesh, 1e3 * wavelength)
            labels, columns = _detect(height, u, v, mesh, method)
            if not follows[index]:
                tracker.interrupt()
            columns["track"] = tracker.add(labels, columns["sign"])
            found.append(columns | {"time": np.full(len(columns["sign"]), time)})
            advance()
    result = _graph({name: np.concatenate([f[name] for f in found]) for name in found[0]}, tracker)
    result["height"] = described(
        ("latitude", "longitude"), height.astype(np.float32), "Filtered sea-surface height", "m"
    )
    result = result.assign_coords(latitude=ds["latitude"], longitude=ds["longitude"], time=times)
    settings = {"method": method, "wavelength_km": wavelength}
    return result.assign_attrs(provenance(record, "eddies") | settings)


def _check_resolution(mesh: Mesh) -> None:
    if mesh.spacing > 1.05 * MAX_SPACING:
        kilometres = np.radians(mesh.spacing) * EARTH_RADIUS / 1e3
        raise ClimopError(
            f"The grid is too coarse for mesoscale eddies: its cells are {mesh.spacing:.3g}° "
            f"({kilometres:.0f} km) wide, and eddies need {MAX_SPACING}° or finer. It can show "
            "gyres and basin-wide patterns instead: try `climop network climate`, "
            "`climop network lagrangian` or `climop modes`."
        )


def _surface(ds: xr.Dataset, mesh: Mesh, wavelength: float) -> tuple[np.ndarray, ...]:
    """Return the filtered height and the currents of one time, each from the other if need be."""
    name, currents = inputs.ocean_height(ds), inputs.ocean_currents(ds)
    if currents:
        u, v = (inputs.maps(ds[current]).astype(float) for current in currents)
    if name:
        height = inputs.maps(ds[name]).astype(float)
    else:
        height = mesh.integrate(mesh.coriolis * v / GRAVITY, -mesh.coriolis * u / GRAVITY)
    if not currents:
        u, v = mesh.geostrophic(height)
    return high_pass(height, mesh, wavelength) if wavelength else height, u, v


def _detect(
    height: np.ndarray, u: np.ndarray, v: np.ndarray, mesh: Mesh, method: str
) -> tuple[np.ndarray, Columns]:
    """Return the labels and the columns of the anticyclones (sign 1), then the cyclones."""
    speed = np.hypot(u, v)
    if method == "contours":
        parts = [closed_contours(sign * height, speed, mesh) for sign in (1, -1)]
    else:
        cores = core_mask(u, v, mesh)
        parts = [measure_cores(cores == sign, height, speed, mesh) for sign in (1, -1)]
    (high_labels, highs), (low_labels, lows) = parts
    counts = len(highs["radius"]), len(lows["radius"])
    columns = {name: np.append(highs[name], lows[name]) for name in highs}
    labels = np.where(low_labels >= 0, low_labels + counts[0], high_labels)
    return labels, columns | {"sign": np.repeat([1, -1], counts)}


def _graph(columns: Columns, tracker: Tracker) -> xr.Dataset:
    source, target, overlap = tracker.links()
    parents, children = (
        np.bincount(end, minlength=len(columns["sign"])) for end in (target, source)
    )
    polarity = np.where(columns["sign"] > 0, "anticyclonic", "cyclonic")
    nodes = {
        "polarity": described("node", polarity, "Sense of rotation"),
        "node_longitude": described("node", columns["longitude"], "Longitude", "degrees_east"),
        "node_latitude": described("node", columns["latitude"], "Latitude", "degrees_north"),
        "radius_km": described("node", columns["radius"] / 1e3, "Effective radius", "km"),
        "amplitude_m": described("node", columns["amplitude"], "Amplitude", "m"),
        "node_time": described("node", columns["time"], "Time"),
        "track": described("node", columns["track"], "Track"),
        "speed_m_s": described("node", columns["speed"], "Swirl speed", "m s-1"),
        "merger": described("node", parents > 1, "Whether it formed from several eddies"),
        "split": described("node", children > 1, "Whether it goes on as several eddies"),
    }
    weight = described("link", overlap, "Intersection over union", "1")
    return graph_dataset(nodes, source, target, weight, directed=True)


def summarise_eddies(eddies: xr.Dataset) -> dict[str, Any]:
    """Return the counts and the medians by which two sets of eddies are compared."""
    table, times = node_table(eddies), eddies.sizes["time"]
    summary: dict[str, Any] = {"times": times, "eddies": len(table)}
    for polarity in ("anticyclonic", "cyclonic"):
        summary[f"{polarity}_per_map"] = round(
            float((table["polarity"] == polarity).sum()) / times, 1
        )
    if len(table):
        for name, digits in (("radius_km", 1), ("amplitude_m", 4), ("speed_m_s", 3)):
            summary[f"median_{name}"] = round(float(table[name].median()), digits)
    if len(table) and times > 1:
        spans = table.groupby("track")["time"]
        summary |= {
            "tracks": spans.ngroups,
            "longest_track_days": float((spans.max() - spans.min()).max() / inputs.DAY),
            "mergers": int(table["merger"].sum()),
            "splits": int(table["split"].sum()),
        }
    return summary
