"""Diagnose both polar vortices of a record, with their events and the chances of these."""

import logging

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import DTypeLike

from climop.analysis.flow import inputs
from climop.analysis.flow.graphs import described
from climop.analysis.flow.mesh import Mesh
from climop.analysis.stream import Data, provenance
from climop.analysis.vortex import events
from climop.analysis.vortex.hemisphere import Hemisphere
from climop.data.fields import levels_of
from climop.data.times import Time
from climop.errors import ClimopError

STANDARD_LEVEL = 10  # hPa
MAX_SPACING = 10.0  # degrees
SERIES = {
    "zonal_wind": ("Zonal-mean wind at 60°", "m s-1"),
    "polar_cap_height": ("Mean height poleward of 65°", "m"),
    "polar_cap_index": ("Standardised anomaly of the polar-cap height", "1"),
    "annular_mode": ("Annular mode, positive for a strong vortex", "1"),
    "edge_latitude": ("Equivalent latitude of the vortex edge", "degrees_north"),
    "centroid_latitude": ("Latitude of the centroid", "degrees_north"),
    "centroid_longitude": ("Longitude of the centroid", "degrees_east"),
    "aspect_ratio": ("Aspect ratio", "1"),
    "orientation": ("Longitude of the meridian parallel to the long axis", "degrees_east"),
    "kurtosis": ("Excess kurtosis", "1"),
}

log = logging.getLogger(__name__)


def polar_vortex(
    data: Data,
    *,
    level: float = STANDARD_LEVEL,
    edge_height: float | None = None,
    start: Time | None = None,
    end: Time | None = None,
) -> xr.Dataset:
    """Measure the polar vortex of each hemisphere, and find its warmings, splits and displacements.

    Parameters
    ----------
    data
        Geopotential ``z``, the wind ``u`` and ``v``, or both, at all longitudes.
    level
        In hPa. Data without 10 hPa is read at its highest level instead.
    edge_height
        The height in metres that bounds the vortex for its moments. By default it is the
        record's own mean at 60° in December to March (June to September in the south).
    start, end
        The period to use.

    Returns
    -------
    xarray.Dataset
        The `SERIES` along (time, [member,] hemisphere), a list along ``event``, and for an
        ensemble the probabilities along (time, hemisphere). The map ``height`` shows each vortex
        at its most disturbed. The attribute ``notes`` says where
        the definitions had to depart from the standard ones.
    """
    record = inputs.open_period(data, start, end)
    ds = inputs.dated(record)
    fields, used, notes = _at_level(ds, level)
    mesh = Mesh.of(fields)
    if mesh.spacing > MAX_SPACING:
        raise ClimopError(
            f"The grid is too coarse for a vortex. It needs {MAX_SPACING:g}° or finer."
        )
    ensemble = "member" in fields.dims
    fields = fields if ensemble else fields.expand_dims(member=[0])
    halves = {name: Hemisphere.of(fields, name == "south") for name in ("north", "south")}
    present = {name: half for name, half in halves.items() if half and mesh.periodic}
    if not present:
        raise ClimopError("The data does not circle a pole at 60°. Give all longitudes there.")
    if not all(half.has_shape for half in present.values()):
        notes.append(
            "The vortex's shape needs z, or u and v, from the pole to 45°; it is left out."
        )
    elif "z" not in fields:
        notes.append("There is no z, so heights are those that balance the wind, less a constant.")
    if "u" not in fields:
        notes.append("There is no u, so the wind is geostrophic.")

    columns, bounds = zip(*(half.series(edge_height) for half in present.values()), strict=True)
    blank = np.full((fields.sizes["member"], fields.sizes["time"]), np.nan)
    result = xr.Dataset(
        coords={
            "time": ds["time"].values,
            "member": fields["member"].values,
            "hemisphere": [*present],
        }
    )
    for name, description in SERIES.items():
        values = np.stack([each.get(name, blank).T for each in columns], axis=-1)
        result[name] = described(("time", "member", "hemisphere"), values, *description)
    result["edge_height"] = described(
        "hemisphere", list(bounds), "Height that bounds the vortex", "m"
    )

    times = result["time"].values
    if all(half.has_shape for half in present.values()):
        indices, maps = zip(*map(Hemisphere.most_disturbed, present.values(), columns), strict=True)
        height = xr.concat(maps, "latitude").reindex(latitude=mesh.latitude)
        result["height"] = height.assign_attrs(long_name="Height", units="m")
        result["height_time"] = described("hemisphere", times[list(indices)], "Time of the map")
    daily = times.size > 1 and np.median(np.diff(times)) <= inputs.DAY
    if times.size > 1 and not daily:
        notes.append("Events need daily data, so none is looked for.")
    result = result.assign(_events(result, used == STANDARD_LEVEL, bool(daily)))
    if ensemble:
        result = result.assign(_probabilities(result))
    else:
        result = result.squeeze("member", drop=True).drop_vars("event_member")
    for note in notes:
        log.warning("%s", note)
    attrs = {"notes": " ".join(notes)} | ({} if used is None else {"level_hPa": used})
    return result.assign_attrs(provenance(record, "vortex") | attrs)


def _at_level(ds: xr.Dataset, level: float) -> tuple[xr.Dataset, float | None, list[str]]:
    """Return the usable fields, their level, and what must be said of it."""
    offered = {name: levels_of(ds[name]) for name in ("u", "z", "v", "pv") if name in ds}
    levels = {each for name in ("u", "z") for each in offered.get(name, [])}
    if not levels:
        raise inputs.lacking(ds, "the wind u or the geopotential z")
    named = sorted(each for each in levels if each is not None)
    if level not in levels and level != STANDARD_LEVEL:
        raise ClimopError(
            f"The data has no u or z at {level:g} hPa. Its levels: {named or 'none'}."
        )
    used = level if level in levels else next(iter(named), None)
    names = [name for name in offered if used in offered[name]]
    fields = inputs.at_level(ds, [name for name in names if name != "v" or "u" in names], used)
    if used == STANDARD_LEVEL:
        return fields, used, []
    if used == level:
        cause = f"The level is {used:g} hPa, not 10."
    else:
        where = "its one layer" if used is None else f"its highest level, {used:g} hPa,"
        cause = f"The data has no 10 hPa, so {where} is used."
    return fields, used, [f"{cause} Wind reversals there are not major warmings."]


def _events(result: xr.Dataset, standard: bool, daily: bool) -> dict[str, xr.Variable]:
    rows = []
    dates = result["time"].values.astype("M8[D]")
    for hemisphere in result["hemisphere"].values if daily else []:
        for member in result["member"].values:
            series = result.sel(hemisphere=hemisphere, member=member)
            names = ("zonal_wind", "centroid_latitude", "aspect_ratio")
            means = (
                pd.DataFrame({name: series[name].values for name in names}).groupby(dates).mean()
            )
            wind, latitude, aspect_ratio = means.to_numpy().T
            days, south = np.unique(dates), hemisphere == "south"
            certain = "major warming" if standard else "wind reversal"
            found = events.distortions(days, latitude, aspect_ratio, south) + [
                (index, certain if sure else "undecided reversal")
                for index, sure in events.warmings(days, wind, south)
            ]
            rows += [(days[index], hemisphere, member, kind) for index, kind in found]
    columns: dict[str, tuple[DTypeLike, str]] = {
        "event_time": ("M8[s]", "Central date, or onset"),
        "event_hemisphere": (str, "Hemisphere"),
        "event_member": (result["member"].dtype, "Member"),
        "event_kind": (str, "Kind of event"),
    }
    return {
        name: described("event", np.array([row[i] for row in sorted(rows)], dtype), long_name)
        for i, (name, (dtype, long_name)) in enumerate(columns.items())
    }


def _probabilities(result: xr.Dataset) -> dict[str, xr.Variable]:
    """Return the share of members that are easterly, and that have had each event this winter."""
    times, dims = result["time"].values, ("time", "hemisphere")
    kinds = ("reversal", "split", "displacement")
    happened = {kind: np.zeros(result["zonal_wind"].shape, bool) for kind in kinds}
    listed = (result[f"event_{name}"].values for name in ("time", "member", "hemisphere", "kind"))
    for time, member, hemisphere, kind in zip(*listed, strict=True):
        winter = events.winter_of(np.append(times, time), hemisphere == "south")
        place = (
            result.indexes["member"].get_loc(member),
            result.indexes["hemisphere"].get_loc(hemisphere),
        )
        since = (times >= time) & (winter[:-1] == winter[-1])
        happened[kind if kind in kinds else "reversal"][(since, *place)] = True
    easterly = (result["zonal_wind"].values < 0).mean(axis=1)
    return {"easterly_probability": described(dims, easterly, "Share of members easterly", "1")} | {
        f"{kind}_probability": described(
            dims, flags.mean(axis=1), f"Share of members with a {kind} so far this winter", "1"
        )
        for kind, flags in happened.items()
    }
