import numpy as np
import pytest
import xarray as xr

import climop
from climop.analysis.flow.points import unit_vectors
from climop.analysis.networks import lagrangian_network, to_sparse
from climop.errors import ClimopError
from climop.sphere import EARTH_RADIUS


def flow(u, v, seconds, **axes):
    coords = {"time": np.datetime64("2001-01-01", "s") + np.asarray(seconds, int), **axes}
    shape = [len(axis) for axis in coords.values()]
    fields = {
        name: (tuple(coords), np.broadcast_to(each, shape)) for name, each in (("u", u), ("v", v))
    }
    return xr.Dataset(fields, coords)


def bickley_jet():
    """Days 10 to 30 of the jet of Rypina et al. (2007), every two hours."""
    speed, width, radius = 62.66, 1.77e6, 6.371e6
    x, y = np.arange(160) * np.pi * radius / 160, np.linspace(-4e6, 4e6, 65)
    seconds = np.arange(120, 361) * 7200
    envelope = speed / np.cosh(y[:, None] / width) ** 2
    u, v = envelope, 0
    for n, (size, c) in enumerate([(0.0075, 0.1446), (0.15, 0.205), (0.3, 0.461)], 1):
        phase = 2 * n / radius * (x - c * speed * seconds[:, None, None])
        u = u + 2 * size * envelope * np.tanh(y[:, None] / width) * np.cos(phase)
        v = v - size * width * envelope * 2 * n / radius * np.sin(phase)
    return flow(u, v, seconds, y=y, x=x)


def test_the_bickley_jet_yields_its_six_vortices():
    graph = lagrangian_network(bickley_jet(), periodic=["x"], particles=4000)
    period, centres = np.pi * 6.371e6, []
    for label in range(int(graph["coherent_set"].max()) + 1):
        members = graph.isel(node=graph["coherent_set"].values == label)
        first, last = (
            np.exp(2j * np.pi * members[name].values / period).mean()
            for name in ("node_x", "final_x")
        )
        if min(abs(first), abs(last)) > 0.9 and abs(members["node_y"].mean()) < 2e6:
            centres.append((np.angle(first, deg=True) % 360, float(members["node_y"].mean())))
    angle, y = np.array(sorted(centres)).T
    assert angle.size == 6
    np.testing.assert_allclose(np.diff(angle), 60, atol=12)
    assert (y[1:] * y[:-1] < 0).all()


def test_rotation_over_the_poles_is_rigid():
    latitude, longitude = np.arange(88.5, -90, -3), np.arange(1.0, 360, 3)
    phi, lam = np.radians(latitude)[:, None], np.radians(longitude)
    speed = np.pi / 2 * EARTH_RADIUS / 86400 / 2  # a quarter turn about the x axis, in two days
    data = flow(
        -speed * np.sin(phi) * np.cos(lam),
        speed * np.sin(lam),
        [0, 86400, 172800],
        latitude=latitude,
        longitude=longitude,
    )
    graph = lagrangian_network(data, particles=1000)
    first, last = (
        unit_vectors(graph[f"{at}_latitude"], graph[f"{at}_longitude"])
        for at in ("particle", "final")
    )
    np.testing.assert_allclose(last, first[:, [0, 2, 1]] * [1, -1, 1], atol=3e-3)
    assert np.median(np.abs(graph["ftle"])) < 0.005
    np.testing.assert_allclose(to_sparse(graph).sum(axis=1), 1)


def test_a_growing_shear_has_its_ftle():
    y, x = np.linspace(-1e5, 2e5, 7), np.arange(8) * 5e4
    data = flow(np.array([0, 4e-5])[:, None, None] * y[:, None], 0, [0, 86400], y=y, x=x)
    data["x"].attrs["periodic"] = "true"
    shear = 2e-5 * 86400
    graph = lagrangian_network(data, particles=300)
    np.testing.assert_allclose(
        graph["ftle"], np.log(shear / 2 + np.sqrt(1 + shear**2 / 4)), rtol=1e-6
    )


def test_separate_basins_are_separate_sets():
    latitude, longitude = np.arange(40, 32, -0.25), np.arange(-6, 14, 0.25)
    height = 0.3 * np.outer(
        np.sin(np.pi * (latitude - 32) / 8), np.sin(np.pi * (longitude + 6) / 10)
    )
    height[:, 38:43] = np.nan
    data = flow(height, 0, 86400 * np.arange(31), latitude=latitude, longitude=longitude)
    graph = lagrangian_network(data[["u"]].rename(u="adt"), particles=800, sets=2)
    west = graph["node_longitude"] < 4
    assert not (abs(graph["node_longitude"] - 4) < 0.6).any()
    np.testing.assert_array_equal(graph["final_longitude"] < 4, west)
    assert {len(set(graph["coherent_set"].values[side]) - {-1}) for side in (west, ~west)} == {1}
    assert graph["coherent_set"].max() == 1


def test_the_340_k_sets_are_bounded_by_the_jets(real_data):
    winds = climop.open_dataset(real_data / "snapshots" / "pv_u_v_340K_195906_1deg.nc")
    graph = lagrangian_network(winds)
    jet = winds["u"].mean(["time", "longitude"])
    south, north = (float(jet.where(sign * jet["latitude"] > 0).idxmax()) for sign in (-1, 1))
    sets = graph["particle_latitude"].groupby(graph["coherent_set"][graph["box"]])
    low, middle, high = sets.quantile([0.05, 0.5, 0.95]).transpose("quantile", ...).values
    for core in (south, north):
        assert not ((low < core - 15) & (high > core + 15)).any()
    tropical = (middle > south + 10) & (middle < north - 10)
    assert (low[tropical].min(), high[tropical].max()) == pytest.approx((south, north), abs=6)


def test_unusable_flows_are_refused():
    axes = {"latitude": np.arange(80.0, -81, -20), "longitude": np.arange(0.0, 360, 20)}
    with pytest.raises(ClimopError, match="two times or more"):
        lagrangian_network(flow(1, 0, [0], **axes))
    with pytest.raises(ClimopError, match="every 30 days"):
        lagrangian_network(flow(1, 0, [0, 30 * 86400], **axes))
    with pytest.raises(ClimopError, match="lasts 1 days"):
        lagrangian_network(flow(1, 0, [0, 86400], **axes), days=3)
