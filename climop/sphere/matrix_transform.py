"""The spherical harmonic transform as real matrix products, for networks and losses.

Nodal tensors are (longitude, latitude, channel), so the Fourier transform is one product and the
Legendre transform a batched one over orders, with no copy between. No complex tensor exists, so
bf16 works. Degrees are cut into bands, each of which holds only the orders that it can have; that
skips most of the empty triangle order > degree. Integrals use the grid's plain quadrature.

A band is (row, degree, channel). With one group, rows 2m and 2m + 1 are the real and imaginary
parts of order m.

With G groups the Fourier transform takes one Cooley-Tukey step. A real DFT of length 2G sorts the
waves by ±m mod 2G, and each such group then has a small matrix of its own. A point then costs
2G + nlon / G products instead of nlon. Rows are then (block of G orders, real or imaginary, group).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from climop.sphere import legendre
from climop.sphere.constants import constant
from climop.sphere.grid import Grid, Kind

Role = Literal["analysis", "synthesis", "east", "north"]

_DEGREES_PER_BAND = 16
_MAX_BANDS = 6
# The second pass over memory costs as much as this many products for each point.
_PASS_COST = {torch.float64: 32, torch.float32: 32, torch.bfloat16: 192}


def band_slices(degrees: int, groups: int = 1) -> list[slice]:
    """Cut the degrees 0 to `degrees` - 1 into bands, at multiples of `groups`."""
    count = min(max(round(degrees / _DEGREES_PER_BAND), 1), _MAX_BANDS)
    cuts = {degrees * i // count // groups * groups for i in range(count)}
    return [slice(*ends) for ends in pairwise(sorted(cuts | {degrees}))]


@constant
def fastest_groups(nlon: int, degrees: int, dtype: torch.dtype, device: torch.device) -> int:
    """Return the number of groups that makes the Fourier transform cheapest."""
    costs = {1: 2.0 * degrees}
    # Tensor cores multiply faster than memory delivers, so there one pass is best.
    for groups in range(2, degrees // 2 if device.type == "cpu" else 0):
        if nlon % (2 * groups) == 0:
            costs[groups] = 2 * groups + 2 * -(-degrees // groups) + _PASS_COST[dtype]
    return min(costs, key=costs.__getitem__)


@dataclass(frozen=True)
class Basis:
    """The matrices of a transform.

    `sorter` is the first Fourier step (2 × group, 2 × group), `fourier` the second (group, row,
    longitude), and `legendre` has a table (row, degree, latitude) for each band.
    """

    sorter: Tensor
    fourier: Tensor
    legendre: tuple[Tensor, ...]


def _sorter(groups: int) -> np.ndarray:
    """Return an orthogonal real DFT, with each group's cosine and sine as neighbouring rows."""
    if groups == 1:
        return np.eye(2)
    angle = np.pi / groups * np.outer(np.arange(groups), np.arange(2 * groups))
    rows = np.stack([np.cos(angle), np.sin(angle)], axis=1).reshape(2 * groups, -1)
    rows[1] = (-1) ** np.arange(2 * groups)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def basis(
    grid: Grid, degrees: int, role: Role, dtype: torch.dtype, device: torch.device, groups: int = 1
) -> Basis:
    """Return the matrices for `project` (analysis), or for `expand` (the other roles).

    The roles east and north synthesise a field's derivatives on the unit sphere.
    """
    return _basis(grid.kind, *grid.shape, grid.origin, degrees, role, dtype, device, groups)


@constant
def _basis(
    kind: Kind,
    nlat: int,
    nlon: int,
    origin: float,
    degrees: int,
    role: Role,
    dtype: torch.dtype,
    device: torch.device,
    groups: int,
) -> Basis:
    grid = Grid(kind, nlat, nlon, origin)
    block, group = np.arange(-(-degrees // groups))[:, None], np.arange(groups)
    order = block * groups + np.where(block % 2, -group % groups, group)
    waves = np.exp(-1j * order[..., None] * np.radians(grid.longitude))
    if role == "analysis":
        waves *= 2 * np.pi / grid.nlon
    else:
        turn = {"synthesis": 1, "east": -1j, "north": -1}[role]
        waves *= np.where(order == 0, 1, 2)[..., None] * turn
    fourier = np.stack([waves.real, waves.imag], axis=1).reshape(-1, groups, grid.nlon)
    sorter = _sorter(groups)
    if groups > 1:
        parts = fourier.reshape(-1, groups, 2 * groups, grid.nlon // (2 * groups))
        fourier = np.einsum("rgab,gca->rgcb", parts, sorter.reshape(groups, 2, -1))

    def tensor(array: np.ndarray) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), dtype=dtype, device=device)

    functions: dict[Role, legendre.Function] = {"east": "zonal", "north": "meridional"}
    table = torch.zeros(order.size, degrees, grid.nlat, dtype=dtype, device=device)
    for m, values in enumerate(
        legendre.tables(functions.get(role, "value"), degrees - 1, grid.colatitude)
    ):
        table[m] = tensor(values * grid.quadrature if role == "analysis" else values)
    rows = order.repeat(2, axis=0)
    return Basis(
        tensor(sorter),
        tensor(fourier.reshape(2 * len(order), groups, -1).swapaxes(0, 1)),
        tuple(
            table[:, band][rows[: 2 * -(-band.stop // groups)].ravel().tolist()].contiguous()
            for band in band_slices(degrees, groups)
        ),
    )


# The two maps are each other's adjoint. Saying so lets them work in place and save no
# activations, and keeps derivatives of any order.
class _Project(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, basis: Basis, nodal: Tensor) -> tuple[Tensor, ...]:
        ctx.basis = basis
        groups, rows, columns = basis.fourier.shape
        if groups == 1:
            waves = basis.fourier[0] @ nodal.flatten(1)
        else:
            parts = (basis.sorter @ nodal.reshape(2 * groups, -1)).view(groups, columns, -1)
            waves = parts.new_empty(rows, groups, parts.shape[-1])
            for matrix, part, into in zip(basis.fourier, parts, waves.unbind(1), strict=True):
                torch.mm(matrix, part, out=into)
        waves = waves.view(rows * groups, *nodal.shape[1:])
        return tuple(torch.bmm(table, waves[: len(table)]) for table in basis.legendre)

    @staticmethod
    def backward(ctx: Any, *bands: Tensor) -> tuple[Tensor | None, ...]:
        return None, expand(bands, ctx.basis)


class _Expand(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, basis: Basis, *bands: Tensor) -> Tensor:
        ctx.basis = basis
        groups, rows, _ = basis.fourier.shape
        waves = torch.bmm(basis.legendre[-1].mT, bands[-1])
        for table, band in zip(basis.legendre[:-1], bands, strict=False):
            waves[: len(table)].baddbmm_(table.mT, band)
        shape = waves.shape[1:]
        waves = torch.bmm(basis.fourier.mT, waves.view(rows, groups, -1).transpose(0, 1))
        if groups > 1:
            waves = basis.sorter.T @ waves.view(2 * groups, -1)
        # Autograd forbids changing a view that a function returns, and callers add to this.
        return waves.view(-1, *shape).detach()

    @staticmethod
    def backward(ctx: Any, nodal: Tensor) -> tuple[Tensor | None, ...]:
        return None, *project(nodal, ctx.basis)


def project(nodal: Tensor, basis: Basis) -> tuple[Tensor, ...]:
    """Return the bands of coefficients of a nodal tensor (longitude, latitude, channel)."""
    return _Project.apply(basis, nodal)


def expand(bands: Sequence[Tensor], basis: Basis) -> Tensor:
    """Return the nodal tensor (longitude, latitude, channel) of bands of coefficients."""
    return _Expand.apply(basis, *bands)
