"""Regions: latitude bands and boxes, by name or by their edges."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr

from climop.errors import ClimopError, suggest
from climop.sphere.grid import area_weights

REGIONS: dict[str, tuple[float, ...]] = {
    "global": (-90, 90),
    "arctic": (60, 90),
    "northern": (20, 90),
    "tropics": (-20, 20),
    "southern": (-90, -20),
    "antarctic": (-90, -60),
    "tropical-pacific": (-20, 20, 120, 280),
    "nino34": (-5, 5, 190, 240),
}
"""South, north, and for boxes west and east, in degrees. The edges belong to the region."""

_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Region:
    """The points from `south` to `north`, and from `west` eastward to `east` if given."""

    name: str
    south: float
    north: float
    west: float | None = None
    east: float | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a name from `REGIONS`, ``south,north`` or ``south,north,west,east``."""
        if text.lower() in REGIONS:
            return cls(text.lower(), *REGIONS[text.lower()])
        try:
            edges = [float(edge) for edge in re.split(r"[,\s]+", text.strip())]
        except ValueError:
            raise ClimopError(
                f"Unknown region '{text}'. {suggest(text, REGIONS)} Or give its edges in degrees."
            ) from None
        if len(edges) not in (2, 4) or not -90 <= edges[0] <= edges[1] <= 90:
            raise ClimopError(
                f"Write the region '{text}' as south,north or south,north,west,east in degrees."
            )
        return cls(text, *edges)

    def _locate(self, array: xr.DataArray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the rows, the columns from west to east, and their unbroken longitudes."""
        latitude, longitude = array["latitude"].values, array["longitude"].values
        inside = (latitude >= self.south - _TOLERANCE) & (latitude <= self.north + _TOLERANCE)
        columns = np.arange(longitude.size)
        if self.west is not None and self.east is not None:
            past = (longitude - self.west + _TOLERANCE) % 360 - _TOLERANCE
            width = (self.east - self.west) % 360 or 360
            columns = np.argsort(past)[: (past <= width + _TOLERANCE).sum()]
            longitude = self.west + past[columns]
        return np.flatnonzero(inside), columns, longitude

    def crop(self, array: xr.DataArray) -> xr.DataArray:
        """Return the part of a field inside, lazily. Longitudes ascend across any seam."""
        rows, columns, longitude = self._locate(array)
        if min(rows.size, columns.size) < 2:
            raise ClimopError(f"The region {self.name} holds too little of the data. Widen it.")
        part = array.isel(latitude=slice(rows[0], rows[-1] + 1), longitude=columns)
        return part.assign_coords(longitude=part["longitude"].copy(data=longitude))

    def weights(self, array: xr.DataArray) -> np.ndarray:
        """Return the areas (latitude, longitude) of a field's cells, and zero outside."""
        rows, columns, _ = self._locate(array)
        areas, weights = cell_areas(array), np.zeros(array.shape[-2:])
        weights[np.ix_(rows, columns)] = areas[np.ix_(rows, columns)]
        return weights


def cell_areas(array: xr.DataArray | xr.Dataset) -> np.ndarray:
    """Return each cell's share (latitude, longitude) of the area that the data covers."""
    columns = array.sizes["longitude"]
    return np.repeat(area_weights(array["latitude"].values)[:, None], columns, axis=1) / columns


def area_mean(array: xr.DataArray) -> xr.DataArray:
    """Average maps that fit in memory over their cells that are not NaN."""
    areas = xr.DataArray(cell_areas(array), dims=("latitude", "longitude"))
    return array.weighted(areas).mean(areas.dims)
