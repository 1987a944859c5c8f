"""A plugin that registers torch-harmonics' SFNO, so that it trains in climop's loop."""

from torch import nn
from torch_harmonics.examples.models import SphericalFourierNeuralOperator

import climop


def build(
    inputs: int, outputs: int, rows: int, width: int, depth: int, scale: int = 1
) -> nn.Module:
    return SphericalFourierNeuralOperator(
        (rows, 2 * rows),
        grid="legendre-gauss",
        scale_factor=scale,
        in_chans=inputs,
        out_chans=outputs,
        embed_dim=width,
        num_layers=depth,
    )


climop.register_architecture("torch-harmonics", build)
