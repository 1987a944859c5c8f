"""The block that the architectures share. They differ in its filter, which mixes across space."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from climop.models.config import ModelConfig
from climop.models.gated import gated_mlp
from climop.models.layers import Linear


class Block(nn.Module):
    """x + filter(x), followed by x + MLP(norm(x)).

    The MLP is gated (SwiGLU), because advection is a product of fields. It has the weights of
    a plain MLP whose hidden layer is `mlp_ratio` times the width.

    Attributes
    ----------
    checkpointed
        Keep nothing but the input for the gradient, and compute the block again then.
    """

    checkpointed = False

    def __init__(self, spatial_filter: nn.Module | None, config: ModelConfig) -> None:
        super().__init__()
        hidden = max(8 * round(config.width * config.mlp_ratio / 12), 8)
        self.filter = spatial_filter
        self.norm = config.norm
        self.gate = Linear(config.width, hidden)
        self.value = Linear(config.width, hidden)
        self.output = Linear(hidden, config.width)

    def _forward(self, x: Tensor, *context: Any) -> Tensor:
        x = x.clone() if self.filter is None else self.filter(x, *context).add_(x)
        layers = self.gate, self.value, self.output
        weights = [tensor for layer in layers for tensor in (layer.weight, layer.bias)]
        return gated_mlp(x.reshape(-1, x.shape[-1]), weights, self.norm).view(x.shape)

    def forward(self, x: Tensor, *context: Any) -> Tensor:
        if self.checkpointed and torch.is_grad_enabled():
            return checkpoint(self._forward, x, *context, use_reentrant=False)
        return self._forward(x, *context)
