"""The report's sections on vortices and networks, their figures, and ``climop network``."""

import json

import networkx
import numpy as np
import pytest
import xarray as xr
from PIL import Image

from climop import find_eddies, simulate_shallow_water
from climop.cli import main
from climop.plot import eddies as eddy_plots
from climop.plot.nodes import node_map
from climop.report.sections import eddies, networks, vortex
from climop.report.subject import Subject


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("flow") / "split.zarr"
    simulate_shallow_water(path, "split", days=12, grid="32x64", every="12h")
    return path


@pytest.fixture(scope="module")
def run(store):
    return xr.open_zarr(store, chunks=None).drop_vars("status").load()


def sea(count):
    y, x = np.arange(38, 33, -0.125), np.arange(0, 8, 0.125)
    bumps = [np.exp(-((y[:, None] - 35.5) ** 2 + (x - 2 - 4 * i) ** 2) / 0.3) for i in range(count)]
    days = np.arange("2005-04-01", "2005-04-04", dtype="M8[D]").astype("M8[s]")
    height = xr.DataArray(0.2 * sum(bumps), {"latitude": y, "longitude": x})
    return height.expand_dims(time=days).to_dataset(name="adt")


def test_an_atmosphere_gets_its_events_and_three_networks(run):
    section = vortex.section(Subject(run))
    assert "split" in section.tables[-1]["Kind"].tolist()
    assert "not major warmings" in section.paragraphs[0]
    assert len(networks.section(Subject(run)).pictures) == 3
    assert eddies.section(Subject(run)) is None


def test_an_ocean_is_counted_beside_its_reference():
    subject = Subject(sea(1), sea(2))
    table = eddies.section(subject).tables[0].set_index("")
    assert table.loc["anticyclonic per map"].tolist() == [1, 2]
    assert vortex.section(subject) is None


def test_eddies_are_animated_at_every_time(tmp_path):
    eddy_plots.animate(find_eddies(sea(2)), sea(2)["adt"], out=tmp_path / "eddies.gif")
    with Image.open(tmp_path / "eddies.gif") as gif:
        assert gif.n_frames == 3


def test_nodes_are_mapped_to_their_own_cells():
    places = {"node_latitude": ("node", [10.0, -10.0]), "node_longitude": ("node", [0.0, 240.0])}
    graph = xr.Dataset(places, {"latitude": [10.0, -10.0], "longitude": [0.0, 120.0, 240.0]})
    cells = node_map(xr.DataArray([1, 2], dims="node"), graph)
    np.testing.assert_array_equal(cells, [[1, np.nan, np.nan], [np.nan, np.nan, 2]])


@pytest.mark.parametrize(
    "args", [["vortical", "--end=2001-01-02"], ["lagrangian", "--particles=500"], ["climate"]]
)
def test_the_network_command_writes_what_it_prints(args, store, tmp_path, capsys):
    out, graphml = tmp_path / "network.nc", tmp_path / "network.graphml"
    command = ["network", *args, str(store), f"--out={out}", f"--graphml={graphml}", "--json"]
    with pytest.raises(SystemExit, match="0"):
        main(command)
    printed, read = json.loads(capsys.readouterr().out), networkx.read_graphml(graphml)
    assert (len(read), read.size()) == (printed["nodes"], printed["links"])
    assert xr.load_dataset(out).sizes["node"] == printed["nodes"] > 0
    with pytest.raises(SystemExit, match="2"):
        main(command)
