import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.sparse.linalg import spsolve

import climop
from climop.data import StoreWriter
from climop.simulate.planar import samples
from climop.simulate.planar.burgers import random_velocity, solve_burgers
from climop.simulate.planar.darcy import random_permeability, solve_darcy
from climop.simulate.planar.navier_stokes import NavierStokes, initial_vorticity, standard_forcing


def relative(found, wanted):
    return float(np.linalg.norm(np.asarray(found) - np.asarray(wanted)) / np.linalg.norm(wanted))


def generators(count):
    return [np.random.default_rng(seed) for seed in range(count)]


def test_burgers_equals_the_cole_hopf_solution_and_converges():
    def exact(points, time, viscosity=0.1):
        x, k = np.arange(4096) * 2 * np.pi / 4096, np.arange(2049)
        heat = np.fft.rfft(np.exp((np.cos(x) - 0.25 * np.sin(2 * x + 1)) / (2 * viscosity)))
        heat *= np.exp(-viscosity * k**2 * time)
        return (-2 * viscosity * np.fft.irfft(1j * k * heat) / np.fft.irfft(heat))[
            :: 4096 // points
        ]

    errors = [
        relative(solve_burgers(torch.tensor(exact(n, 0))[None], 0.1), exact(n, 1))
        for n in (32, 64, 256)
    ]
    assert errors[0] > 5 * errors[1] and errors[2] < 1e-6


@pytest.mark.parametrize(("rough", "length"), [(False, 1), (True, 2 * np.pi)])
def test_burgers_starts_have_the_stated_variance(rough, length):
    k = 2 * np.pi / length * np.arange(1, 129)
    wanted = 2 * (625 / (k**2 + 25) ** 2).sum() / length
    assert random_velocity(generators(3000), 512, rough).var() == pytest.approx(wanted, rel=0.05)


def test_darcy_converges_at_second_order_to_a_manufactured_solution():
    def error(points):
        y, x = torch.meshgrid(*[torch.linspace(0, 1, points).double()] * 2, indexing="ij")
        a, u = 1 + x + 2 * y, (torch.pi * x).sin() * (2 * torch.pi * y).sin()
        slopes = (torch.pi * x).cos() * (2 * torch.pi * y).sin() + 4 * (torch.pi * x).sin() * (
            2 * torch.pi * y
        ).cos()
        return relative(solve_darcy(a[None], 5 * torch.pi**2 * a * u - torch.pi * slopes), u)

    assert error(33) / error(65) == pytest.approx(4, rel=0.02) and error(65) < 1e-3


def test_darcy_in_float32_equals_a_direct_solver_across_jumps():
    a = random_permeability(generators(1), 101)
    assert set(a.unique().tolist()) == {3, 12}
    difference, inner = sparse.eye(100, 99) - sparse.eye(100, 99, -1), sparse.eye(99)
    faces = (a[0, 1:, 1:-1] + a[0, :-1, 1:-1]) / 2, (a[0, 1:-1, 1:] + a[0, 1:-1, :-1]) / 2
    slopes = sparse.kron(difference, inner), sparse.kron(inner, difference)
    matrix = sum(
        d.T @ sparse.diags(f.double().numpy().ravel()) @ d
        for d, f in zip(slopes, faces, strict=True)
    )
    assert (
        relative(
            solve_darcy(a)[0, 1:-1, 1:-1].ravel(), spsolve(matrix.tocsc(), np.full(99**2, 1e-4))
        )
        < 2e-5
    )


def test_navier_stokes_spins_up_to_its_laminar_solution():
    forcing, rate = standard_forcing(32).double(), 0.01 * 8 * np.pi**2
    found = NavierStokes(forcing, 0.01).advance(torch.zeros_like(forcing))
    assert relative(found, forcing * (1 - np.exp(-rate)) / rate) < 1e-6


def test_navier_stokes_advects_with_the_right_sign():
    y, x = torch.meshgrid(*[2 * torch.pi * torch.arange(32).double() / 32] * 2, indexing="ij")
    # The stream function's Laplacian is -w, with u = ψ_y and v = -ψ_x.
    w, u, v = x.cos() + (2 * y).sin(), (2 * y).cos() / (4 * torch.pi), x.sin() / (2 * torch.pi)
    wanted = -u * -2 * torch.pi * x.sin() - v * 4 * torch.pi * (2 * y).cos()
    assert relative(NavierStokes(0 * w, 0).tendency(w), wanted) < 1e-12


def test_navier_stokes_converges_with_the_grid():
    white = torch.randn(1, 64, 64, generator=torch.Generator().manual_seed(0)).double()

    def solved(points):
        solver, w = (
            NavierStokes(standard_forcing(points).double(), 1e-3),
            initial_vorticity(white, points),
        )
        for _ in range(12):
            w = solver.advance(w)
        return w[:, :: points // 16, :: points // 16]

    errors = [relative(solved(points), solved(128)) for points in (16, 64)]
    assert errors[1] < 1e-4 < errors[0]


@pytest.mark.parametrize(
    ("simulate", "options", "field"),
    [
        (climop.simulate_burgers, {"points": 64, "viscosity": 1}, "u1"),
        (climop.simulate_darcy, {"points": 11, "refine": 2}, "head"),
        (climop.simulate_navier_stokes, {"points": 16, "times": 3, "refine": 1}, "vort"),
    ],
)
def test_an_interrupted_store_ends_as_an_unbroken_one(
    tmp_path, monkeypatch, simulate, options, field
):
    monkeypatch.setattr(samples, "_BATCH_POINTS", 1024)
    whole, write = simulate(tmp_path / "whole", 9, **options).load(), StoreWriter.write

    def failing(store, first, values):
        if first:
            raise KeyboardInterrupt
        write(store, first, values)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(StoreWriter, "write", failing)
        simulate(tmp_path / "cut", 9, **options)
    assert climop.open_dataset(tmp_path / "cut").sizes["sample"] < 9
    assert simulate(tmp_path / "cut", 9, **options).identical(whole)
    assert relative(simulate(tmp_path / "other", 9, seed=1, **options)[field], whole[field]) > 0.05
    with pytest.raises(climop.ClimopError, match="--overwrite"):
        simulate(tmp_path / "cut", 9, seed=1, **options)
    with pytest.raises(climop.ClimopError, match="--samples"):
        simulate(tmp_path / "none", 0, **options)
