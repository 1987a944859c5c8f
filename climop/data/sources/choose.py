"""Pick the feed for what the user named."""

from pathlib import Path
from uuid import uuid4

from climop.data.files import Sources, expand, listed, open_record
from climop.data.sources.feed import Feed, Selection
from climop.data.sources.local import RecordFeed
from climop.errors import ClimopError

SERVICES = ("wb2", "arco", "cds", "opendata")
_SCHEMES = ("gs://", "https://", "http://")


def open_feed(sources: Sources, selection: Selection, out: Path, scratch: Path | None) -> Feed:
    """Open a service by its name or address, or else files, none of which may lie in `out`."""
    named = [source for source in listed(sources) if isinstance(source, str)]
    remote = [name for name in named if name.lower() in SERVICES or name.startswith(_SCHEMES)]
    if remote and len(listed(sources)) > 1:
        raise ClimopError("Name one service at a time. A second run can extend the same store.")
    if remote:
        return _open_service(remote[0], selection)
    found = expand(sources)
    paths = [source.resolve() for source in found if isinstance(source, Path)]
    if any(path.is_relative_to(out) for path in paths):
        raise ClimopError(f"{out} is both a source and the result. Choose another --out.")
    record = open_record(found, selection.variables, selection.units, scratch, selection.grid)
    names = [source.name if isinstance(source, Path) else "a dataset in memory" for source in found]
    state = [(path, path.stat().st_mtime_ns) for path in paths]
    return RecordFeed(
        record, names, selection, repr(state if len(paths) == len(found) else uuid4())
    )


def _open_service(name: str, selection: Selection) -> Feed:
    if name.lower() == "cds":
        from climop.data.sources.cds import CdsFeed

        return CdsFeed(selection)
    if name.lower() == "opendata":
        from climop.data.sources.opendata import OpenDataFeed

        return OpenDataFeed(selection)
    from climop.data.sources.cloud import open_address, open_archive

    if name.lower() in SERVICES:
        return open_archive(name.lower(), selection)
    return open_address(name, selection)
