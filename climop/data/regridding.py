"""Put data on the grid of a store."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from climop.data.layout import Piece
from climop.data.lazy import Positions, as_index, lazy_variable
from climop.data.record import same_axis
from climop.errors import ClimopError
from climop.sphere import Grid
from climop.sphere.grid import latitude_edges, wraps_around

Regrid = Callable[[str, np.ndarray], np.ndarray]
"""Takes the name of a variable, and its values with latitude and longitude last."""

_AXES = ("latitude", "longitude")
_CLASSES = ("slt",)


def _same_grid(first: Mapping[Any, Any], second: Mapping[Any, Any]) -> bool:
    return all(same_axis(a, np.asarray(first[a]), np.asarray(second[a])) for a in _AXES)


def regridder(coords: Mapping[Any, Any], grid: Grid) -> Regrid | None:
    """Return the conservative map from global coordinates to `grid`; None if they are the same."""
    from climop.sphere.regrid import conservative

    if not set(_AXES) <= set(coords):
        raise ClimopError("--grid needs data on latitudes and longitudes. Leave it out.")
    if _same_grid(coords, {axis: getattr(grid, axis) for axis in _AXES}):
        return None
    latitude, longitude = (coords[axis].values for axis in _AXES)
    if not wraps_around(longitude) or np.ptp(latitude) <= 180 - 3 * 180 / latitude.size:
        raise ClimopError(
            f"The data is regional (latitudes {latitude[0]:g} to {latitude[-1]:g}, longitudes "
            f"{longitude[0]:g} to {longitude[-1]:g}), and --grid is global. Leave it out."
        )
    # Rows that stop just short of the poles stand for the caps too.
    if np.abs(latitude_edges(latitude)[[0, -1]]).min() < 1 - 1e-9:
        padded = np.r_[90, latitude, -90]
        mean = conservative(padded, longitude, grid.latitude, grid.longitude)
        return partial(_regrid, partial(_with_caps, mean))
    return partial(_regrid, conservative(latitude, longitude, grid.latitude, grid.longitude))


def _with_caps(mean: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    return mean(np.pad(values, [(0, 0)] * (values.ndim - 2) + [(1, 1), (0, 0)], mode="edge"))


def _regrid(mean: Callable[[np.ndarray], np.ndarray], name: str, values: np.ndarray) -> np.ndarray:
    if name not in _CLASSES:
        return mean(values)
    # Classes have no mean: each cell takes the one that covers most of it.
    rounded = np.rint(values)
    classes = np.unique(rounded)
    return classes[np.argmax([mean((rounded == each).astype(np.float32)) for each in classes], 0)]


def onto_one_grid(pieces: list[Piece], grid: Grid) -> list[Piece]:
    """Regrid pieces lazily if their grids differ, so that they can join one record."""
    maps = [piece.array.coords for piece in pieces if "latitude" in piece.array.dims]
    if all(_same_grid(maps[0], coords) for coords in maps):
        return pieces
    regridders: dict[bytes, Regrid | None] = {}

    def move(piece: Piece) -> Piece:
        array = piece.array
        if "latitude" not in array.dims:
            return piece
        key = b"|".join(array[axis].values.tobytes() for axis in _AXES)
        if key not in regridders:
            regridders[key] = regridder(array.coords, grid)
        if (regrid := regridders[key]) is None:
            return piece
        sizes = {str(dim): size for dim, size in array.sizes.items()}
        sizes |= dict(zip(_AXES, grid.shape, strict=True))
        read = partial(_read, array.variable, partial(regrid, str(array.name)))
        coords = {**array.coords, "latitude": grid.latitude, "longitude": grid.longitude}
        data = lazy_variable(sizes, array.dtype, read, array.attrs)
        return replace(piece, array=xr.DataArray(data, coords, name=array.name))

    return [move(piece) for piece in pieces]


def _read(
    source: xr.Variable, regrid: Callable[[np.ndarray], np.ndarray], at: Positions
) -> np.ndarray:
    outer = {dim: as_index(positions) for dim, positions in at.items() if dim not in _AXES}
    # One time at once, since blocks are sized for the new grid.
    parts = [outer | {"time": [row]} for row in at["time"]] if "time" in at else [outer]
    values = np.concatenate([regrid(source.isel(part).values) for part in parts])
    return values[..., at["latitude"], :][..., at["longitude"]]
