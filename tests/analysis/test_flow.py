"""Finite differences, tracks and graph export."""

import networkx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from climop.analysis.flow import graphs
from climop.analysis.flow.mesh import ROTATION, Mesh
from climop.analysis.flow.tracks import Tracker
from climop.sphere import EARTH_RADIUS as A

GLOBE = Mesh(np.linspace(90, -90, 91), np.arange(0, 360, 2.0))
PHI, LAM = GLOBE.phi, np.radians(GLOBE.longitude)


def test_a_tilted_rotation_has_its_vorticity_and_no_strain():
    u = 30 * np.cos(PHI) + 20 * np.sin(PHI) * np.cos(LAM - 1)
    v = -20 * np.sin(LAM - 1) + 0 * PHI
    exact = 2 / A * (30 * np.sin(PHI) - 20 * np.cos(PHI) * np.cos(LAM - 1))
    np.testing.assert_allclose(GLOBE.vorticity(u, v), exact, atol=3e-8)
    np.testing.assert_allclose(GLOBE.okubo_weiss(u, v)[2:-2], -(exact[2:-2] ** 2), atol=1e-14)


def test_geostrophy_holds_across_the_equator():
    mesh = Mesh(np.arange(20, -20.1, -0.25), np.arange(100, 110, 0.25))
    height = -0.4 * A * ROTATION / 9.80665 * np.sin(mesh.phi) ** 2 + 0 * mesh.longitude
    u, v = mesh.geostrophic(height)
    np.testing.assert_allclose(u[2:-2], (0.4 * np.cos(mesh.phi) + 0 * v)[2:-2], rtol=0.01)
    np.testing.assert_allclose(v, 0, atol=1e-9)


@pytest.mark.parametrize("columns", [slice(None), slice(20, 110)])
def test_a_gradient_integrates_around_land(columns):
    mesh = Mesh(GLOBE.latitude[5:70], GLOBE.longitude[columns])
    field = np.cos(mesh.phi) ** 2 * np.sin(2 * np.radians(mesh.longitude) + 1) + mesh.phi
    field[20:40, 30:45] = np.nan
    error = mesh.integrate(mesh.eastward(field), mesh.northward(field)) - field
    assert np.nanstd(error) < 2e-3
    np.testing.assert_array_equal(np.isnan(error), np.isnan(field))


def test_a_merger_continues_the_larger_track_and_signs_never_link():
    tracker = Tracker(np.ones(10))
    first = tracker.add(np.array([0, 1, 1, 1, 1, 1, -1, -1, 2, 2]), np.array([1, 1, 1]))
    second = tracker.add(np.array([0, 0, 0, 0, 0, 0, -1, -1, 1, 1]), np.array([1, -1]))
    assert (first.tolist(), second.tolist()) == ([0, 1, 2], [1, 3])
    source, target, overlap = tracker.links()
    assert (source.tolist(), target.tolist()) == ([1, 0], [3, 3])
    np.testing.assert_allclose(overlap, [5 / 6, 1 / 6])


@pytest.mark.parametrize(("missed", "track"), [(0, 1), (1, 0)])
def test_a_track_bridges_a_missed_map(missed, track):
    tracker, region, sign = Tracker(np.ones(3), missed), np.array([0, 0, -1]), np.array([1])
    tracker.add(region, sign)
    tracker.add(np.full(3, -1), sign[:0])
    assert tracker.add(region, sign).tolist() == [track]


def random_graph(seed, directed):
    rng = np.random.default_rng(seed)
    dense = rng.normal(size=(7, 7)) * (rng.random((7, 7)) < 0.4) * (1 - np.eye(7))
    dense = dense if directed else np.triu(dense)
    nodes = {"node_time": graphs.described("node", np.arange(7).astype("M8[s]"), "Time")}
    weight = graphs.described("link", dense[dense != 0], "Weight")
    graph = graphs.graph_dataset(nodes, *np.nonzero(dense), weight, directed)
    return graph, dense if directed else dense + dense.T


@given(st.integers(0, 1000), st.booleans())
def test_every_export_holds_the_same_graph(tmp_path_factory, seed, directed):
    graph, dense = random_graph(seed, directed)
    np.testing.assert_array_equal(graphs.to_sparse(graph).toarray(), dense)
    path = tmp_path_factory.getbasetemp() / "graph.graphml"
    graphs.write_graphml(graph, path)
    read = networkx.read_graphml(path, node_type=int)
    np.testing.assert_array_equal(networkx.to_numpy_array(read, range(7)), dense)
    assert read.nodes[3] == {"time": "1970-01-01T00:00:03"}


@pytest.mark.parametrize("directed", [False, True])
def test_igraph_gets_the_same_graph(directed):
    pytest.importorskip("igraph")
    graph, dense = random_graph(1, directed)
    np.testing.assert_array_equal(
        graphs.to_igraph(graph).get_adjacency(attribute="weight").data, dense
    )
