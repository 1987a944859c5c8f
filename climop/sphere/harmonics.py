"""Scalar and vector spherical harmonic transforms that are exact on every kind of grid.

Plain quadrature on equiangular rows is exact only to half the bandwidth. Here each order's
profile is taken as a cosine or sine series in colatitude and integrated exactly, which reaches
`Grid.max_degree`. The tables hold one hemisphere and the triangle degree >= order.

The tables are NumPy's, and torch loads with the first transform, since a power spectrum needs
the tables alone and takes less time than that import.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from climop.errors import ClimopError
from climop.sphere import legendre
from climop.sphere.grid import EARTH_RADIUS, Grid

if TYPE_CHECKING:
    from torch import Tensor


def _inner_product(grid: Grid, odd: bool) -> np.ndarray:
    """Return Q, where fᵀQg integrates two cosine (or, if odd, sine) series over sin(latitude)."""
    if grid.kind == "gauss":
        return np.diag(grid.quadrature)
    n, gauss = grid.nlat, Grid("gauss", grid.nlat, grid.nlon)
    wave = np.sin if odd else np.cos
    k = np.arange(1, n - 1 if grid.kind == "poles" else n + 1) if odd else np.arange(n)
    basis = wave(np.outer(grid.colatitude, k))
    resample = wave(np.outer(gauss.colatitude, k)) @ np.linalg.solve(basis.T @ basis, basis.T)
    return resample.T @ (gauss.quadrature[:, None] * resample)


def _folded(product: np.ndarray, sign: int) -> np.ndarray:
    """Restrict an inner product to the northern rows of even (+1) or odd (-1) profiles."""
    n = len(product)
    unfold = (np.eye(n) + sign * np.eye(n)[::-1])[:, : (n + 1) // 2]
    unfold /= np.maximum((unfold**2).sum(axis=0), 1)
    return 2 * unfold.T @ product @ unfold


def folded_tables(
    grid: Grid, max_degree: int, function: legendre.Function, weighted: bool
) -> Iterator[np.ndarray]:
    """Yield tables [degree, northern row]: for each order m, degrees m, m + 2... then m + 1...

    The weighted ones turn the sum and the difference of the hemispheres' Fourier coefficients
    into harmonic ones.
    """
    if weighted:
        products = [2 * np.pi * _inner_product(grid, odd) for odd in (False, True)]
        weights = [[_folded(q, s) for s in (1, -1)] for q in products]
    north = grid.colatitude[: (grid.nlat + 1) // 2]
    for m, table in enumerate(legendre.tables(function, max_degree, north)):
        for odd in (0, 1):
            part = table[m + odd :: 2].copy()
            if weighted:
                wave = (m + (function != "value")) % 2
                part = part @ weights[wave][odd ^ (function == "meridional")]
            yield part


class Harmonics:
    """The transforms of one grid. They are differentiable, and follow their input's dtype.

    Nodal fields have shape (..., latitude, longitude). Modal ones are complex, with shape
    (..., degree, order), for orthonormal harmonics of order >= 0 as in torch-harmonics.

    Parameters
    ----------
    grid
        Where the nodal fields lie.
    max_degree
        The highest degree kept; by default, all that the grid resolves.
    """

    def __init__(self, grid: Grid, max_degree: int | None = None) -> None:
        self.grid = grid
        self.max_degree = grid.max_degree if max_degree is None else max_degree
        if not 0 <= self.max_degree <= grid.max_degree:
            raise ClimopError(
                f"The grid {grid} resolves degrees up to {grid.max_degree}, not {max_degree}."
            )
        self._size = self.max_degree + 1
        self._tables: dict[tuple[object, ...], list[Tensor]] = {}

    @cached_property
    def _packing(self) -> np.ndarray:
        """Flat (degree, order) indices in the tables' sequence: by order, then by parity."""
        size = self._size
        return np.concatenate(
            [np.arange(m + odd, size, 2) * size + m for m in range(size) for odd in (0, 1)]
        )

    def _table(self, function: legendre.Function, weighted: bool, like: Tensor) -> list[Tensor]:
        import torch

        key = (function, weighted, like.dtype, like.device)
        if key not in self._tables:
            # A table made in inference mode could never be used with gradients.
            with torch.inference_mode(False):
                parts = folded_tables(self.grid, self.max_degree, function, weighted)
                self._tables[key] = [torch.from_numpy(part).to(like) for part in parts]
        return self._tables[key]

    def _phase(self, like: Tensor) -> Tensor:
        import torch

        angle = np.radians(self.grid.origin) * np.arange(self._size)
        return torch.from_numpy(np.exp(1j * angle)).to(like)

    def _project(self, field: Tensor, function: legendre.Function) -> Tensor:
        import torch

        if field.shape[-2:] != self.grid.shape:
            raise ClimopError(f"A field of shape {tuple(field.shape)} is not on {self.grid}.")
        half, size = (self.grid.nlat + 1) // 2, self._size
        nodal = field.reshape(-1, *self.grid.shape)
        waves = torch.fft.rfft(nodal, norm="forward")[..., :size]
        if self.grid.origin:
            waves = waves * self._phase(waves).conj()
        rows = torch.view_as_real(waves.permute(2, 1, 0).contiguous()).flatten(2)
        north, south = rows[:, :half], rows[:, -half:].flip(1)
        folds = [(north + south).unbind(), (north - south).unbind()]
        if function == "meridional":
            folds.reverse()
        tables = self._table(function, True, field)
        packed = torch.cat([table @ folds[i % 2][i // 2] for i, table in enumerate(tables)])
        modal = packed.new_zeros(size * size, packed.shape[1])
        modal = modal.index_copy_(0, torch.as_tensor(self._packing, device=field.device), packed)
        modal = torch.view_as_complex(modal.view(size, size, -1, 2))
        return modal.permute(2, 0, 1).reshape(*field.shape[:-2], size, size)

    def _expand(self, modal: Tensor, function: legendre.Function) -> Tensor:
        import torch

        size, (nlat, nlon) = self._size, self.grid.shape
        packed = modal.resolve_conj().reshape(-1, size * size).T[self._packing]
        packed = torch.view_as_real(packed).flatten(1)
        tables = self._table(function, False, packed)
        parts = packed.split([len(table) for table in tables])
        profiles = [table.T @ part for table, part in zip(tables, parts, strict=True)]
        even, odd = torch.stack(profiles[0::2]), torch.stack(profiles[1::2])
        south = odd - even if function == "meridional" else even - odd
        rows = torch.cat([even + odd, south[:, : nlat // 2].flip(1)], dim=1)
        waves = torch.view_as_complex(rows.view(size, nlat, -1, 2)).permute(2, 1, 0)
        if self.grid.origin:
            waves = waves * self._phase(waves)
        return torch.fft.irfft(waves, nlon, norm="forward").reshape(*modal.shape[:-2], nlat, nlon)

    def to_modal(self, field: Tensor) -> Tensor:
        """Return the harmonic coefficients of a scalar field."""
        return self._project(field, "value")

    def to_nodal(self, modal: Tensor) -> Tensor:
        """Return the scalar field that has these coefficients."""
        return self._expand(modal, "value")

    def vorticity_divergence(
        self, u: Tensor, v: Tensor, radius: float = EARTH_RADIUS
    ) -> tuple[Tensor, Tensor]:
        """Return the modal vorticity and divergence (s-1) of an east and a north wind (m s-1)."""
        import torch

        wind = torch.stack([u, v]) / radius
        slope, turn = self._project(wind, "meridional"), 1j * self._project(wind, "zonal")
        return turn[1] - slope[0], turn[0] + slope[1]

    def gradient(self, modal: Tensor, radius: float = EARTH_RADIUS) -> tuple[Tensor, Tensor]:
        """Return the nodal eastward and northward derivatives of a modal field, per metre."""
        modal = modal / radius
        return self._expand(1j * modal, "zonal"), self._expand(-modal, "meridional")

    def inverse_laplacian(self, modal: Tensor, radius: float = EARTH_RADIUS) -> Tensor:
        """Solve ∇²x = modal for the x of zero mean, such as a stream function."""
        import torch

        n = np.arange(1, self._size)
        factor = np.append(0, -(radius**2) / (n * (n + 1)))
        return modal * torch.from_numpy(factor[:, None]).to(modal.real)

    def wind(
        self, vorticity: Tensor, divergence: Tensor, radius: float = EARTH_RADIUS
    ) -> tuple[Tensor, Tensor]:
        """Return the nodal east and north wind of a modal vorticity and divergence."""
        import torch

        potentials = self.inverse_laplacian(torch.stack([vorticity, divergence]), radius)
        east, north = self.gradient(potentials, radius)
        return east[1] - north[0], north[1] + east[0]


@lru_cache(maxsize=4)
def harmonics(grid: Grid, max_degree: int | None = None) -> Harmonics:
    """Return the transforms of a grid, sharing their tables with earlier callers."""
    return Harmonics(grid, max_degree)


def cross_power(first: Tensor, second: Tensor) -> Tensor:
    """Return the cross-spectrum (..., degree) of two modal fields.

    Its sum over degrees is the area mean of the fields' product.
    """
    product = first.real * second.real + first.imag * second.imag
    return (2 * product.sum(dim=-1) - product[..., 0]) / (4 * np.pi)


def power(modal: Tensor) -> Tensor:
    """Return the power (..., degree) of a modal field; it sums to the mean square."""
    return cross_power(modal, modal)


def regrid(field: Tensor, source: Grid, target: Grid) -> Tensor:
    """Move a field between grids spectrally, keeping the degrees that both resolve."""
    if field.isnan().any():
        raise ClimopError("Spectral regridding cannot take NaN. Regrid conservatively instead.")
    degree = min(source.max_degree, target.max_degree)
    return harmonics(target, degree).to_nodal(harmonics(source, degree).to_modal(field))
