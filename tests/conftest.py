import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def same_on_any_machine():
    """Make float32 the automatic precision, and Ctrl-C work even in a background job."""
    import torch

    signal.signal(signal.SIGINT, signal.default_int_handler)
    features = dict(torch.cpu.get_capabilities()) | {"avx512_bf16": False, "amx_bf16": False}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cpu, "get_capabilities", lambda: features)
        yield


@pytest.fixture(scope="session")
def real_data():
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("CLIMOP_TEST_DATA", default))
    if not folder.is_dir():
        pytest.skip("no real data: set CLIMOP_TEST_DATA to the folder that holds it")
    return folder


@pytest.fixture(scope="session")
def waves():
    """Return a maker of small simulated records: red-noise waves that travel east."""
    import numpy as np
    import torch
    import xarray as xr

    from climop.data import assemble
    from climop.sphere import Grid
    from climop.sphere.harmonics import harmonics
    from climop.sphere.insolation import year_phase

    usual = {"msl": (101000, 800), "sp": (98500, 800), "t850": (275, 4), "z500": (55000, 600)}
    usual |= {"q850": (0.003, 0.001), "tp": (0.001, 0.001), "sst": (290, 0.5), "u50": (5, 5)}

    def make(names=("msl", "t850"), count=300, grid="12x24", hours=6, seed=0, start="2001-01-01"):
        rng, grid = np.random.default_rng(seed), Grid.parse(grid)
        size = grid.max_degree + 1
        shape = (count, len(names), size, size)
        modal = np.tril(rng.normal(size=shape) + 1j * rng.normal(size=shape))
        modal *= np.append(0, np.arange(2.0, size + 1) ** -1.3)[:, None]
        turn = 0.9 * np.exp(-0.15j * np.arange(size))
        for step in range(1, count):
            modal[step] = turn * modal[step - 1] + 0.436 * modal[step]
        weather = harmonics(grid).to_nodal(torch.from_numpy(modal)).numpy()
        times = np.datetime64(start, "s") + np.timedelta64(hours, "h") * np.arange(count)
        north = np.sin(np.radians(grid.latitude))[:, None]
        season = 2 * north * np.cos(2 * np.pi * year_phase(times))[:, None, None] + north**3
        coords = {"time": times, "latitude": grid.latitude, "longitude": grid.longitude}
        fields = {}
        for index, name in enumerate(names):
            mean, spread = usual[name]
            values = mean + spread * (weather[:, index] / weather.std() + season)
            if name in ("q850", "tp"):
                values = values.clip(0)
            if name == "sst":
                values[:, 2:5, 3:9] = np.nan
            attrs = {"accumulation_seconds": 3600 * hours} if name == "tp" else {}
            fields[name] = xr.DataArray(values.astype("f4"), coords, attrs=attrs)
        return assemble(fields, {"simulated": "true"})

    return make


@pytest.fixture(scope="session")
def fit(tmp_path_factory):
    """Return a function that trains a tiny model; its keywords are the recipe's settings."""
    from climop.training import train

    def fit(data, out=None, /, start_from=None, **settings):
        tiny = {"model": {"width": 16, "depth": 1}, "steps": 20, "precision": "float32"}
        out = out or tmp_path_factory.mktemp("fit") / "model"
        return train(data, out, tiny, settings=settings, start_from=start_from, tracking="off")

    return fit


@pytest.fixture(scope="session")
def seasonal(waves, fit):
    """Return a tiny daily model with seasons, SST forcing, air mass and rain, and its record."""
    record = waves(("sp", "t850", "q850", "tp", "sst"), count=1300, hours=24)
    return fit(record, steps=150, step={"damping": 0.05}), record
