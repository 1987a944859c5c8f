import json
import tracemalloc

import numpy as np
import pytest
import xarray as xr

from climop.cli import main
from climop.data import StoreWriter, ingest, open_dataset, summarise, transfer
from climop.data.store import Status, Store
from climop.errors import ClimopError
from climop.sphere import Grid

from .samples import LATITUDE, assert_holds, cds_file, contents, dataset, hours, total

TIMES = hours("2020-01-31", 8)


def on_grid(names, grid, times=TIMES[:2]):
    return dataset(names, times, (), Grid.parse(grid).latitude, Grid.parse(grid).longitude)


def test_a_millimetre_an_hour_is_six_a_step_across_files_and_months(tmp_path, out):
    ds = dataset(["tp"], hours("2020-01-31", 48, 1))
    ds["tp"][:] = 1e-3
    paths = [cds_file(tmp_path / f"{month}.nc", part) for month, part in ds.groupby("time.month")]
    assert ingest(paths, out, step="6h")["missing"] == 1
    stored = open_dataset(out)
    np.testing.assert_array_equal(stored.time, TIMES[1:])
    np.testing.assert_allclose(stored.tp, 6e-3, rtol=1e-6)
    assert stored.tp.accumulation_seconds == 21600


def test_totals_of_a_store_add_up_again_in_small_batches(tmp_path, out, monkeypatch):
    ingest(dataset(["tp"], hours("2020-01-30", 49, 1)), tmp_path / "6h.zarr", step="6h")
    monkeypatch.setattr(transfer, "_LARGEST_BLOCK_BYTES", 1)
    ingest(tmp_path / "6h.zarr", out, step="1d")
    np.testing.assert_allclose(
        open_dataset(out).tp, total("tp", hours("2020-01-31", 2, 24), 24), 1e-6
    )


def test_every_sixth_hour_of_a_total_is_refused_unless_it_is_a_sum(out):
    ds = dataset(["tp", "msl"], TIMES)
    with pytest.raises(ClimopError, match="fetch all 24"):
        ingest(ds, out)
    with pytest.raises(ClimopError, match="covers only 1h"):
        ingest(ds, out, accumulation="1h")
    ingest(ds, out, accumulation="6h")
    assert_holds(open_dataset(out), "tp")


def test_running_totals_of_era5_land_are_refused(out):
    ds = dataset(["tp"], hours("2020-01-01T01", 48, 1))
    ds["tp"][:] = ds.tp.values.reshape(2, 24, 7, 12).cumsum(1).reshape(ds.tp.shape)
    with pytest.raises(ClimopError, match="ERA5-Land"):
        ingest(ds, out, step="6h")


@pytest.mark.parametrize("source", ["91x180", "centred:60x120", "48x96"])
@pytest.mark.parametrize("target", ["13x24", "centred:16x32", "18x36"])
def test_regridding_keeps_the_global_mean(out, source, target):
    ds = on_grid(["u10"], source)
    ds["u10"] += np.random.default_rng(0).normal(size=ds.u10.shape).astype("f4")
    ingest(ds, out, grid=target)
    before = ds.u10.values.mean(-1, dtype=float) @ Grid.parse(source).area
    after = open_dataset(out).u10.values.mean(-1, dtype=float) @ Grid.parse(target).area
    np.testing.assert_allclose(after, before, rtol=1e-6)


@pytest.mark.parametrize("on_land", [np.nan, 273.15])
def test_regridding_keeps_the_ocean_and_lets_no_placeholder_in(out, on_land):
    ds = on_grid(["sst", "lsm"], "centred:36x72")
    land = (abs(ds.latitude - 10) < 40) & (ds.longitude > 42) & (ds.longitude < 170)
    ds["lsm"][:], ds["sst"][:] = land, xr.where(land, on_land, 290)
    ingest(ds, out, grid="12x24")
    stored = open_dataset(out).isel(time=0)
    np.testing.assert_array_equal(stored.sst.isnull(), stored.lsm > 0.5)
    np.testing.assert_allclose(stored.sst.fillna(290), 290, rtol=1e-6)


def test_files_on_different_grids_join_on_the_target(tmp_path, out):
    soil = on_grid(["lsm"], "centred:18x36").isel(time=0, drop=True)
    soil["slt"] = xr.where(soil.longitude % 30 == 0, 7, 2 + 0 * soil.lsm).T.assign_attrs(units="~")
    sources = [on_grid(["msl"], "37x72"), soil, on_grid(["t2m"], "6x12")]
    ingest(sources, out, grid="6x12")
    for index, source in enumerate(sources):
        ingest(source, tmp_path / str(index), grid="6x12")
        alone = open_dataset(tmp_path / str(index))
        xr.testing.assert_equal(open_dataset(out)[list(alone)], alone)
    assert (open_dataset(out).slt == 2).all(), "a cell takes its commonest class, not their mean"


def test_rows_that_stop_short_of_the_poles_fill_the_caps(out):
    ds = on_grid(["msl"], "37x72").isel(latitude=slice(1, -1))
    ingest(ds, out, grid="37x72")
    stored = open_dataset(out).msl
    np.testing.assert_allclose(stored[:, 1:-1], ds.msl, rtol=1e-6)
    np.testing.assert_allclose(stored[:, [0, -1]], ds.msl[:, [0, -1]], rtol=1e-6)


def test_gaps_are_reported_and_filled_later(tmp_path, out, caplog):
    ds = dataset(["msl", "t2m"], TIMES)
    holed = ds.copy(deep=True)
    holed["t2m"][5] = np.nan
    ingest(holed.drop_isel(time=[2, 3]), out)
    np.testing.assert_array_equal(open_dataset(out).time, TIMES[[0, 1, 4, 6, 7]])
    assert summarise(out)["gaps"] == ["2020-01-31T12:00 to 2020-01-31T18:00", "2020-02-01T06:00"]
    assert "t2m is NaN at 1 times" in caplog.text
    assert ingest(ds, out)["written"] == 3
    xr.testing.assert_equal(open_dataset(out), ds)


def test_later_end_extends_and_final_data_replaces_preliminary(tmp_path, out):
    ds = dataset(["msl"], TIMES)
    early = cds_file(
        tmp_path / "early.nc", ds + 50 * (ds.time > TIMES[1]), ["0001"] * 2 + ["0005"] * 6
    )
    ingest(early, out, end="2020-01-31")
    assert ingest(early, out, end="2020-02-01T06")["written"] == 2
    assert summarise(out)["preliminary"] == ["2020-01-31T12:00 to 2020-02-01T06:00"]
    ingest(cds_file(tmp_path / "final.nc", ds), out)
    assert ingest(early, out)["written"] == 0
    xr.testing.assert_equal(open_dataset(out), ds)
    assert open_dataset(out).ingested_from == ["early.nc", "final.nc"]


def test_store_begun_with_one_time_learns_its_step(out):
    ds = dataset(["msl"], TIMES)
    ingest(ds.isel(time=[0]), out)
    ingest(ds.isel(time=[2, 3]), out)
    assert ingest(ds.isel(time=[1]), out)["missing"] == 0
    xr.testing.assert_equal(open_dataset(out), ds.isel(time=slice(4)))


def test_monthly_means_keep_their_times_and_bounds(out):
    edges = np.arange("2020-01", "2020-06", dtype="datetime64[M]").astype("datetime64[s]")
    ds = dataset(["sst"], edges[:-1])
    ds["time_bnds"] = (("time", "nv"), np.stack([edges[:-1], edges[1:]], 1))
    ds.time.attrs["bounds"] = "time_bnds"
    ingest(ds.isel(time=[0, 1]), out)
    ingest(ds, out)
    assert_holds(open_dataset(out), "sst")
    np.testing.assert_array_equal(open_dataset(out).time_bounds, ds.time_bnds)


def spoil_last_time(ds):
    return ds.where(ds.time < ds.time[-1], -9999)


@pytest.mark.parametrize(
    "change, options, message",
    [
        (lambda ds: ds + 100, {}, "other values of msl"),
        (lambda ds: ds.rename(msl="sp"), {}, "holds msl, not sp"),
        (None, {"grid": "4x8"}, "differs from the new data"),
        (None, {"step": "12h"}, "step of 6h"),
        (None, {"start": "2020-01-31"}, "grows only at its end"),
        (None, {"variables": ["mls"], "overwrite": True}, "Did you mean 'msl'"),
        (None, {"step": "9h", "overwrite": True}, "multiple"),
        (None, {"start": "2021", "overwrite": True}, "runs from 2020-01-31"),
        (None, {"end": "2019"}, "after --end"),
        (lambda ds: ds * np.nan, {"overwrite": True}, "msl is NaN at 7 times"),
        (lambda ds: ds.isel(longitude=[0, 1]), {"grid": "4x8", "overwrite": True}, "regional"),
        (None, {"scheduler": "nonsense://127.0.0.1"}, "No Dask scheduler"),
    ],
)
def test_bad_input_leaves_the_store_untouched(out, change, options, message):
    ds = dataset(["msl"], TIMES)
    ingest(ds, out, start=TIMES[1], end=TIMES[4])
    before = contents(out.parent)
    with pytest.raises(ClimopError, match=message):
        ingest(change(ds) if change else ds, out, **{"start": TIMES[1], **options})
    assert contents(out.parent) == before


def test_overwrite_keeps_the_old_store_until_the_new_is_finished(out, monkeypatch):
    ds = dataset(["msl"], TIMES)
    ingest(ds, out)
    monkeypatch.setattr(transfer, "BLOCK_BYTES", 1)
    with pytest.raises(ClimopError, match=r"-9999 Pa at 2020-02-01T18:00"):
        ingest(spoil_last_time(ds + 100), out, overwrite=True)
    xr.testing.assert_equal(open_dataset(out), ds)
    ingest(ds + 100, out, overwrite=True)
    xr.testing.assert_equal(open_dataset(out), ds + 100)
    assert list(out.parent.iterdir()) == [out]
    with pytest.raises(ClimopError, match="both a source and the result"):
        ingest(out, out, overwrite=True)


def test_rollout_is_not_taken_for_an_unfinished_ingestion(out):
    ds = dataset(["msl"], TIMES)
    with StoreWriter.create(out, ds) as writer:
        writer.write(0, {"msl": ds.msl[:2]})
    with pytest.raises(ClimopError, match="--overwrite"):
        ingest(ds, out)


def test_constants_alone_make_a_store(out):
    ds = dataset(["lsm"], TIMES[:1]).squeeze(drop=True)
    ingest(ds, out)
    assert ingest(ds, out)["written"] == 0
    xr.testing.assert_equal(open_dataset(out), ds)


def test_memory_does_not_grow_with_length(tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "BLOCK_BYTES", 2**19)
    peaks = []
    for count in (16, 16, 160):
        path = cds_file(
            tmp_path / f"{len(peaks)}.nc", on_grid(["msl"], "91x180", hours("2020", count))
        )
        tracemalloc.start()
        ingest(path, path.with_suffix(".zarr"), grid="13x24", workers=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def run(capsys, *args):
    with pytest.raises(SystemExit) as stop:
        main([str(arg) for arg in args])
    return stop.value.code, "".join(capsys.readouterr())


def test_commands(tmp_path, out, capsys):
    ds = dataset(["msl", "z"], TIMES, [500]).drop_isel(time=3)
    ds["msl"] = (ds.msl / 100).drop_attrs()
    command = ["ingest", cds_file(tmp_path / "in.nc", ds), "--out", out, "--units", "msl=hPa"]
    code, text = run(capsys, *command, "--dry-run")
    assert code == 0 and "5.4 kB" in text and not out.exists()
    assert run(capsys, *command[:-1], "msl")[0] == 2
    assert run(capsys, *command)[0] == 0
    assert Store(out).status[3] == Status.MISSING

    info = json.loads(run(capsys, "info", out, "--json")[1])
    assert (info["grid"], info["step"], info["complete"]) == (f"poles:{LATITUDE.size}x12", "6h", 7)
    assert info["fields"]["z500"]["max"] == ds.z.max()
    text = run(capsys, "info", out)[1]
    assert "2020-01-31T18:00" in text and "in.nc" in text and f"{ds.z.max():.6g} m2 s-2" in text
