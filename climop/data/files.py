"""Find the files that a user means, and open each by what it holds, whatever its name."""

import glob
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import xarray as xr

from climop.data.layout import split_pieces
from climop.data.record import Record
from climop.data.store import Store, is_store
from climop.data.store.reader import FORMAT
from climop.errors import ClimopError

Source = str | PathLike[str] | xr.Dataset
Sources = Source | Sequence[Source]

_SUFFIXES = (".nc", ".nc4", ".cdf", ".netcdf", ".grib", ".grib2", ".grb", ".grb2", ".zip")
UNDECODED: dict[str, Any] = {"decode_times": False, "decode_timedelta": False, "cache": False}
"""Options for xarray that leave times to climop, which reads them at second resolution."""


def open_dataset(
    source: Sources,
    variables: Sequence[str] | None = None,
    units: Mapping[str, str] | None = None,
) -> xr.Dataset:
    """Open data lazily, in the dataset shape.

    Parameters
    ----------
    source
        A store, a netCDF, GRIB, ZIP or Zarr file, a folder of files, a glob, a dataset, or a
        list of these.
    variables
        The fields to keep, such as ``["msl", "z500"]``; all by default.
    units
        The units of variables whose files state none, or wrong ones.

    Returns
    -------
    xarray.Dataset
        With dimensions (time, [member,] [level,] latitude, longitude), ERA5 short names and SI
        units. A time that is incomplete in a store, or that some field lacks, is left out.
    """
    sources = expand(source)
    only = sources[0] if len(sources) == 1 and not (variables or units) else None
    if isinstance(only, Path) and is_store(only):
        ds = Store(only).dataset()
        if 0 in ds.sizes.values():
            raise ClimopError(f"{only} has no complete time. Repeat the command that began it.")
        return ds
    return open_record(sources, variables, units).dataset()


def open_record(
    sources: Sources, variables: Sequence[str] | None, units: Mapping[str, str] | None
) -> Record:
    """Gather the pieces of local sources. The first to set an attribute decides it."""
    stated = {name.lower(): text for name, text in (units or {}).items()}
    pieces, attrs = [], {}
    for source in expand(sources):
        for ds, origin in _datasets(source):
            pieces += split_pieces(ds, origin, stated)
            attrs = {**ds.attrs, **attrs}
    attrs.pop(FORMAT, None)
    return Record(pieces, attrs, variables)


def expand(sources: Sources) -> list[Path | xr.Dataset]:
    """Resolve globs and folders into files, stores and datasets."""
    found: list[Path | xr.Dataset] = []
    for source in [sources] if isinstance(sources, str | PathLike | xr.Dataset) else sources:
        if isinstance(source, xr.Dataset):
            found.append(source)
            continue
        path = Path(source).expanduser()
        matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        if not matches:
            raise ClimopError(f"No file matches {source}. Check the path.")
        for match in matches:
            if match.is_file() or _is_zarr(match):
                found.append(match)
            elif inside := sorted(p for p in match.glob("[!.]*") if p.suffix.lower() in _SUFFIXES):
                found += inside
            else:
                raise ClimopError(f"{match} is no Zarr store, and holds no netCDF or GRIB files.")
    if not found:
        raise ClimopError("No data was given. Name a file or a store.")
    return found


def _is_zarr(path: Path) -> bool:
    return any((path / name).exists() for name in (".zgroup", "zarr.json"))


def _datasets(source: Path | xr.Dataset) -> Iterator[tuple[xr.Dataset, str]]:
    if isinstance(source, xr.Dataset):
        yield source, "the dataset"
    elif is_store(source):
        yield Store(source).layout(), str(source)
    else:
        try:
            options = {"engine": "zarr", "consolidated": False} if source.is_dir() else {}
            yield xr.open_dataset(source, **{"engine": "netcdf4", **options}, **UNDECODED), str(source)
        except (OSError, ValueError) as error:
            raise ClimopError(f"Cannot read {source} ({error}). Fetch it again.") from error
