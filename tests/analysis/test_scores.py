import numpy as np
import pytest
import scores.continuous
import scores.probability
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from climop.analysis import scores as module
from climop.analysis.scores import Scorer, score
from climop.data import open_dataset
from climop.errors import ClimopError
from climop.sphere import Grid

GRID = Grid("poles", 13, 8)
DAY = np.timedelta64(86400, "s")
MAP = {"latitude": GRID.latitude, "longitude": GRID.longitude}
EDGES = np.sin(np.radians(np.clip(97.5 - 15 * np.arange(14), -90, 90)))
AREAS = xr.DataArray(-np.diff(EDGES), {"latitude": GRID.latitude})


def record(values, first="2001-01-01"):
    times = np.datetime64(first, "s") + DAY * np.arange(len(values))
    return xr.DataArray(values, {"time": times, **MAP}, name="msl", attrs={"units": "Pa"})


def case(seed=0, starts=12, members=5, spread=1.0):
    """Return a forecast, the truth in its shape, and the truth's record."""
    random = np.random.default_rng(seed)
    size = np.linspace(1, 3, 13)[:, None]
    signal = record(size * random.standard_normal((starts + 2, *GRID.shape)))
    truth = signal + size * random.standard_normal(signal.shape)
    valid = xr.DataArray(truth.time.values[:starts], dims="init_time")
    valid = valid.assign_coords(init_time=valid) + xr.DataArray(
        DAY * np.arange(1, 3), {"lead_time": DAY * np.arange(1, 3)}
    )
    forecast = signal.sel(time=valid).drop_vars("time").expand_dims(member=range(members), axis=2)
    forecast = forecast + spread * size * random.standard_normal(forecast.shape)
    return forecast, truth.sel(time=valid).drop_vars("time"), truth


@pytest.mark.parametrize(("region", "rows"), [("global", slice(None)), ("arctic", slice(90, 60))])
def test_scores_equal_those_of_an_independent_library(region, rows):
    forecast, observed, truth = case()
    forecast += 0.3
    normal = record(np.random.default_rng(9).standard_normal((2, *GRID.shape)))
    ours = score(forecast, truth, climatology=normal).sel(
        model="forecast", field="msl", region=region
    )
    forecast, observed = forecast.sel(latitude=rows), observed.sel(latitude=rows)
    mean, weights = forecast.mean("member"), AREAS.sel(latitude=rows)
    options = {"preserve_dims": ["lead_time"], "weights": weights}
    crps = scores.probability.crps_for_ensemble(
        forecast, observed, "member", method="fair", **options
    )
    ranks = scores.probability.rank_histogram(forecast, observed, "member", **options)
    np.testing.assert_allclose(ours["rmse"], scores.continuous.rmse(mean, observed, **options))
    np.testing.assert_allclose(
        ours["bias"], scores.continuous.additive_bias(mean, observed, **options)
    )
    np.testing.assert_allclose(ours["crps"], crps)
    np.testing.assert_allclose(ours["rank_histogram"], ranks.transpose("lead_time", ...))

    f, o = mean - normal.mean("time"), observed - normal.mean("time")
    fo, ff, oo = ((a * b * weights).sum(list(MAP)) for a, b in ((f, o), (f, f), (o, o)))
    np.testing.assert_allclose(ours["acc"], (fo / np.sqrt(ff * oo)).mean("init_time"))
    variance = forecast.var("member", ddof=1).weighted(weights).mean(["init_time", *MAP])
    np.testing.assert_allclose(ours["spread"], np.sqrt(variance))


def test_persistence_and_climatology_reference_values(real_data):
    truth = open_dataset(real_data / "era5", ["msl"]).load()
    starts = truth["time"].sel(time=slice("2026-02-01", "2026-02-11")).values
    leads = np.array([6, 24, 72], "timedelta64[h]")
    forecast = truth["msl"][0].drop_vars("time").expand_dims(init_time=starts, lead_time=leads)
    result = score(forecast, truth).sel(field="msl", region="global")
    rmse = result["rmse"]
    np.testing.assert_allclose(rmse.sel(model="persistence"), [256.6, 580.3, 871.0], atol=0.06)
    assert rmse.sel(model="climatology")[-1] == pytest.approx(756.7, abs=0.06)
    assert result.attrs["starts"] == 44
    assert rmse.attrs["units"] == "Pa"


@given(cut=st.integers(1, 11), room=st.sampled_from([1, 10**6]))
def test_the_root_comes_last_in_any_batches(cut, room):
    _, observed, truth = case()
    forecast = (observed + xr.DataArray([1, 3] * 6, dims="init_time")).to_dataset(name="msl")
    axes = forecast.init_time.values, forecast.lead_time.values
    scorer = Scorer(truth.to_dataset(), ["msl"], *axes, regions=["antarctic"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "BLOCK_VALUES", room)
        for batch in (slice(cut, None), slice(cut)):
            scorer.add("ours", forecast.isel(init_time=batch))
    np.testing.assert_allclose(scorer.result()["rmse"].sel(model="ours"), np.sqrt(5))


@pytest.mark.parametrize("members", [2, 9])
def test_a_reliable_ensemble_has_unit_spread_and_flat_ranks_at_any_size(members):
    forecast, _, truth = case(1, starts=100, members=members)
    result = score(forecast, truth, regions="global").sel(model="forecast")
    np.testing.assert_allclose(result["spread_error_ratio"], 1, atol=0.04)
    np.testing.assert_allclose(result["rank_histogram"], 1 / (members + 1), atol=0.02)
    # A standard normal's CRPS against its own draws is 1 / √π.
    size = np.linspace(1, 3, 13) @ AREAS.values / 2
    np.testing.assert_allclose(result["crps"], size / np.sqrt(np.pi), rtol=0.04)


def test_ties_are_shared_among_the_ranks():
    forecast, _, truth = case(members=3)
    np.testing.assert_allclose(score(0 * forecast, 0 * truth)["rank_histogram"][0], 0.25)


def test_intervals_cover_the_truth_when_errors_persist():
    # Each row is its own trial: a bias of zero, with errors correlated over a day or two.
    random, rows = np.random.default_rng(2), np.linspace(80, -80, 161)
    errors = random.standard_normal((60, 161))
    for day in range(1, 60):
        errors[day] += 0.4 * errors[day - 1]
    times = np.datetime64("2001-01-01", "s") + DAY * np.arange(66)
    place = {"latitude": rows, "longitude": [0.0, 1.0]}
    truth = xr.DataArray(np.zeros((66, 161, 2)), {"time": times, **place}, name="msl")
    coords = {"init_time": times[:60], "lead_time": [6 * DAY], **place}
    forecast = xr.DataArray(np.tile(errors[:, None, :, None], 2), coords, name="msl")
    result = score(forecast, truth, regions=[f"{row},{row}" for row in rows])
    low, high = result["bias_interval"].sel(model="forecast").squeeze()
    assert 0.88 < ((low < 0) & (high > 0)).mean() < 0.99
    assert (high - low).mean() / 2 > 1.3 * 1.96 * errors.std() / np.sqrt(60)


def test_masked_points_are_left_out_but_a_failed_forecast_is_not():
    _, observed, truth = case()
    land = (truth.latitude > 20) & (truth.longitude < 100)
    result = score((observed + 2).where(~land, 1e6), truth.where(~land))
    np.testing.assert_allclose(result["rmse"].sel(model="forecast"), 2)
    assert (
        score(observed.where(~land), truth)["rmse"]
        .sel(model="forecast", region="global")
        .isnull()
        .all()
    )


def test_a_run_on_a_coarser_grid_is_scored_on_the_truths():
    def wave(grid, days):
        phi, lam = np.radians(grid.latitude)[:, None], np.radians(grid.longitude)
        values = np.cos(phi) * (1 + np.sin(phi)) * np.cos(lam - 0.3 * days[:, None, None])
        times = np.datetime64("2001-01-01", "s") + DAY * days
        coords = {"time": times, "latitude": grid.latitude, "longitude": grid.longitude}
        return xr.DataArray(values, coords).to_dataset(name="msl")

    run = (wave(Grid("gauss", 6, 12), np.arange(2, 9)) + 0.5).assign_attrs(start="2001-01-02")
    result = score(run, wave(Grid("poles", 19, 36), np.arange(5)))
    np.testing.assert_array_equal(result["lead_time"], DAY * np.arange(1, 4))
    np.testing.assert_allclose(result["rmse"].sel(model="forecast"), 0.5)
    assert result["rmse_interval"].isnull().all()


def test_the_default_climatology_follows_the_seasons_outside_the_scored_period():
    season = 5 * np.cos(2 * np.pi * np.arange(500) / 365.2425 + 1)[:, None, None]
    truth = record(season * np.linspace(-1, 2, 13)[:, None] + np.zeros(8))
    truth[450:] += 1
    forecast = (
        truth[0]
        .drop_vars("time")
        .expand_dims(init_time=truth.time.values[450:499], lead_time=[DAY])
    )
    np.testing.assert_allclose(score(forecast, truth)["rmse"].sel(model="climatology"), 1)


def test_bad_input():
    forecast, _, truth = case()
    for other, message in [
        (record(truth.values, "1990-01-01"), "must hold a start"),
        (truth.assign_attrs(units="hPa").rename("p"), "p: absent"),
        (truth.assign_attrs(units="hPa"), "units Pa against hPa"),
        (truth.expand_dims(member=[0, 1], axis=1), "one record"),
    ]:
        with pytest.raises(ClimopError, match=message):
            score(forecast.assign_attrs(units="Pa"), other)
    with pytest.raises(ClimopError, match="Did you mean 'arctic'"):
        score(forecast, truth, regions=["artic"])
    with pytest.raises(ClimopError, match="no point in the region"):
        score(forecast, truth, regions=["1,2"])
