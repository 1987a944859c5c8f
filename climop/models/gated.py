"""The gated MLP with its residual sum, x + W (silu(G h) · V h), where h is x normalised.

Eager PyTorch makes a pass over memory for each operation. On a CPU the points are therefore taken
in tiles that stay in the cache, forwards and backwards. On a GPU the compiler fuses the formula.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from climop.models.layers import affine

# Bytes of hidden activations that each thread works on at a time.
_TILE_BYTES, _LEAST_POINTS = 2**20, 512
# Hidden activations up to this size are kept for the gradient, and larger ones computed twice.
_KEPT_BYTES = 2**23
_EPSILON = 1e-5


def _normalise(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return rows of mean 0 and variance 1, and the factor (point, 1) that scaled them."""
    # On a CPU, group norm's kernel takes half the time of layer norm's.
    h, _, factor = torch.native_group_norm(
        x[:, None], None, None, len(x), 1, x.shape[1], 1, _EPSILON
    )
    return h[:, 0], factor


def _branches(h: Tensor, weights: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    return affine(h, *weights[:2]), affine(h, *weights[2:4])


def _hidden_bytes(x: Tensor, weights: Sequence[Tensor]) -> int:
    return 2 * len(x) * len(weights[0]) * x.element_size()


def _tiles(x: Tensor, weights: Sequence[Tensor]) -> int:
    count = _hidden_bytes(x, weights) // (_TILE_BYTES * torch.get_num_threads())
    return max(min(count, len(x) // _LEAST_POINTS), 1)


class _Tiled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, norm: bool, x: Tensor, *given: Tensor) -> Tensor:
        weights, saved = [weight.to(x.dtype) for weight in given], []
        y, keep = torch.empty_like(x), _hidden_bytes(x, weights) <= _KEPT_BYTES
        ctx.tiles = _tiles(x, weights)
        for part, into in zip(x.chunk(ctx.tiles), y.chunk(ctx.tiles), strict=True):
            h, factor = _normalise(part) if norm else (part, None)
            gate, value = _branches(h, weights)
            saved += [h, factor, *((gate, value) if keep else (None, None))]
            torch.add(part, affine(functional.silu(gate).mul_(value), *weights[4:]), out=into)
        ctx.save_for_backward(*given, *saved)
        return y

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        slope, saved, learning = slope.contiguous(), ctx.saved_tensors, ctx.needs_input_grad[2]
        weights = [weight.to(slope.dtype) for weight in saved[:6]]
        sums, result = [torch.zeros_like(weight) for weight in saved[:6]], torch.empty_like(slope)
        tiles = zip(slope.chunk(ctx.tiles), result.chunk(ctx.tiles), strict=True)
        for index, (part, into) in enumerate(tiles):
            h, factor, gate, value = saved[6 + 4 * index : 10 + 4 * index]
            if gate is None:
                gate, value = _branches(h, weights)
            opened, d_hidden = functional.silu(gate), affine(part, weights[4].T)
            d_gate = torch.ops.aten.silu_backward(d_hidden * value, gate)
            d_value = d_hidden.mul_(opened)
            layers = (d_gate, h), (d_value, h), (part, opened.mul_(value))
            for layer, (outgoing, incoming) in enumerate(layers if learning else ()):
                sums[2 * layer] += outgoing.T @ incoming
                sums[2 * layer + 1] += outgoing.sum(0)
            d_h = affine(d_gate, weights[0].T).addmm_(d_value, weights[2])
            if factor is None:
                torch.add(part, d_h, out=into)
                continue
            # `h` is its own normalisation, with mean 0 and factor 1.
            moments = torch.zeros_like(factor), torch.ones_like(factor)
            d_h = torch.ops.aten.native_layer_norm_backward(
                d_h, h, h.shape[1:], *moments, None, None, (True, False, False)
            )[0]
            torch.addcmul(part, d_h, factor, out=into)
        return None, result, *sums


def gated_mlp(x: Tensor, weights: Sequence[Tensor], norm: bool) -> Tensor:
    """Apply the MLP to (point, channel), which it may overwrite.

    `weights` are the matrix and the bias of the gate, of the value and of the output.
    """
    if not x.is_cpu or torch.compiler.is_compiling():
        h = functional.layer_norm(x, x.shape[1:], eps=_EPSILON) if norm else x
        gate, value = _branches(h, weights)
        return x + affine(functional.silu(gate) * value, *weights[4:])
    if torch.is_grad_enabled():
        return _Tiled.apply(norm, x, *weights)
    weights = [weight.to(x.dtype) for weight in weights]
    for part in x.chunk(_tiles(x, weights)):
        gate, value = _branches(_normalise(part)[0] if norm else part, weights)
        part.add_(affine(functional.silu(gate, inplace=True).mul_(value), *weights[4:]))
    return x
