"""Preconditioned Crank-Nicolson MCMC (Cotter et al. 2013), with all chains in one batch.

The proposal √(1 - β²) ξ + β η keeps a white Gaussian prior, so its acceptance depends on the
likelihood alone, and does not fall as the grid is refined.
"""

import logging
from collections.abc import Callable, Sequence

import numpy as np
import torch
import xarray as xr
from numpy.typing import ArrayLike
from torch import Tensor

from climop.errors import ClimopError
from climop.progress import progress_bar

log = logging.getLogger(__name__)

_ACCEPTANCE, _KEPT_DRAWS, _KEPT_BYTES, _CONVERGED = 0.25, 500, 2**29, 1.1


def diagnostics(draws: Tensor) -> tuple[Tensor, Tensor]:
    """Return split R-hat and the effective sample size of (draw, chain, ...), as in Stan."""
    half = len(draws) // 2
    split = torch.cat([draws[:half], draws[-half:]], dim=1).double()
    within = split.var(0).mean(0)
    pooled = within * (half - 1) / half + split.mean(0).var(0)
    spectrum = sum(
        torch.fft.rfft(chain - chain.mean(0), 2 * half, 0).abs() ** 2 for chain in split.unbind(1)
    )
    covariance = torch.fft.irfft(spectrum, dim=0)[: half // 2 * 2] / (half * split.shape[1])
    pairs = (1 - (within - covariance) / pooled).unflatten(0, (-1, 2)).sum(1)
    # Geyer's rule: the sums of neighbouring correlations are positive and fall.
    time = 2 * pairs.clamp(min=0).cummin(0).values.sum(0) - 1
    return (pooled / within).sqrt(), half * split.shape[1] / time.clamp(min=1)


@torch.no_grad()
def sample_posterior(
    forward: Callable[[Tensor], Tensor],
    observed: ArrayLike,
    error: ArrayLike,
    shape: Sequence[int],
    prior: Callable[[Tensor], Tensor] = lambda white: white,
    *,
    chains: int = 8,
    steps: int = 2000,
    warm_up: int | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """Sample an unknown, given observations of it with independent Gaussian errors.

    Parameters
    ----------
    forward
        From a batch of unknowns to what would be observed of each: a solver, or a trained model
        through `as_function`.
    observed, error
        The observations, and their standard deviation.
    shape, prior
        `prior` turns a batch of white noise of this shape into draws of the unknown.
    steps, warm_up
        The steps of each chain, and those taken first to tune β: by default half as many.

    Returns
    -------
    xarray.Dataset
        ``mean`` and ``deviation``, the thinned ``draws``, and for each element ``r_hat``,
        ``effective_size`` and the mean's ``standard_error``. ``converged`` is an attribute.
    """
    warm_up = steps // 2 if warm_up is None else warm_up
    values, errors = (torch.as_tensor(np.array(part, float)) for part in (observed, error))
    if chains < 2 or steps < 8 or warm_up < 0:
        raise ClimopError("The diagnostics need 2 chains or more, of 8 steps or more.")
    if not (values.isfinite().all() and (errors > 0).all()):
        raise ClimopError("The observations must be finite, and their errors positive.")
    rng = torch.Generator().manual_seed(seed)

    def assess(white: Tensor) -> tuple[Tensor, Tensor]:
        found = forward(unknown := prior(white)).cpu()
        if found.shape != (chains, *values.shape):
            raise ClimopError(
                f"forward returned {tuple(found.shape)}, not {(chains, *values.shape)}."
            )
        misfit = ((found - values) / errors).square().reshape(chains, -1).sum(1) / 2
        return unknown.cpu().clone(), misfit.nan_to_num(torch.inf, torch.inf)

    white = torch.randn(chains, *shape, generator=rng)
    (unknown, misfit), beta, accepted, kept = assess(white), 0.3, 0.0, []
    every = -(-steps // int(np.clip(_KEPT_BYTES // unknown.nbytes, 8, _KEPT_DRAWS)))
    with progress_bar("Sampling", warm_up + steps) as tick:
        for step in range(-warm_up, steps):
            proposal = (1 - beta**2) ** 0.5 * white + beta * torch.randn(white.shape, generator=rng)
            candidate, its_misfit = assess(proposal)
            take = torch.rand(chains, generator=rng).log() < misfit - its_misfit
            white[take], unknown[take], misfit[take] = (
                proposal[take],
                candidate[take],
                its_misfit[take],
            )
            rate = take.float().mean().item()
            if step < 0:
                beta = min(
                    beta * np.exp((rate - _ACCEPTANCE) / (1 + (step + warm_up) / 10) ** 0.6), 1
                )
            else:
                accepted += rate / steps
                kept += [unknown.clone()] * (step % every == 0)
            tick()
    draws = torch.stack(kept)
    r_hat, size = diagnostics(draws)
    deviation, dims = draws.std((0, 1)), [f"axis_{axis}" for axis in range(draws.ndim - 2)]
    worst = r_hat.nan_to_num(1, torch.inf).max().item()
    if worst > _CONVERGED:
        log.warning("The chains have not converged: R-hat reaches %.2f. Take more steps.", worst)
    found = {"mean": draws.mean((0, 1)), "deviation": deviation, "r_hat": r_hat}
    found |= {"effective_size": size, "standard_error": deviation / size.sqrt()}
    result = xr.Dataset({name: (dims, tensor.numpy()) for name, tensor in found.items()})
    result["draws"] = ["draw", "chain", *dims], draws.numpy()
    return result.assign_attrs(
        acceptance=accepted, beta=float(beta), converged=int(worst <= _CONVERGED)
    )
