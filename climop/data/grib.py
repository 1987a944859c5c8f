"""Read GRIB 1 and 2 message by message, so that a mixed file loses no field."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import eccodes
import numpy as np
import xarray as xr

from climop.data import variables
from climop.data.lazy import Positions, lazy_variable
from climop.errors import ClimopError

_MISSING = float(np.finfo(np.float32).max)
_HECTOPASCALS = {"isobaricInhPa": 1.0, "isobaricInPa": 0.01}


class _Field(NamedTuple):
    """What the messages of one field share."""

    name: str
    surface: str
    level: float
    units: str
    long_name: str
    period: int | None
    grid: str


class _Message(NamedTuple):
    offset: int
    length: int
    version: str
    packing: float


@dataclass(frozen=True)
class _Grid:
    """The rows and columns of a grid, and for a reduced one the length of each row."""

    latitude: np.ndarray
    longitude: np.ndarray
    row_lengths: np.ndarray | None = None
    by_column: bool = False

    def unpack(self, values: np.ndarray) -> np.ndarray:
        if self.row_lengths is None:
            shape = self.latitude.size, self.longitude.size
            return values.reshape(shape, order="F" if self.by_column else "C")
        # Linear along each row, which is what ECMWF does to fill out a reduced grid.
        rows = np.split(values, np.cumsum(self.row_lengths)[:-1])
        along = np.linspace(0, 1, self.longitude.size, endpoint=False)
        return np.array(
            [np.interp(along * r.size, np.arange(r.size + 1), np.append(r, r[0])) for r in rows]
        )


def open_grib(path: Path) -> Iterator[xr.Dataset]:
    """Yield a lazy dataset for each field of a GRIB file, by valid time."""
    try:
        fields, grids = _scan(path)
    except eccodes.CodesInternalError as error:
        raise ClimopError(f"{path} is damaged or cut short ({error}). Fetch it again.") from error
    surfaces = Counter(name for name, *_ in {field[:3] for field, _ in fields})
    for (field, _), messages in fields.items():
        times, members = (sorted(set(labels)) for labels in zip(*messages, strict=True))
        if len(messages) != len(times) * len(members):
            raise ClimopError(
                f"{path} lacks members of {field.name} at some times. Fetch it again."
            )
        table = [[messages[time, member] for member in members] for time in times]
        grid = grids[field.grid]
        axes: dict[str, Any] = {"time": np.array(times), "member": members}
        axes |= {"latitude": grid.latitude, "longitude": grid.longitude}
        attrs: dict[str, Any] = {"units": field.units, "long_name": field.long_name}
        if field.period is not None:
            attrs[variables.PERIOD] = field.period
        if len(members) == 1:
            del axes["member"]
        sizes = {axis: len(labels) for axis, labels in axes.items()}
        data = lazy_variable(sizes, np.dtype(np.float32), partial(_read, path, grid, table), attrs)
        data.encoding["scale_factor"] = max(message.packing for message in messages.values())
        axes["expver"] = ("time", [row[0].version for row in table])
        if field.surface in _HECTOPASCALS:
            axes["level"] = field.level * _HECTOPASCALS[field.surface]
        yield xr.Dataset({_name(field, surfaces[field.name] > 1): data}, axes)


def _name(field: _Field, shared: bool) -> str:
    """Name a field so that only those on pressure levels pass for ``t``, ``u`` or ``z``."""
    known = variables.find(field.name)
    aloft = known is not None and known.kind == "level"
    if field.surface in _HECTOPASCALS and (aloft or known is None):
        return f"{field.name}_{field.level * _HECTOPASCALS[field.surface]:g}hPa"
    if known and known.name == "z" and field.surface == "surface":
        return "zs"
    near = f"{field.name}{field.level:g}"
    if field.surface == "heightAboveGround" and aloft and variables.find(near):
        return near
    return f"{field.name}_{field.surface}{field.level:g}" if aloft or shared else field.name


def _scan(path: Path) -> tuple[dict[tuple[_Field, int], dict[Any, _Message]], dict[str, _Grid]]:
    """Index the messages. A repeat of a field at a time goes into a further copy of the field."""
    fields: dict[tuple[_Field, int], dict[Any, _Message]] = defaultdict(dict)
    grids: dict[str, _Grid] = {}
    repeats: Counter[Any] = Counter()
    with path.open("rb") as file:
        while (handle := eccodes.codes_grib_new_from_file(file)) is not None:
            try:
                field, place, message = _header(handle)
                if field.grid not in grids:
                    grids[field.grid] = _grid(handle, path)
            finally:
                eccodes.codes_release(handle)
            fields[field, repeats[field, place]][place] = message
            repeats[field, place] += 1
    return fields, grids


def _get(handle: Any, key: str, kind: type = int, default: Any = 0) -> Any:
    defined = eccodes.codes_is_defined(handle, key)
    return eccodes.codes_get(handle, key, kind) if defined else default


def _header(handle: Any) -> tuple[_Field, tuple[np.datetime64, int], _Message]:
    get = partial(_get, handle)
    day, (hour, minute) = str(get("validityDate")), divmod(get("validityTime"), 100)
    time = np.datetime64(f"{day[:-4]:0>4}-{day[-4:-2]}-{day[-2:]}T{hour:02}:{minute:02}", "s")
    name, period = get("cfVarName", str, "unknown"), None
    if name == "unknown":
        name = f"p{get('paramId') or get('parameterNumber')}"
    if get("stepType", str) == "accum":
        eccodes.codes_set(handle, "stepUnits", "s")
        period = get("endStep") - get("startStep")
    elif variables.describe(name).accumulated and get("stepType", str) == "instant":
        period = None if get("endStep") else 0
    surface, level, grid = get("typeOfLevel", str), get("level", float), get("md5GridSection", str)
    field = _Field(name, surface, level, get("units", str), get("name", str), period, grid)
    packing = 2.0 ** get("binaryScaleFactor") / 10.0 ** get("decimalScaleFactor")
    packing *= get("bitsPerValue") > 0
    message = _Message(get("offset"), get("totalLength"), get("expver", str, "1"), packing)
    return field, (time, get("number")), message


def _grid(handle: Any, path: Path) -> _Grid:
    get, array = partial(_get, handle), partial(eccodes.codes_get_array, handle)
    kind = get("gridType", str)
    if kind in ("regular_ll", "regular_gg") and not get("alternativeRowScanning"):
        by_column = bool(get("jPointsAreConsecutive"))
        latitude, longitude = (
            array(key).reshape((get("Nj"), get("Ni")), order="F" if by_column else "C")
            for key in ("latitudes", "longitudes")
        )
        return _Grid(latitude[:, 0].copy(), longitude[0].copy(), by_column=by_column)
    if kind == "reduced_gg" and (lengths := array("pl")).sum() == get("numberOfPoints"):
        longitude = np.linspace(0, 360, lengths.max(), endpoint=False)
        return _Grid(array("latitudes")[np.cumsum(lengths) - 1], longitude, lengths)
    raise ClimopError(
        f"{path} has a grid of type '{kind}' that climop does not read. Convert it to a regular "
        "latitude-longitude grid, with cdo for example."
    )


def _read(path: Path, grid: _Grid, table: list[list[_Message]], at: Positions) -> np.ndarray:
    members, window = at.get("member", np.zeros(1, int)), np.ix_(at["latitude"], at["longitude"])
    whole = (window[0].size, window[1].size) == (grid.latitude.size, grid.longitude.size)
    whole &= all((np.diff(at[axis]) == 1).all() for axis in ("latitude", "longitude"))
    values = np.empty((len(at["time"]), len(members), window[0].size, window[1].size), np.float32)
    with path.open("rb") as file:
        for i, j in np.ndindex(values.shape[:2]):
            message = table[at["time"][i]][members[j]]
            file.seek(message.offset)
            field = grid.unpack(_decode(file.read(message.length), path))
            values[i, j] = field if whole else field[window]
    return values if "member" in at else values[:, 0]


def _decode(message: bytes, path: Path) -> np.ndarray:
    handle = eccodes.codes_new_from_message(message)
    try:
        eccodes.codes_set(handle, "missingValue", _MISSING)
        values = eccodes.codes_get_values(handle)
    except eccodes.CodesInternalError as error:
        raise ClimopError(f"{path} is damaged ({error}). Fetch it again.") from error
    finally:
        eccodes.codes_release(handle)
    values[values == _MISSING] = np.nan
    return values
