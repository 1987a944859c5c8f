"""Carry particles with a gridded flow: linear interpolation, and fourth-order Runge-Kutta."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from climop.analysis.networks.spaces import Space
from climop.progress import progress_bar

_CELLS_PER_STEP, _TURN_PER_STEP = 3.0, 0.7


@dataclass(frozen=True)
class Trajectories:
    """Particles on a surface.

    Attributes
    ----------
    space
        The surface.
    positions
        At evenly spaced times, with shape (time, axis, particle).
    present
        Whether each has not yet left through an open edge, with shape (time, particle).
    spacing
        The distance between neighbours at the start, in metres.
    seconds
        The time from the first position to the last.
    ftle
        Each particle's finite-time Lyapunov exponent, in s-1; NaN if it left or beached.
    """

    space: Space
    positions: np.ndarray
    present: np.ndarray
    spacing: float
    seconds: float
    ftle: np.ndarray


class Flow:
    """A velocity that is read a map at a time. Land, and all beyond an open edge, is at rest.

    Parameters
    ----------
    space
        The surface.
    seconds
        The time of each map, from 0.
    read
        Returns the maps of u and v, in m s-1, for the index of a time.
    """

    def __init__(
        self,
        space: Space,
        seconds: np.ndarray,
        read: Callable[[int], tuple[np.ndarray, np.ndarray]],
    ) -> None:
        self.space, self.seconds = space, seconds
        self._read, self._frame = read, lru_cache(maxsize=3)(self._load)
        self._blend = lru_cache(maxsize=2)(self._interpolate)
        self.water = np.isfinite(np.add(*read(0)))

    def _load(self, index: int) -> tuple[np.ndarray, float]:
        """Return a map of the velocity, and the longest time step that resolves it."""
        velocity = np.nan_to_num(self.space.components(*self._read(index)))
        speed = np.linalg.norm(velocity, axis=-1)[self.water]
        shear = np.linalg.norm(np.gradient(velocity, axis=0), axis=-1)[self.water]
        rate = max(
            np.quantile(speed, 0.999) / _CELLS_PER_STEP, np.quantile(shear, 0.999) / _TURN_PER_STEP
        )
        for axis, periodic in enumerate(self.space.periodic):
            widths = [(0, int(axis == each)) for each in range(3)]
            velocity = np.pad(velocity, widths, mode="wrap" if periodic else "edge")
        return np.moveaxis(velocity, -1, 0).reshape(velocity.shape[-1], -1), self.space.cell / max(
            rate, 1e-30
        )

    def _interval(self, time: float) -> int:
        return int(
            np.clip(np.searchsorted(self.seconds, time, "right") - 1, 0, self.seconds.size - 2)
        )

    def _interpolate(self, time: float) -> np.ndarray:
        index = self._interval(time)
        share = (time - self.seconds[index]) / (self.seconds[index + 1] - self.seconds[index])
        return (1 - share) * self._frame(index)[0] + share * self._frame(index + 1)[0]

    def locate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the fractional row and column of positions, and whether they are on the map."""
        inside, places = np.ones(points.shape[1], bool), []
        axes = zip(self.space.indices(points), self.water.shape, self.space.periodic, strict=True)
        for index, size, periodic in axes:
            if periodic:
                index -= size * np.floor(index / size)
            else:
                inside &= (index >= 0) & (index <= size - 1)
            places.append(np.clip(index, 0, size - (1e-9 if periodic else 1)))
        return places[0], places[1], inside

    def afloat(self, points: np.ndarray) -> np.ndarray:
        """Tell which positions are on the map, in a cell of water."""
        row, column, inside = self.locate(points)
        rows, columns = self.water.shape
        return (
            inside
            & self.water[np.rint(row).astype(int) % rows, np.rint(column).astype(int) % columns]
        )

    def velocity(self, points: np.ndarray, time: float) -> np.ndarray:
        """Return the velocity (axis, particle)."""
        row, column, inside = self.locate(points)
        top, left, width = row.astype(int), column.astype(int), self.water.shape[1] + 1
        down, right, corner = row - top, column - left, top * width + left
        field, result = self._blend(time), np.zeros_like(points)
        for offset, share in ((0, (1 - down) * inside), (width, down * inside)):
            result += field.take(corner + offset, axis=1) * (share * (1 - right))
            result += field.take(corner + (offset + 1), axis=1) * (share * right)
        return result

    def carry(self, points: np.ndarray, start: float, end: float) -> np.ndarray:
        """Return where the positions at one time have gone by a later one."""
        time = start
        while time < end:
            index = self._interval(time)
            left = min(end, self.seconds[index + 1]) - time
            step = left / np.ceil(left / min(self._frame(index)[1], self._frame(index + 1)[1]))
            k1 = self.velocity(points, time)
            k2 = self.velocity(points + step / 2 * k1, time + step / 2)
            k3 = self.velocity(points + step / 2 * k2, time + step / 2)
            k4 = self.velocity(points + step * k3, time + step)
            points = self.space.settle(points + step / 6 * (k1 + 2 * (k2 + k3) + k4))
            time = time + step if step < left else min(end, self.seconds[index + 1])
        return points


def advect(flow: Flow, particles: int, seconds: float, samples: int = 41) -> Trajectories:
    """Release about `particles` evenly over the water, and follow them.

    Each has two companions a little way off, whose separations give the gradient of the flow
    map.
    """
    space = flow.space
    wet = flow.afloat(space.seeds(20_000)[0]).mean()
    seeds, spacing = space.seeds(round(particles / max(wet, 1e-3)))
    seeds = seeds[:, flow.afloat(seeds)]
    count, offset = seeds.shape[1], 1e-4 * spacing
    points = np.concatenate([seeds, *(seeds + offset * space.tangents(seeds))], axis=1)
    times, positions, present = np.linspace(0, seconds, samples), [seeds], [np.ones(count, bool)]
    with progress_bar("Following particles", samples - 1) as advance:
        for index in range(1, samples):
            points = flow.carry(points, times[index - 1], times[index])
            positions.append(points[:, :count].copy())
            present.append(present[-1] & flow.locate(points[:, :count])[2])
            advance()
    triples = points.reshape(-1, 3, count)
    gradient = (triples[:, 1:] - triples[:, :1]).transpose(2, 0, 1) / offset
    ftle = np.log(np.linalg.norm(gradient, 2, axis=(1, 2))) / seconds
    ftle[~(present[-1] & flow.afloat(positions[-1]))] = np.nan
    return Trajectories(space, np.stack(positions), np.stack(present), spacing, seconds, ftle)
