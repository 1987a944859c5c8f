"""The adaptive Fourier neural operator of FourCastNet (Guibas et al. 2022, Pathak et al. 2022)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from climop.errors import ClimopError
from climop.models.block import Block
from climop.models.config import ModelConfig
from climop.models.layers import Linear, mix_complex, positions

_GROUPS, _SHRINKAGE = 8, 0.01


class AdaptiveFilter(nn.Module):
    """One block-diagonal complex MLP that every wave shares, and a shrinkage of the weak ones."""

    def __init__(self, width: int) -> None:
        super().__init__()
        groups = math.gcd(width, _GROUPS)
        size = width // groups
        self.first, self.second = (
            nn.Parameter(torch.randn(groups, 2, size, size) * 0.5 / size**0.5) for _ in range(2)
        )
        self.bias = nn.Parameter(torch.zeros(2, groups, 1, 2, 1, size))

    def forward(self, x: Tensor) -> Tensor:
        waves = torch.fft.rfft2(
            functional.layer_norm(x, x.shape[-1:]).float(), None, (0, 1), "ortho"
        )
        groups, *_, size = self.first.shape
        h = torch.view_as_real(waves).reshape(-1, groups, size, 2).permute(1, 3, 0, 2)[:, None]
        h = functional.relu(mix_complex(h, self.first.float()) + self.bias[0])
        h = functional.softshrink(mix_complex(h, self.second.float()) + self.bias[1], _SHRINKAGE)
        waves = torch.view_as_complex(h[:, 0].permute(2, 0, 3, 1).contiguous()).view(waves.shape)
        # A real field's first and Nyquist waves are real. cuFFT does not make them so by itself.
        rows, column = (
            torch.fft.ifft(waves, dim=0, norm="ortho"),
            torch.arange(waves.shape[1], device=x.device),
        )
        free = (2 * column % x.shape[1] != 0)[:, None, None]
        rows = torch.complex(rows.real, rows.imag * free)
        return torch.fft.irfft(rows, x.shape[1], 1, "ortho").to(x.dtype).contiguous()


class AFNO(nn.Module):
    """Turn patches into tokens, apply blocks that mix them in Fourier space, and turn them back."""

    def __init__(
        self, config: ModelConfig, inputs: int, outputs: int, periodic: Sequence[bool]
    ) -> None:
        super().__init__()
        if len(periodic) != 2:
            raise ClimopError("The AFNO takes two axes of space. Use --arch fno.")
        self.patch, self.periodic = config.patch, tuple(periodic) if config.position else ()
        extra = len(self.periodic) + sum(self.periodic)
        self.encoder = Linear(inputs * self.patch**2 + extra, config.width)
        self.blocks = nn.ModuleList(
            Block(AdaptiveFilter(config.width), config) for _ in range(config.depth)
        )
        self.decoder = Linear(config.width, outputs * self.patch**2, gain=0.1)
        self.skip = Linear(inputs, outputs, gain=0)

    def forward(self, x: Tensor) -> Tensor:
        """Map (batch, channel, row, column) to the same layout."""
        rows, columns = x.shape[2:]
        padded = functional.pad(x, (0, -columns % self.patch, 0, -rows % self.patch), "replicate")
        h = functional.pixel_unshuffle(padded, self.patch).permute(2, 3, 0, 1)
        h = self.encoder(torch.cat([h, *positions(h, self.periodic)], dim=-1))
        for block in self.blocks:
            h = block(h)
        y = functional.pixel_shuffle(self.decoder(h).permute(2, 3, 0, 1), self.patch)
        return y[..., :rows, :columns] + self.skip(x.movedim(1, -1)).movedim(-1, 1)
