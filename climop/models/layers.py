"""The layers that every architecture is made of.

Activations are (*space, batch, channel). Weights stay float32 while training, and are cast to
the activations' dtype where they are used.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_CPU = torch.cpu.get_capabilities()
# MKL leaves AVX-512 unused on AMD's processors. oneDNN, which convolutions go to, does not.
_BY_CONVOLUTION = bool(_CPU.get("avx512_f")) and "AMD" in _CPU["cpu_name"]


def affine(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return x Wᵀ + b in the dtype of `x`, by the processor's fastest route."""
    weight, bias = weight.to(x.dtype), bias if bias is None else bias.to(x.dtype)
    if not (_BY_CONVOLUTION and x.is_cpu and x.dtype == torch.float32):
        return functional.linear(x, weight, bias)
    image = x.reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
    # The dilation changes nothing, except that one thread then goes to oneDNN too.
    y = functional.conv2d(image, weight[..., None, None], bias, dilation=2)
    return y.permute(0, 2, 3, 1).contiguous().view(*x.shape[:-1], -1)


def transposed(x: Tensor, axes: int) -> Tensor:
    """Return a contiguous copy with the last `axes` axes first.

    PyTorch copies a transposed matrix in blocks, three times as fast as any other permutation.
    """
    x, shape = x.contiguous(), x.shape[-axes:] + x.shape[:-axes]
    return x.view(x.shape[:-axes].numel(), -1).T.contiguous().view(shape)


class Linear(nn.Linear):
    """A linear layer that computes in its input's dtype. `gain` scales its initial weights."""

    def __init__(self, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__(inputs, outputs)
        for weight in self.parameters():
            weight.data.mul_(gain)

    def forward(self, x: Tensor) -> Tensor:
        return affine(x, self.weight, self.bias)


def positions(x: Tensor, periodic: Sequence[bool]) -> list[Tensor]:
    """Return channels for (*space, batch, channel): a ramp on a bounded axis, else a circle."""
    channels = []
    for axis, wraps in enumerate(periodic):
        points = x.shape[axis]
        angle = torch.arange(points, device=x.device) * (2 * math.pi / points)
        ramp = torch.linspace(-1, 1, points, device=x.device)
        for values in (angle.cos(), angle.sin()) if wraps else (ramp,):
            shape = [points if index == axis else 1 for index in range(x.ndim)]
            channels.append(values.to(x.dtype).view(shape).expand(*x.shape[:-1], 1))
    return channels


def _paired(modal: Tensor) -> Tensor:
    """Put i z beside each z, as (mode, rows, 2 × channel)."""
    pairs = modal.new_empty(*modal.shape[:-1], 2, modal.shape[-1])
    pairs[..., 0, :] = modal
    pairs[:, :, 1, ..., 1, :] = modal[:, :, 0]
    pairs[:, :, 0, ..., 1, :].copy_(modal[:, :, 1]).neg_()
    return pairs.view(len(modal), -1, 2 * modal.shape[-1])


class _MixComplex(torch.autograd.Function):
    """z (A + i B) = [z, i z] [A; B], which is one real product. Only z is kept for the gradient."""

    @staticmethod
    def forward(ctx: Any, modal: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(modal, weight)
        return torch.bmm(_paired(modal), weight)

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor, Tensor | None]:
        (modal, weight), slope = ctx.saved_tensors, slope.contiguous()
        pairs = torch.bmm(slope, weight.mT).view(*modal.shape[:-1], 2, -1)
        plain, turned = pairs[..., 0, :].contiguous(), pairs[..., 1, :]
        plain[:, :, 0].add_(turned[:, :, 1])
        plain[:, :, 1].sub_(turned[:, :, 0])
        return plain, torch.bmm(_paired(modal).mT, slope) if ctx.needs_input_grad[1] else None


def mix_complex(modal: Tensor, weight: Tensor) -> Tensor:
    """Multiply by complex matrices, in real arithmetic.

    `modal` is (mode, row, 2, ..., channel) and `weight` (mode, 2, channel, channel); the axes
    of length 2 hold real and imaginary parts. All rows of a mode share its matrix.
    """
    return _MixComplex.apply(modal, weight.flatten(1, 2)).view(modal.shape)
