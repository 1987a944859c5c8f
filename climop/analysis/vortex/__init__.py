"""The stratospheric polar vortices: their strength, shape and sudden warmings."""

from climop.analysis.vortex.diagnosis import polar_vortex
from climop.analysis.vortex.summary import event_table, summarise_vortex

__all__ = ["event_table", "polar_vortex", "summarise_vortex"]
