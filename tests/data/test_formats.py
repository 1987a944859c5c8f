"""ZIP and GRIB, and files that are damaged."""

import zipfile

import numpy as np
import pytest

from climop.data import field_names, formats, ingest, open_dataset
from climop.errors import ClimopError

from .samples import assert_holds, cds_file, contents, dataset, grib, hours, total, truth

TIMES, HOURLY = hours("2020-01-31T18", 3), hours("2020-01-31T13", 18, 1)


def pack(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_zip_named_nc(tmp_path, out):
    members = {
        f"data_stream-oper_stepType-{kind}.nc": cds_file(
            tmp_path / kind, dataset([name], HOURLY)
        ).read_bytes()
        for kind, name in [("instant", "msl"), ("accum", "tp")]
    }
    ingest(pack(tmp_path / "reply.nc", members | {"README": b"credit"}), out, step="6h")
    ds = open_dataset(out)
    assert_holds(ds, "msl")
    np.testing.assert_allclose(ds.tp, total("tp", TIMES), rtol=1e-6)


def test_zip_member_names_cannot_lead_outside(tmp_path):
    scratch, message = tmp_path / "a" / "scratch", grib("msl", TIMES[0])
    scratch.parent.mkdir()
    names = ["../../../up.grib", str(tmp_path / "absolute.grib"), "..\\back.grib", ".."]
    path = pack(tmp_path / "reply.zip", dict.fromkeys(names, message))
    assert len(list(formats.open_file(path, scratch))) == 4
    assert [name for name in contents(tmp_path) if not name.startswith("a/scratch/")] == [path.name]


@pytest.mark.parametrize("limit", ["MAX_ZIP_MEMBERS", "MAX_ZIP_RATIO"])
def test_zip_past_a_limit_is_refused_unopened(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(formats, limit, 1)
    path = pack(tmp_path / "big.zip", dict.fromkeys("ab", b"GRIB" + bytes(2**20)))
    with pytest.raises(ClimopError, match="unpack it yourself"):
        list(formats.open_file(path, tmp_path / "scratch"))
    assert not (tmp_path / "scratch").exists()


@pytest.mark.parametrize("edition", [1, 2])
def test_mixed_grib_yields_every_variable(tmp_path, out, edition):
    maps = [("msl", 0), ("t2m", 0), ("u10", 0), ("z", 500), ("z", 850), ("t", 850), ("zs", 0)]
    messages = [grib(name, time, level, edition) for time in TIMES for name, level in maps]
    messages += [grib("tp", time, 0, edition) for time in HOURLY]
    (tmp_path / "mixed").write_bytes(b"".join(messages))
    ingest(tmp_path / "mixed", out)
    ds = open_dataset(out)
    assert sorted(field_names(ds)) == ["msl", "t2m", "t850", "tp", "u10", "z500", "z850", "zs"]
    for name, level in maps:
        assert_holds(ds, name, level)
    np.testing.assert_allclose(ds.tp, total("tp", TIMES), rtol=1e-5)
    with pytest.raises(ClimopError, match="no field 't500'"):
        open_dataset(tmp_path / "mixed", ["t500"])


def test_grib_with_a_bitmap_scanned_by_columns_from_the_south(tmp_path):
    sst = truth("sst", TIMES[0])[0]
    sst[1, 2:5] = np.nan
    scanning = {"jScansPositively": 1, "jPointsAreConsecutive": 1}
    scanning |= {"latitudeOfFirstGridPointInDegrees": -90, "latitudeOfLastGridPointInDegrees": 90}
    (tmp_path / "sst").write_bytes(grib("sst", TIMES[0], values=sst[::-1].T, **scanning))
    np.testing.assert_allclose(open_dataset(tmp_path / "sst").sst[0], sst, rtol=1e-6)


@pytest.mark.parametrize("edition", [1, 2])
def test_total_at_step_zero_is_refused(tmp_path, out, edition):
    zero = grib(
        "tp", TIMES[0], 0, edition, values=np.zeros((7, 12)), stepType="accum", stepRange="0"
    )
    (tmp_path / "analysis").write_bytes(grib("msl", TIMES[0], 0, edition) + zero)
    with pytest.raises(ClimopError, match="step 0"):
        ingest(tmp_path / "analysis", out)
    assert field_names(open_dataset(tmp_path / "analysis")) == ["msl"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_64BIT", "NETCDF3_64BIT_DATA", "grib", "zip"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.5, 0.99])
def test_cut_file_is_refused(tmp_path, kind, kept):
    path = tmp_path / "cut"
    if kind == "grib":
        path.write_bytes(b"".join(grib("msl", time) for time in TIMES))
    elif kind == "zip":
        pack(path, {"data": grib("msl", TIMES[0])})
    else:
        dataset(["msl"], HOURLY).to_netcdf(path, format=kind, engine="netcdf4")
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ClimopError, match=r"cut.*etch it again"):
        open_dataset(path)


def test_paths_that_hold_no_data(tmp_path):
    with pytest.raises(ClimopError, match="No file matches"):
        open_dataset(tmp_path / "*.nc")
    with pytest.raises(ClimopError, match="holds no netCDF"):
        open_dataset(tmp_path)
