"""Time a climate network, and take its peak memory, against pyunicorn's.

    python scripts/benchmarks/networks.py ersst_monthly_1982_2016.nc [--peer] [--grid 180x360]

Each side runs in a process of its own, on every cell that varies, at a link density of 0.005.
The time runs from values in memory to the network; climop's includes its significance tests,
clustering and communities. pyunicorn needs igraph, which is under the GPL, so install them apart
and put them on PYTHONPATH. Times are CPU seconds; set OMP_NUM_THREADS=1.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import xarray as xr

from climop.data import open_dataset

DENSITY = 0.005


def with_climop(field: xr.DataArray, grid: str | None) -> tuple[float, int, int]:
    import sknetwork  # noqa: F401  (imports are not timed on either side)

    from climop.analysis.networks import climate_network

    # Under another name than sst the frozen sea is kept, as it is for the peer.
    data = open_dataset(field.to_dataset(name="field"))
    began = time.process_time()
    graph = climate_network(data, density=DENSITY, grid=grid)
    return time.process_time() - began, graph.sizes["node"], graph.sizes["link"]


def with_pyunicorn(field: xr.DataArray, grid: str | None) -> tuple[float, int, int]:
    from pyunicorn.climate import ClimateData, TsonisClimateNetwork
    from pyunicorn.core import GeoGrid

    row, column = np.nonzero(np.ptp(field.values, axis=0) > 0)
    places = field["latitude"].values[row], field["longitude"].values[column]
    began = time.process_time()
    nodes = GeoGrid(np.arange(field.sizes["time"]), *places, 2)
    data = ClimateData(field.values[:, row, column], nodes, time_cycle=12, silence_level=2)
    network = TsonisClimateNetwork(data, link_density=DENSITY, winter_only=False, silence_level=2)
    return time.process_time() - began, network.N, network.n_links


def measure(side: str, path: str, grid: str | None) -> str:
    build = {"climop": with_climop, "pyunicorn": with_pyunicorn}[side]
    seconds, nodes, links = build(open_dataset(path)["sst"].load(), grid)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return f"{side:<10} {nodes:7,} nodes {links:10,} links {seconds:6.2f} s {peak:5.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="monthly sst")
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--peer", action="store_true", help="also run pyunicorn")
    either.add_argument("--grid", help="regrid first")
    args = parser.parse_args()
    for side in ["climop", "pyunicorn"][: 1 + args.peer]:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            print(pool.submit(measure, side, args.data, args.grid).result())


if __name__ == "__main__":
    main()
