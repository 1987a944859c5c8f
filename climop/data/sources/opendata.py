"""The latest initial states of ECMWF's operational forecast, from its open data."""

import json
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from climop.data import variables
from climop.data.fields import join_field, split_field
from climop.data.files import open_record
from climop.data.record import Record
from climop.data.sources import web
from climop.data.sources.feed import HOUR, NEVER, Plan, Selection, now, quarter_degree_sizes
from climop.data.times import format_time
from climop.errors import ClimopError

ROOT_VARIABLE = "CLIMOP_OPENDATA_URL"
"""The environment variable that names a mirror, such as the archive on AWS."""

_CYCLE = 6 * HOUR
_FIRST = np.datetime64("2023-01-18", "s")
_ONE_STREAM_SINCE = np.datetime64("2026-05-12", "s")
_KEPT_RUNS = 12
_CREDIT = "Contains modified ECMWF open data, under CC-BY 4.0."


class OpenDataFeed:
    """The `Feed` of step 0 of each run; by default, of the latest run and the one a step before.

    These are not ERA5, so a store holds them as preliminary, and ERA5 replaces them.
    """

    remote = True
    final_until = NEVER

    def __init__(self, selection: Selection) -> None:
        selection.require("opendata", "variables")
        self._root = os.environ.get(ROOT_VARIABLE, "https://data.ecmwf.int/forecasts").rstrip("/")
        self.names, self.identity = ["opendata"], "opendata"
        self.fields = selection.era5_fields(variables.WEATHERBENCH_LEVELS)
        self.sizes = {field: quarter_degree_sizes(field) for field in self.fields}
        for field in self.fields:
            if variables.VARIABLES[split_field(field)[0]].accumulated:
                raise ClimopError(
                    f"{field} is a total since the start of a forecast, so it is zero in an "
                    "initial state. Leave it out of --variables."
                )
        step = selection.step_on(_CYCLE)
        runs = np.arange(_FIRST, now(), _CYCLE)
        if selection.end is None:
            runs = runs[runs <= self._latest(runs)]
        if selection.start is None:
            selection = replace(selection, start=selection.within(runs)[-1] - step)
        self.step: np.timedelta64 | None = step
        self.times = selection.axis(runs, step)

    def _url(self, run: np.datetime64, suffix: str) -> str:
        day, hour = format_time(run)[:13].replace("-", "").split("T")
        stream = "scda" if hour in ("06", "18") and run < _ONE_STREAM_SINCE else "oper"
        return (
            f"{self._root}/{day}/{hour}z/ifs/0p25/{stream}/{day}{hour}0000-0h-{stream}-fc{suffix}"
        )

    def _latest(self, runs: np.ndarray) -> np.datetime64:
        for run in runs[::-1][:_KEPT_RUNS]:
            if web.fetch(self._url(run, ".index")) is not None:
                return run
        raise ClimopError("ECMWF's open data has no run of the last three days. Try again later.")

    def _spans(self, run: np.datetime64) -> list[range]:
        """Return where each field lies in the file of a run; nothing if the run is not there."""
        index = web.fetch(self._url(run, ".index"))
        if index is None:
            return []
        try:
            entries = [json.loads(line) for line in index.splitlines() if line.strip()]
            # Where both are there, geopotential comes after height, and so wins.
            entries.sort(key=lambda entry: entry["param"] != "gh")
            spans = {_field(e): range(e["_offset"], e["_offset"] + e["_length"]) for e in entries}
        except (ValueError, KeyError, TypeError) as error:
            raise ClimopError(
                f"The index of the run of {format_time(run)} is damaged. Try again later."
            ) from error
        if missing := [field for field in self.fields if field not in spans]:
            raise ClimopError(
                f"The run of {format_time(run)} has no {', '.join(missing)}. Leave that out of "
                "--variables."
            )
        return [spans[field] for field in self.fields]

    def plan(self, times: np.ndarray) -> Plan:
        spans = {self._url(run, ".grib2"): self._spans(run) for run in times}
        lines = [f"{url}: {len(parts)} fields" for url, parts in spans.items()]
        return Plan(lines, sum(len(part) for parts in spans.values() for part in parts))

    def deliver(self, times: np.ndarray, folder: Path) -> Iterator[tuple[Record, np.ndarray]]:
        for row, run in enumerate(times):
            spans = [f"{span.start}-{span.stop - 1}" for span in self._spans(run)]
            with ThreadPoolExecutor(4) as pool:
                messages = list(pool.map(web.fetch, [self._url(run, ".grib2")] * len(spans), spans))
            if not messages or None in messages:
                continue
            folder.mkdir(exist_ok=True)
            path = folder / f"{format_time(run)[:13]}.grib2"
            path.write_bytes(b"".join(filter(None, messages)))
            record = open_record(path, self.fields, None, folder)
            for group in record.pieces.values():
                group[:] = [replace(piece, preliminary=np.ones(1, bool)) for piece in group]
            record.attrs["attribution"] = _CREDIT
            yield record, times[row : row + 1]
            path.unlink()


def _field(entry: dict[str, Any]) -> str | None:
    known = variables.find(entry["param"])
    if known is None or entry["levtype"] not in ("pl", "sfc"):
        return None
    if entry["levtype"] == "pl":
        return join_field(known.name, float(entry["levelist"]))
    return "zs" if known.name == "z" else known.name
