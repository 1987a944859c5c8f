"""Running a model on another global grid than the one it trained on."""

import torch
from torch import Tensor

from climop.emulator.domain import Domain
from climop.emulator.step import Emulator
from climop.errors import ClimopError
from climop.sphere import Grid


def on_grid(model: Emulator, grid: str | Grid) -> Emulator:
    """Return the model on another grid, with the same weights and its maps regridded."""
    source = model.spec.domain
    target = Domain.of(Grid.parse(grid) if isinstance(grid, str) else grid)
    if not source.grid:
        raise ClimopError("A regional model runs on its own grid only.")
    if target.matches(source):
        return model

    def move(name: str, tensor: Tensor) -> Tensor:
        if name == "weather":
            # The statistics of weather depend on the resolution, so they no longer apply.
            return torch.full_like(tensor, torch.nan)
        if name == "noise.cycle":
            return move("", tensor.expand(*tensor.shape[:-1], source.shape[1]))[..., :1]
        if name.startswith("network.") or tensor.shape[-2:] != source.shape:
            return tensor
        if not tensor.numel():
            return tensor.reshape(*tensor.shape[:-2], *target.shape)
        moved = torch.from_numpy(target.take(tensor.float().cpu().numpy(), source))
        return moved > 0.5 if tensor.dtype == torch.bool else moved

    spec = model.spec.replace(latitude=target.latitude, longitude=target.longitude)
    moved = Emulator(spec, degrees=model.power.shape[1])
    moved.load_state_dict({name: move(name, value) for name, value in model.state_dict().items()})
    return moved.requires_grad_(False)
