"""ERA5 from the public Zarr copies, WeatherBench 2 and ARCO-ERA5, over plain HTTPS."""

import asyncio
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

import numpy as np
import xarray as xr
from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest
from zarr.core.buffer import Buffer, BufferPrototype, default_buffer_prototype
from zarr.storage import MemoryStore

from climop.data import variables
from climop.data.accumulation import offsets
from climop.data.axes import name_axes
from climop.data.fields import split_field
from climop.data.formats import UNDECODED
from climop.data.layout import split_pieces
from climop.data.record import Record
from climop.data.sources import web
from climop.data.sources.feed import ERA5_CREDIT, HOUR, Plan, Selection
from climop.data.sources.local import RecordFeed
from climop.data.times import parse_time
from climop.errors import ClimopError

ROOT_VARIABLE = "CLIMOP_GCS_URL"
"""The environment variable that names a mirror of Google Cloud Storage."""

# Blosc leaves 80 to 120 MB of ARCO's 154 MB chunks.
_COMPRESSED_SHARE = 0.65
_EMPTY_IN_WEATHERBENCH = {"d2m", "pv"}


@dataclass(frozen=True)
class Archive:
    """One public store: its address, the shape of its grid, its step in hours, its levels."""

    address: str
    shape: tuple[int, int]
    hours: int
    levels: Sequence[int]

    def serves(self, selection: Selection, fields: list[str]) -> bool:
        """Tell whether it is fine enough in space, time and height."""
        nlat, nlon = selection.grid.shape if selection.grid else (721, 1440)
        step, start = selection.step_on(HOUR), selection.start
        splits = [split_field(field) for field in fields]
        totals = {name for name, _ in splits if variables.VARIABLES[name].accumulated}
        return (
            (self.shape == (721, 1440) or (nlat <= self.shape[0] and nlon <= self.shape[1]))
            and not step % (self.hours * HOUR)
            and (start is None or start.astype("datetime64[h]").astype(int) % self.hours == 0)
            and all(level in (None, *self.levels) for _, level in splits)
            # Of its totals, a six-hourly store has summed only precipitation.
            and (self.hours == 1 or totals <= {"tp"})
        )


_WB2 = "gs://weatherbench2/datasets/era5/1959-2023_01_10-"
_FEW, _ALL = variables.WEATHERBENCH_LEVELS, variables.PRESSURE_LEVELS
_ARCO = "gs://gcp-public-data-arco-era5/ar/full_37-1h-0p25deg-chunk-1.zarr-v3"
ARCHIVES = {
    "wb2": (
        Archive(_WB2 + "6h-64x32_equiangular_conservative.zarr", (32, 64), 6, _FEW),
        Archive(_WB2 + "6h-240x121_equiangular_with_poles_conservative.zarr", (121, 240), 6, _FEW),
        Archive(_WB2 + "wb13-6h-1440x721_with_derived_variables.zarr", (721, 1440), 6, _FEW),
        Archive(_WB2 + "full_37-1h-0p25deg-chunk-1.zarr", (721, 1440), 1, _ALL),
    ),
    "arco": (Archive(_ARCO, (721, 1440), 1, _ALL),),
}
"""The stores of each source, smallest first."""


class _WebStore(MemoryStore):
    """An empty Zarr store that finds each key on the web, and so cannot list them."""

    def __init__(self, url: str) -> None:
        super().__init__(read_only=True)
        self.url = url

    async def get(
        self,
        key: str,
        prototype: BufferPrototype | None = None,
        byte_range: ByteRequest | None = None,
    ) -> Buffer | None:
        if isinstance(byte_range, RangeByteRequest):
            span: str | None = f"{byte_range.start}-{byte_range.end - 1}"
        elif isinstance(byte_range, OffsetByteRequest):
            span = f"{byte_range.offset}-"
        else:
            span = None if byte_range is None else f"-{byte_range.suffix}"
        content = await asyncio.to_thread(web.fetch, f"{self.url}/{key}", span)
        buffer = (prototype or default_buffer_prototype()).buffer
        return None if content is None else buffer.from_bytes(content)


def _open(address: str) -> xr.Dataset:
    parts = urlsplit(address)
    if parts.username or parts.password or parts.query:
        raise ClimopError(
            "climop reads only public stores. Give an address with no login or token."
        )
    root = os.environ.get(ROOT_VARIABLE, "https://storage.googleapis.com").rstrip("/")
    url = f"{root}/{parts.netloc}{parts.path}" if parts.scheme == "gs" else address
    try:
        store = _WebStore(url.rstrip("/"))
        return xr.open_dataset(store, engine="zarr", consolidated=True, cache=False, **UNDECODED)  # type: ignore[arg-type]
    except ClimopError:
        raise
    except (OSError, ValueError) as error:
        raise ClimopError(
            f"No Zarr store with consolidated metadata is at {address}. Check the address."
        ) from error


class CloudFeed(RecordFeed):
    """The `Feed` of a Zarr store on the web, cut to the period in which it says it has data."""

    remote = True

    def __init__(self, ds: xr.Dataset, address: str, selection: Selection) -> None:
        ds = name_axes(ds)
        if "time" in ds.dims:
            ds = self._cut(ds, selection)
        attrs = {key: value for key, value in ds.attrs.items() if not key.startswith("valid_time")}
        record = Record(split_pieces(ds, address, selection.units), attrs, selection.variables)
        super().__init__(record, [address], selection, address)

    def _cut(self, ds: xr.Dataset, selection: Selection) -> xr.Dataset:
        times = ds["time"].values
        if "valid_time_stop" in ds.attrs:
            self.final_until = parse_time(ds.attrs["valid_time_stop"], end=True)
            last = parse_time(ds.attrs.get("valid_time_stop_era5t", self.final_until), end=True)
            first = parse_time(ds.attrs.get("valid_time_start", times[0]))
            ds = ds.assign_coords(expver=("time", np.where(times > self.final_until, 5, 1)))
            ds = ds.sel(time=slice(first, max(last, self.final_until)))
            times = ds["time"].values
        wanted = selection.within(times)
        # Keep the hours that the first total needs, and keep chunks whole.
        first_row = np.searchsorted(times, wanted[0] - (selection.step or 0 * HOUR))
        chunk = max(
            array.encoding.get("preferred_chunks", {}).get("time", 1) for array in ds.values()
        )
        stop = np.searchsorted(times, wanted[-1], "right")
        return ds.isel(time=slice(first_row // chunk * chunk, stop))

    def plan(self, times: np.ndarray) -> Plan:
        lines, total = [], 0
        for name, (piece, *_) in self.record.pieces.items():
            sizes, chunks, rows = self.record.sizes(name), 1, 1
            if piece.chunk_starts is not None:
                period, inputs = piece.array.attrs.get(variables.PERIOD), times
                if period and self.step is not None:
                    inputs = times[:, None] + offsets(np.timedelta64(period, "s"), self.step)
                chunks = np.unique(np.searchsorted(piece.chunk_starts, inputs, "right")).size
                rows = math.ceil(sizes.pop("time") / len(piece.chunk_starts))
            levels = max(len(self.record.levels(name)), piece.chunk_levels)
            total += 4 * chunks * rows * levels * math.prod(sizes.values())
            lines.append(f"{self.names[0]} {name}: {chunks} chunks in time")
        return Plan(lines, round(total * _COMPRESSED_SHARE))


def open_address(address: str, selection: Selection) -> CloudFeed:
    """Open any public Zarr store by its ``gs://`` or ``https://`` address."""
    selection.require("A store on the web", "variables")
    return CloudFeed(_open(address), address, selection)


def open_archive(source: str, selection: Selection) -> CloudFeed:
    """Open the smallest store of ``wb2`` or ``arco`` that serves a selection."""
    selection.require(source, "variables", "start")
    fields = selection.era5_fields(ARCHIVES[source][0].levels)
    names = dict.fromkeys(split_field(field)[0] for field in fields)
    lacking = sorted(_EMPTY_IN_WEATHERBENCH & set(names)) if source == "wb2" else []
    serving = [a for a in ARCHIVES[source] if a.serves(selection, fields) and not lacking]
    for archive in serving:
        ds = _open(archive.address)
        stored = {name: variables.VARIABLES[name].era5_name for name in names}
        if "tp" in stored and archive.hours > 1:
            stored["tp"] += f"_{archive.hours}hr"
        if lacking := [name for name in names if stored[name] not in ds]:
            continue
        ds = ds[list(stored.values())].assign_attrs(attribution=ERA5_CREDIT)
        for name in names:
            known, attrs = variables.VARIABLES[name], ds[stored[name]].attrs
            # These archives keep ERA5's units, though derived variables do not say so.
            attrs.setdefault("units", known.units)
            if known.accumulated:
                attrs[variables.PERIOD] = 3600 * archive.hours
        chosen = replace(selection, variables=fields, step=selection.step_on(HOUR))
        return CloudFeed(ds, archive.address, chosen)
    others = " or ".join(other for other in ("arco", "cds") if other != source)
    raise ClimopError(f"{source} has no data for {', '.join(lacking)}. Use {others}.")
