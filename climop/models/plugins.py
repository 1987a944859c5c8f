"""Networks of the user's own.

A model's file holds only the name that its network was registered under, so loading a model runs
no code but what the user has registered.
"""

import os
import runpy
from collections.abc import Callable
from functools import cache
from pathlib import Path

from torch import Tensor, nn

from climop.errors import ClimopError
from climop.models.config import ARCHITECTURES

VARIABLE = "CLIMOP_PLUGINS"

Builder = Callable[..., nn.Module]
_registered: dict[str, Builder] = {}


def register_architecture(name: str, builder: Builder) -> None:
    """Make a network available as ``--arch NAME``.

    Parameters
    ----------
    builder
        A class or a function, called with the numbers of input and of output channels, and
        ``model.options`` as keywords. Its module maps (batch, channel, *space) to the same layout.
    """
    if name.lower() in ARCHITECTURES:
        raise ClimopError(f"'{name}' is one of climop's own architectures. Choose another name.")
    _registered[name.lower()] = builder


@cache
def _run(file: str) -> None:
    if not Path(file).is_file():
        raise ClimopError(f"{VARIABLE} names {file}, which is no file.")
    runpy.run_path(file)


def registered() -> dict[str, Builder]:
    """Return the user's architectures, with those that the files in the environment register."""
    for file in filter(None, os.environ.get(VARIABLE, "").split(os.pathsep)):
        _run(file)
    return _registered


class Plugin(nn.Module):
    """A network of the user's. It runs in float32, and its output's shape is checked."""

    def __init__(self, network: nn.Module, outputs: int) -> None:
        super().__init__()
        self.network, self.outputs = network, outputs

    def forward(self, x: Tensor) -> Tensor:
        y, wanted = self.network(x.float()), (len(x), self.outputs, *x.shape[2:])
        if y.shape != wanted:
            raise ClimopError(f"The network returned the shape {tuple(y.shape)}, not {wanted}.")
        return y
