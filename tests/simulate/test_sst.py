"""The SST's departures have the statistics that the docs state."""

import numpy as np
import pytest

from climop.simulate.gcm.sst import YEAR, VariedSst, patterns, ramped, yearly_offsets
from climop.sphere import Grid

GRID = Grid("gauss", 12, 24)


def global_mean(fields):
    return np.average(fields.mean(-1), axis=-1, weights=GRID.quadrature)


def test_patterns_have_unit_variance_everywhere_and_no_global_mean():
    basis = patterns(GRID.latitude, GRID.longitude)
    np.testing.assert_allclose((basis**2).sum(0), 1)
    np.testing.assert_allclose(global_mean(basis), 0, atol=1e-12)


@pytest.mark.parametrize(("years", "expected"), [(1, [0]), (2, [-2, 2]), (5, [-2, -1, 0, 1, 2])])
def test_offsets_span_the_range_in_a_few_years(years, expected):
    np.testing.assert_allclose(np.sort(yearly_offsets(years, np.random.default_rng(0))), expected)


def test_offsets_ramp_across_the_turn_of_the_year():
    days = np.array([-90, 100, YEAR - 30, YEAR - 15, YEAR, YEAR + 30, 2 * YEAR])
    np.testing.assert_allclose(ramped(np.array([2.0, -2.0]), days), [2, 2, 2, 1, 0, -2, -2])


def test_anomalies_are_half_a_kelvin_with_four_months_of_memory():
    sst = VariedSst(GRID.latitude, GRID.longitude, years=100, seed=3)
    days = np.arange(0, 100 * YEAR, 30.0)
    departure = sst(days)
    offset = global_mean(departure)
    np.testing.assert_allclose(offset, ramped(sst.offsets, days), atol=1e-10)
    anomaly = departure - offset[:, None, None]
    assert anomaly.std() == pytest.approx(0.5, rel=0.03)
    assert (anomaly[4:] * anomaly[:-4]).mean() / anomaly.var() == pytest.approx(1 / np.e, abs=0.03)


def test_the_seed_alone_decides_the_history():
    def history(seed, days):
        return VariedSst(GRID.latitude, GRID.longitude, years=2, seed=seed)(days)

    days = np.array([-90.0, 0.0, 200.25, 731.0])
    np.testing.assert_allclose(history(1, days)[2:], history(1, days[2:]))
    assert (history(1, days) - history(2, days)).std() > 0.4
