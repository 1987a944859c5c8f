"""What a writer checks first: that it is alone, that the path is free, that the disk has room."""

import errno
import fcntl
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.filesize import decimal

from climop.data.store.reader import is_store
from climop.errors import ClimopError

LOCK = ".lock"


def check_target(path: str | Path, overwrite: bool) -> None:
    """Refuse a path that holds a store, unless `overwrite`, and one that holds anything else."""
    path = Path(path)
    if is_store(path):
        if not overwrite:
            raise ClimopError(f"{path} exists. Give --overwrite to replace it, or a new path.")
    elif path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise ClimopError(f"{path} exists and is not a climop store. Choose another path.")


def check_space(path: Path, needed: int) -> None:
    """Refuse to start on `path` if its disk has less than `needed` bytes free."""
    folder = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise ClimopError(
            f"{path} needs {decimal(needed)}, and its disk has {decimal(free)} free. "
            "Make room, or ask for fewer times or fields, or a coarser grid."
        )


def is_disk_full(error: BaseException | None) -> bool:
    """Tell whether an error says that a disk or a quota is full."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


@contextmanager
def locked(folder: Path, store: Path) -> Iterator[None]:
    """Hold a lock for `store`. It follows `folder` through a rename, and ends with the process."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / LOCK).open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ClimopError(f"Another process is writing {store}. Wait for it to end.") from None
        yield
