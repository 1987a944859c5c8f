"""ECMWF's open data, as index and GRIB 2 files behind a loopback server."""

import json

import numpy as np
import pytest

from climop.data import ingest, open_dataset
from climop.data.sources import opendata
from climop.data.store import Status, Store
from climop.errors import ClimopError

from .samples import LONGITUDE, assert_holds, cds_file, dataset, grib, hours, truth
from .standins import CUT

FIELDS = ["msl", "t2m", "z500", "zs"]


def publish(bucket, run, stream="oper", west=-180):
    run = np.datetime64(run, "s")
    height = truth("z", run, 500, longitude=LONGITUDE + west)[0] / 9.80665
    messages = {
        ("2t", "sfc", None): grib("t2m", run, 0, 2, west),
        ("t", "pl", "850"): grib("t", run, 850, 2, west),
        ("gh", "pl", "500"): grib("z", run, 500, 2, west, height, paramId=156),
        ("z", "sfc", None): grib("zs", run, 0, 2, west),
        ("msl", "sfc", None): grib("msl", run, 0, 2, west),
    }
    lines, offset = [], 0
    for (param, levtype, level), message in messages.items():
        entry = {"param": param, "levtype": levtype, "step": "0", "type": "fc"}
        entry |= {"_offset": offset, "_length": len(message)} | (
            {"levelist": level} if level else {}
        )
        lines.append(json.dumps(entry))
        offset += len(message)
    name = run.item().strftime(f"%Y%m%d/%Hz/ifs/0p25/{stream}/%Y%m%d%H0000-0h-{stream}-fc")
    (bucket.folder / name).parent.mkdir(parents=True)
    (bucket.folder / f"{name}.index").write_text("\n".join(lines))
    (bucket.folder / f"{name}.grib2").write_bytes(b"".join(messages.values()))


def test_latest_two_runs_with_either_longitude_origin(bucket, out, monkeypatch):
    monkeypatch.setattr(opendata, "now", lambda: np.datetime64("2026-07-01T19", "s"))
    publish(bucket, "2026-07-01T00", west=0)
    publish(bucket, "2026-07-01T06", west=-180)
    bucket.faults["grib2"] = [(429, b""), CUT]
    ingest("opendata", out, FIELDS)
    ds = open_dataset(out)
    np.testing.assert_array_equal(ds.time, hours("2026-07-01", 2))
    np.testing.assert_array_equal(ds.longitude, LONGITUDE)
    for name, level in [("msl", 0), ("t2m", 0), ("z", 500), ("zs", 0)]:
        assert_holds(ds, name, level)
    assert all("Range" in sent for _, path, sent in bucket.seen if "grib2" in path)


def test_older_stream_missing_run_and_replacement_by_era5(bucket, out, tmp_path):
    publish(bucket, "2026-01-01T06", "scda")
    publish(bucket, "2026-01-01T12")
    period = {"start": "2026-01-01", "end": "2026-01-01T12"}
    size = len(grib("msl", np.datetime64("2026-01-01", "s"), 0, 2))
    assert ingest("opendata", out, ["msl"], dry_run=True, **period)["download_bytes"] == 2 * size
    ingest("opendata", out, ["msl"], **period)
    assert Store(out).status.tolist() == [Status.MISSING, *[Status.PRELIMINARY] * 2]
    ingest(cds_file(tmp_path / "era5.nc", dataset(["msl"], hours("2026-01-01", 3))), out)
    assert (Store(out).status == Status.COMPLETE).all()


@pytest.mark.parametrize(
    "field, message",
    [("tp", "zero in an initial state"), ("sst", "has no sst"), ("t500", "no t500")],
)
def test_field_that_an_initial_state_lacks_is_refused(bucket, out, field, message):
    publish(bucket, "2026-07-01T00")
    with pytest.raises(ClimopError, match=message):
        ingest("opendata", out, ["msl", field], start="2026-07-01", end="2026-07-01T00")
    assert not any(out.parent.iterdir())
