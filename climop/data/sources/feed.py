"""What ingestion asks of a source, and what it needs to know of it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from climop.data.record import Record
from climop.data.times import format_time
from climop.errors import ClimopError
from climop.sphere import Grid

HOUR = np.timedelta64(3600, "s")
DEFAULT_STEP = 6 * HOUR
NEVER = np.datetime64("0001-01-01", "s")
ALWAYS = np.datetime64("99999-01-01", "s")


@dataclass(frozen=True)
class Selection:
    """The part of a source that the user wants; None leaves the choice to the source."""

    variables: Sequence[str] | None
    grid: Grid | None
    start: np.datetime64 | None
    end: np.datetime64 | None
    step: np.timedelta64 | None
    units: Mapping[str, str]

    def within(self, times: np.ndarray) -> np.ndarray:
        """Return those of a source's ascending times that lie from `start` to `end`."""
        start = NEVER if self.start is None else self.start
        chosen = times[(times >= start) & (times <= (ALWAYS if self.end is None else self.end))]
        if not chosen.size:
            raise ClimopError(
                f"The data runs from {format_time(times[0])} to {format_time(times[-1])}, with no "
                "time between --start and --end. Change them."
            )
        return chosen

    def axis(self, available: np.ndarray, step: np.timedelta64 | None) -> np.ndarray:
        """Lay evenly spaced times over the available ones, gaps included.

        They count from `start` if the data allows, or else from midnight, or its first time.
        """
        times = self.within(available)
        if step is None:
            return times
        for anchor in (self.start, times[0].astype("datetime64[D]"), times[0]):
            if anchor is not None and (aligned := times[(times - anchor) % step == 0]).size:
                break
        return np.arange(aligned[0], aligned[-1] + step, step)

    def require(self, source: str, *names: str) -> None:
        """Refuse to fetch a whole archive because an option was forgotten."""
        if missing := [f"--{name}" for name in names if getattr(self, name) is None]:
            raise ClimopError(
                f"{source} needs {' and '.join(missing)}, as in "
                "--variables msl,z500 --start 2020-01 --end 2020-12."
            )


@dataclass(frozen=True)
class Plan:
    """What fetching some times takes: a line for each request, and the bytes in all."""

    requests: list[str]
    download_bytes: int


class Feed(Protocol):
    """A source, narrowed to a `Selection`.

    Attributes
    ----------
    names
        What the store records as its sources.
    identity
        Text that changes if the source does.
    fields, times, step
        What it will deliver. The step is None if the times are uneven.
    sizes
        For each field, the sizes of its dimensions other than level.
    final_until
        Up to when it may have final data for a time that a store holds as preliminary.
    remote
        Whether reading waits on a network.
    """

    names: list[str]
    identity: str
    fields: list[str]
    times: np.ndarray
    step: np.timedelta64 | None
    sizes: Mapping[str, Mapping[str, int]]
    final_until: np.datetime64
    remote: bool

    def plan(self, times: np.ndarray) -> Plan:
        """Say what `deliver` would ask for, without downloading any field."""

    def deliver(self, times: np.ndarray, folder: Path) -> Iterator[tuple[Record, np.ndarray]]:
        """Yield records, each with those of `times` that it is meant to hold.

        Downloads go to `folder`, and are deleted when the next record is asked for.
        """
