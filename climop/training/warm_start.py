"""Start a model from another's weights, on another grid or with other fields."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from climop.emulator import Emulator
from climop.emulator.step import input_names
from climop.errors import ClimopError
from climop.models.fno import PlanarFilter
from climop.models.sfno import SphericalFilter


def _copy(target: Tensor, source: Tensor, *axes: tuple[Sequence[Any], Sequence[Any]]) -> None:
    """Copy the entries whose names both tensors have; `axes` pairs target and source names."""
    shared = [[name for name in ours if name in theirs] for ours, theirs in axes]
    into, out_of = (
        torch.meshgrid(
            *(
                torch.tensor([pair[side].index(n) for n in names]).long()
                for pair, names in zip(axes, shared, strict=True)
            ),
            indexing="ij",
        )
        for side in (0, 1)
    )
    target[into] = source[out_of]


def _features(model: Emulator) -> list[tuple[str, int]]:
    """Name the encoder's columns: the inputs, then their derivatives or the FNO's positions."""
    names, columns = input_names(model.spec), model.get_parameter("network.encoder.weight").shape[1]
    if model.spec.model.arch == "fno":
        return [(name, 0) for name in names] + [
            ("position", i) for i in range(columns - len(names))
        ]
    return [(name, group) for group in range(columns // len(names)) for name in names]


def _copy_filter(target: Any, source: Any) -> None:
    if isinstance(target, SphericalFilter):
        ours, theirs = target.matrices().clone(), source.matrices()
        ours[: len(theirs)] = theirs[: len(ours)]
        fitted = ours if target.hats is None else torch.tensordot(target.hats.pinverse(), ours, 1)
        target.weight.copy_(fitted)
    elif isinstance(target, PlanarFilter):
        sides = target.modes, source.modes
        both_signs, positive = (tuple(range((1 - n) * sign, n) for n in sides) for sign in (1, 0))
        _copy(target.weight, source.weight, *[both_signs] * (target.weight.ndim - 4), positive)  # type: ignore[arg-type]


def _copy_whole(model: Emulator, source: Emulator) -> None:
    ours, theirs = ((input_names(m.spec), m.spec.outputs, m.spec.model) for m in (model, source))
    if ours != theirs:
        raise ClimopError("For this architecture, --from needs the same fields and model settings.")
    model.network.load_state_dict(source.network.state_dict())


@torch.no_grad()
def warm_start(model: Emulator, source: Emulator) -> None:
    """Copy every weight that still applies. New inputs start with no effect."""
    for key in ("arch", "width", "mlp_ratio"):
        ours, theirs = getattr(model.spec.model, key), getattr(source.spec.model, key)
        if ours != theirs:
            raise ClimopError(f"--from keeps model.{key}, which is {theirs} there, not {ours}.")
    if model.spec.model.arch not in ("sfno", "fno") or model.spec.unfolded:
        _copy_whole(model, source)
        return
    new: Any = model.network
    old: Any = source.network
    outputs, hidden = (
        (model.spec.outputs, source.spec.outputs),
        (range(model.spec.model.width),) * 2,
    )
    new.encoder.weight.zero_()
    _copy(new.encoder.weight, old.encoder.weight, hidden, (_features(model), _features(source)))  # type: ignore[arg-type]
    new.encoder.bias.copy_(old.encoder.bias)
    _copy(
        new.skip.weight,
        old.skip.weight,
        outputs,
        (input_names(model.spec), input_names(source.spec)),
    )
    _copy(new.decoder.weight, old.decoder.weight, outputs, hidden)  # type: ignore[arg-type]
    for layer in ("skip", "decoder"):
        _copy(getattr(new, layer).bias, getattr(old, layer).bias, outputs)
    for block, earlier in zip(new.blocks, old.blocks, strict=False):
        _copy_filter(block.filter, earlier.filter)
        rest = {name: value for name, value in earlier.state_dict().items() if "filter" not in name}
        block.load_state_dict(rest, strict=False)
