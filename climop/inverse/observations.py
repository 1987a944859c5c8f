"""Read a table of observations, as people save it."""

import io
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from climop.data import join_field, split_field, variables
from climop.data.fields import canonical_field
from climop.data.times import TIME_DTYPE, parse_time
from climop.data.units import conversion, factor
from climop.errors import ClimopError

log = logging.getLogger(__name__)

MAX_FILE_BYTES, _TITLE_LINES = 500_000_000, 100
COLUMNS = {
    "time": ("time", "datetime", "timestamp", "validtime", "timeutc"),
    "date": ("date",),
    "hour": ("hour", "hr"),
    "minute": ("minute", "min"),
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "long", "lng"),
    "variable": ("variable", "var", "field", "parameter"),
    "level": ("level", "lev", "plev", "pressure", "pressurelevel"),
    "value": ("value", "observation", "obs", "obsvalue"),
    "error": ("error", "err", "sigma", "std", "uncertainty", "obserror"),
    "units": ("units", "unit"),
}
_NEEDED = ("time", "latitude", "longitude", "variable", "value", "error")
_SEPARATORS = {",": ",", ";": ";", "\t": "\t", "|": r"\|", r"\s+": r"\s+"}
_BLANK = ("", "na", "n/a", "nan", "null", "none", "-", "#n/a", "surface", "sfc")
# What the heading of a time may add: UTC, or a pattern such as YYYY-MM-DD.
_PLAIN_TIME = r"(utc|gmt|iso|[ymdhstz\W\d])*"
_HEMISPHERES = {"latitude": "ns", "longitude": "ew"}


def _heading(text: object) -> tuple[str | None, str]:
    """Return the column that a heading such as ``Level (hPa)`` names, and its unit."""
    name, _, unit = re.sub(r"[\[(]", "(", str(text)).partition("(")
    plain = re.sub(r"[^a-z]", "", name.lower())
    return next((key for key, names in COLUMNS.items() if plain in names), None), unit.strip(" ])")


def _load(path: Path) -> pd.DataFrame:
    """Return the cells as text, indexed by their line in the file."""
    if not path.is_file():
        raise ClimopError(f"There is no file {path}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ClimopError(f"{path} is over {MAX_FILE_BYTES:,} bytes. Thin or split it.")
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ClimopError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    # The header is the first of the lines that name the most columns, and is no comment.
    lines = text.split("\n", _TITLE_LINES)
    named, skipped, separator = max(
        (
            (
                len({_heading(cell)[0] for cell in re.split(pattern, line[:10_000])} - {None}),
                number,
                separator,
            )
            for number, line in enumerate(lines[:_TITLE_LINES])
            for separator, pattern in _SEPARATORS.items()
        ),
        key=lambda found: (found[0], not lines[found[1]].startswith("#"), -found[1]),
    )
    if named < 3:
        raise ClimopError(f"{path} has no header line with the columns {', '.join(_NEEDED)}.")
    try:
        # The header is read as a row, so that pandas takes no column for an index.
        cells = pd.read_csv(
            io.StringIO("\n".join(lines[skipped:])),
            sep=separator,
            header=None,
            dtype=str,
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        cause = f"{str(error).strip()}, counting from the header"
        raise ClimopError(f"Cannot read {path}: {cause}.") from None
    cells.columns, cells.index = cells.iloc[0], cells.index + skipped + 1
    return cells[1:]


class _Table:
    """Cells of text by column, and complaints that name the line."""

    def __init__(self, cells: pd.DataFrame, origin: str) -> None:
        self.origin, self.units, columns = origin, {}, {}
        for position, heading in enumerate(cells.columns):
            name, unit = _heading(heading)
            if name in columns:
                raise ClimopError(f"{origin} has two columns for the {name}. Keep one.")
            if name:
                if name in ("time", "date", "hour") and not re.fullmatch(_PLAIN_TIME, unit.lower()):
                    raise ClimopError(
                        f"{origin} has times in '{unit}'. Give them in UTC, or with offsets."
                    )
                text = cells.iloc[:, position].fillna("").astype(str).str.strip()
                columns[name], self.units[name] = text.mask(text.str.lower().isin(_BLANK), ""), unit
        if "date" in columns or "hour" in columns:
            columns["time"] = self._joined_time(columns)
        for name in (name for name in _NEEDED if name not in columns):
            raise ClimopError(f"{origin} has no column '{name}'.")
        self.cells = pd.DataFrame({"level": "", "units": self.units["value"]} | columns)
        # Notes, totals and a header that joining two files repeated are no observations.
        places = self.cells[["latitude", "longitude", "variable"]]
        repeated = places["latitude"].isin(
            [str(heading).strip() for heading in cells.columns if heading]
        )
        self.cells = self.cells[places.ne("").any(axis=1) & ~repeated]
        if (empty := self.cells["value"] == "").any():
            log.warning("Leaving out %d rows of %s that have no value.", empty.sum(), origin)
            self.cells = self.cells[~empty]
        if self.cells.empty:
            raise ClimopError(f"{origin} holds no observations.")
        numbers = self.cells[["latitude", "longitude", "level", "value", "error"]].stack()
        commas = numbers[numbers.str.contains(",", regex=False)]
        # A comma is a decimal mark only where it cannot be one between thousands.
        grouped = commas.str.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
        self.decimal_comma = not grouped.all() and not numbers.str.contains(".", regex=False).any()

    def _joined_time(self, columns: dict[str, pd.Series]) -> pd.Series:
        """Put together a date and a time of day that lie in columns of their own."""
        parts = [columns[name] for name in ("date", "time", "hour") if name in columns]
        if len(parts) > 2 or not {"date", "time"} & set(columns):
            raise ClimopError(f"{self.origin} must give a time, or a date and a time of day.")
        joined = parts[0] if len(parts) == 1 else parts[0] + " " + parts[1]
        return (
            joined + ":" + columns["minute"].str.zfill(2)
            if {"hour", "minute"} <= set(columns)
            else joined
        )

    def refuse(self, line: Any, problem: str) -> NoReturn:
        raise ClimopError(f"In {self.origin}, line {line}: {problem}")

    def require(self, good: pd.Series, column: str, problem: str) -> None:
        for line in good.index[~good][:1]:
            self.refuse(line, f"the {column} '{self.cells[column][line]:.40}' {problem}.")

    def numbers(self, column: str) -> pd.Series:
        text, sign = self.cells[column].str.lower().str.replace("−", "-"), np.ones(len(self.cells))
        if letters := _HEMISPHERES.get(column):
            if re.search(rf"(\b|_)({letters[1]}|south|west)\b", self.units[column].lower()):
                sign[~text.str.endswith(letters[0])] = -1
            sign[text.str.fullmatch(rf"[\d.,]+[ °]*{letters[1]}")] = -1
            text = text.str.replace(rf"^([\d.,]+)[ °]*[{letters}]$|^(.*)°$", r"\1\2", regex=True)
        if column == "value":
            text = text.str.replace(r",(?=(\d{3},)*\d{3}\.)", "", regex=True)
        if column == "level":
            text = text.str.replace(r" *(hpa|mb)$", "", regex=True).replace("", "0")
        found = pd.to_numeric(text.str.replace(",", ".") if self.decimal_comma else text, "coerce")
        self.require(np.isfinite(found), column, "is no plain number, such as 1234.5")
        return sign * found

    def each(self, keys: pd.Series, read: Callable[[Any], Any]) -> pd.Series:
        """Read each distinct key once."""
        found = {}
        for line, key in keys.drop_duplicates().items():
            try:
                found[key] = read(key)
            except ClimopError as error:
                self.refuse(line, str(error))
        return pd.Series([found[key] for key in keys], keys.index, object)


def _year_first(times: pd.Series) -> pd.Series:
    """Respell dates such as 03/02/2026, if others in the column show which part is the day."""
    form = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})"
    day_first, month_first = times.drop_duplicates().str.extract(form).astype(float).max()[:2] > 12
    if day_first == month_first:
        return times
    return times.str.replace(form, r"\3-\2-\1" if day_first else r"\3-\1-\2", regex=True)


def _field(name: str, level: float, units: str) -> tuple[str, float, float]:
    """Return a field's name, and the scale and the offset that bring its values to its units."""
    variable, own = split_field(canonical_field(name))
    known = variables.describe(variable)
    if not variable:
        raise ClimopError("the variable is missing.")
    if own and level and own != level:
        raise ClimopError(f"the variable '{name}' does not fit the level {level:g} hPa.")
    if known.kind == "level" and not 0 < (own or level) <= 1100:
        raise ClimopError(f"{variable} needs a level in hPa, not {level:g}.")
    linear = conversion(units, known) if units and known.units else (1.0, 0.0)
    if linear is None:
        raise ClimopError(f"'{units}' does not convert to {variable}'s '{known.units}'.")
    on_level = known.kind == "level" or not known.units
    return join_field(variable, (own or level or None) if on_level else None), *linear


def read_observations(source: str | Path | pd.DataFrame) -> pd.DataFrame:
    """Return observations as the columns time, latitude, longitude, variable, value and error.

    The source also has the column ``level`` in hPa, unless its variables are named like ``z500``
    or lie at the surface. Values are in SI units, unless a column ``units`` names others, and
    ``error`` is their standard deviation. The result's index is the line in the file.
    """
    if isinstance(source, pd.DataFrame):
        table = _Table(source.reset_index(drop=True).astype(str), "the observations")
    else:
        table = _Table(_load(Path(source).expanduser()), str(source))
    latitude, longitude, level, value, error = map(
        table.numbers, ("latitude", "longitude", "level", "value", "error")
    )
    table.require(latitude.abs() <= 90, "latitude", "is not from -90 to 90")
    table.require(longitude.abs() <= 360, "longitude", "is not from -360 to 360")
    table.require(error > 0, "error", "is not a positive standard deviation")
    if (hectopascals := factor(table.units.get("level") or "hPa", "hPa")) is None:
        raise ClimopError(f"The levels of {table.origin} must be pressures, in hPa.")
    cells, level = table.cells, (level * hectopascals).round(6)
    keys = pd.Series(list(zip(cells["variable"], level, cells["units"], strict=True)), cells.index)
    names, scale, offset = zip(*table.each(keys, lambda key: _field(*key)), strict=True)
    error_scale = scale
    if (stated := table.units["error"]) and stated != table.units["value"]:
        errors = keys.map(lambda key: (*key[:2], stated))
        error_scale = tuple(table.each(errors, lambda key: _field(*key)[1]))
    return pd.DataFrame(
        {
            "time": table.each(_year_first(cells["time"]), parse_time).to_numpy(TIME_DTYPE),
            "latitude": latitude,
            "longitude": longitude % 360,
            "variable": names,
            "value": value * np.array(scale) + np.array(offset),
            "error": error * np.array(error_scale),
        },
        cells.index,
    )
