"""Made-up weather with known values, in the layouts in which ERA5 is delivered."""

import eccodes
import numpy as np
import xarray as xr

LATITUDE, LONGITUDE = np.linspace(90, -90, 7), np.arange(12) * 30.0
HOUR = np.timedelta64(3600, "s")
# The mean, the size of the variations, the units and the GRIB parameter of each variable.
QUANTITIES = {
    "msl": (101_000, 1000, "Pa", 151),
    "t2m": (280, 10, "K", 167),
    "d2m": (270, 10, "K", 168),
    "sst": (288, 5, "K", 34),
    "u10": (1, 5, "m s**-1", 165),
    "t": (250, 10, "K", 130),
    "z": (50_000, 2000, "m**2 s**-2", 129),
    "zs": (6000, 2000, "m**2 s**-2", 129),
    "lsm": (0.5, 0.2, "(0 - 1)", 172),
    "tp": (1e-3, 3e-4, "m", 228),
    "tisr": (1e6, 3e5, "J m**-2", 212),
}


def hours(start, count, step=6):
    return np.datetime64(start, "s") + np.arange(count) * step * HOUR


def truth(name, times, level=0, latitude=LATITUDE, longitude=LONGITUDE):
    """Return (time, latitude, longitude) values with no symmetry that could hide a flip."""
    mean, size, *_ = QUANTITIES[name]
    elapsed = (np.atleast_1d(times) - np.datetime64("2020-01-01")) / HOUR
    phase = (0 if name in ("zs", "lsm") else 0.37) * elapsed[:, None, None] + level / 300
    north, east = np.radians(latitude)[:, None], np.radians(longitude)
    return mean + size * (np.sin(north + 0.3) + np.cos(north) * np.cos(east - 0.5 - phase))


def total(name, times, step=6):
    """Return hourly values summed over the step that ends at each time."""
    return sum(truth(name, times - back * HOUR) for back in range(step))


def dataset(names, times, levels=(), latitude=LATITUDE, longitude=LONGITUDE):
    """Return variables in the dataset shape; ``t`` and ``z`` are on `levels`."""
    ds = xr.Dataset(coords={"time": times, "latitude": latitude, "longitude": longitude})
    for name in names:
        attrs = {"units": QUANTITIES[name][2]}
        if name in ("t", "z"):
            ds.coords["level"] = list(levels)
            maps = [truth(name, times, level, latitude, longitude) for level in levels]
            ds[name] = (("time", "level", "latitude", "longitude"), np.stack(maps, 1), attrs)
        else:
            maps = truth(name, times, 0, latitude, longitude)
            ds[name] = (("time", "latitude", "longitude"), maps, attrs)
    return ds.astype(np.float32)


def cds_file(path, ds, expver="0001"):
    """Save a dataset as the present CDS does."""
    ds = ds.assign_coords(expver=("time", np.broadcast_to(expver, ds.sizes["time"])), number=0)
    ds = ds.rename(time="valid_time")
    if "level" in ds.dims:
        ds = ds.sortby("level", ascending=False).rename(level="pressure_level")
        ds["pressure_level"].attrs["units"] = "hPa"
    encoding = {"valid_time": {"units": "seconds since 1970-01-01", "dtype": "int64"}}
    ds.to_netcdf(path, encoding=encoding)
    return path


def grib(name, time, level=0, edition=1, west=0, values=None, **keys):
    """Encode one map. A total covers one hour of a forecast from 06 or 18 UTC, as in ERA5."""
    handle = eccodes.codes_grib_new_from_samples(
        f"regular_ll_{'pl' if level else 'sfc'}_grib{edition}"
    )
    settings = {
        "paramId": QUANTITIES[name][3],
        "Ni": LONGITUDE.size,
        "Nj": LATITUDE.size,
        "latitudeOfFirstGridPointInDegrees": 90,
        "latitudeOfLastGridPointInDegrees": -90,
        "longitudeOfFirstGridPointInDegrees": west,
        "longitudeOfLastGridPointInDegrees": west + 330,
        "iDirectionIncrementInDegrees": 30,
        "jDirectionIncrementInDegrees": 30,
        "bitsPerValue": 24,
        **({"level": level} if level else {}),
    }
    lead = 0
    if name in ("tp", "tisr") and "stepRange" not in keys:
        lead = (time.item().hour - 7) % 12 + 1
        settings |= {"stepType": "accum", "stepRange": f"{lead - 1}-{lead}"}
    start = (time - lead * HOUR).item()
    dated = {"dataDate": int(start.strftime("%Y%m%d")), "dataTime": 100 * start.hour}
    for key, value in (dated | settings | keys).items():
        eccodes.codes_set(handle, key, value)
    if values is None:
        values = truth(name, time, level, longitude=LONGITUDE + west)[0]
    if np.isnan(values).any():
        eccodes.codes_set(handle, "bitmapPresent", 1)
    eccodes.codes_set_values(handle, np.nan_to_num(values, nan=9999).ravel())
    message = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    return message


def assert_holds(ds, name, level=0):
    """Check every value of a variable against `truth`, at the dataset's own coordinates."""
    field = ds[name].sel(level=level) if level else ds[name]
    expected = truth(name, ds.time.values, level, ds.latitude.values, ds.longitude.values)
    np.testing.assert_allclose(field, expected if "time" in field.dims else expected[0], 2e-6, 1e-5)


def contents(folder):
    """Return every file below a folder, with its bytes."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}
