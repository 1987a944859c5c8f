"""Area-weighted proper orthogonal decomposition, in passes over the record."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from scipy import linalg

from climop.analysis.regions import cell_areas
from climop.analysis.seasons import anomalies, seasonal_cycle
from climop.analysis.stream import HORIZONTAL, blocks, field_units
from climop.errors import ClimopError

log = logging.getLogger(__name__)

_EXTRA_VECTORS, _MOST_PASSES, _TOLERANCE = 40, 30, 1e-5
# A record of fewer values is read once.
_CACHED_VALUES = 2**26
# Below this share of the leading mode's variance, a mode is rounding noise.
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class Basis:
    """Orthonormal modes of a record.

    Attributes
    ----------
    patterns
        (mode, field, latitude, longitude), in the fields' units; NaN where they are masked.
    weights
        (field, latitude, longitude): the inner product, in which each pattern has norm 1, and
        so have the anomalies on average.
    coefficients
        (time, [member,] mode): the record's anomalies projected on the patterns.
    """

    patterns: xr.DataArray
    weights: np.ndarray
    coefficients: xr.DataArray

    @property
    def share(self) -> float:
        """The part of the variance that the modes hold."""
        return float((self.coefficients**2).sum("mode").mean())


def decompose(fields: Sequence[xr.DataArray], count: int, seasons: bool, detrend: bool) -> Basis:
    """Find the leading modes of the fields' anomalies by subspace iteration.

    Each pass multiplies a few vectors by the covariance, which is never formed. Several fields
    count equally: each is divided by its RMS anomaly.
    """
    first = fields[0]
    if count < 1 or any(field.dims != first.dims for field in fields):
        raise ClimopError("Ask for one mode or more, of fields that share their dimensions.")
    cycles = [seasonal_cycle(field, seasons, detrend) for field in fields]
    arrays = [anomalies(field, cycle) for field, cycle in zip(fields, cycles, strict=True)]
    known = np.isfinite([cycle.values[0] for cycle in cycles])
    weights = cell_areas(first) * known
    samples, squares = first.size // known[0].size, np.zeros(known.shape)
    for _, values in blocks(*arrays):
        squares += [np.square(v, dtype=float).reshape(-1, *v.shape[-2:]).sum(0) for v in values]
    for field, variance, cycle in zip(fields, squares / samples, cycles, strict=True):
        if not (variance > (1e-7 * cycle.values[0]) ** 2).any():
            raise ClimopError(f"{field.name} does not vary at any point that is always known.")
    weights /= np.nansum(weights * squares, axis=(1, 2), keepdims=True) * len(fields) / samples
    root = np.sqrt(weights[known]).astype(arrays[0].dtype)

    def read() -> Iterator[np.ndarray]:
        for _, values in blocks(*arrays):
            rows = np.concatenate([v.reshape(-1, known[0].size) for v in values], axis=1)
            yield (rows if known.all() else rows[:, known.ravel()]) * root

    cached = list(read()) if samples * root.size <= _CACHED_VALUES else None
    size = min(count + max(count, _EXTRA_VECTORS), root.size, samples)
    image = np.random.default_rng(0).standard_normal((root.size, size)).astype(root.dtype)
    previous = np.zeros(min(count, size))
    for _ in range(_MOST_PASSES):
        vectors = linalg.qr(image, mode="economic", check_finite=False)[0]
        image, projections = np.zeros_like(vectors), []
        for rows in cached or read():
            projections.append(rows @ vectors)
            image += rows.T @ projections[-1]
        left, singular, right = linalg.svd(np.concatenate(projections), full_matrices=False)
        if np.abs(singular[:count] - previous).max() <= _TOLERANCE * singular[0]:
            break
        previous = singular[:count]
    else:
        log.warning("The modes' variances are so nearly equal that their patterns may be mixed.")
    kept = int((singular[:count] ** 2 > _NEGLIGIBLE * singular[0] ** 2).sum())
    modes = right[:kept] @ vectors.T
    # The sign is free: make each mode's largest value positive.
    sign = np.sign(modes[np.arange(kept), np.abs(modes).argmax(axis=1)])
    patterns = np.full((kept, *known.shape), np.nan)
    patterns[:, known] = sign[:, None] * modes / root
    coefficients = (left[:, :kept] * singular[:kept] * sign).reshape(*first.shape[:-2], kept)
    numbers = {"mode": np.arange(1, kept + 1)}
    coords: dict[str, Any] = numbers | {"field": [field.name for field in fields]}
    coords |= {axis: first[axis].variable for axis in HORIZONTAL}
    labelled = xr.DataArray(patterns, coords, list(coords), "pattern").assign_coords(
        units=("field", [field.attrs.get("units", "") for field in fields])
    )
    leading = {dim: first[dim].variable for dim in first.dims[:-2]} | numbers
    return Basis(
        labelled.assign_attrs(field_units(labelled)),
        weights,
        xr.DataArray(coefficients.astype(float), leading, list(leading)),
    )


def pod(basis: Basis) -> xr.Dataset:
    """Return patterns in the fields' units, and coefficients of variance 1."""
    deviation = (basis.coefficients**2).mean(basis.coefficients.dims[:-1]) ** 0.5
    attrs = {"long_name": "Anomaly for a coefficient of 1", **basis.patterns.attrs}
    return xr.Dataset(
        {
            "pattern": (basis.patterns * deviation).assign_attrs(attrs),
            "coefficient": (basis.coefficients / deviation).assign_attrs(
                long_name="Principal component", units="1"
            ),
            "variance_fraction": (deviation**2).assign_attrs(
                long_name="Share of the variance", units="1"
            ),
        }
    )
