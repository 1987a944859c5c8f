"""Running a model on another grid than the one it trained on."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from climop.emulator.domain import Domain
from climop.emulator.memory import check_memory
from climop.emulator.plane import Plane
from climop.emulator.step import Emulator, input_names
from climop.errors import ClimopError
from climop.sphere import Grid


def _check_network(model: Emulator) -> None:
    if not model.spec.model.any_grid:
        raise ClimopError(f"A model of --arch {model.spec.model.arch} runs on its own grid only.")


def on_plane(model: Emulator, plane: Plane) -> Emulator:
    """Return a planar model on another grid of its plane. Its static fields are left NaN."""
    own = model.spec.plane
    if not own or own.periodic != plane.periodic or not np.allclose(own.extent, plane.extent, 1e-3):
        raise ClimopError(
            f"The data ({plane}) and the model ({model.spec.domain}) must cover the same space, "
            "with the same periodic axes."
        )
    if own.space == plane.space:
        return model
    _check_network(model)
    if model.noise or not (model.valid.all() and model.forcing_valid.all()):
        raise ClimopError("A planar model with noise or masks runs on its own grid only.")

    def move(name: str, tensor: Tensor) -> Tensor:
        if name.startswith("network.") or name in ("power", "weather"):
            return tensor
        corner = tensor[..., :1, :1] * torch.nan if name == "static" else tensor[..., :1, :1]
        return corner.expand(*tensor.shape[:-2], *plane.shape)

    return _moved(model, move, plane=plane)


def _moved(model: Emulator, move: Callable[[str, Tensor], Tensor], **changes: Any) -> Emulator:
    spec = model.spec.replace(**changes)
    check_memory(spec, len(input_names(spec)), model.device)
    moved = Emulator(spec, degrees=model.power.shape[1])
    moved.load_state_dict({name: move(name, value) for name, value in model.state_dict().items()})
    return moved.requires_grad_(False)


def on_grid(model: Emulator, grid: str | Grid) -> Emulator:
    """Return the model on another grid, with the same weights and its maps regridded."""
    source = model.spec.earth
    target = Domain.of(Grid.parse(grid) if isinstance(grid, str) else grid)
    if not source.grid:
        raise ClimopError("A regional model runs on its own grid only.")
    if target.matches(source):
        return model
    _check_network(model)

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

    return _moved(model, move, latitude=target.latitude, longitude=target.longitude)
