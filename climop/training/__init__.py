"""Training an emulator: its data, losses, loop, tuning and tracking."""

from climop.training.config import Recipe
from climop.training.session import train

__all__ = ["Recipe", "train"]
