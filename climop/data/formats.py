"""Open one file by what it holds, whatever its name: netCDF, GRIB, ZIP or Zarr."""

import atexit
import shutil
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import xarray as xr

from climop.data import variables
from climop.data.store import Store, is_store
from climop.data.store.guards import check_space
from climop.data.times import TIME_DTYPE, seconds, time_step
from climop.errors import ClimopError

UNDECODED: dict[str, Any] = {"decode_times": False, "decode_timedelta": False}
"""Options for xarray that leave times to climop, which reads them at second resolution."""

MAX_ZIP_MEMBERS = 1000
MAX_ZIP_RATIO = 200
"""How many times its own size a ZIP of more than a megabyte may unpack to."""

_SIGNATURES = {b"CDF": "classic", b"\x89HDF": "hdf5", b"GRIB": "grib", b"PK\x03\x04": "zip"}


def _format(head: bytes) -> str | None:
    return next((kind for mark, kind in _SIGNATURES.items() if head.startswith(mark)), None)


def open_file(path: Path, scratch: Path | None) -> Iterator[tuple[xr.Dataset, str]]:
    """Yield the lazy datasets in a file or Zarr folder, each with a name for messages.

    A ZIP is unpacked below `scratch`, or else into a temporary folder that lasts until exit.
    """
    kind = "zarr"
    if path.is_file():
        with path.open("rb") as file:
            kind = _format(file.read(4)) or ""
    if not kind:
        raise ClimopError(
            f"{path} is not netCDF, GRIB or ZIP. If it is a failed download, fetch it again; if "
            "it is compressed, unpack it."
        )
    if kind == "zip":
        for member in _unpack(path, scratch):
            yield from ((ds, f"{path}/{member.name}") for ds, _ in open_file(member, None))
    elif kind == "grib":
        from climop.data.grib import open_grib

        yield from ((ds, str(path)) for ds in open_grib(path.absolute()))
    elif is_store(path):
        yield _open_store(path), str(path)
    else:
        with _open_with_xarray(path, kind) as ds:
            # It closes once its layout is known, and reopens itself to be read.
            yield ds, str(path)


def _open_store(path: Path) -> xr.Dataset:
    store = Store(path)
    ds = store.layout()
    if store.times.dtype == TIME_DTYPE and (step := time_step(store.times)) is not None:
        for name in ds.data_vars:
            if variables.describe(str(name)).accumulated:
                ds[name].attrs.setdefault(variables.PERIOD, seconds(step))
    return ds


def _open_with_xarray(path: Path, kind: str) -> xr.Dataset:
    options: dict[str, Any] = {"engine": "netcdf4", "cache": False, **UNDECODED}
    if kind == "zarr":
        options |= {"engine": "zarr", "consolidated": False}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", xr.SerializationWarning)
            ds = xr.open_dataset(path.absolute(), **options)
        if kind == "classic":
            _check_length(path)
    except (OSError, ValueError, TypeError, IndexError, RuntimeError) as error:
        raise ClimopError(f"{path} is damaged or cut short ({error}). Fetch it again.") from error
    return ds


def _check_length(path: Path) -> None:
    """Refuse a cut netCDF3 file, whose missing values the netCDF library would read as zeros."""
    import netCDF4
    from scipy.io import netcdf_file

    content = np.memmap(path, mode="r")
    if bytes(content[:4]) != b"CDF\x05":
        netcdf_file(path, mmap=True).close()
        return
    # SciPy lacks the 64-bit data format. In memory, the netCDF library does notice the end.
    with netCDF4.Dataset(path.name, memory=content.data) as ds:
        for variable in ds.variables.values():
            variable[(slice(-1, None),) * variable.ndim]


def _unpack(path: Path, scratch: Path | None) -> list[Path]:
    """Extract the netCDF and GRIB members, each under its bare name in a folder of its own."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            size = sum(member.file_size for member in members)
            limit = MAX_ZIP_RATIO * max(path.stat().st_size, 2**20)
            if len(members) > MAX_ZIP_MEMBERS or size > limit:
                raise ClimopError(
                    f"{path} holds over {MAX_ZIP_MEMBERS} files or unpacks to over {MAX_ZIP_RATIO} "
                    "times its size. If you trust it, unpack it yourself."
                )
            check_space(scratch or Path(tempfile.gettempdir()), size)
            if scratch:
                scratch.mkdir(exist_ok=True)
            root = Path(tempfile.mkdtemp(prefix="climop-", dir=scratch))
            atexit.register(shutil.rmtree, root, ignore_errors=True)
            unpacked = []
            for index, member in enumerate(members):
                with archive.open(member) as packed:
                    if _format(head := packed.read(4)) in (None, "zip"):
                        continue
                    name = PureWindowsPath(member.filename).name.strip(".") or "member"
                    unpacked.append(root / str(index) / name)
                    unpacked[-1].parent.mkdir()
                    with unpacked[-1].open("wb") as file:
                        file.write(head)
                        shutil.copyfileobj(packed, file)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ClimopError(f"Cannot unpack {path} ({error}). Fetch it again.") from error
    if not unpacked:
        raise ClimopError(f"{path} holds no netCDF or GRIB file. Unpack it yourself.")
    return unpacked
