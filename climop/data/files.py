"""Find the files that a user means, and open them as one dataset."""

import glob
import logging
from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import xarray as xr

from climop.data.formats import UNDECODED, open_file
from climop.data.layout import Piece, split_pieces
from climop.data.record import Record
from climop.data.regridding import onto_one_grid
from climop.data.store import Store, is_store
from climop.data.store.reader import FORMAT
from climop.errors import ClimopError
from climop.sphere import Grid

log = logging.getLogger(__name__)

Source = str | PathLike[str] | xr.Dataset
Sources = Source | Sequence[Source]

_SUFFIXES = (".nc", ".nc4", ".cdf", ".netcdf", ".grib", ".grib2", ".grb", ".grb2", ".zip")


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
    pieces, attrs = _gather(sources, units, None)
    faults = {piece.array.name: piece.fault for piece in pieces if piece.fault}
    # A field that nobody asked for must not keep the others from opening.
    if not variables and (sound := [p for p in pieces if p.array.name not in faults]):
        pieces = sound
        for name, fault in faults.items():
            log.warning("Leaving out %s. %s", name, fault)
    return Record(pieces, attrs, variables).dataset()


def open_record(
    sources: Sources,
    variables: Sequence[str] | None,
    units: Mapping[str, str] | None,
    scratch: Path | None = None,
    grid: Grid | None = None,
) -> Record:
    """Open local sources as one record.

    ZIPs are unpacked below `scratch`. Sources whose grids differ are put on `grid`, if given.
    """
    adapt = partial(onto_one_grid, grid=grid) if grid else list
    return Record(*_gather(sources, units, scratch), variables, adapt)


def _gather(
    sources: Sources, units: Mapping[str, str] | None, scratch: Path | None
) -> tuple[list[Piece], dict[str, Any]]:
    """Return the pieces of the sources, and their attributes, which the first to set decides."""
    pieces: list[Piece] = []
    attrs: dict[str, Any] = {}
    for source in expand(sources):
        if isinstance(source, xr.Dataset):
            contents = iter(
                [(xr.decode_cf(source, decode_coords=False, **UNDECODED), "the dataset")]
            )
        else:
            contents = open_file(source, scratch)
        for ds, origin in contents:
            pieces += split_pieces(ds, origin, units or {})
            attrs = {**ds.attrs, **attrs}
    attrs.pop(FORMAT, None)
    return pieces, attrs


def listed(sources: Sources) -> list[Source]:
    """Return one source, or several, as a list."""
    return [sources] if isinstance(sources, str | PathLike | xr.Dataset) else list(sources)


def expand(sources: Sources) -> list[Path | xr.Dataset]:
    """Resolve globs and folders into files, stores and datasets."""
    found: list[Path | xr.Dataset] = []
    for source in listed(sources):
        if isinstance(source, xr.Dataset):
            found.append(source)
            continue
        path = Path(source).expanduser()
        matches = [path] if path.exists() else _glob(path)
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


def _glob(pattern: Path) -> list[Path]:
    # Path.glob takes no absolute pattern, and would match hidden work folders.
    return sorted(map(Path, glob.glob(str(pattern), recursive=True)))  # noqa: PTH207


def _is_zarr(path: Path) -> bool:
    return any((path / name).exists() for name in (".zgroup", "zarr.json"))
