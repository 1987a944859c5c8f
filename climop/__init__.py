"""Spherical neural operators for weather and climate.

Each public name loads its libraries on first use, so importing climop is quick.
"""

from importlib import import_module
from typing import Any

from wrapt import register_post_import_hook

_MODULES = {
    "climate": "climop.analysis.climate",
    "evaluate": "climop.forecast.evaluate",
    "linearise": "climop.forecast.linear",
    "modes": "climop.analysis.modes",
    "score": "climop.analysis.scores",
    "spectrum": "climop.analysis.spectra",
    "write_report": "climop.report.page",
    "export": "climop.forecast.export",
    "run_pipeline": "climop.cycle",
    "climate_network": "climop.analysis.networks",
    "find_eddies": "climop.analysis.eddies",
    "lagrangian_network": "climop.analysis.networks",
    "polar_vortex": "climop.analysis.vortex",
    "simulate_shallow_water": "climop.simulate.shallow_water",
    "vortical_network": "climop.analysis.networks",
    "latent_network": "climop.analysis.networks",
    "as_function": "climop.inverse",
    "assimilate": "climop.inverse",
    "fit_diffusivity": "climop.inverse",
    "read_observations": "climop.inverse",
    "sample_posterior": "climop.inverse",
    "sensitivity": "climop.inverse",
    "solve_heat": "climop.inverse",
    "ingest": "climop.data",
    "load_model": "climop.emulator",
    "open_dataset": "climop.data",
    "predict": "climop.forecast.cases",
    "register_architecture": "climop.models",
    "rollout": "climop.forecast.rollouts",
    "simulate_gcm": "climop.simulate.gcm",
    "simulate_burgers": "climop.simulate.planar.burgers",
    "simulate_darcy": "climop.simulate.planar.darcy",
    "simulate_navier_stokes": "climop.simulate.planar.navier_stokes",
    "train": "climop.training",
    "ClimopError": "climop.errors",
    "HealthError": "climop.errors",
}
__all__ = sorted(_MODULES)

# The accessor needs xarray, which takes longer to import than `climop --help` may.
register_post_import_hook(lambda _: import_module("climop.plot.accessor"), "xarray")


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'climop' has no attribute '{name}'")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
