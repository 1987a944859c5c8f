"""Global latitude-longitude grids, with their quadrature and cell areas."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Literal, Self, cast, get_args

import numpy as np
from numpy.typing import ArrayLike

from climop.errors import ClimopError

EARTH_RADIUS = 6.37122e6  # m
ROTATION = 7.292e-5  # s-1
MAX_POINTS_PER_AXIS = 10_000

Kind = Literal["gauss", "poles", "centred"]
KINDS: tuple[Kind, ...] = get_args(Kind)


@cache
def _nodes(kind: Kind, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Return colatitudes, and weights that integrate over sin(latitude)."""
    if kind == "gauss":
        x, weights = np.polynomial.legendre.leggauss(n)
        return np.arccos(-x), weights
    # Clenshaw-Curtis with poles and Fejér's first rule without: integrate the cosine series.
    k = np.arange(0, n, 2)
    integrals = np.where(k == 0, 2.0, 4.0) / (1 - k**2)
    if kind == "centred":
        theta = (np.arange(n) + 0.5) * np.pi / n
        return theta, np.cos(np.outer(theta, k)) @ integrals / n
    theta = np.linspace(0, np.pi, n)
    weights = np.cos(np.outer(theta, k)) @ np.where(k == n - 1, integrals / 2, integrals) / (n - 1)
    weights[[0, -1]] /= 2
    return theta, weights


def _kind_of(latitude: np.ndarray) -> Kind | None:
    """Name the global grid whose rows these are, allowing for rounded coordinates."""
    n = latitude.size
    for kind in ("poles", "centred", "gauss"):
        # Finding Gauss nodes is slow on fine grids, so rule regional rows out first.
        if n < 2 or (kind == "gauss" and latitude[0] < 90 - 180 / n):
            break
        if np.abs(latitude - (90 - np.degrees(_nodes(kind, n)[0]))).max() < 0.02 * 180 / n:
            return kind
    return None


def latitude_edges(latitude: ArrayLike) -> np.ndarray:
    """Return the sines of the n + 1 cell edges of global or regional rows, in their order.

    Edges lie midway between rows, as in WeatherBench 2. On a Gauss grid they enclose the
    quadrature weights instead, so that its area mean and its degree 0 agree.
    """
    rows = np.asarray(latitude, dtype=float)
    if rows.size < 2:
        return np.sin(np.radians(np.clip(rows + np.array([0.5, -0.5]), -90, 90)))
    if rows[0] < rows[-1]:
        return latitude_edges(rows[::-1])[::-1]
    if abs(rows[0] + rows[-1]) < 1e-3 and _kind_of(rows) == "gauss":
        return np.clip(1 - np.append(0, np.cumsum(_nodes("gauss", rows.size)[1])), -1, 1)
    padded = np.pad(rows, 1, mode="reflect", reflect_type="odd")
    return np.sin(np.radians(np.clip((padded[1:] + padded[:-1]) / 2, -90, 90)))


def area_weights(latitude: ArrayLike) -> np.ndarray:
    """Return each row's share of the area, summing to 1, for global or regional rows."""
    area = np.abs(np.diff(latitude_edges(latitude)))
    return area / area.sum()


def wraps_around(longitude: ArrayLike) -> bool:
    """Tell whether ascending longitudes (degrees) circle the globe evenly."""
    columns = np.asarray(longitude, dtype=float)
    spacing = 360 / columns.size
    even = columns[0] + spacing * np.arange(columns.size)
    return columns.size > 1 and bool(np.abs(columns - even).max() < 0.02 * spacing)


@dataclass(frozen=True)
class Grid:
    """A global grid. Rows run north to south, and columns east from `origin` (degrees).

    `kind` is ``gauss`` (Gauss-Legendre rows), ``poles`` (equiangular with both poles, as in
    ERA5) or ``centred`` (equiangular cell centres, as in WeatherBench).
    """

    kind: Kind
    nlat: int
    nlon: int
    origin: float = 0.0

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ClimopError(f"Unknown grid kind '{self.kind}'. Use {', '.join(KINDS)}.")
        if not (3 <= min(self.shape) <= max(self.shape) <= MAX_POINTS_PER_AXIS):
            raise ClimopError(
                f"A grid needs 3 to {MAX_POINTS_PER_AXIS} points along each axis, "
                f"not {self.nlat}x{self.nlon}."
            )

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read ``[kind:]NxM``. Without a kind, even N is Gauss and odd N has poles."""
        match = re.fullmatch(r"(?:([a-z]+):)?(\d{1,9})[x×](\d{1,9})", "".join(text.lower().split()))
        if not match:
            raise ClimopError(
                f"Cannot read the grid '{text}'. Write latitudes x longitudes, such as 48x96, "
                "with gauss:, poles: or centred: in front to choose the kind."
            )
        nlat, nlon = int(match[2]), int(match[3])
        kind = match[1] or ("poles" if nlat % 2 else "gauss")
        return cls(cast(Kind, kind.replace("centered", "centred")), nlat, nlon)

    @classmethod
    def from_coordinates(cls, latitude: ArrayLike, longitude: ArrayLike) -> Self:
        """Recognise a grid from latitudes north to south and ascending longitudes, in degrees."""
        rows, columns = np.asarray(latitude, dtype=float), np.asarray(longitude, dtype=float)
        kind = _kind_of(rows)
        if kind and wraps_around(columns):
            return cls(kind, rows.size, columns.size, round(float(columns[0]), 5))
        extent = (
            f"latitudes {rows[0]:g} to {rows[-1]:g}, longitudes {columns[0]:g} to {columns[-1]:g}"
        )
        if wraps_around(columns) and np.ptp(rows) > 180 - 3 * 180 / rows.size:
            raise ClimopError(
                f"The rows ({extent}) are neither Gauss nor equiangular from north to south. "
                "Regrid the data with `climop ingest --grid`."
            )
        raise ClimopError(f"The data is regional ({extent}), and this needs the whole globe.")

    def __str__(self) -> str:
        return f"{self.kind}:{self.nlat}x{self.nlon}"

    @property
    def shape(self) -> tuple[int, int]:
        return self.nlat, self.nlon

    @property
    def colatitude(self) -> np.ndarray:
        """Angle of each row from the north pole, in radians."""
        return _nodes(self.kind, self.nlat)[0].copy()

    @property
    def latitude(self) -> np.ndarray:
        """Degrees north."""
        return np.round(90 - np.degrees(self.colatitude), 12) + 0.0

    @property
    def longitude(self) -> np.ndarray:
        """Degrees east."""
        return self.origin + np.arange(self.nlon) * 360 / self.nlon

    @property
    def quadrature(self) -> np.ndarray:
        """Weights that integrate over sin(latitude); they sum to 2."""
        return _nodes(self.kind, self.nlat)[1].copy()

    @property
    def area(self) -> np.ndarray:
        """Each row's share of the globe's area, shape (nlat,); they sum to 1."""
        return area_weights(self.latitude)

    @property
    def max_degree(self) -> int:
        """The highest degree that the grid resolves in both directions."""
        return min(self.nlat - (2 if self.kind == "poles" else 1), (self.nlon - 1) // 2)
