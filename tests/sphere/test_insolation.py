import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from climop.sphere import Grid
from climop.sphere.insolation import SOLAR_CONSTANT, insolation

GRID = Grid.parse("91x180")
HOUR = np.timedelta64(3600, "s")


def sun(time, period):
    return insolation(np.datetime64(time, "s"), GRID.latitude, GRID.longitude, period)


@pytest.mark.parametrize("year", [1959, 2024, 2262, 3025])
def test_the_sun_stands_over_the_tropic_at_the_solstice_of_any_year(year):
    # At 06 UTC it is noon at 90°E.
    field = sun(f"{year}-06-21T06:00", np.timedelta64(60, "s"))
    row, column = np.unravel_index(field.argmax(), field.shape)
    assert (GRID.latitude[row], GRID.longitude[column]) == (24, 90)
    assert field.max() == pytest.approx(SOLAR_CONSTANT / 1.0163**2, rel=1e-3)


def test_daily_means_have_their_textbook_values():
    december = sun("2025-12-22", 24 * HOUR)
    assert december[0].max() == 0
    assert december[-1] == pytest.approx(
        SOLAR_CONSTANT / 0.9837**2 * np.sin(np.radians(23.44)), 1e-3
    )
    assert sun("2025-03-21", 24 * HOUR)[45] == pytest.approx(
        SOLAR_CONSTANT / np.pi / 0.996**2, 1e-3
    )


@given(st.integers(-(10**10), 10**10))
def test_a_step_is_the_mean_of_its_hours_and_catches_a_quarter_of_the_flux(seconds):
    end = np.datetime64(seconds, "s")
    step = sun(end, 6 * HOUR)
    assert np.abs(step - np.mean([sun(end - n * HOUR, HOUR) for n in range(6)], 0)).max() < 1.5
    assert step.mean(1) @ GRID.area == pytest.approx(SOLAR_CONSTANT / 4, rel=0.035)
