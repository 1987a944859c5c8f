"""ERA5 from the Climate Data Store, a month at a time."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from climop.data import variables
from climop.data.accumulation import offsets
from climop.data.fields import split_field
from climop.data.files import open_record
from climop.data.record import Record
from climop.data.sources.cds_jobs import Jobs, Request
from climop.data.sources.feed import (
    ERA5_CREDIT,
    HOUR,
    QUARTER_DEGREE,
    Plan,
    Selection,
    now,
    quarter_degree_sizes,
)
from climop.errors import ClimopError

_FIRST = np.datetime64("1940-01-01", "s")
_DELAY, _FINAL_DELAY = np.timedelta64(5, "D"), np.timedelta64(60, "D")
_MAP_BYTES = 2 * QUARTER_DEGREE["latitude"] * QUARTER_DEGREE["longitude"]


@dataclass(frozen=True)
class _Group:
    """Variables that can share a request: of one kind, and on the same levels."""

    variables: list[str]
    levels: list[int]
    kind: str

    def includes(self, request: Request) -> bool:
        return (request.variables, request.levels) == (self.variables, self.levels)

    def requests(self, times: np.ndarray) -> Iterator[Request]:
        months = times.astype("datetime64[M]")
        for month in np.unique(months):
            days, hours = np.divmod((times[months == month] - month) // HOUR, 24)
            labels = np.unique(days + 1).tolist(), np.unique(hours).tolist()
            yield Request(self.variables, self.levels, str(month), *labels)


class CdsFeed:
    """The `Feed` of the CDS."""

    remote = True

    def __init__(self, selection: Selection) -> None:
        selection.require("cds", "variables", "start")
        self.names, self.identity = ["cds"], "cds"
        self.fields = selection.era5_fields(variables.PRESSURE_LEVELS)
        self.sizes = {field: quarter_degree_sizes(field) for field in self.fields}
        self.step: np.timedelta64 | None = selection.step_on(HOUR)
        self.times = selection.axis(np.arange(_FIRST, now() - _DELAY, HOUR), self.step)
        self.final_until = now() - _FINAL_DELAY

        levels: dict[str, list[int]] = defaultdict(list)
        for name, level in map(split_field, self.fields):
            levels[name] += [int(level)] if level else []
        groups = defaultdict(list)
        for name, chosen in levels.items():
            known = variables.VARIABLES[name]
            kind = "total" if known.accumulated else known.kind
            asked_as = "geopotential" if name == "zs" else known.era5_name
            groups[kind, tuple(sorted(chosen))].append(asked_as)
        self._groups = [_Group(sorted(v), list(at), kind) for (kind, at), v in groups.items()]

    def _inputs(self, group: _Group, times: np.ndarray) -> np.ndarray:
        """Return the hours of ERA5 that a group needs for `times`."""
        if group.kind == "static":
            return np.array([_FIRST + np.timedelta64(1, "D")])[: len(times)]
        if group.kind == "total" and self.step is not None:
            hours = (times[:, None] + offsets(HOUR, self.step)).ravel()
            return hours[hours >= _FIRST]
        return times

    def plan(self, times: np.ndarray) -> Plan:
        asked = [r for group in self._groups for r in group.requests(self._inputs(group, times))]
        asked.sort(key=lambda request: request.month)
        lines = [f"{request.dataset} {json.dumps(request.body)}" for request in asked]
        return Plan(lines, _MAP_BYTES * sum(request.cost for request in asked))

    def deliver(self, times: np.ndarray, folder: Path) -> Iterator[tuple[Record, np.ndarray]]:
        jobs, months = Jobs(folder), times.astype("datetime64[M]")
        for month in np.unique(months):
            batch = times[months == month]
            # A job left by an interrupted run comes first: the CDS wants one at a time.
            for request in self._keep(jobs, times[months >= month]):
                jobs.fetch(request)
            for group in self._groups:
                # The month's last hours also belong to the next month's first total.
                inputs = self._inputs(group, times[(months >= month) & (months <= month + 1)])
                inputs = inputs[inputs.astype(months.dtype) <= month]
                for request in filter(group.includes, jobs.held()):
                    inputs = np.setdiff1d(inputs, request.times)
                for request in group.requests(inputs):
                    jobs.fetch(request)
            held = jobs.held()
            if all(any(map(group.includes, held)) for group in self._groups):
                try:
                    record = open_record([*map(jobs.path, held)], self.fields, None, folder)
                except ClimopError:
                    self._keep(jobs, times[:0])
                    raise
                record.attrs["attribution"] = ERA5_CREDIT
                yield record, batch
        self._keep(jobs, times[:0])

    def _keep(self, jobs: Jobs, times: np.ndarray) -> list[Request]:
        """Return the held requests that `times` need, and forget the others."""
        for request in jobs.held():
            groups = [group for group in self._groups if group.includes(request)]
            if not any(np.isin(request.times, self._inputs(g, times)).any() for g in groups):
                jobs.forget(request)
        return jobs.held()
