"""Networks from tensors to tensors. They know nothing of names, units or files.

Each maps (batch, channel, *space) to the same layout, and computes in its input's dtype.
No weight depends on the resolution, so one set of weights serves any grid.
"""

from climop.models.config import ModelConfig
from climop.models.fno import FNO
from climop.models.precision import Precision, choose_device, choose_dtype, freeze
from climop.models.sfno import SFNO

__all__ = ["FNO", "SFNO", "ModelConfig", "Precision", "choose_device", "choose_dtype", "freeze"]
