"""Networks from tensors to tensors. They know nothing of names, units or files.

Each maps (batch, channel, *space) to the same layout, and computes in its input's dtype.
No weight of the SFNO or the FNO depends on the resolution, so one set serves any grid.
"""

from climop.models.afno import AFNO
from climop.models.building import build_network, freeze
from climop.models.config import ModelConfig
from climop.models.deeponet import DeepONet
from climop.models.fno import FNO
from climop.models.graph import GraphNetwork
from climop.models.plugins import register_architecture
from climop.models.sfno import SFNO

__all__ = [
    "AFNO",
    "FNO",
    "SFNO",
    "DeepONet",
    "GraphNetwork",
    "ModelConfig",
    "build_network",
    "freeze",
    "register_architecture",
]
