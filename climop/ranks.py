"""The processes that ``torchrun`` starts. Nothing else touches `torch.distributed`.

Every rank runs the same program on the same arguments, and computes its share of each batch.
Only the leader writes and logs. Without ``torchrun`` there is one rank, which leads.
"""

import atexit
import os
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from climop.errors import ClimopError

if TYPE_CHECKING:
    from torch import Tensor, nn


def count() -> int:
    """Return the number of ranks."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "TORCHELASTIC_RUN_ID" in os.environ else 1


def number() -> int:
    """Return this rank's number, from 0."""
    return int(os.environ["RANK"]) if count() > 1 else 0


def leading() -> bool:
    """Tell whether this is the rank that writes and logs."""
    return number() == 0


def local_number() -> int:
    """Return this rank's number on its own machine, which is that of its GPU."""
    return int(os.environ["LOCAL_RANK"]) if count() > 1 else 0


@cache
def _group() -> Any:
    import torch
    from torch import distributed

    if not distributed.is_initialized():
        distributed.init_process_group(
            "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
        )
        atexit.register(distributed.destroy_process_group)
    return distributed


def highest(*values: float) -> list[float]:
    """Return each value's maximum over the ranks, so that all decide alike. This waits for all."""
    if count() == 1:
        return list(values)
    import torch

    numbers = torch.tensor(values, dtype=torch.float64)
    _group().all_reduce(numbers, _group().ReduceOp.MAX)
    return numbers.tolist()


def wait() -> None:
    """Return once every rank has come this far."""
    highest(0)


def agree_on(step: int, folder: object) -> None:
    """Refuse to go on if the ranks have resumed from different steps."""
    if sum(highest(step, -step)):
        raise ClimopError(f"The ranks see different files at {folder}. Put it on a shared disk.")


def require_one(work: str) -> None:
    """Refuse work that ranks cannot share."""
    if count() > 1:
        raise ClimopError(f"{work} runs in one process. Start it without torchrun.")


def total(value: "Tensor") -> "Tensor":
    """Add a tensor up over the ranks, in place."""
    if count() > 1:
        _group().all_reduce(value)
    return value


def share(size: int) -> slice:
    """Return this rank's part of a batch. All are of one size, so the last ones may overlap."""
    each = -(-size // count())
    first = min(number() * each, size - each)
    return slice(first, first + each)


def gather(part: "Tensor", size: int) -> "Tensor":
    """Join the ranks' `share` of a batch of this size."""
    if count() == 1:
        return part
    import torch

    parts: Sequence[Tensor] = [torch.empty_like(part) for _ in range(count())]
    _group().all_gather(parts, part.contiguous())
    each = len(part)
    return torch.cat([p[max((i + 1) * each - size, 0) :] for i, p in enumerate(parts)])


def synchronised(module: "nn.Module") -> "nn.Module":
    """Return a module whose gradients are averaged over the ranks."""
    if count() == 1:
        return module
    from torch.nn.parallel import DistributedDataParallel

    _group()
    # Stages use different weights: the noise's gains serve CRPS alone.
    return DistributedDataParallel(module, broadcast_buffers=False, find_unused_parameters=True)
