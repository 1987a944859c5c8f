"""The emulator: one step of a learned atmosphere, and the folder that it is saved in."""

from climop.emulator.forcing import Forcing
from climop.emulator.initial import initial_state
from climop.emulator.saving import describe_model, load_model, save_model
from climop.emulator.spec import Spec
from climop.emulator.state import Conditions, State
from climop.emulator.step import Emulator

__all__ = [
    "Conditions",
    "Emulator",
    "Forcing",
    "Spec",
    "State",
    "describe_model",
    "initial_state",
    "load_model",
    "save_model",
]
