"""A small network of place and time on the sphere, and its fit by least squares."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor

_DEPTH = 3


class SphereNetwork:
    """A tanh MLP of a unit vector and a time, which has no seam and no poles.

    Its weights are one flat vector, which the methods take as an argument.
    """

    def __init__(self, width: int) -> None:
        self.shapes = [(rows + 1, columns) for rows, columns in pairwise([4, *[width] * _DEPTH, 1])]
        self.sizes = [rows * columns for rows, columns in self.shapes]

    def initial_weights(self, seed: int) -> Tensor:
        rng = torch.Generator().manual_seed(seed)
        layers = [
            torch.randn(shape, generator=rng).double() / shape[0] ** 0.5 for shape in self.shapes
        ]
        layers[0] *= 2
        layers[-1] *= 0.1
        return torch.cat([layer.flatten() for layer in layers])

    def __call__(self, weights: Tensor, points: Tensor) -> Tensor:
        """Return the value, its derivatives by time, to the east and north, and its Laplacian.

        `points` is (..., 5, 4): those five of the inputs x, y, z and t. They are carried forward
        through the layers together, which costs a fifth of taking them by nested gradients.
        """
        for index, (flat, shape) in enumerate(
            zip(weights.split(self.sizes), self.shapes, strict=True)
        ):
            layer = flat.view(shape)
            value, rate, east, north, laplacian = (points @ layer[:-1]).unbind(-2)
            value = value + layer[-1]
            if index < _DEPTH:
                value = value.tanh()
                slope = 1 - value**2
                laplacian = slope * (laplacian - 2 * value * (east**2 + north**2))
                rate, east, north = slope * rate, slope * east, slope * north
            points = torch.stack([value, rate, east, north, laplacian], dim=-2)
        return points[..., 0]


def with_derivatives(axes: Tensor, time: Tensor) -> Tensor:
    """Return the network's `points`, given the local axes (3, point, 3) and times from 0 to 1."""
    points = axes.new_zeros(len(time), 5, 4)
    points[:, 0, :3], points[:, 0, 3], points[:, 1, 3] = axes[0], 2 * time - 1, 2
    # On the unit sphere, the Laplacian of each coordinate is -2 times itself.
    points[:, 2, :3], points[:, 3, :3], points[:, 4, :3] = axes[1], axes[2], -2 * axes[0]
    return points


class LeastSquares:
    """Levenberg-Marquardt steps. A PINN is too ill-conditioned for gradient descent to finish."""

    def __init__(self, residual: Callable[..., Tensor], unknowns: Tensor) -> None:
        self.residual, self.unknowns, self.damping = residual, unknowns, 1e-2

    def step(self, rows: Sequence[Tensor]) -> float:
        """Lower Σ residual(unknowns, *row)² over the rows, and return its value."""
        slopes = torch.vmap(
            torch.func.grad(self.residual), (None, *[0] * len(rows)), chunk_size=1024
        )
        jacobian, now = slopes(self.unknowns, *rows), self.residual(self.unknowns, *rows)
        normal, gradient, cost = jacobian.T @ jacobian, jacobian.T @ now, now.square().sum().item()
        for _ in range(12):
            root, failed = torch.linalg.cholesky_ex(normal + self.damping * torch.eye(len(normal)))
            trial = self.unknowns - torch.cholesky_solve(gradient[:, None], root)[:, 0]
            if not failed and (new := self.residual(trial, *rows).square().sum().item()) < cost:
                self.unknowns, self.damping = trial, max(self.damping / 3, 1e-13)
                return new
            self.damping *= 4
        return cost
