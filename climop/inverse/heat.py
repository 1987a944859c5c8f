"""A physics-informed network for heat on the sphere: T_t + V·∇T = κ ∇²T, with insulated coasts.

Every condition is a row of one least-squares problem: a weighted sum of the network's value and
derivatives at a point, less a target.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
import xarray as xr
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter
from torch import Tensor

from climop.errors import ClimopError
from climop.inverse.pinn import LeastSquares, SphereNetwork, with_derivatives
from climop.progress import progress_bar
from climop.sphere import EARTH_RADIUS, Grid
from climop.sphere.points import bilinear, local_axes

Map = xr.DataArray | Callable[[np.ndarray, np.ndarray], Any]
"""A global map on latitude and longitude, or a function of those two in degrees."""

Rows = tuple[Tensor, Tensor, Tensor]
MAX_POINTS, MAX_WIDTH = 50_000, 64
# Points are drawn again after this many steps, from this many times as many candidates.
_RESAMPLE_EVERY, _CANDIDATES = 4, 10
_COAST_GRID = Grid("centred", 180, 360)


def _at(source: Map, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    if not isinstance(source, xr.DataArray):
        return np.broadcast_to(np.asarray(source(latitude, longitude), float), latitude.shape)
    if set(source.dims) != {"latitude", "longitude"}:
        raise ClimopError(f"A map has latitude and longitude alone, not {list(source.dims)}.")
    source = source.sortby("latitude", False).sortby("longitude").transpose("latitude", "longitude")
    cells, weights = bilinear(source["latitude"], source["longitude"], latitude, longitude)
    values = source.values.ravel()[cells].astype(float)
    # Beside a coast, the cells that have a value share the weight.
    weights = np.where(np.isnan(values), 0, weights)
    with np.errstate(invalid="ignore"):
        return np.nansum(values * weights, axis=1) / weights.sum(1)


@dataclass
class Heat:
    """A temperature at any place and time: call it with latitude, longitude and days.

    Attributes
    ----------
    diffusivity
        In m² s⁻¹: the one given, or the one found.
    residual
        The equation's RMS residual at fresh points, as the share of the temperature's deviation
        that it would add up to over the whole period.
    """

    days: float
    diffusivity: float
    wind: tuple[Map, Map] | None
    land: Map | None
    network: SphereNetwork
    mean: float = 0.0
    scale: float = 1.0
    residual: float = np.nan
    # The network's weights, then the logarithm of the factor on the diffusivity.
    unknowns: Tensor = field(default_factory=lambda: torch.empty(0), repr=False)

    def __call__(self, latitude: ArrayLike, longitude: ArrayLike, days: ArrayLike) -> np.ndarray:
        places = np.broadcast_arrays(*(np.asarray(v, float) for v in (latitude, longitude, days)))
        rows, columns, times = (values.ravel() for values in places)
        if not (np.abs(times / self.days - 0.5) <= 0.5 + 1e-9).all():
            raise ClimopError(f"The solution holds for days 0 to {self.days:g}.")
        points = self.rows(rows, columns, times / self.days, {}, 0)[0].split(2**14)
        values = torch.cat(
            [self.network(self.unknowns[:-1], part)[:, 0] for part in points]
        ).numpy()
        return np.where(self.wet(rows, columns), self.mean + self.scale * values, np.nan).reshape(
            places[0].shape
        )

    def to_map(self, days: float, grid: str = "90x180") -> xr.DataArray:
        """Return the temperature at one time. Land is NaN."""
        mesh = Grid.parse(grid)
        values = self(mesh.latitude[:, None], mesh.longitude, days)
        coords = {"latitude": mesh.latitude, "longitude": mesh.longitude}
        return xr.DataArray(values, coords, name="temperature", attrs={"simulated": "true"})

    def wet(self, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        """Tell which points are not on land."""
        return (
            np.ones(len(latitude), bool)
            if self.land is None
            else _at(self.land, latitude, longitude) < 0.5
        )

    def rows(
        self,
        latitude: np.ndarray,
        longitude: np.ndarray,
        time: np.ndarray,
        terms: dict[int, Any],
        target: Any,
    ) -> Rows:
        """Return points, the weights of the network's five answers at each, and targets."""
        weights = np.zeros((len(time), 5))
        for index, values in terms.items():
            weights[:, index] = values
        targets = np.broadcast_to(target, len(time)).astype(float)
        if not (np.isfinite(weights).all() and np.isfinite(targets).all()):
            raise ClimopError("A temperature or a wind is NaN at sea. Give land= for such places.")
        points = with_derivatives(
            torch.from_numpy(local_axes(latitude, longitude)), torch.tensor(time)
        )
        return points, torch.from_numpy(weights), torch.from_numpy(targets)

    def misfit(self, unknowns: Tensor, points: Tensor, weights: Tensor, target: Tensor) -> Tensor:
        terms = self.network(unknowns[:-1], points) * weights
        return terms[..., :4].sum(-1) + unknowns[-1].exp() * terms[..., 4] - target


def _sea_points(heat: Heat, rng: np.random.Generator, count: int) -> np.ndarray:
    """Return (latitude, longitude) of points that are even by area."""
    found = np.empty((2, 0))
    for _ in range(1000):
        points = np.stack(
            [np.degrees(np.arcsin(rng.uniform(-1, 1, count))), rng.uniform(0, 360, count)]
        )
        found = np.concatenate([found, points[:, heat.wet(*points)]], axis=1)
        if found.shape[1] >= count:
            return found[:, :count]
    raise ClimopError("The land mask leaves no sea. It is 1 on land.")


def _equation(heat: Heat, rng: np.random.Generator, count: int) -> Rows:
    latitude, longitude = _sea_points(heat, rng, count)
    reach = heat.days * 86400 / EARTH_RADIUS
    u, v = (reach * _at(part, latitude, longitude) for part in heat.wind) if heat.wind else (0, 0)
    terms = {1: 1, 2: u, 3: v, 4: -heat.diffusivity * reach / EARTH_RADIUS}
    return heat.rows(latitude, longitude, rng.random(count), terms, 0)


def _coasts(heat: Heat) -> Callable[[np.random.Generator, int], Rows] | None:
    """Return a source of rows that ask for no flux across a coast, if there is one."""
    latitude, longitude = np.meshgrid(_COAST_GRID.latitude, _COAST_GRID.longitude, indexing="ij")
    wet = heat.wet(latitude.ravel(), longitude.ravel()).reshape(latitude.shape)
    smooth = gaussian_filter(wet.astype(float), 1.5, mode=("nearest", "wrap"))
    east = (np.roll(smooth, -1, 1) - np.roll(smooth, 1, 1)) / (2 * np.cos(np.radians(latitude)))
    north = -np.gradient(smooth, axis=0)
    # Both sides of a coast are taken, so that on average the condition lies on it.
    steepness = np.hypot(east, north) * (np.abs(smooth - 0.5) < 0.25)
    if not (length := (steepness * np.cos(np.radians(latitude))).ravel()).any():
        return None

    def draw(rng: np.random.Generator, count: int) -> Rows:
        at = np.unravel_index(rng.choice(len(length), count, p=length / length.sum()), wet.shape)
        terms = {2: east[at] / steepness[at], 3: north[at] / steepness[at]}
        return heat.rows(latitude[at], longitude[at], rng.random(count), terms, 0)

    return draw


def _weighted(rows: Rows, weight: float) -> Rows:
    size = weight / len(rows[0]) ** 0.5
    return rows[0], size * rows[1], size * rows[2]


def _fit(
    heat: Heat,
    sources: list[tuple[Callable[[np.random.Generator, int], Rows], float, float]],
    fixed: list[Rows],
    points: int,
    iterations: int,
    adaptive: bool,
    seed: int,
) -> Heat:
    """Fit the equation, the coasts and other `sources`, each with its share of points and weight.

    Adaptive sampling draws points in proportion to their misfit plus its mean (Wu et al. 2023).
    """
    if not (
        50 <= points <= MAX_POINTS and iterations >= 1 and heat.days > 0 and heat.diffusivity >= 0
    ):
        raise ClimopError(
            f"Give 50 to {MAX_POINTS:,} points, and positive days, iterations and diffusivity."
        )
    sources = [*sources, (lambda rng, count: _equation(heat, rng, count), 1, 1)]
    sources += [(coasts, 0.1, 0.3)] if (coasts := _coasts(heat)) else []
    rng, free = np.random.default_rng(seed), float(bool(fixed))
    start = torch.cat([heat.network.initial_weights(seed), torch.zeros(1)])
    mask = torch.cat([torch.ones(len(start) - 1), torch.tensor([free])])
    solver = LeastSquares(lambda unknowns, *row: heat.misfit(unknowns * mask, *row), start)

    def sample(source: Callable[[np.random.Generator, int], Rows], count: int) -> Rows:
        if not adaptive:
            return source(rng, count)
        candidates = source(rng, _CANDIDATES * count)
        size = heat.misfit(solver.unknowns, *candidates).square().numpy() + 1e-300
        odds = size + size.mean()
        chosen = rng.choice(len(odds), count, replace=False, p=odds / odds.sum())
        # Each point stands for less area where there are more of them.
        share = torch.from_numpy(odds.mean() / odds[chosen]).sqrt()
        return (
            candidates[0][chosen],
            share[:, None] * candidates[1][chosen],
            share * candidates[2][chosen],
        )

    total = sum(share for _, share, _ in sources)
    with progress_bar("Fitting", iterations) as tick:
        for iteration in range(iterations):
            if iteration % _RESAMPLE_EVERY == 0:
                parts = [
                    _weighted(sample(s, int(points * share / total)), w) for s, share, w in sources
                ]
                rows = [torch.cat(columns) for columns in zip(*parts, *fixed, strict=True)]
            tick(note=f"cost {solver.step(rows):.3g}")
    heat.unknowns = solver.unknowns * mask
    heat.residual = (
        heat.misfit(heat.unknowns, *_equation(heat, rng, 4096)).square().mean().sqrt().item()
    )
    heat.diffusivity *= heat.unknowns[-1].exp().item()
    return heat


def _network(width: int) -> SphereNetwork:
    if not 2 <= width <= MAX_WIDTH:
        raise ClimopError(f"Give a width from 2 to {MAX_WIDTH}, not {width}.")
    return SphereNetwork(width)


def solve_heat(
    initial: Map,
    days: float,
    diffusivity: float,
    wind: tuple[Map, Map] | None = None,
    land: Map | None = None,
    *,
    points: int = 2000,
    width: int = 16,
    iterations: int = 120,
    adaptive: bool = True,
    seed: int = 0,
) -> Heat:
    """Carry and diffuse a temperature over the Earth for some days.

    Parameters
    ----------
    diffusivity, wind
        In m² s⁻¹, and the steady eastward and northward flow in m s⁻¹.
    land
        A map that is 1 on land. No heat diffuses across a coast.
    points, width, iterations
        The collocation points, the size of the network, and the steps of the solver.
    adaptive
        Put the points where the residual is large, instead of evenly.
    """
    heat = Heat(days, diffusivity, wind, land, _network(width))
    values = _at(initial, *_sea_points(heat, np.random.default_rng(0), 4096))
    heat.mean, heat.scale = values.mean(), values.std() or 1.0

    def start(rng: np.random.Generator, count: int) -> Rows:
        latitude, longitude = _sea_points(heat, rng, count)
        target = (_at(initial, latitude, longitude) - heat.mean) / heat.scale
        return heat.rows(latitude, longitude, np.zeros(count), {0: 1}, target)

    return _fit(heat, [(start, 0.4, 3)], [], points, iterations, adaptive, seed)


def fit_diffusivity(
    latitude: ArrayLike,
    longitude: ArrayLike,
    days: ArrayLike,
    temperature: ArrayLike,
    wind: tuple[Map, Map] | None = None,
    land: Map | None = None,
    *,
    points: int = 1500,
    width: int = 16,
    iterations: int = 60,
    adaptive: bool = True,
    seed: int = 0,
) -> Heat:
    """Find the diffusivity, and the whole field, from temperatures at scattered places and times.

    `days` counts from the start of the period. The other arguments are those of `solve_heat`.
    """
    data = [
        np.asarray(column, float).ravel() for column in (latitude, longitude, days, temperature)
    ]
    if (
        len({*map(len, data)}) > 1
        or not 10 <= len(data[0]) <= MAX_POINTS
        or not np.isfinite(data).all()
    ):
        raise ClimopError(f"Give 10 to {MAX_POINTS:,} finite values, as many of each kind.")
    rows, columns, times, values = data
    if times.min() < 0 or not np.ptp(times) or not values.std() or np.abs(rows).max() > 90:
        raise ClimopError(
            "The days must vary from 0 up, the temperatures vary, and the latitudes be ±90."
        )
    # The first guess lets degree 3 fall by half over the period.
    guess = 0.06 * EARTH_RADIUS**2 / (times.max() * 86400)
    heat = Heat(times.max(), guess, wind, land, _network(width), values.mean(), values.std())
    seen = heat.rows(rows, columns, times / heat.days, {0: 1}, (values - heat.mean) / heat.scale)
    return _fit(heat, [], [_weighted(seen, 0.5)], points, iterations, adaptive, seed)
