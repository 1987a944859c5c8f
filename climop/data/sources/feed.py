"""What ingestion asks of a source, and what it needs to know of it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from climop.data import variables
from climop.data.fields import canonical_field, join_field, split_field
from climop.data.record import Record
from climop.data.times import format_duration, format_time
from climop.errors import ClimopError, suggest
from climop.sphere import Grid

HOUR = np.timedelta64(3600, "s")
DEFAULT_STEP = 6 * HOUR
NEVER: np.datetime64 = np.datetime64("0001-01-01", "s")
ALWAYS: np.datetime64 = np.datetime64("99999-01-01", "s")
QUARTER_DEGREE = {"latitude": 721, "longitude": 1440}
ERA5_CREDIT = (
    "Contains modified Copernicus Climate Change Service information (ERA5), under CC-BY 4.0. "
    "Neither the European Commission nor ECMWF is responsible for its use."
)


def now() -> np.datetime64:
    """Return the present time, in UTC."""
    return np.datetime64("now", "s")


def quarter_degree_sizes(field: str) -> dict[str, int]:
    """Return the dimensions of a field that a service delivers at 0.25°."""
    static = variables.describe(split_field(field)[0]).kind == "static"
    return QUARTER_DEGREE if static else {"time": 1, **QUARTER_DEGREE}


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

    def step_on(self, spacing: np.timedelta64) -> np.timedelta64:
        """Return the step, six hours by default, for data that comes at `spacing`."""
        step = DEFAULT_STEP if self.step is None else self.step
        if step % spacing:
            raise ClimopError(
                f"The data comes every {format_duration(spacing)}. Make --step a multiple of that."
            )
        return step

    def era5_fields(self, all_levels: Sequence[int]) -> list[str]:
        """Return the fields as climop spells them; a bare ``z`` stands for `all_levels`."""
        offered = [name for name, known in variables.VARIABLES.items() if known.era5_name]
        fields: list[str] = []
        for asked in self.variables or ():
            name, level = split_field(canonical_field(asked))
            if name not in offered:
                raise ClimopError(f"climop knows no ERA5 field '{asked}'. {suggest(name, offered)}")
            aloft = variables.VARIABLES[name].kind == "level"
            if level is not None and not (aloft and level in variables.PRESSURE_LEVELS):
                levels = ", ".join(map(str, variables.PRESSURE_LEVELS)) if aloft else "none"
                raise ClimopError(f"ERA5 has no {asked}. The levels of {name} are: {levels}.")
            chosen = all_levels if aloft and level is None else [level]
            fields += [join_field(name, each) for each in chosen]
        if not any("time" in quarter_degree_sizes(field) for field in fields):
            raise ClimopError("Add a field that changes with time to --variables.")
        return list(dict.fromkeys(fields))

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
    sizes: dict[str, dict[str, int]]
    final_until: np.datetime64
    remote: bool

    def plan(self, times: np.ndarray) -> Plan:
        """Say what `deliver` would ask for, without downloading any field."""

    def deliver(self, times: np.ndarray, folder: Path) -> Iterator[tuple[Record, np.ndarray]]:
        """Yield records, each with those of `times` that it is meant to hold.

        Downloads go to `folder`, and are deleted when the next record is asked for.
        """
