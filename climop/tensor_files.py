"""Checkpoints and restarts: named groups of tensors, with JSON notes, in one safetensors file."""

import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from climop.errors import ClimopError

Groups = Mapping[str, dict[str, torch.Tensor]]


def pack(groups: Groups, notes: Mapping[str, Any]) -> bytes:
    """Return the content of a file."""
    tensors = {
        f"{group}.{name}": tensor.detach().cpu().contiguous()
        for group, members in groups.items()
        for name, tensor in members.items()
    }
    return save(tensors, {"notes": json.dumps(notes)})


def unpack(path: Path, device: torch.device) -> tuple[Groups, dict[str, Any]]:
    """Read a file that `pack` made. A group that it lacks is empty."""
    groups: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
    try:
        with safe_open(path, "pt") as file:
            for key in file.keys():  # noqa: SIM118
                group, _, name = key.partition(".")
                groups[group][name] = file.get_tensor(key).to(device, copy=True)
            return groups, json.loads(file.metadata()["notes"])
    except SafetensorError as error:
        raise ClimopError(f"{path} is damaged ({error}). Delete it to start again.") from None
