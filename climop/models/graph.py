"""A graph network: from the grid to a coarse even mesh, along the mesh's links, and back."""

import math
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from climop.models.block import Block
from climop.models.config import ModelConfig
from climop.models.layers import Linear, transposed
from climop.sphere import Grid
from climop.sphere.points import local_axes

_HEADS, _HIDDEN = 8, 32
# How many neighbours a node hears: from the grid, on the mesh, and a grid point from the mesh.
_NEIGHBOURS = 12, 9, 4


def mesh_points(count: int) -> np.ndarray:
    """Return the latitude and longitude (node, 2), in degrees, of a Fibonacci lattice."""
    number = np.arange(count)
    latitude = np.degrees(np.arcsin(1 - (2 * number + 1) / count))
    return np.stack([latitude, number * 180 * (3 - 5**0.5) % 360], axis=1)


class Links(nn.Module):
    """Give each target a weighted sum of its nearest sources.

    The channels form heads. A small MLP of a link's geometry gives it a weight for each head.
    """

    def __init__(self, sources: np.ndarray, targets: np.ndarray, count: int, width: int) -> None:
        super().__init__()
        self.ends, self.count = (sources, targets), min(count, len(sources))
        self.heads = math.gcd(width, _HEADS)
        self.kernel = nn.Sequential(Linear(5, _HIDDEN), nn.SiLU(), Linear(_HIDDEN, self.heads))
        self._on_device: dict[torch.device, tuple[Tensor, Tensor]] = {}

    @cached_property
    def geometry(self) -> tuple[np.ndarray, np.ndarray]:
        """Each target's sources (target, link), and the features of those links."""
        from scipy.spatial import KDTree

        (there, *_), (here, *axes) = (local_axes(*points.T) for points in self.ends)
        distance, nearest = KDTree(there).query(here, self.count)
        offsets = [np.einsum("tkc,tc->tk", there[nearest], axis) for axis in axes]
        place = here[:, 2:], np.hypot(here[:, :1], here[:, 1:2])
        features = [2 * part / distance.mean() for part in (*offsets, distance / 2)]
        return nearest, np.stack(np.broadcast_arrays(*features, *place), axis=-1)

    def _tables(self, device: torch.device) -> tuple[Tensor, Tensor]:
        if device not in self._on_device:
            with torch.inference_mode(False):
                nearest, features = (torch.tensor(part, device=device) for part in self.geometry)
                heads = torch.arange(self.heads, device=device)[:, None]
                self._on_device[device] = nearest[:, None] * self.heads + heads, features.float()
        return self._on_device[device]

    def weights(self, device: torch.device) -> Tensor:
        """Return the weights (target, head, link)."""
        return (self.kernel(self._tables(device)[1]).mT + 1) / self.count

    def forward(self, x: Tensor) -> Tensor:
        """Map (source, batch, channel) to (target, batch, channel)."""
        rows = x.unflatten(2, (self.heads, -1)).transpose(1, 2).flatten(0, 1).flatten(1).float()
        bags, weights = (
            self._tables(x.device)[0].flatten(0, 1),
            self.weights(x.device).flatten(0, 1),
        )
        sums = functional.embedding_bag(bags, rows, mode="sum", per_sample_weights=weights)
        sums = sums.view(len(self.ends[1]), self.heads, x.shape[1], -1)
        return sums.transpose(1, 2).flatten(2).to(x.dtype)


class GraphNetwork(nn.Module):
    """An encoder, a processor on a mesh of `config.nodes` nodes, and a decoder, as in GraphCast."""

    def __init__(self, config: ModelConfig, inputs: int, outputs: int, grid: Grid) -> None:
        super().__init__()
        width, self.mesh = config.width, mesh_points(config.nodes)
        points = np.stack(np.meshgrid(grid.latitude, grid.longitude, indexing="ij"), -1).reshape(
            -1, 2
        )
        self.encoder = Linear(inputs, width)
        self.gather = Links(points, self.mesh, _NEIGHBOURS[0], width)
        self.blocks = nn.ModuleList(
            Block(
                nn.Sequential(
                    Linear(width, width, gain=0.5),
                    Links(self.mesh, self.mesh, _NEIGHBOURS[1], width),
                ),
                config,
            )
            for _ in range(config.depth)
        )
        self.scatter = Links(self.mesh, points, _NEIGHBOURS[2], width)
        self.blend = Block(None, config)
        self.decoder = Linear(width, outputs, gain=0.1)
        self.skip = Linear(inputs, outputs, gain=0)

    def mesh_links(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each node's sources (node, link), and their RMS weights over blocks and heads."""
        layers = [layer for layer in self.blocks.modules() if isinstance(layer, Links)]
        weights = torch.cat([layer.weights(self.skip.weight.device) for layer in layers], dim=1)
        return layers[0].geometry[0], weights.detach().square().mean(1).sqrt().cpu().numpy()

    def forward(self, x: Tensor) -> Tensor:
        """Map (batch, channel, latitude, longitude) to the same layout."""
        space, x = x.shape[2:], transposed(x, 2).flatten(0, 1)
        local = self.encoder(x)
        h = self.gather(local)
        for block in self.blocks:
            h = block(h)
        y = self.decoder(self.blend(self.scatter(h) + local)) + self.skip(x)
        return transposed(y, 2).unflatten(2, space)
