"""The spherical harmonic transform as real matrix products, for networks and losses.

Nodal tensors are (latitude, longitude, channel), so the Fourier transform is a batched product
over latitudes and the Legendre transform one over orders, with no copy between. No complex tensor
exists, so bf16 works. Degrees are cut into bands, each of which holds only the orders that it
can have; that skips most of the empty triangle order > degree.

A band is (row, degree, channel), where rows 2m and 2m + 1 are the real and imaginary parts of
order m. Integrals use the grid's plain quadrature.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from climop.sphere import legendre
from climop.sphere.grid import Grid

Role = Literal["analysis", "synthesis", "east", "north"]

_DEGREES_PER_BAND = 16
_MAX_BANDS = 6


def band_slices(degrees: int) -> list[slice]:
    """Cut the degrees 0 to `degrees` - 1 into bands."""
    count = min(max(round(degrees / _DEGREES_PER_BAND), 1), _MAX_BANDS)
    return [slice(*ends) for ends in pairwise(degrees * i // count for i in range(count + 1))]


@dataclass(frozen=True)
class Basis:
    """A Fourier matrix (row, longitude), and a Legendre table (row, degree, latitude) a band."""

    fourier: Tensor
    legendre: tuple[Tensor, ...]


@lru_cache(maxsize=32)
@torch.inference_mode(False)
def basis(grid: Grid, degrees: int, role: Role, dtype: torch.dtype, device: torch.device) -> Basis:
    """Return the matrices for `project` (analysis), or for `expand` (the other roles).

    The roles east and north synthesise a field's derivatives on the unit sphere.
    """
    functions: dict[Role, legendre.Function] = {"east": "zonal", "north": "meridional"}
    function = functions.get(role, "value")
    table = np.stack(list(legendre.tables(function, degrees - 1, grid.colatitude)))
    order = np.arange(degrees)[:, None]
    waves = np.exp(-1j * order * np.radians(grid.longitude))
    if role == "analysis":
        waves *= 2 * np.pi / grid.nlon
        table *= grid.quadrature
    else:
        waves *= np.where(order == 0, 1, 2) * {"synthesis": 1, "east": -1j, "north": -1}[role]

    def tensor(array: np.ndarray) -> Tensor:
        return torch.tensor(array, dtype=dtype, device=device)

    return Basis(
        tensor(np.stack([waves.real, waves.imag], axis=1).reshape(-1, grid.nlon)),
        tuple(tensor(table[: b.stop, b]).repeat_interleave(2, 0) for b in band_slices(degrees)),
    )


# The two maps are each other's adjoint. Saying so lets them work in place and save no
# activations, and keeps derivatives of any order.
class _Project(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, basis: Basis, nodal: Tensor) -> tuple[Tensor, ...]:
        ctx.basis = basis
        waves = torch.bmm(basis.fourier.expand(len(nodal), -1, -1), nodal).transpose(0, 1)
        return tuple(torch.bmm(table, waves[: len(table)]) for table in basis.legendre)

    @staticmethod
    def backward(ctx: Any, *bands: Tensor) -> tuple[Tensor | None, ...]:
        return None, expand(bands, ctx.basis)


class _Expand(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, basis: Basis, *bands: Tensor) -> Tensor:
        ctx.basis = basis
        waves = torch.bmm(basis.legendre[-1].mT, bands[-1])
        for table, band in zip(basis.legendre[:-1], bands, strict=False):
            waves[: len(table)].baddbmm_(table.mT, band)
        return torch.bmm(basis.fourier.T.expand(waves.shape[1], -1, -1), waves.transpose(0, 1))

    @staticmethod
    def backward(ctx: Any, nodal: Tensor) -> tuple[Tensor | None, ...]:
        return None, *project(nodal, ctx.basis)


def project(nodal: Tensor, basis: Basis) -> tuple[Tensor, ...]:
    """Return the bands of coefficients of a nodal tensor (latitude, longitude, channel)."""
    return _Project.apply(basis, nodal)


def expand(bands: Sequence[Tensor], basis: Basis) -> Tensor:
    """Return the nodal tensor (latitude, longitude, channel) of bands of coefficients."""
    return _Expand.apply(basis, *bands)
