"""Files that hold a command's result: claimed before the work, and either whole or absent."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import xarray as xr

from climop import ranks
from climop.errors import ClimopError


@contextmanager
def result_file(path: str | Path | None, overwrite: bool, *suffixes: str) -> Iterator[Path | None]:
    """Yield a hidden file to write, which becomes `path` if the block ends without an error.

    Put the whole work inside the block, so that a path that is taken, unwritable or of none of
    the `suffixes` is refused before it starts. No path yields None, and so does every rank
    but the leader.

    Examples
    --------
    >>> with result_file(out, overwrite, ".nc") as file:  # doctest: +SKIP
    ...     result = analyse(data)
    ...     if file:
    ...         write_netcdf(result, file)
    """
    if path is None or not ranks.leading():
        yield None
        return
    path = Path(path).expanduser()
    if path.is_dir() or (suffixes and path.suffix.lower() not in suffixes):
        raise ClimopError(f"Cannot write {path}. Name a file that ends in {' or '.join(suffixes)}.")
    if path.exists() and not overwrite:
        raise ClimopError(f"{path} exists. Give --overwrite to replace it, or a new path.")
    # The suffix stays last, since writers choose their format by it.
    unfinished = path.with_name(f".part{os.getpid()}.{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished.touch()
    except OSError as error:
        raise ClimopError(f"Cannot write {path} ({error.strerror}). Choose another path.") from None
    try:
        yield unfinished
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def write_netcdf(result: xr.Dataset, path: Path) -> None:
    """Write a result. Attributes of types that netCDF lacks are written as text."""
    attrs = {
        key: str(value) if value is None or isinstance(value, bool | dict) else value
        for key, value in result.attrs.items()
    }
    result.drop_encoding().assign_attrs(attrs).to_netcdf(path)
