"""The line or the rectangle of a planar problem. It serves wherever a `Domain` does."""

from typing import Any, ClassVar, Self

import numpy as np
import torch
import xarray as xr
from pydantic import Field, model_validator

from climop.data.flags import is_periodic
from climop.errors import ClimopError
from climop.settings import Settings


class Plane(Settings):
    """Even, ascending coordinates. A line has no `y`, and its maps have one row."""

    y: tuple[float, ...] = ()
    x: tuple[float, ...] = Field(min_length=2)
    # For each axis. A periodic one omits its repeated end.
    periodic: tuple[bool, ...]
    grid: ClassVar[None] = None

    @model_validator(mode="after")
    def _even(self) -> Self:
        if len(self.periodic) != len(self.dims):
            raise ValueError("periodic needs one entry for each axis")
        for name in self.dims:
            steps = np.diff(getattr(self, name))
            if not (steps.size and steps[0] > 0 and np.allclose(steps, steps[0], 1e-2, 0)):
                raise ValueError(f"{name} must ascend in even steps")
        return self

    @classmethod
    def of(cls, data: xr.Dataset | xr.DataArray) -> Self:
        """Return the plane of data whose axes are ``x``, and perhaps ``y``."""
        axes = [data[name] for name in "yx" if name in data.dims]
        wraps = [is_periodic(axis) for axis in axes]
        values = {str(axis.name): axis.values.tolist() for axis in axes}
        return cls.check({**values, "periodic": wraps}, "the data")

    def __str__(self) -> str:
        return "planar:" + "x".join(map(str, self.space))

    @property
    def dims(self) -> tuple[str, ...]:
        return ("y", "x") if self.y else ("x",)

    @property
    def space(self) -> tuple[int, ...]:
        return tuple(len(getattr(self, name)) for name in self.dims)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.y) or 1, len(self.x)

    @property
    def coords(self) -> dict[str, Any]:
        return {
            name: xr.Variable(name, np.array(getattr(self, name)), {"periodic": str(wraps).lower()})
            for name, wraps in zip(self.dims, self.periodic, strict=True)
        }

    @property
    def extent(self) -> np.ndarray:
        """The start and the length (axis, 2)."""
        axes = zip((getattr(self, name) for name in self.dims), self.periodic, strict=True)
        return np.array([(a[0], a[-1] - a[0] + wraps * (a[1] - a[0])) for a, wraps in axes])

    def weights(self, valid: torch.Tensor) -> torch.Tensor:
        """Return weights that sum to 1 over each mask (..., row, column)."""
        return valid / valid.sum((-2, -1), keepdim=True)

    def read(self, field: xr.DataArray) -> np.ndarray:
        """Load a field of this plane as float32; a scalar is spread over it."""
        if not set(self.dims) & set(field.dims):
            values = field.values[..., None, None]
            return np.broadcast_to(values, field.shape + self.shape).astype("f4")
        if tuple(field.sizes.get(name) for name in self.dims) != self.space:
            raise ClimopError(f"{field.name} does not lie on the grid {self}.")
        values = field.transpose(..., *self.dims).values.astype(np.float32, copy=False)
        return values.reshape(*values.shape[: -len(self.dims)], *self.shape)
