"""Checks of the real services, for users to run: ``CLIMOP_TEST_LIVE=wb2,arco,cds,opendata``."""

import os

import numpy as np
import pytest

from climop.data import ingest, open_dataset


@pytest.mark.parametrize("source", ["wb2", "arco", "cds", "opendata"])
def test_live_service_gives_a_plausible_atmosphere(source, out):
    if source not in os.environ.get("CLIMOP_TEST_LIVE", "").split(","):
        pytest.skip(f"it downloads from {source}; name that in CLIMOP_TEST_LIVE to run it")
    fields, period = ["msl", "z500", "zs"], {}
    if source != "opendata":
        fields, period = [*fields, "tp"], {"start": "2020-01-01", "end": "2020-01-01T06"}
    assert ingest(source, out, fields, "32x64", **period)["written"] == 2
    ds = open_dataset(out)
    mean = ds.weighted(np.cos(np.radians(ds.latitude))).mean()
    assert 100_800 < mean.msl < 101_400 and 54_000 < mean.z < 57_000
    peak = ds.zs.isel(ds.zs.argmax(...))
    assert 25 < peak.latitude < 40 and 75 < peak.longitude < 100, "Tibet is misplaced"
    if "tp" in ds:
        assert 5e-4 < mean.tp < 1e-3, "the globe gets about 3 mm a day"
