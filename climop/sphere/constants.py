"""Constant tensors that are made once, in a cache that a compiled step can look into."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import torch

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_KEPT = 64


def constant(make: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Cache a function of plain values. The compiler would trace through `functools.lru_cache`."""
    made: dict[tuple[Any, ...], Result] = {}

    @wraps(make)
    def cached(*key: Any) -> Result:
        if key not in made:
            if len(made) >= _KEPT:
                del made[next(iter(made))]
            # A tensor made in inference mode could never be used with gradients.
            with torch.inference_mode(False):
                made[key] = make(*key)  # type: ignore[call-arg]
        return made[key]

    return cached  # type: ignore[return-value]
