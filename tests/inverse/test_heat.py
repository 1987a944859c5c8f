import numpy as np
import pytest
import torch

import climop
from climop.inverse.pinn import SphereNetwork, with_derivatives
from climop.sphere import EARTH_RADIUS
from climop.sphere.points import local_axes

SECONDS = 10 * 86400
DIFFUSIVITY = EARTH_RADIUS**2 / 6 / SECONDS
WIND = (lambda latitude, _: EARTH_RADIUS / SECONDS * np.cos(np.radians(latitude)), lambda *_: 0)


def harmonic(latitude, longitude, days=0):
    """Degree 2 and order 1, which turns by a radian and falls by e in ten days."""
    return (
        np.sin(2 * np.radians(latitude))
        * np.cos(np.radians(longitude) - days / 10)
        * np.exp(-days / 10)
    )


def scattered(count):
    uniform = np.random.default_rng(0).random((3, count))
    return np.degrees(np.arcsin(2 * uniform[0] - 1)), 360 * uniform[1], 10 * uniform[2]


def test_the_carried_derivatives_equal_those_of_autograd():
    network = SphereNetwork(6)
    weights, place = network.initial_weights(0), torch.tensor([0.4, 2.0, 0.3]).double()

    def value(place):
        phi, lam, time = place
        point = torch.stack([phi.cos() * lam.cos(), phi.cos() * lam.sin(), phi.sin(), 2 * time - 1])
        return network(weights, point.expand(5, 4))[0]

    slope, curve = torch.func.grad(value)(place), torch.func.hessian(value)(place)
    laplacian = curve[0, 0] - place[0].tan() * slope[0] + curve[1, 1] / place[0].cos() ** 2
    points = with_derivatives(torch.tensor(local_axes(*np.degrees([[0.4], [2.0]]))), place[2:])
    wanted = torch.stack([value(place), slope[2], slope[1] / place[0].cos(), slope[0], laplacian])
    assert torch.allclose(network(weights, points)[0], wanted, atol=1e-6)


def test_a_harmonic_turns_and_decays():
    heat, places = (
        climop.solve_heat(harmonic, 10, DIFFUSIVITY, WIND, points=800, width=12),
        scattered(2000),
    )
    assert np.linalg.norm(heat(*places) - harmonic(*places)) < 1e-3 * np.linalg.norm(
        harmonic(*places)
    )
    with pytest.raises(climop.ClimopError, match="days 0 to 10"):
        heat(0, 0, 11)


def test_the_diffusivity_is_found_from_noisy_temperatures():
    values = harmonic(*(places := scattered(1000)))
    values = 288 + values + np.random.default_rng(1).normal(0, 0.05 * values.std(), 1000)
    heat = climop.fit_diffusivity(*places, values, WIND, points=500, width=10, iterations=40)
    assert heat.diffusivity == pytest.approx(DIFFUSIVITY, rel=0.02)


def test_no_heat_crosses_a_coast():
    """North of a coast, the mean of sin(latitude) stays 1/2. Without one it falls to 0.36."""
    options = {
        "land": lambda latitude, _: latitude < 0,
        "points": 800,
        "width": 10,
        "iterations": 50,
    }
    heat = climop.solve_heat(
        lambda latitude, _: np.sin(np.radians(latitude)), 10, DIFFUSIVITY, **options
    )
    end = heat.to_map(10, "40x80")
    assert end[20:].isnull().all()
    assert end.weighted(np.cos(np.radians(end.latitude))).mean() == pytest.approx(0.5, abs=0.02)
