import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, signal, sparse

from climop.analysis.networks import climate_network, correlation, to_sparse
from climop.analysis.networks.measures import invariant_clustering, invariant_degree
from climop.errors import ClimopError

LATITUDE, LONGITUDE = np.arange(70.0, -66, -5), np.arange(0.0, 360, 5)


def noise(seed, smooth=0.0, memory=0.0, months=300):
    values = np.random.default_rng(seed).normal(size=(months, LATITUDE.size, LONGITUDE.size))
    values = ndimage.gaussian_filter(values, (0, smooth, smooth), mode="wrap")
    values = signal.lfilter([1], [1, -memory], values, axis=0)
    times = (np.datetime64("1980-01") + np.arange(months)).astype("M8[s]")
    return xr.DataArray(
        values / values.std(),
        {"time": times, "latitude": LATITUDE, "longitude": LONGITUDE},
        name="field",
    )


@pytest.mark.parametrize("max_lag", [0, 3])
def test_blocks_find_the_links_of_the_dense_matrix(max_lag, monkeypatch):
    monkeypatch.setattr(correlation, "_BLOCK_VALUES", 1)
    series = correlation.standardised(
        np.random.default_rng(0).normal(size=(200, 50)).cumsum(axis=1)
    )
    lags = range(-max_lag, max_lag + 1)
    dense = np.array(
        [
            np.corrcoef(
                series[:, max(-k, 0) : 50 - max(k, 0)], series[:, max(k, 0) : 50 + min(k, 0)]
            )[:200, 200:]
            for k in lags
        ]
    )
    best = np.triu(np.abs(dense).max(axis=0), 1)
    links = correlation.strongest_links(series, 300, 0, max_lag)
    np.testing.assert_array_equal(
        (links.first, links.second), np.nonzero(best >= np.sort(best, None)[-300])
    )
    np.testing.assert_allclose(
        links.correlation, dense[links.lag + max_lag, links.first, links.second]
    )


def test_a_planted_link_has_its_sign_and_lag_and_seasons_link_nothing():
    field = noise(1)
    field[2:, 20, 50] = -field[:-2, 3, 7].values + 0.3 * field[2:, 20, 50].values
    months = np.arange(300)[:, None, None]
    graph = climate_network(
        (field + 5 * np.cos(months * np.pi / 6) + months / 30).to_dataset(), max_lag=3
    )
    link = graph.isel(link=int(np.abs(graph["weight"].values).argmax()))
    assert (link["source"], link["target"], link["lag"]) == (3 * 72 + 7, 20 * 72 + 50, 2)
    assert link["weight"] == pytest.approx(-1 / np.sqrt(1.09), abs=0.02)
    assert graph.sizes["link"] <= 2


def test_a_daily_cycle_makes_no_links():
    field = noise(7).assign_coords(time=np.datetime64("2026-01-01", "s") + 21600 * np.arange(300))
    tide = 3 * np.cos(np.arange(300) * np.pi / 2)[:, None, None]
    assert climate_network((field + tide).to_dataset()).sizes["link"] == 0


def test_persistence_alone_makes_no_links():
    assert climate_network(noise(2, memory=0.9).to_dataset()).sizes["link"] == 0


@pytest.mark.parametrize(("smooth", "memory"), [(1.5, 0), (2, 0.8), (3, 0.5)])
@pytest.mark.parametrize("options", [{}, {"threshold": 0.5}])
def test_smooth_noise_has_no_hub(smooth, memory, options):
    field = noise(3, smooth, memory)
    field[:, 5:20, 10:25] = np.nan
    graph = climate_network(field.to_dataset(), **options)
    assert graph["degree"].mean() > 5
    assert not graph["hub"].any()


def test_a_planted_mode_is_a_hub():
    field = noise(4, 1.5, 0.5)
    basin = np.exp(-((field["latitude"] - 10) ** 2) / 200 - (field["longitude"] - 230) ** 2 / 1500)
    graph = climate_network(
        (field + 4 * basin * noise(5)[:, 0, 0].drop_vars(["latitude", "longitude"])).to_dataset(
            name="field"
        )
    )
    hubs = graph.isel(node=graph["hub"].values)
    assert hubs.sizes["node"] > 10
    assert abs(hubs["node_latitude"] - 10).max() <= 20
    assert abs(hubs["node_longitude"] - 230).max() <= 50


@given(st.integers(0, 1000), st.floats(0.1, 0.9))
def test_splitting_a_node_changes_no_measure(seed, share):
    rng = np.random.default_rng(seed)
    dense = np.triu(rng.random((12, 12)) < 0.4, 1)
    dense, weights, twin = dense | dense.T, rng.random(12) + 0.1, np.append(np.arange(12), 0)
    split, shared = dense[twin][:, twin], weights[twin] * np.r_[share, np.ones(11), 1 - share]
    split[0, 12] = split[12, 0] = True
    closed = (dense + np.eye(12)) * weights
    clustering = np.einsum("ij,jk,ik->i", closed, closed, closed > 0) / closed.sum(axis=1) ** 2
    for measure, exact in (
        (invariant_degree, closed.sum(axis=1)),
        (invariant_clustering, clustering),
    ):
        np.testing.assert_allclose(measure(sparse.csr_array(split * 1.0), shared), exact[twin])


def test_measures_equal_pyunicorns():
    peer = pytest.importorskip("pyunicorn.climate")
    from pyunicorn.core import GeoGrid

    from climop.analysis.seasons import anomalies, seasonal_cycle

    field = noise(6, 2).isel(latitude=slice(0, 24, 2), longitude=slice(0, 40, 2))
    graph = climate_network(field.to_dataset(), threshold=0.4)
    series = anomalies(field, seasonal_cycle(field, trend=True)).values.reshape(300, -1)
    grid = GeoGrid(np.arange(300), graph["node_latitude"].values, graph["node_longitude"].values, 2)
    data = peer.ClimateData(series, grid, time_cycle=1, silence_level=2)
    theirs = peer.TsonisClimateNetwork(data, threshold=0.4, winter_only=False, silence_level=2)
    np.testing.assert_array_equal(to_sparse(graph).toarray() != 0, theirs.adjacency)
    np.testing.assert_array_equal(graph["degree"], theirs.degree())
    np.testing.assert_allclose(graph["area_degree"], theirs.area_weighted_connectivity(), rtol=1e-5)
    np.testing.assert_allclose(graph["clustering"], theirs.nsi_local_clustering(), rtol=1e-5)


def test_el_nino_is_the_hub_of_ersst(real_data):
    graph = climate_network(real_data / "ocean" / "ersst_monthly_1982_2016.nc")
    nino = (abs(graph["node_latitude"]) <= 10) & (abs(graph["node_longitude"] - 230) <= 50)
    top = int(graph["area_degree"].values.argmax())
    assert nino[top] and graph["hub"][top]
    assert (nino & graph["hub"]).sum() > 0.5 * graph["hub"].sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"density": 0.1, "threshold": 0.5}, "not both"),
        ({"density": 2}, "between 0 and 1"),
        ({"max_lag": 100}, "--max-lag must be 0 to 10"),
        ({"end": "1980-06"}, "20 times or more"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(ClimopError, match=message):
        climate_network(noise(0, months=40).to_dataset(), **options)
