"""Files as their makers delivered them, against readers that share no code with climop's."""

import zipfile

import netCDF4
import numpy as np
import pytest
import xarray as xr

from climop.data import ingest, open_dataset, select_field
from climop.sphere import Grid

UPPER_AIR = {"u_component_of_wind": "u", "v_component_of_wind": "v", "geopotential": "z"}
UPPER_AIR |= {"temperature": "t", "specific_humidity": "q", "sea_ice_cover": "siconc"}
NAMES = UPPER_AIR | {"sea_surface_temperature": "sst", "orography": "zs"}
NAMES |= {f"specific_cloud_{p}_water_content": f"c{p[0]}wc" for p in ("ice", "liquid")}
AXES = {"valid_time": "time", "pressure_level": "level", "lat": "latitude", "lon": "longitude"}


def compare_points(ds, raw, rng):
    """Look random points of every raw map up in `ds` by their labels."""
    for name, variable in raw.variables.items():
        dims = [AXES.get(dim, dim) for dim in variable.dimensions]
        if not {"latitude", "longitude"} <= set(dims):
            continue
        # By hand, since ERSST's valid range is in degrees and netCDF4 applies it to the counts.
        variable.set_auto_maskandscale(False)
        counts, attrs = variable[:].astype(float), variable.__dict__
        values = counts * attrs.get("scale_factor", 1) + attrs.get("add_offset", 0)
        values[counts == attrs.get("_FillValue")] = np.nan
        axes = {AXES.get(dim, dim): raw[dim] for dim in variable.dimensions}
        if "expver" in axes:
            values = np.fmax.reduce(values, list(axes).index("expver"))
            del axes["expver"]
        places = [rng.integers(size, size=4) for size in values.shape]
        labels = {
            dim: axis[:].data[at] for (dim, axis), at in zip(axes.items(), places, strict=True)
        }
        if "time" in labels:
            labels["time"] = np.array(netCDF4.num2date(labels["time"], axes["time"].units), str)
            labels["time"] = labels["time"].astype("datetime64[s]")
        if ds.longitude[0] >= 0:
            labels["longitude"] %= 360
        field = ds[NAMES.get(name, name.lower())]
        found = field.sel({dim: at for dim, at in labels.items() if dim in field.dims}).squeeze()
        found = found.transpose(*(dim for dim in labels if dim in found.dims)).values
        expected = values[np.ix_(*places)] * (9.80665 if name == "orography" else 1)
        expected += 273.15 * (getattr(variable, "units", "") == "degree_Celsius")
        np.testing.assert_allclose(
            np.broadcast_to(found, expected.shape), expected, 1e-6, 0, err_msg=name
        )
        yield name


def test_every_netcdf_file_has_its_values_in_place(real_data):
    rng, paths = np.random.default_rng(0), sorted(real_data.glob("*/*.nc"))
    assert paths
    for path in paths:
        members = [path.read_bytes()]
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                members = [archive.read(name) for name in archive.namelist()]
        ds = open_dataset(path)
        assert (np.diff(ds.latitude) < 0).all() and (np.diff(ds.longitude) > 0).all()
        for member in members:
            with netCDF4.Dataset(path.name, memory=member) as raw:
                assert list(compare_points(ds, raw, rng)), path


def open_with_cfgrib(path):
    return xr.load_dataset(path, engine="cfgrib", indexpath="", decode_timedelta=True)


def test_grib_with_levels_and_members(real_data):
    path = real_data / "formats" / "levels_members_3deg.grib"
    ds, peer = open_dataset(path), open_with_cfgrib(path)
    peer = peer.rename(number="member", isobaricInhPa="level").drop_vars(["step", "valid_time"])
    xr.testing.assert_equal(ds, peer.sortby("level").transpose(*ds.z.dims))


def test_reduced_gaussian_grib_keeps_its_points(real_data):
    path = real_data / "formats" / "reduced_gaussian.grib"
    ds, peer = open_dataset(path), open_with_cfgrib(path)
    assert Grid.from_coordinates(ds.latitude, ds.longitude) == Grid.parse("96x192")
    shared = peer.isel(values=np.isin(peer.longitude.round(6), ds.longitude))
    points = {axis: shared[axis].variable for axis in ("latitude", "longitude")}
    assert shared.sizes["values"] > 5000
    np.testing.assert_allclose(
        ds.u10[0].load().sel(points, method="nearest"), shared.u10, atol=1e-5
    )


def test_reference_values(real_data):
    ds = open_dataset(real_data / "era5")
    msl = ds.msl.sel(time=slice("2026-02-01", None)).values
    weights = Grid.from_coordinates(ds.latitude, ds.longitude).area
    error = np.sqrt(((msl[4:48] - msl[:44]) ** 2).mean(axis=(0, 2)) @ weights)
    assert error == pytest.approx(580.3, abs=0.05)
    wind = select_field(open_dataset(real_data / "stratosphere"), "u_10hPa")
    assert wind.sel(latitude=60).mean().item() == pytest.approx(60.754, abs=1e-3)


def test_levels_that_are_not_pressure_and_a_level_in_the_name(real_data):
    isentropic = open_dataset(real_data / "snapshots" / "pv_u_v_340K_195906_1deg.nc")
    assert "level" not in isentropic.coords and "units" not in isentropic.pv.attrs
    assert open_dataset(real_data / "snapshots" / "vo850*.nc").level.values.tolist() == [850]


def test_regional_zip_keeps_its_region_and_its_rain(real_data, out):
    path = real_data / "formats" / "cds_reply_zip_named_nc.nc"
    assert ingest(path, out, step="1d")["missing"] == 1
    ds, hourly = open_dataset(out), open_dataset(path)
    xr.testing.assert_equal(ds.sp, hourly.sp.sel(time=ds.time))
    np.testing.assert_allclose(ds.tp[0], hourly.tp[1:25].sum("time"), rtol=1e-5)


def test_quarter_degree_field_keeps_its_global_mean(real_data, out):
    source = open_dataset(real_data / "ocean" / "adt_global_20190223.nc", ["adt"]).fillna(0.25)
    ingest(source, out, grid="121x240")
    before, after = (
        ds.adt.values[0].mean(axis=1, dtype=float)
        @ Grid.from_coordinates(ds.latitude, ds.longitude).area
        for ds in (source, open_dataset(out))
    )
    assert after == pytest.approx(before, rel=1e-6)
