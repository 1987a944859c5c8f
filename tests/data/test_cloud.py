"""WeatherBench 2 and ARCO-ERA5, as small stores of the same layouts behind a loopback server."""

import numpy as np
import pytest

from climop.data import ingest, open_dataset, transfer, variables
from climop.data.sources import cloud, web
from climop.data.sources.feed import Selection
from climop.data.store import Status, Store
from climop.errors import ClimopError
from climop.sphere import Grid

from .samples import assert_holds, dataset, hours, total, truth
from .standins import CUT

COARSE, MEDIUM, FINE, HOURLY = cloud.ARCHIVES["wb2"]
(ARCO,) = cloud.ARCHIVES["arco"]


def publish(bucket, archive, ds, chunk, **attrs):
    ds = ds.rename({n: known.era5_name for n in ds.data_vars if (known := variables.find(n))})
    encoding = {
        name: {"chunks": [chunk if dim == "time" else size for dim, size in array.sizes.items()]}
        for name, array in ds.items()
    }
    path = bucket.folder / archive.address.removeprefix("gs://")
    ds.assign_attrs(attrs).to_zarr(path, mode="w", zarr_format=2, encoding=encoding)


@pytest.fixture
def weatherbench(bucket):
    grid = Grid.parse("centred:32x64")
    times, names = hours("2020-01-01", 24), ["msl", "z", "tp", "sst", "zs"]
    ds = dataset(names, times, (500, 850), grid.latitude[::-1], grid.longitude)
    ds["total_precipitation_6hr"] = ds.tp.drop_attrs() * 6
    ds["sst"], ds["zs"] = ds.sst * np.nan, ds.zs.isel(time=0, drop=True)
    publish(bucket, COARSE, ds.transpose(..., "longitude", "latitude"), chunk=8)
    return bucket


def arco(bucket, nan_day=None, final="2020-01-02"):
    ds = dataset(["msl", "t", "tp", "lsm"], hours("2019-12-31T20", 84, 1), (500, 850))
    written = (ds.time >= np.datetime64("2020-01-01")) & (ds.time.dt.day < 4)
    ds = ds.where(written & (ds.time.dt.day != nan_day))
    dates = {"start": "2020-01-01", "stop": final, "stop_era5t": "2020-01-03"}
    publish(bucket, ARCO, ds, 1, **{f"valid_time_{key}": day for key, day in dates.items()})


def test_weatherbench_is_read_anonymously_and_each_chunk_once(
    weatherbench, out, monkeypatch, tmp_path
):
    (tmp_path / "netrc").write_text("default login someone password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setattr(transfer, "BLOCK_BYTES", 1)
    options = {"grid": "centred:32x64", "start": "2020-01-02", "end": "2020-01-04"}
    ingest("wb2", out, ["msl", "z500", "z850", "tp", "zs"], **options)
    ds = open_dataset(out)
    np.testing.assert_array_equal(ds.time, hours("2020-01-02", 12))
    assert ds.latitude[0] == 87.1875
    for name, level in [("msl", 0), ("z", 500), ("z", 850), ("zs", 0)]:
        assert_holds(ds, name, level)
    hourly = truth("tp", ds.time.values, 0, ds.latitude.values, ds.longitude.values)
    np.testing.assert_allclose(ds.tp, 6 * hourly, rtol=1e-6)
    for name in ("/geopotential/", "pressure/", "6hr/"):
        assert list(weatherbench.hits(name).values()) == [1, 1]
    assert not any("Authorization" in sent for *_, sent in weatherbench.seen)


def test_dry_run_counts_whole_chunks_and_fetches_none(weatherbench, out):
    plan = ingest("wb2", out, ["z500"], "16x32", "2020-01-02", "2020-01-04", dry_run=True)
    assert plan["download_bytes"] == round(0.65 * 2 * 8 * 2 * 32 * 64 * 4)
    assert plan["store_bytes"] == 12 * 16 * 32 * 4
    assert not weatherbench.hits("/geopotential/")


@pytest.mark.parametrize(
    "fields, grid, step, start, archive",
    [
        (["z500", "tp"], "32x64", 24, "2020", COARSE),
        (["z500"], "48x96", 6, "2020", MEDIUM),
        (["z500"], "180x360", 6, "2020", FINE),
        (["z500"], None, 6, "2020", FINE),
        (["u_10hPa"], "32x64", 6, "2020", HOURLY),
        (["tisr"], "32x64", 6, "2020", HOURLY),
        (["msl"], "32x64", 3, "2020", HOURLY),
        (["msl"], "32x64", 6, "2020-01-01T03", HOURLY),
    ],
)
def test_smallest_store_that_serves(fields, grid, step, start, archive):
    when, step = np.datetime64(start, "s"), np.timedelta64(3600 * step, "s")
    selection = Selection(fields, grid and Grid.parse(grid), when, None, step, {})
    assert next(a for a in cloud.ARCHIVES["wb2"] if a.serves(selection, fields)) == archive


def test_field_that_a_store_lacks_comes_from_the_next(weatherbench, out):
    publish(weatherbench, MEDIUM, dataset(["t2m"], hours("2020-01-01", 2)), 1)
    ingest("wb2", out, ["t2m"], "7x12", "2020")
    assert open_dataset(out).attrs["ingested_from"] == [MEDIUM.address]


@pytest.mark.parametrize("field, message", [("sst", "sst is NaN at 24"), ("d2m", "Use arco")])
def test_field_that_is_nan_throughout_is_refused(weatherbench, out, field, message):
    with pytest.raises(ClimopError, match=message):
        ingest("wb2", out, ["msl", field], "16x32", "2020")
    assert not any(out.parent.iterdir())


def test_arco_nan_day_is_left_incomplete_then_refetched_and_finalised(bucket, out, caplog):
    arco(bucket, nan_day=2)
    fields = ["msl", "t850", "tp", "lsm"]
    ingest("arco", out, fields, start="2019")
    # The first total needs hours before the record, and 3 January's first needs the lost day.
    assert Store(out).status.tolist() == [0, 1, 1, 1, 0, 0, 0, 0, 0, 2, 2, 2]
    assert "2020-01-02T00:00 to 2020-01-03T00:00" in caplog.text
    assert set(bucket.hits("/temperature/").values()) == {1}

    arco(bucket, final="2020-01-03")
    assert ingest("arco", out, fields, start="2019")["written"] == 8
    assert (Store(out).status[1:] == Status.COMPLETE).all()
    ds = open_dataset(out)
    assert_holds(ds, "t", 850)
    assert_holds(ds, "lsm")
    np.testing.assert_allclose(ds.tp, total("tp", ds.time.values), rtol=1e-6)


def test_busy_and_cut_replies_are_retried_and_never_read_as_nan(weatherbench, out):
    weatherbench.faults["pressure/"] = [(429, b""), (503, b""), CUT]
    assert ingest("wb2", out, ["msl"], "centred:32x64", "2020")["missing"] == 0
    assert_holds(open_dataset(out), "msl")


def test_denied_chunk_stops_ingestion(weatherbench, out):
    weatherbench.faults["pressure/"] = [(403, b"")]
    with pytest.raises(ClimopError, match="HTTP 403"):
        ingest("wb2", out, ["msl"], "16x32", "2020")


def test_offline(out, monkeypatch):
    monkeypatch.setattr(web, "OFFLINE_SECONDS", 0)
    with pytest.raises(ClimopError, match="Cannot reach"):
        ingest("arco", out, ["msl"], start="2020")


def test_any_store_by_address_and_a_map_with_a_lost_tile_is_a_gap(bucket, out):
    encoding = {"msl": {"chunks": (1, 7, 6)}}
    path = bucket.folder / "own.zarr"
    dataset(["msl"], hours("2020-01-01", 3)).to_zarr(path, zarr_format=2, encoding=encoding)
    (path / "msl" / "1.0.1").unlink()
    ingest(f"{bucket.url}/own.zarr", out, ["msl"])
    assert Store(out).status.tolist() == [1, 0, 1]
    with pytest.raises(ClimopError, match="No Zarr store"):
        ingest(f"{bucket.url}/other.zarr", out, ["msl"])
    with pytest.raises(ClimopError, match="no login or token") as caught:
        ingest(f"{bucket.url}/own.zarr?token=secret", out, ["msl"])
    assert "secret" not in str(caught.value)
