"""Time steps for Fourier coefficients whose linear part is a decay."""

import math
from collections.abc import Callable

from torch import Tensor


def integrate(
    state: Tensor, decay: Tensor, tendency: Callable[[Tensor], Tensor], span: float, longest: float
) -> Tensor:
    """Advance ds/dt = -decay s + tendency(s) by `span`, in equal steps of at most `longest`.

    The scheme is Runge-Kutta's of fourth order, and an integrating factor makes the decay exact.
    """
    steps = math.ceil(span / longest)
    dt = span / steps
    half = (-decay * dt / 2).exp().to(state.dtype)
    for _ in range(steps):
        midway, first = half * state, half * tendency(state)
        second = tendency(midway.add(first, alpha=dt / 2))
        third = tendency(midway.add(second, alpha=dt / 2))
        fourth = tendency(half * midway.add(third, alpha=dt))
        state = half * midway.add(first.add(second + third, alpha=2), alpha=dt / 6)
        state = state.add(fourth, alpha=dt / 6)
    return state
