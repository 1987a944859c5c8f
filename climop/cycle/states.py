"""Fetch the initial state of a cycle."""

import logging
from functools import cached_property
from pathlib import Path

import numpy as np
import xarray as xr

from climop.cycle.config import Pipeline
from climop.data import field_names, ingest, open_dataset
from climop.data.files import expand
from climop.data.store import Store, is_store
from climop.emulator import Emulator
from climop.emulator.domain import Domain
from climop.emulator.initial import needed_fields
from climop.errors import ClimopError
from climop.forecast.rollouts import DEFAULT_STATE

log = logging.getLogger(__name__)

_SERVICES = {"opendata": "opendata", "era5t": "cds"}


class States:
    """A pipeline's source of initial states."""

    def __init__(self, pipeline: Pipeline, model: Emulator) -> None:
        self.pipeline, self.spec = pipeline, model.spec
        self.fields = needed_fields(model)
        if pipeline.rollout.forcing.lower() == "persist":
            self.fields += model.spec.names("forcing")
        if pipeline.kind == "folder" and not Path(pipeline.source).exists():
            raise ClimopError(
                f"There is no folder {pipeline.source}. Make it, or name opendata or era5t."
            )
        # Files of a watched folder that cannot be read, with the reason.
        self.unreadable: list[str] = []

    @cached_property
    def _files(self) -> dict[Path, xr.Dataset]:
        """Open the local files one by one, so that a bad or half-copied one spoils no other."""
        source = DEFAULT_STATE if self.pipeline.kind == "bundled" else Path(self.pipeline.source)
        try:
            paths = [path for path in expand(source) if isinstance(path, Path)]
        except ClimopError:
            return {}
        files = {}
        for path in paths:
            try:
                files[path] = open_dataset(path)
            except ClimopError as error:
                self.unreadable.append(str(error))
        return {path: ds for path, ds in files.items() if "time" in ds.dims}

    def newest(self) -> np.datetime64:
        """Return the last time of a local source."""
        return max(ds["time"].values[-1] for ds in self._files.values())

    def fetch(self, time: np.datetime64, store: Path) -> list[str] | None:
        """Write the state at `time`, and the one before if the model uses it and it is there.

        Returns where it came from, or None if the source lacks some of it.
        """
        first = time - self.spec.time_step * (self.spec.step.history - 1)
        grid = self.spec.domain.grid
        sources: list[str] = [_SERVICES.get(self.pipeline.kind, "")]
        if self.pipeline.kind not in _SERVICES:
            near = {
                p: ds for p, ds in self._files.items() if np.isin([first, time], ds["time"]).any()
            }
            now = [ds for ds in near.values() if time in ds["time"].values]
            if not set(self.fields) <= {name for ds in now for name in field_names(ds)}:
                return None
            sources = list(map(str, near))
            # A coarser state is left as it is, for the model to refine spectrally.
            if grid and Domain.of(now[0]).shape[0] <= grid.nlat:
                grid = None
        ingest(sources, store, self.fields, grid, first, time, self.spec.time_step)
        if not is_store(store):
            return None
        written = Store(store)
        return sources if time in written.times[written.complete] else None
