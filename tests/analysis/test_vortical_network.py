import numpy as np
import pytest
import xarray as xr

from climop.analysis.flow.points import unit_vectors
from climop.analysis.networks import node_table, to_sparse, vortical_network
from climop.analysis.networks.biot_savart import centralities, induced_speed, kernel_spectrum
from climop.errors import ClimopError
from climop.sphere import EARTH_RADIUS as A
from climop.sphere import Grid


def blobs(grid, *vortices):
    """Gaussian vortices, each (latitude, longitude, peak vorticity, sigma in degrees)."""
    cells = unit_vectors(grid.latitude[:, None], grid.longitude)
    return sum(
        peak * np.exp((cells @ unit_vectors(latitude, longitude) - 1) / np.radians(sigma) ** 2)
        for latitude, longitude, peak, sigma in vortices
    )


def dense_weights(grid, targets):
    """The speed at some cells of a unit vorticity in every other cell, by the textbook formula."""
    cells = unit_vectors(grid.latitude[:, None], grid.longitude).reshape(-1, 3)
    angle = np.arccos(np.clip(cells[targets] @ cells.T, -1, 1))
    area = np.repeat(grid.area, grid.nlon) * 4 * np.pi * A**2 / grid.nlon
    return area / np.tan(np.where(angle < 1e-6, np.pi, angle) / 2) / (4 * np.pi * A)


def test_the_kernel_has_its_known_spectrum():
    np.testing.assert_allclose(kernel_spectrum(3) / A / np.pi, [1 / 2, 1 / 4, 1 / 8, 3 / 32])


def test_strength_converges_to_the_dense_sum():
    errors = []
    for rows in (16, 32, 64, 128):
        grid = Grid("gauss", rows, 2 * rows)
        size = np.abs(blobs(grid, (35, 70, 1e-4, 20), (-20, 200, -6e-5, 30)))
        targets = np.linspace(0, size.size - 1, 97).astype(int)
        dense = dense_weights(grid, targets) @ size.ravel()
        errors.append(
            np.linalg.norm(induced_speed(size, grid).ravel()[targets] - dense)
            / np.linalg.norm(dense)
        )
    # The dense sum leaves out each cell's own part, which halves with the spacing.
    assert (np.array(errors[1:]) / errors[:-1] < 0.55).all()
    assert errors[-1] < 0.015


def test_centralities_equal_those_of_the_operators_matrix():
    grid = Grid("gauss", 16, 32)
    vorticity = blobs(grid, (35, 70, 1e-4, 20), (-20, 200, -6e-5, 30))
    matrix = (
        induced_speed(np.eye(512).reshape(512, 16, 32), grid).reshape(512, 512).T
        * np.abs(vorticity).ravel()
    )
    values, vectors = np.linalg.eig(matrix)
    top, area = np.argmax(values.real), np.repeat(grid.area, 32) / 32
    katz = np.linalg.solve(np.eye(512) - matrix / (2 * values[top].real), np.ones(512))
    _, *found = centralities(vorticity[None], grid)
    for ours, exact in zip(found, (vectors[:, top].real, katz), strict=True):
        np.testing.assert_allclose(ours.ravel(), exact / (exact @ area), rtol=2e-3)


@pytest.fixture(scope="module")
def drifting():
    grid = Grid("gauss", 48, 96)
    frames = [
        blobs(grid, (45, 352 + 4 * i, 1e-4, 6), (-30, 120, -8e-5, 7), (10, 200 - 3 * i, 7e-5, 6))
        for i in range(5)
    ]
    times = np.datetime64("2001-01-01", "s") + 21600 * np.arange(5)
    coords = {"time": times, "latitude": grid.latitude, "longitude": grid.longitude}
    return xr.DataArray(np.array(frames), coords).to_dataset(name="vo")


def test_communities_reduce_to_the_vortices_and_follow_them(drifting):
    graph = vortical_network(drifting)
    table = node_table(graph)
    assert table["track"].value_counts().tolist() == [5, 5, 5]
    last = table.tail(3).sort_values("latitude")
    np.testing.assert_allclose(
        last[["latitude", "longitude"]], [[-30, 120], [10, 188], [45, 8]], atol=0.5
    )
    whole = 2 * np.pi * A**2 * np.array([-8e-5, 7e-5, 1e-4]) * np.radians([7, 6, 6]) ** 2
    np.testing.assert_allclose(last["circulation"], whole, rtol=0.15)
    source, target = last.index[[0, 1]]
    angle = np.arccos(unit_vectors(-30, 120) @ unit_vectors(10, 188))
    speed = abs(table["circulation"][source]) / np.tan(angle / 2) / (4 * np.pi * A)
    assert to_sparse(graph)[source, target] == pytest.approx(speed, rel=0.02)


def test_a_flow_at_rest_has_no_vortex_and_a_region_is_refused(drifting):
    assert vortical_network(0 * drifting.isel(time=[0])).sizes["node"] == 0
    with pytest.raises(ClimopError, match="whole globe"):
        vortical_network(drifting.isel(latitude=slice(20)))
