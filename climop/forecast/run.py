"""A run in progress: its state, its health and its output, all of which a restart holds."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from climop.data.store.chunks import replace_file
from climop.devices import fetch
from climop.emulator import Emulator, Forcing, State
from climop.forecast.health import Health
from climop.forecast.output import Output
from climop.forecast.stepping import advance
from climop.tensor_files import pack, unpack

RESTART_FILE = ".restart.safetensors"


class Run:
    """Advance members from a state, checking every step and keeping the chosen rows."""

    def __init__(
        self,
        model: Emulator,
        state: State,
        forcing: Forcing,
        keys: list[tuple[int, ...]] | None,
        output: Output,
    ) -> None:
        self.model, self.state, self.forcing, self.keys = model, state, forcing, keys
        self.output, self.health = output, Health(model, forcing.perpetual)
        self.rows = 0

    @property
    def steps(self) -> int:
        """How many steps have been taken."""
        return self.health.steps

    def steps_to(self, last: int) -> Iterator[np.ndarray | None]:
        """Take steps, and yield for each the row (member, field, ...) that it completes, if any."""
        valid = self.model.valid[self.output.channels]
        masks = not valid.all()
        left = last - self.steps
        for state, outputs in advance(
            self.model, self.state, self.forcing, self.keys, left, self.steps
        ):
            self.health.watch(outputs, state.time[0])
            self.state, row = state, self.output.add(self.steps, outputs)
            if row is None:
                yield None
            else:
                self.rows += 1
                yield fetch(torch.where(valid, row, torch.nan) if masks else row)

    def restart(self) -> bytes:
        """Return all that is needed to go on from here, as the content of a restart file."""
        tensors = {"fields": self.state.fields, "air_mass": self.state.air_mass}
        if self.output.total is not None:
            tensors["total"] = self.output.total
        notes = {"time": str(self.state.time[0]), "rows": self.rows, "alarms": self.health.alarms}
        return pack({"run": tensors, "health": self.health.state_dict()}, notes)

    def resume(self, store: Path) -> None:
        """Go on from a store's restart file. Without one, the run starts again."""
        if not (store / RESTART_FILE).is_file():
            return
        groups, notes = unpack(store / RESTART_FILE, self.model.device)
        time = np.full_like(self.state.time, notes["time"])
        self.state = State(groups["run"]["fields"], time, groups["run"]["air_mass"])
        self.rows, self.output.total = notes["rows"], groups["run"].get("total")
        self.health.alarms = notes["alarms"]
        self.health.load_state_dict(groups["health"])


def save_restart(store: Path, content: bytes) -> None:
    """Replace a store's restart file in one move."""
    replace_file(store / RESTART_FILE, content)
