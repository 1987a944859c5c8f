"""Modes of variability: proper orthogonal and dynamic mode decomposition."""

from collections.abc import Sequence

import xarray as xr

from climop.analysis.modes.basis import decompose, pod
from climop.analysis.modes.dynamics import fit_operator, linear_modes
from climop.analysis.regions import Region
from climop.analysis.stream import (
    Data,
    as_dataset,
    map_field,
    map_names,
    provenance,
    require_sphere,
)
from climop.data.times import Time
from climop.errors import ClimopError, suggest

METHODS = ("pod", "dmd")


def modes(
    data: Data,
    variable: str | Sequence[str] | None = None,
    method: str = "pod",
    *,
    count: int | None = None,
    region: str | None = None,
    seasons: bool = False,
    detrend: bool = False,
    start: Time | None = None,
    end: Time | None = None,
) -> xr.Dataset:
    """Find the leading modes of a record's anomalies.

    Parameters
    ----------
    data
        A record along time. Members are pooled, and points that are ever NaN are left out.
    variable
        One field, or several that are decomposed together with equal weight.
    method
        ``pod``: area-weighted EOFs, as ``pattern``, ``coefficient`` and ``variance_fraction``.
        ``dmd``: the linear map that best advances the POD coefficients by a step. Its Koopman
        ``eigenvalue``, ``growth_rate``, ``frequency``, ``period`` and ``pattern`` come in order
        of ``amplitude``, with the resolvent's ``gain``.
    count
        The number of POD modes: by default 10, and 30 for DMD.
    region
        A name, ``"south,north"`` or ``"south,north,west,east"``.
    seasons
        Keep the seasonal cycle in the anomalies, and remove the mean alone.
    detrend
        Remove each point's linear trend too.
    start, end
        The period to use.
    """
    if method not in METHODS:
        raise ClimopError(f"Unknown method '{method}'. {suggest(method, METHODS)}")
    ds = as_dataset(data, start, end)
    require_sphere(ds)
    names = map_names(ds, variable) if variable else [None]
    fields = [map_field(ds, name) for name in names]
    fields = [Region.parse(region).crop(field) for field in fields] if region else fields
    if count is None:
        count = 10 if method == "pod" else min(30, max(ds.sizes.get("time", 0) // 3, 1))
    found = decompose(fields, count, not seasons, detrend)
    if method == "pod":
        result = pod(found)
    else:
        result = linear_modes(*fit_operator(found.coefficients), found, by="amplitude")
    described = {"method": method, "variance_kept": found.share} | (
        {"region": region} if region else {}
    )
    return result.assign_attrs(provenance(ds, "modes") | described)
