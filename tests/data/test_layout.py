"""However a file lays a field out, the dataset and the store are the same."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from climop.data import field_names, ingest, open_dataset
from climop.errors import ClimopError

from .samples import HOUR, LATITUDE, LONGITUDE, assert_holds, cds_file, dataset, hours

TIMES, LEVELS = hours("2020-01-31", 6), (250, 500, 850)
# Names and units, with the scale and offset from SI.
SPELLINGS = {
    "z": (["z", "geopotential", "zg", "HGT"], [("m**2 s**-2", 1, 0), ("m", 1 / 9.80665, 0)]),
    "t": (["t", "temperature", "ta", "air"], [("K", 1, 0), ("degC", 1, -273.15)]),
}
AXES = {
    "time": ["time", "valid_time", "TIME"],
    "level": ["level", "pressure_level", "plev", "isobaricInhPa"],
    "latitude": ["latitude", "lat"],
    "longitude": ["longitude", "lon"],
}
EPOCHS = ["hours since 1900-01-01", "seconds since 1970-01-01", "days since 1800-1-1 00:00:0.0"]


def save_in_random_layout(ds, name, path, draw):
    """Write a part of the field, and return its packing step in SI units."""

    def pick(options):
        return draw(st.sampled_from(options))

    units, scale, offset = pick(SPELLINGS[name][1])
    array = (ds[name].astype(float) * scale + offset).assign_attrs(units=units)
    west = pick([0, -180, 150, -360])
    array = array.assign_coords(longitude=(array.longitude - west) % 360 + west).sortby("longitude")
    if draw(st.booleans()):
        array = xr.concat(
            [array, array[..., :1].assign_coords(longitude=[west + 360])], "longitude"
        )
    pressure, size = pick([("hPa", 1), ("millibars", 1), ("Pa", 100)])
    array = array.assign_coords(level=("level", array.level.values * size, {"units": pressure}))
    array = array.isel({dim: slice(None, None, pick([1, -1])) for dim in array.dims})
    array = array.transpose(*draw(st.permutations(array.dims)))
    array = array.squeeze() if draw(st.booleans()) else array
    names = {axis: pick(options) for axis, options in AXES.items()}
    array = array.rename(names).rename(pick(SPELLINGS[name][0]))
    encoding = {names["time"]: {"units": pick(EPOCHS), "dtype": "float64"}}
    packing = 0.0
    if draw(st.booleans()):
        packing = float(np.ptp(array.values)) / 65000
        middle = float(array.max() + array.min()) / 2
        packed = {"scale_factor": packing, "add_offset": middle, "_FillValue": -32767}
        encoding[array.name] = {"dtype": "int16", **packed}
    container = pick(["NETCDF4", "NETCDF3_64BIT", "zarr"])
    if container == "zarr":
        array.to_dataset().to_zarr(path, encoding=encoding, zarr_format=2)
    else:
        array.to_netcdf(path, format=container, encoding=encoding)
    return packing / scale


@settings(max_examples=40)
@given(name=st.sampled_from(["z", "t"]), data=st.data())
def test_any_layout_gives_the_same_store(tmp_path_factory, name, data):
    folder, ds = tmp_path_factory.mktemp("layout"), dataset([name], TIMES, LEVELS)
    cut, overlap = data.draw(st.integers(1, 5)), data.draw(st.integers(0, 2))
    by_time = data.draw(st.sampled_from([[slice(None)], [slice(cut + overlap), slice(cut, None)]]))
    by_level = data.draw(st.sampled_from([[[0, 1, 2]], [[1], [0, 2]], [[0, 1], [1, 2]]]))
    parts = [ds.isel(time=times, level=levels) for times in by_time for levels in by_level]
    paths = [folder / f"part{index}" for index in range(len(parts))]
    packing = max(
        save_in_random_layout(part, name, path, data.draw)
        for part, path in zip(parts, paths, strict=True)
    )
    ingest(data.draw(st.permutations(paths)), folder / "out.zarr")
    stored = open_dataset(folder / "out.zarr")
    assert stored[name].dims == ("time", "level", "latitude", "longitude")
    xr.testing.assert_equal(stored.drop_vars(name), ds.drop_vars(name))
    xr.testing.assert_allclose(stored, ds, rtol=2e-7, atol=packing / 2)


@pytest.mark.parametrize("given_as", [[-30, 0, 30], [330, 0, 30], [0, 30, 330], [30, 0, -30]])
def test_region_across_greenwich_stays_in_one_piece(given_as):
    ds = open_dataset(dataset(["msl"], TIMES, (), LATITUDE[1:4], np.array(given_as)))
    assert ds.longitude.values.tolist() == [-30, 0, 30]
    assert_holds(ds, "msl")


def test_final_data_wins_over_preliminary_and_nothing_is_doubled(tmp_path, out):
    ds = dataset(["msl"], TIMES[:4])
    row = xr.DataArray(np.arange(4), dims="time")
    versions = xr.concat([ds.where(row < 2), (ds + 50).where((row == 1) | (row == 2))], "expver")
    versions.assign_coords(expver=[1, 5]).to_netcdf(tmp_path / "legacy.nc")
    expected = ds.msl + np.array([0, 0, 50, np.nan])[:, None, None]
    np.testing.assert_allclose(open_dataset(tmp_path / "legacy.nc").msl, expected)
    result = ingest(tmp_path / "legacy.nc", out)
    assert (result["preliminary"], result["missing"]) == (1, 1)


def test_overlapping_files_that_disagree_are_refused():
    ds = dataset(["msl"], TIMES)
    with pytest.raises(ClimopError, match="different values of msl at 2020-01-31T12"):
        open_dataset([ds, ds.isel(time=[2]) + 5]).load()
    with pytest.raises(ClimopError, match="differ in latitude"):
        open_dataset([ds, dataset(["t2m"], TIMES, latitude=LATITUDE[1:])])


def test_times_that_a_field_lacks_are_left_out(caplog):
    ds = open_dataset([dataset(["msl"], TIMES), dataset(["t2m"], TIMES[2:])])
    np.testing.assert_array_equal(ds.time, TIMES[2:])
    assert_holds(ds, "msl")
    assert "2020-01-31T00:00 to 2020-01-31T06:00" in caplog.text


def test_z_is_orography_only_at_the_surface(tmp_path):
    surface = dataset(["zs", "t"], TIMES, LEVELS).rename(zs="z")
    ds = open_dataset(surface)
    assert ds.zs.dims == ("latitude", "longitude")
    assert_holds(ds, "zs")
    aloft = dataset(["z"], TIMES, [500]).squeeze(drop=True)
    assert (
        field_names(open_dataset(aloft)) == field_names(open_dataset(aloft.isel(time=0))) == ["z"]
    )
    aloft.to_netcdf(tmp_path / "geopotential_500hPa_2020_5.625deg.nc")
    assert field_names(open_dataset(tmp_path / "*.nc")) == ["z500"]


def test_ncep_temperature_at_two_metres_is_not_at_two_hectopascals():
    ds = dataset(["t2m"], TIMES).rename(t2m="air").expand_dims(level=[2.0])
    ds.level.attrs["units"], ds.air.attrs["long_name"] = "m", "4xDaily Air temperature at 2 m"
    assert_holds(open_dataset(ds), "t2m")


def test_series_unknown_variables_and_attributes_pass_through():
    ds = dataset(["msl"], TIMES).assign(co2=("time", np.arange(6.0)), tracer=lambda d: d.msl * 2)
    for chosen in (ds, ds.isel(time=2)):
        opened = open_dataset(chosen.assign_attrs(title="mine"))
        assert opened.title == "mine"
        for name in ("co2", "tracer"):
            np.testing.assert_array_equal(opened[name].squeeze(), chosen[name])


def test_weatherbench_forecasts_get_start_and_lead(tmp_path, out):
    leads = np.array([0, 6]) * HOUR
    ds = dataset(["msl"], TIMES).expand_dims(prediction_timedelta=leads, axis=1)
    ds.to_netcdf(tmp_path / "forecast.nc")
    opened = open_dataset(tmp_path / "forecast.nc")
    assert opened.msl.dims == ("init_time", "lead_time", "latitude", "longitude")
    np.testing.assert_array_equal(opened.lead_time, leads)
    np.testing.assert_array_equal(open_dataset(ds.isel(time=0)).time, TIMES[:2])
    with pytest.raises(ClimopError, match="forecasts"):
        ingest(opened, out)


def test_units_are_stated_or_refused_and_never_guessed(tmp_path, out, caplog):
    ds = dataset(["msl", "t2m"], TIMES)
    ds["msl"] = (ds.msl / 100).drop_attrs()
    with pytest.raises(ClimopError, match="has no units"):
        ingest(ds, out)
    with pytest.raises(ClimopError, match="not physical"):
        ingest(ds, out, units={"msl": "Pa"})
    with pytest.raises(ClimopError, match="does not convert"):
        ingest(ds, out, units={"msl": "m"})
    assert field_names(open_dataset(ds, units={"msl": "m"})) == ["t2m"] and "msl" in caplog.text
    ingest(cds_file(tmp_path / "hpa.nc", ds), out, units={"MSL": "hPa"})
    assert_holds(open_dataset(out), "msl")
    np.testing.assert_array_equal(open_dataset(out).longitude, LONGITUDE)
