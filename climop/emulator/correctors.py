"""Physics that the step enforces after the network, where the variables allow."""

import torch
from torch import Tensor, nn

from climop.data import split_field, variables
from climop.emulator.spec import Spec


class Correctors(nn.Module):
    """Clamp fields that cannot be negative, then pin the global mass of dry air.

    The mass is that of the surface pressure, less the column's water vapour if the model has it.
    """

    floor: Tensor
    area: Tensor

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        # A field that bears such a name and was clearly negative in training is something else.
        floor = [
            0
            if variables.describe(split_field(field.name)[0]).non_negative
            and not spec.plane
            and field.extremes[0] > -field.deviation / 2
            else -torch.inf
            for field in spec.select("prognostic", "diagnostic")
        ]
        channels = {name: index for index, name in enumerate(spec.names("prognostic"))}
        self.pressure = channels.get("sp") if spec.domain.grid else None
        self.vapour = channels.get("tcwv")
        area = torch.tensor(spec.domain.grid.area if spec.domain.grid else [], dtype=torch.float64)
        self.register_buffer("floor", torch.tensor(floor)[:, None, None].float(), persistent=False)
        self.register_buffer("area", area, persistent=False)

    def air_mass(self, fields: Tensor) -> Tensor:
        """Return the mean pressure of dry air (batch,) in Pa and float64; 0 if it is unknown."""
        if self.pressure is None:
            return fields.new_zeros(len(fields), dtype=torch.float64)
        dry = fields[:, self.pressure].double()
        if self.vapour is not None:
            dry = dry - variables.GRAVITY * fields[:, self.vapour]
        return (dry.mean(-1) * self.area).sum(-1)

    def forward(self, outputs: Tensor, air_mass: Tensor) -> Tensor:
        outputs = outputs.clamp(min=self.floor)
        if self.pressure is None:
            return outputs
        shift = outputs.new_zeros(outputs.shape[:2])
        shift[:, self.pressure] = air_mass - self.air_mass(outputs)
        return outputs + shift[..., None, None]
