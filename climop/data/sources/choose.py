"""Pick the feed for what the user named."""

from pathlib import Path
from uuid import uuid4

from climop.data.files import Sources, expand, open_record
from climop.data.sources.feed import Feed, Selection
from climop.data.sources.local import RecordFeed


def open_feed(sources: Sources, selection: Selection) -> Feed:
    """Open local files, or a service by its name or address."""
    found = expand(sources)
    record = open_record(found, selection.variables, selection.units)
    names = [source.name if isinstance(source, Path) else "a dataset in memory" for source in found]
    states = [(s.resolve(), s.stat().st_mtime_ns) if isinstance(s, Path) else uuid4() for s in found]
    return RecordFeed(record, names, selection, repr(states))
