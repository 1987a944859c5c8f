"""The folder that a pipeline publishes to.

2027-01-02T00/      one cycle: whole from the moment that it appears, and never changed
latest              a link to the newest cycle that was fresh and healthy
scores/             each cycle's scores against the states that came after it
status.json         the outcome of the last call
"""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from climop.data.store.chunks import flush, replace_file
from climop.data.times import format_time, parse_time
from climop.errors import ClimopError

MANIFEST = "manifest.json"
FORMAT, FORMAT_VERSION = "climop_cycle", 1
# A cycle's manifest takes this name while retention deletes it.
_EXPIRED = ".expired.json"


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Write a JSON file in one move."""
    replace_file(path, json.dumps(content, indent=1, default=str).encode(), sync=True)


def _manifest(path: Path) -> dict[str, Any] | None:
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return content if isinstance(content, dict) and FORMAT in content else None


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()


class Archive:
    """The published cycles. Only the holder of the folder's lock may change them."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def folder(self, time: np.datetime64) -> Path:
        return self.root / format_time(time).removesuffix(":00").replace(":", "")

    def scores(self, time: np.datetime64) -> Path:
        return self.root / "scores" / f"{self.folder(time).name}.nc"

    def cycles(self) -> dict[np.datetime64, dict[str, Any]]:
        """Return the manifests by time, oldest first. A user's copy of a cycle is not one."""
        found = {}
        for path in sorted(self.root.glob(f"*/{MANIFEST}")):
            manifest = _manifest(path)
            if manifest and path.parent == self.folder(time := parse_time(manifest["cycle"])):
                found[time] = manifest
        return found

    def workshop(self, time: np.datetime64, key: str) -> Path:
        """Return the hidden folder in which a cycle is made. Work of the same `key` is kept."""
        if self.folder(time).exists():
            raise ClimopError(f"{self.folder(time)} exists and is not a cycle. Move it away.")
        work = self.root / ".work" / f"{self.folder(time).name}.{key}"
        work.mkdir(parents=True, exist_ok=True)
        return work

    def tidy(self) -> None:
        """Delete unfinished work."""
        shutil.rmtree(self.root / ".work", ignore_errors=True)

    def publish(self, work: Path, time: np.datetime64, manifest: dict[str, Any]) -> None:
        """Give a finished cycle its manifest and its name."""
        for leftover in work.glob(".*"):
            _delete(leftover)
        files = sorted(path.name for path in work.iterdir() if path.name != MANIFEST)
        described = {FORMAT: FORMAT_VERSION, "cycle": format_time(time), **manifest, "files": files}
        for path in work.rglob("*"):
            flush(path)
        write_json(work / MANIFEST, described)
        work.rename(self.folder(time))
        flush(self.root)

    def move_latest(self) -> np.datetime64 | None:
        """Point ``latest`` at the newest cycle that was fresh and healthy, and return its time."""
        good = [t for t, m in self.cycles().items() if m["fresh"] and m["health"] == "passed"]
        if not good:
            return None
        link, name = self.root / "latest", self.folder(good[-1]).name
        if link.exists() and not link.is_symlink():
            raise ClimopError(f"{link} must be a link that the pipeline can move. Move it away.")
        if not link.is_symlink() or link.readlink().name != name:
            new = self.root / ".latest"
            new.unlink(missing_ok=True)
            new.symlink_to(name)
            new.replace(link)
        return good[-1]

    def expire(self, before: np.datetime64, spared: np.datetime64 | None) -> list[str]:
        """Delete what the manifests of older cycles list, and nothing else."""
        old = [time for time in self.cycles() if time < before and time != spared]
        for time in old:
            self.scores(time).unlink(missing_ok=True)
            (self.folder(time) / MANIFEST).rename(self.folder(time) / _EXPIRED)
        for marker in self.root.glob(f"*/{_EXPIRED}"):
            if manifest := _manifest(marker):
                for path in [p for p in marker.parent.iterdir() if p.name in manifest["files"]]:
                    _delete(path)
                marker.unlink()
                if not any(marker.parent.iterdir()):
                    marker.parent.rmdir()
        return [format_time(time) for time in old]
