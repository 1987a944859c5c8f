"""Muon (Jordan et al. 2024) for matrices, and Adam for the rest.

Muon steps along the orthogonal part of the momentum, which evens out the very unequal scales of
a balanced flow's directions. PyTorch's own takes neither the filters' stacks of matrices nor
float32, which is the faster format on processors without bf16.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

# A longer stack of matrices costs more to orthogonalise than a training step.
_LARGEST_STACK = 64
_MOMENTUM = 0.9
# The noise's gains have further to go than a weight, in the few updates that CRPS gets.
_GAIN_PACE = 5


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring the singular values of (stack, rows, columns) near 1, by Newton-Schulz steps."""
    tall = matrices.shape[-2] > matrices.shape[-1]
    x = matrices.mT if tall else matrices
    x = x / x.norm(dim=(-2, -1), keepdim=True).clamp(min=1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x.mT if tall else x


def _is_matrix(weight: Tensor) -> bool:
    return (
        weight.ndim in (2, 4)
        and weight.shape[:-2].numel() <= _LARGEST_STACK
        and not weight.is_complex()
    )


class Optimiser:
    """One learning rate serves both rules, since their steps have the same RMS."""

    def __init__(self, weights: Mapping[str, nn.Parameter], weight_decay: float) -> None:
        self.weight_decay = weight_decay
        self.matrices = [weight for weight in weights.values() if _is_matrix(weight)]
        self.momenta = [torch.zeros_like(weight) for weight in self.matrices]
        self.alike: dict[torch.Size, list[int]] = {}
        for index, weight in enumerate(self.matrices):
            self.alike.setdefault(weight.shape, []).append(index)
        gains = [weight for name, weight in weights.items() if name.endswith("log_gain")]
        rest = [
            w for name, w in weights.items() if not (_is_matrix(w) or name.endswith("log_gain"))
        ]
        groups = [
            {"params": rest, "pace": 1, "weight_decay": weight_decay},
            {"params": gains, "pace": _GAIN_PACE, "weight_decay": 0},
        ]
        real = not any(weight.is_complex() for weight in rest)
        self.adam = torch.optim.AdamW(groups, betas=(0.9, 0.95), fused=real)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Apply and clear the gradients."""
        for group in self.adam.param_groups:
            group["lr"] = rate * group["pace"]
        self.adam.step()
        self.adam.zero_grad()
        for shape, indices in self.alike.items():
            slopes = {i: slope for i in indices if (slope := self.matrices[i].grad) is not None}
            if not slopes:
                continue
            for index, slope in slopes.items():
                slope.lerp_(self.momenta[index].lerp_(slope, 1 - _MOMENTUM), _MOMENTUM)
            ahead = torch.stack(list(slopes.values()))
            steps = orthogonalise(ahead.view(-1, *shape[-2:])).reshape(ahead.shape)
            for index, step in zip(slopes, steps, strict=True):
                weight = self.matrices[index].mul_(1 - rate * self.weight_decay)
                weight.sub_(step, alpha=0.2 * rate * max(shape[-2:]) ** 0.5).grad = None

    def state_dict(self) -> dict[str, Tensor]:
        """Return the state as flat tensors."""
        tensors = {f"muon.{index}": momentum for index, momentum in enumerate(self.momenta)}
        for index, state in self.adam.state_dict()["state"].items():
            tensors |= {f"adam.{index}.{name}": value for name, value in state.items()}
        return tensors

    def load_state_dict(self, tensors: dict[str, Tensor]) -> None:
        """Take up the state of `state_dict`."""
        adam: dict[int, dict[str, Tensor]] = {}
        for key, value in tensors.items():
            rule, index, *name = key.split(".")
            if rule == "muon":
                self.momenta[int(index)].copy_(value)
            else:
                adam.setdefault(int(index), {})[name[0]] = value
        self.adam.load_state_dict(self.adam.state_dict() | {"state": adam})
