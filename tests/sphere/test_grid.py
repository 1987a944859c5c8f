import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from climop.errors import ClimopError
from climop.sphere import Grid
from climop.sphere.grid import KINDS, area_weights
from climop.sphere.regrid import conservative

grids = st.builds(Grid, st.sampled_from(KINDS), st.integers(6, 70), st.integers(6, 140))


@given(grids)
def test_a_grid_is_recognised_from_rounded_coordinates_and_from_its_name(grid):
    assert Grid.from_coordinates(grid.latitude.round(3), grid.longitude.round(3)) == grid
    assert Grid.parse(str(grid).upper()) == grid


@given(grids)
def test_quadrature_integrates_polynomials(grid):
    x = np.cos(grid.colatitude)
    for n in range(grid.nlat):
        assert grid.quadrature @ x**n == pytest.approx((n % 2 == 0) * 2 / (n + 1), abs=1e-12)


def test_rows_lie_where_the_archives_put_them():
    assert Grid.parse("721x1440").latitude[[0, 1, -1]].tolist() == [90, 89.75, -90]
    assert Grid.parse("centered:32x64").latitude[[0, -1]].tolist() == [87.1875, -87.1875]
    assert Grid.parse("48 x 96").latitude[0] == pytest.approx(87.159095)
    assert area_weights([90, 0, -90])[0] == pytest.approx((1 - np.sin(np.pi / 4)) / 2)


@pytest.mark.parametrize("text", ["48", "1.5deg", "cube:4x8", "2x2", "99999x8", "-4x8", ""])
def test_a_bad_grid_is_refused(text):
    with pytest.raises(ClimopError, match="grid"):
        Grid.parse(text)


def test_a_region_is_not_a_grid():
    with pytest.raises(ClimopError, match="regional"):
        Grid.from_coordinates(np.linspace(80, -80, 33), np.arange(0, 360, 5))
    with pytest.raises(ClimopError, match="regional"):
        Grid.from_coordinates(np.linspace(90, -90, 37), np.arange(0, 180, 5))


@given(grids, grids, st.floats(-180, 180))
def test_conservative_regridding_keeps_the_mean_and_the_range(source, target, origin):
    field = np.random.default_rng(0).normal(size=source.shape)
    move = conservative(
        source.latitude, source.longitude + origin, target.latitude, target.longitude
    )
    moved = move(field)
    assert moved.mean(1) @ target.area == pytest.approx(field.mean(1) @ source.area, abs=1e-7)
    assert field.min() - 1e-9 <= moved.min() <= moved.max() <= field.max() + 1e-9


def test_conservative_regridding_neither_spreads_nor_dilutes_a_mask():
    source, target = Grid.parse("91x180"), Grid.parse("24x48")
    land = (source.latitude[:, None] > 20) & (source.longitude < 100)
    move = conservative(source.latitude, source.longitude, target.latitude, target.longitude)
    moved = move(np.where(land, np.nan, 7.0))
    assert np.allclose(moved[~np.isnan(moved)], 7)
    assert np.isnan(moved[2, 5]) and not np.isnan(moved[-3, 5]) and not np.isnan(moved[2, 30])
    assert np.isnan(moved).mean(1) @ target.area == pytest.approx(land.mean(1) @ source.area, 0.1)
