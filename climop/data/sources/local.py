"""A record that can be read at any time: local files, and the base of the cloud stores."""

import logging
from collections.abc import Iterator
from functools import reduce
from pathlib import Path

import numpy as np

from climop.data import variables
from climop.data.record import Record
from climop.data.sources.feed import ALWAYS, Plan, Selection
from climop.data.times import TIME_DTYPE, format_time, time_step
from climop.errors import ClimopError

log = logging.getLogger(__name__)

_MONTH = np.timedelta64(28, "D")


class RecordFeed:
    """The `Feed` of an open record. By default it keeps the record's own times."""

    final_until = ALWAYS
    remote = False

    def __init__(
        self, record: Record, names: list[str], selection: Selection, identity: str
    ) -> None:
        self.record, self.names, self.fields = record, names, record.fields
        self.identity = identity
        self.sizes = {field: record.sizes(name) for field, name in record.variables.items()}
        self.times, self.step = np.empty(0, TIME_DTYPE), None
        spans = {name: t for name in record.pieces if (t := record.times(name)) is not None}
        if any(t.dtype.kind != "M" for t in spans.values()) or record.has_cases:
            raise ClimopError(
                "Only data on one axis of dates can be ingested. Other commands read forecasts "
                "and samples as they are."
            )
        if not spans:
            return
        # Totals may come hourly beside six-hourly states, so the states set the times.
        states = [t for name, t in spans.items() if not variables.describe(name).accumulated]
        states = states or list(spans.values())
        common = reduce(np.intersect1d, states)
        if not common.size:
            raise ClimopError(
                f"The fields ({', '.join(self.fields)}) have no time in common. Choose among them "
                "with --variables."
            )
        own, every = time_step(common), reduce(np.union1d, states)
        if own is not None and own >= _MONTH:
            own = None  # Months and years are even only by chance.
        if selection.step is None:
            self.step = own
            usable = common if own is None else every[(every - common[0]) % own == 0]
            if usable.size < every.size:
                log.warning("The fields come at different times; keeping those that they share.")
        else:
            self.step, usable = selection.step if own is None else selection.step_on(own), every
        self.times = selection.axis(usable, self.step)
        reach = self.step or own or 0
        early = selection.start is not None and selection.start + reach <= every[0]
        late = selection.end is not None and selection.end - reach >= every[-1]
        if reach and (early or late):
            log.warning("The data covers only %s to %s.", *map(format_time, every[[0, -1]]))

    def plan(self, times: np.ndarray) -> Plan:
        return Plan([], 0)

    def deliver(self, times: np.ndarray, folder: Path) -> Iterator[tuple[Record, np.ndarray]]:
        yield self.record, times
