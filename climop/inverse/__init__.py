"""From scattered observations back to states and parameters."""

from climop.inverse.adjoint import sensitivity
from climop.inverse.heat import fit_diffusivity, solve_heat
from climop.inverse.mcmc import sample_posterior
from climop.inverse.observations import read_observations
from climop.inverse.operator import as_function
from climop.inverse.variational import assimilate

__all__ = [
    "as_function",
    "assimilate",
    "fit_diffusivity",
    "read_observations",
    "sample_posterior",
    "sensitivity",
    "solve_heat",
]
