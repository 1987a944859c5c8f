"""Pressure-level fields against atmospheres that are known in closed form."""

import numpy as np
import pytest

from climop.simulate.gcm.levels import GAS_CONSTANT, GRAVITY, LAPSE_EXPONENT, LAPSE_RATE, Columns

SIGMA = np.array([0.025, 0.095, 0.2, 0.34, 0.51, 0.685, 0.835, 0.95])


def lapsing(pressure, sea_temperature):
    """Temperature and geopotential at the standard lapse rate, over 1013.25 hPa at sea level."""
    t = sea_temperature * (pressure / 101325.0) ** LAPSE_EXPONENT
    return t, GRAVITY * (sea_temperature - t) / LAPSE_RATE


def columns_at(heights, sea_temperature=288.0):
    heights = np.array(heights, float)
    sp = 101325.0 * (1 - LAPSE_RATE * heights / sea_temperature) ** (1 / LAPSE_EXPONENT)
    return Columns(SIGMA, *lapsing(SIGMA[:, None] * sp, sea_temperature), sp, GRAVITY * heights)


@pytest.mark.parametrize("pressure", [50e2, 250e2, 500e2, 850e2])
def test_exact_where_temperature_is_linear_in_log_pressure(pressure):
    def profile(p):
        x = np.log(p / 1e5)
        return 290 + 25 * x, -GAS_CONSTANT * (290 * x + 25 * x**2 / 2)

    sp = np.array([920e2, 1000e2, 1040e2])
    columns = Columns(SIGMA, *profile(SIGMA[:, None] * sp), sp, profile(sp)[1])
    t, z = profile(pressure)
    np.testing.assert_allclose(columns.temperature(pressure), t, rtol=1e-12)
    np.testing.assert_allclose(columns.geopotential(pressure), z, rtol=1e-12)


def test_wind_is_linear_in_log_pressure_and_constant_below_the_lowest_level():
    columns = columns_at([0, 3000])
    wind = 7 - 3 * np.log(SIGMA[:, None] * columns.sp / 1e5)
    expected = [7 - 3 * np.log(0.85), wind[-1, 1]]
    np.testing.assert_allclose(columns.interpolate(wind, 850e2), expected)


@pytest.mark.parametrize("pressure", [850e2, 1000e2])
def test_the_standard_atmosphere_continues_below_the_ground(pressure):
    columns = columns_at([-300, 0, 200, 1500, 2200, 4500])
    t, z = lapsing(pressure, 288.0)
    np.testing.assert_allclose(columns.temperature(pressure), t, atol=0.15)
    np.testing.assert_allclose(columns.geopotential(pressure) / GRAVITY, z / GRAVITY, atol=2)


def test_sea_level_pressure_does_not_see_the_mountains():
    columns = columns_at([-300, 0, 200, 1500, 4500])
    np.testing.assert_allclose(columns.sea_level_pressure(), 101325.0, atol=30)


def test_sea_level_under_a_hot_plateau_is_capped_at_298_k():
    columns = columns_at([3000], sea_temperature=312.0)
    np.testing.assert_allclose(columns.temperature(101325.0), 298.0, atol=0.3)


@pytest.mark.parametrize(("sea_temperature", "limit"), [(305.0, 290.5), (245.0, 255.0)])
def test_extreme_ground_temperatures_are_taken_halfway_to_the_limit(sea_temperature, limit):
    columns = columns_at([500], sea_temperature)
    ground = (sea_temperature - 500 * LAPSE_RATE + limit) / 2
    mean = ground if sea_temperature > limit else ground + 250 * LAPSE_RATE
    expected = columns.sp * np.exp(columns.zs / (GAS_CONSTANT * mean))
    np.testing.assert_allclose(columns.sea_level_pressure(), expected, atol=3)


@pytest.mark.parametrize("sea_temperature", [245.0, 288.0, 300.0, 312.0])
def test_geopotential_vanishes_at_the_sea_level_pressure(sea_temperature):
    columns = columns_at([2500], sea_temperature)
    z = columns.geopotential(columns.sea_level_pressure().item())
    np.testing.assert_allclose(z / GRAVITY, 0, atol=1)
