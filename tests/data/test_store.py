import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from climop.data import StoreWriter, field_names, open_dataset, select_field
from climop.data.store import Store, schema
from climop.errors import ClimopError

from .samples import HOUR, LATITUDE, LONGITUDE, contents, hours, truth

TIMES = hours("2020", 10)
MSL = truth("msl", TIMES).astype(np.float32)


def create(path, times=TIMES, fields=("msl",), **options):
    return StoreWriter.create(path, fields, times, LATITUDE, LONGITUDE, **options)


@pytest.fixture
def store(out):
    with create(out) as writer:
        writer.write(0, {"msl": MSL})
    return out


@pytest.mark.filterwarnings("error")
def test_plain_xarray_reads_what_climop_reads(out):
    rng = np.random.default_rng(0)
    values = {name: rng.random((10, 2, 7, 12), "f4") for name in ("msl", "z500", "z850", "t850")}
    bounds = np.stack([TIMES - 6 * HOUR, TIMES], 1)
    options = {"members": 2, "static": {"lsm": MSL[0]}, "time_bounds": bounds}
    with create(out, fields=list(values), attrs={"seed": np.int64(3)}, **options) as writer:
        writer.write(0, values)
        writer.update_attrs({"verdict": "sound"})
    ds, plain = open_dataset(out), xr.open_zarr(out, chunks=None)
    xr.testing.assert_equal(ds, plain.drop_vars("status"))
    assert ds.z.dims == ("time", "member", "level", "latitude", "longitude")
    assert field_names(ds) == [*values, "lsm"] and ds.attrs == {"seed": 3, "verdict": "sound"}
    for name, expected in values.items():
        np.testing.assert_array_equal(select_field(ds, name), expected)
    np.testing.assert_array_equal(open_dataset(out, ["msl"]).time_bounds, bounds)
    assert len(list((out / "t").glob("[0-9]*"))) == 2, "an absent level takes no space"


def indexer(size):
    index = st.integers(-size, size - 1)
    # xarray fails on an empty backward slice of any lazy array.
    slices = st.slices(size).filter(lambda part: range(size)[part] or (part.step or 1) > 0)
    return index | slices | st.lists(index, min_size=1)


@given(st.data())
def test_blocks_in_any_order_read_back_under_any_indexing(tmp_path_factory, data):
    path = tmp_path_factory.mktemp("store") / "data.zarr"
    spans = st.tuples(st.integers(0, 9), st.integers(1, 6))
    written = np.zeros(10, bool)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(schema, "_CHUNK_BYTES", MSL[: data.draw(st.integers(1, 8))].nbytes)
        with create(path) as writer:
            for start, count in data.draw(st.lists(spans, min_size=1, max_size=4)):
                writer.write(start, {"msl": MSL[start : start + count]})
                written[start : start + count] = True
    expected = xr.DataArray(MSL[written], dims=("time", "latitude", "longitude"))
    indexers = {dim: data.draw(indexer(size)) for dim, size in expected.sizes.items()}
    np.testing.assert_array_equal(open_dataset(path).msl.isel(indexers), expected.isel(indexers))
    assert np.isnan(xr.open_zarr(path, chunks=None).msl[~written]).all()


def test_one_time_then_more_keeps_the_times(out):
    with create(out, TIMES[:1]) as writer:
        writer.write(0, {"msl": MSL[:1]})
    with StoreWriter.open(out) as writer:
        writer.extend(TIMES[1:])
        assert writer.complete.tolist() == [True] + [False] * 9
        writer.write(1, {"msl": MSL[1:]})
    plain = xr.open_zarr(out, chunks=None)
    np.testing.assert_array_equal(plain.time, TIMES)
    np.testing.assert_array_equal(plain.msl, MSL)


def test_thousand_years_do_not_wrap(out):
    times = hours("2020", 10, step=24 * 365 * 111)
    with create(out, times) as writer:
        writer.write(0, {"msl": MSL})
    np.testing.assert_array_equal(open_dataset(out).time, times)


def test_truncated_times_do_not_come_back(store):
    with StoreWriter.open(store) as writer:
        writer.truncate(3)
        writer.extend(TIMES[3:])
        assert np.isnan(xr.open_zarr(store, chunks=None).msl[3:]).all()
        writer.truncate()
    np.testing.assert_array_equal(xr.open_zarr(store, chunks=None).msl, MSL[:3])


def test_planar_samples_from_a_template(out):
    values = np.arange(24, dtype="f4").reshape(4, 2, 3)
    coords = {"time": [0.0, 0.5], "x": ("x", [0.0, 1.0, 2.0], {"period": 3.0})}
    template = xr.Dataset({"u": (("sample", "time", "x"), values, {"units": "1"})}, coords)
    with StoreWriter.create(out, template) as writer:
        writer.write(0, {"u": values})
    expected = template.assign_coords(sample=np.arange(4))
    xr.testing.assert_identical(open_dataset(out), expected)
    xr.testing.assert_identical(open_dataset(expected), expected)


def test_old_result_survives_until_the_new_has_data(store):
    before = contents(store.parent)
    with pytest.raises(ClimopError, match="--overwrite"):
        create(store)
    with pytest.raises(ClimopError, match="shape"), create(store, overwrite=True) as writer:
        writer.write(0, {"msl": MSL.swapaxes(1, 2)})
    assert contents(store.parent) == before
    with create(store, overwrite=True) as writer:
        writer.write(0, {"msl": MSL[5:]})
    np.testing.assert_array_equal(open_dataset(store).msl, MSL[5:])
    assert list(store.parent.iterdir()) == [store]


def test_overwrite_spares_what_climop_did_not_write(store, tmp_path):
    xr.open_zarr(store, chunks=None).to_zarr(tmp_path / "copy.zarr", zarr_format=2)
    for path in (tmp_path / "copy.zarr", store.parent, store / ".zgroup"):
        with pytest.raises(ClimopError, match="not a climop store"):
            create(path, overwrite=True)


def test_copy_made_by_xarray_keeps_its_gaps(out, tmp_path):
    with create(out) as writer:
        writer.write(4, {"msl": MSL[4:]})
    xr.open_zarr(out, chunks=None).to_netcdf(tmp_path / "copy.nc")
    np.testing.assert_array_equal(open_dataset(tmp_path / "copy.nc").msl, MSL[4:])


def test_second_writer_is_refused_before_and_after_the_first_write(out):
    with create(out) as writer:
        with pytest.raises(ClimopError, match="Another process"):
            create(out)
        writer.write(0, {"msl": MSL})
        for second in (StoreWriter.open, lambda path: create(path, overwrite=True)):
            with pytest.raises(ClimopError, match="Another process"):
                second(out)
    np.testing.assert_array_equal(open_dataset(out).msl, MSL)


def test_space_is_checked_first(out, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=MSL.nbytes - 1))
    with pytest.raises(ClimopError, match=r"needs 3\.4 kB"):
        create(out)
    assert not any(out.parent.iterdir())


def test_damage_and_newer_formats_are_refused(store):
    (store / "msl" / "0.0.0").write_bytes(b"cut")
    with pytest.raises(ClimopError, match="damaged"):
        open_dataset(store).load()
    document = json.loads((store / ".zmetadata").read_text()) | {"climop_format": 99}
    (store / ".zmetadata").write_text(json.dumps(document))
    with pytest.raises(ClimopError, match="Upgrade"):
        Store(store)
