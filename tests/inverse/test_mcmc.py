import numpy as np
import pytest
import torch
from scipy.signal import lfilter

import climop
from climop.inverse.mcmc import diagnostics


def test_a_linear_gaussian_posterior_is_recovered():
    rng = np.random.default_rng(0)
    operator, root, observed, error = (
        rng.normal(size=(3, 6)),
        np.tril(rng.normal(size=(6, 6))) / 2,
        rng.normal(size=3),
        0.7,
    )
    covariance = np.linalg.inv(np.linalg.inv(root @ root.T) + operator.T @ operator / error**2)
    mean = covariance @ operator.T @ observed / error**2
    forward, prior = (lambda x, m=m: x @ torch.tensor(m.T).float() for m in (operator, root))
    found = climop.sample_posterior(forward, observed, error, [6], prior, chains=64, steps=3000)
    assert found.converged and 0.2 < found.acceptance < 0.35
    assert (np.abs(found["mean"] - mean) < 4 * found.standard_error).all()
    assert (found.standard_error < 0.03 * found.deviation).all()
    sampled = np.cov(found.draws.values.reshape(-1, 6).T)
    assert np.linalg.norm(sampled - covariance) < 0.05 * np.linalg.norm(covariance)


def test_the_diagnostics_of_red_noise_and_of_chains_that_disagree():
    red = torch.tensor(
        lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=(4000, 8)), axis=0)
    )
    r_hat, size = diagnostics(red)
    assert r_hat < 1.01 and size == pytest.approx(32000 * 0.2 / 1.8, rel=0.15)
    assert diagnostics(red + torch.arange(8))[0] > 1.5


def test_chains_that_cannot_meet_say_so(caplog):
    found = climop.sample_posterior(torch.square, [1.0], 0.01, [1], steps=200)
    assert not found.converged and "not converged" in caplog.text
    with pytest.raises(climop.ClimopError, match="forward returned"):
        climop.sample_posterior(torch.square, [1.0, 2], 0.01, [1])
