"""A loss for how far a step is from solving its equation. It needs no target.

The step's two ends are joined by the cubic that has their tendencies, and Simpson's rule then
integrates the tendency along it. For a true step the residual is of fifth order in its length.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from climop.emulator import Emulator
from climop.errors import ClimopError
from climop.simulate.planar.navier_stokes import NavierStokes
from climop.simulate.shallow_water_solver import ShallowWater
from climop.training.config import Physics

Residual = Callable[[Tensor, Tensor], Tensor]
"""From the prognostic fields (batch, field, row, column) before and after, to their units."""


def step_residual(
    tendency: Callable[[Tensor], Tensor], before: Tensor, after: Tensor, span: float
) -> Tensor:
    """Return the change over a step, less the integral of the tendency."""
    first, last = tendency(before), tendency(after)
    middle = tendency((before + after) / 2 + span / 8 * (first - last))
    return after - before - span / 6 * (first + 4 * middle + last)


def _navier_stokes(model: Emulator, physics: Physics) -> Residual:
    spec, plane = model.spec, model.spec.plane
    torus = plane and plane.periodic == (True, True) and abs(plane.extent[:, 1] - 1).max() < 1e-3
    if (
        not torus
        or len({*spec.domain.shape}) > 1
        or len(spec.outputs) != 1
        or len(model.static) > 1
    ):
        raise ClimopError(
            "The Navier-Stokes residual needs the vorticity alone, on a square grid of the unit "
            "torus, with its forcing as the only static field."
        )
    solver, span = (
        NavierStokes(model.static.sum(0).cpu(), physics.viscosity),
        spec.step_seconds / 86400,
    )
    # This is how much the residual magnifies an error in a wave that viscosity damps.
    stiffness = 1 + span * solver.decay / 2 + (span * solver.decay) ** 2 / 12

    def residual(before: Tensor, after: Tensor) -> Tensor:
        waves = torch.fft.rfft2(step_residual(solver.tendency, before, after, span))
        return torch.fft.irfft2(waves / stiffness, solver.shape)

    return residual


def _shallow_water(model: Emulator, _: Physics) -> Residual:
    names, grid = model.spec.names("prognostic"), model.spec.domain.grid
    if grid is None or sorted(model.spec.outputs) != ["u", "v", "z"]:
        raise ClimopError("The shallow-water residual needs z, u and v alone, on a global grid.")
    solver = ShallowWater(grid)

    def modal(fields: Tensor) -> Tensor:
        z, u, v = (fields[:, names.index(name)].double() for name in "zuv")
        return torch.stack([*solver.sht.vorticity_divergence(u, v), solver.sht.to_modal(z)])

    def residual(before: Tensor, after: Tensor) -> Tensor:
        left = step_residual(solver.tendency, modal(before), modal(after), model.spec.step_seconds)
        fields = dict(
            zip("uvz", (*solver.sht.wind(*left[:2]), solver.sht.to_nodal(left[2])), strict=True)
        )
        return torch.stack([fields[name] for name in names], dim=1).float()

    return residual


def equation_residual(model: Emulator, physics: Physics) -> Residual:
    """Return the residual of the recipe's equation. The solvers work on the CPU."""
    make = _navier_stokes if physics.equation == "navier-stokes" else _shallow_water
    residual = make(model, physics)
    return lambda before, after: residual(before.cpu(), after.cpu()).to(before.device)
