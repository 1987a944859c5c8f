"""The block that the spherical and planar operators share.

Activations are (*space, batch, channel). Weights stay float32 while training, and are cast to
the activations' dtype where they are used.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from climop.models.config import ModelConfig

# Bytes of hidden activations that the MLP works on at a time, so that they stay in the cache.
_TILE_BYTES = 2**20


class Linear(nn.Linear):
    """A linear layer that computes in its input's dtype. `gain` scales its initial weights."""

    def __init__(self, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__(inputs, outputs)
        for weight in self.parameters():
            weight.data.mul_(gain)

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight.to(x.dtype), self.bias.to(x.dtype))


def mix_complex(modal: Tensor, weight: Tensor) -> Tensor:
    """Multiply by complex matrices, in real arithmetic.

    `modal` is (mode, row, 2, batch, channel) and `weight` (mode, 2, channel, channel); the axes
    of length 2 hold real and imaginary parts. All rows of a mode share its matrix.
    """
    real, imaginary = modal.unbind(2)
    turned = torch.stack([-imaginary, real], dim=2)
    along, across = weight.unbind(1)
    mixed = torch.bmm(modal.flatten(1, 3), along).baddbmm_(turned.flatten(1, 3), across)
    return mixed.view(modal.shape)


class Block(nn.Module):
    """x + filter(x), followed by x + MLP(norm(x)).

    The MLP is gated (SwiGLU), because advection is a product of fields. It has the weights of
    a plain MLP whose hidden layer is `mlp_ratio` times the width.
    """

    def __init__(self, spectral_filter: nn.Module, config: ModelConfig) -> None:
        super().__init__()
        hidden = max(8 * round(config.width * config.mlp_ratio / 12), 8)
        self.filter = spectral_filter
        self.norm = config.norm
        self.gate = Linear(config.width, hidden)
        self.value = Linear(config.width, hidden)
        self.output = Linear(hidden, config.width)

    def _hidden(self, x: Tensor) -> Tensor:
        h = functional.layer_norm(x, x.shape[-1:]) if self.norm else x
        if torch.is_grad_enabled():
            return functional.silu(self.gate(h)) * self.value(h)
        return functional.silu(self.gate(h), inplace=True).mul_(self.value(h))

    def forward(self, x: Tensor, *context: Any) -> Tensor:
        filtered, width = self.filter(x, *context), x.shape[-1]
        tile = max(_TILE_BYTES // (self.value.out_features * x.element_size()), 1024)
        tiles = 1 if x.is_cuda else max(x.numel() // width // tile, 1)
        if torch.is_grad_enabled():
            parts = (filtered + x).reshape(-1, width).chunk(tiles)
            results = [self.output(self._hidden(part)).add_(part) for part in parts]
            return (torch.cat(results) if tiles > 1 else results[0]).view(x.shape)
        # Fresh memory costs page faults, so without gradients the sums are made in place.
        weight, bias = (tensor.to(x.dtype) for tensor in (self.output.weight, self.output.bias))
        for part in filtered.add_(x).view(-1, width).chunk(tiles):
            part.addmm_(self._hidden(part), weight.T).add_(bias)
        return filtered
