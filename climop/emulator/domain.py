"""The global or regional grid of an emulator, and the moving of data onto it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
import xarray as xr

from climop.errors import ClimopError
from climop.sphere import Grid, harmonics
from climop.sphere.grid import area_weights, wraps_around


@dataclass(frozen=True)
class Domain:
    """Latitudes from north to south and ascending longitudes, in degrees."""

    latitude: tuple[float, ...]
    longitude: tuple[float, ...]

    @classmethod
    def of(cls, data: xr.Dataset | xr.DataArray | Grid) -> Self:
        """Return the domain of a dataset, a field or a grid."""
        if not isinstance(data, Grid) and not {"latitude", "longitude"} <= set(data.dims):
            raise ClimopError("The data has no latitude and longitude axes.")
        axes = (np.asarray(axis, float).tolist() for axis in (data.latitude, data.longitude))
        return cls(*map(tuple, axes))

    def __str__(self) -> str:
        return str(self.grid or "regional:{}x{}".format(*self.shape))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.latitude), len(self.longitude)

    @property
    def dims(self) -> tuple[str, ...]:
        return "latitude", "longitude"

    @property
    def space(self) -> tuple[int, ...]:
        return self.shape

    @property
    def coords(self) -> dict[str, np.ndarray]:
        return {"latitude": np.array(self.latitude), "longitude": np.array(self.longitude)}

    @property
    def periodic(self) -> tuple[bool, bool]:
        return False, wraps_around(self.longitude)

    @cached_property
    def grid(self) -> Grid | None:
        """The global grid, or None for a region."""
        try:
            return Grid.from_coordinates(self.latitude, self.longitude)
        except ClimopError:
            return None

    def weights(self, valid: torch.Tensor) -> torch.Tensor:
        """Return area weights that sum to 1 over each mask (..., latitude, longitude)."""
        weights = valid * torch.from_numpy(area_weights(self.latitude))[:, None].to(valid.device)
        return (weights / weights.sum((-2, -1), keepdim=True)).float()

    def matches(self, other: "Domain") -> bool:
        """Tell whether two domains are the same, but for rounding."""
        return self.shape == other.shape and np.allclose(
            self.latitude + self.longitude, other.latitude + other.longitude, rtol=0, atol=1e-3
        )

    def take(self, values: np.ndarray, source: "Domain") -> np.ndarray:
        """Bring maps (..., latitude, longitude) here from another domain.

        Regridding is conservative, except that whole fields go to a finer grid spectrally: a
        network would read the edges of the coarse cells as fronts.
        """
        if self.matches(source):
            return values
        if self.grid and not source.grid:
            Grid.from_coordinates(source.latitude, source.longitude)
        if self.grid and source.grid and source.grid.nlat <= self.grid.nlat:
            maps = torch.tensor(values, dtype=torch.float64)
            if maps.isfinite().all():
                return harmonics.regrid(maps, source.grid, self.grid).numpy().astype(values.dtype)
        from climop.sphere.regrid import conservative

        return conservative(source.latitude, source.longitude, self.latitude, self.longitude)(
            values
        )

    def read(self, field: xr.DataArray) -> np.ndarray:
        """Load a field here as float32; a scalar series is spread over the grid."""
        if "latitude" not in field.dims:
            return np.broadcast_to(field.values[..., None, None], field.shape + self.shape).astype(
                "f4"
            )
        values = field.transpose(..., "latitude", "longitude").values
        return self.take(values.astype(np.float32, copy=False), Domain.of(field))
