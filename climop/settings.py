"""Typed settings, read strictly from YAML and from ``key=value`` overrides."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from climop.errors import ClimopError, suggest

MAX_FILE_BYTES = 1_000_000


def lower(value: Any) -> Any:
    """Let a choice be typed in any letter case."""
    return value.strip().lower() if isinstance(value, str) else value


def _key(typed: Any) -> str:
    return str(typed).strip().lower().replace("-", "_")


def _names(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


Names = Annotated[tuple[str, ...] | None, BeforeValidator(_names)]
"""A list of names, or one text with commas between them."""


class Settings(BaseModel):
    """Frozen settings, in which an unknown key is an error that offers the nearest one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return {} if values is None else values
        known = {}
        for key, value in values.items():
            name = _key(key)
            if name not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {suggest(name, cls.model_fields)}")
            if name in known:
                raise ValueError(f"'{name}' is given twice.")
            known[name] = value
        return known

    @classmethod
    def check(cls, values: Any, source: str = "the settings") -> Self:
        """Validate `values`, and name `source` and the key in any complaint."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(map(str, problem["loc"]))
            message = problem["msg"].removeprefix("Value error, ")
            if isinstance(problem["input"], str | int | float):
                message += f" (got {problem['input']!r:.80})"
            raise ClimopError(f"In {source}{where and ', ' + where}: {message}") from None


class _Loader(yaml.SafeLoader):
    """Refuse repeated keys and aliases, and leave dates as the text that was typed."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError("aliases (*name) are not supported; write the value out")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        counts = Counter(_key(key.value) for key, _ in node.value)
        for key, count in counts.most_common(1):
            if count > 1:
                raise yaml.YAMLError(f"'{key}' is given twice")
        return mapping


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def _parse(text: str | bytes, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise ClimopError(f"Cannot read {source} as YAML: {' '.join(str(error).split())}") from None


def read_yaml(path: str | Path) -> dict[str, Any]:
    """Read a YAML file that holds keys and values."""
    file = Path(path)
    if not file.is_file():
        raise ClimopError(f"There is no file {file}.")
    if file.stat().st_size > MAX_FILE_BYTES:
        raise ClimopError(f"{file} is over {MAX_FILE_BYTES:,} bytes, too large for settings.")
    values = _parse(file.read_bytes(), str(file)) or {}
    if not isinstance(values, dict):
        raise ClimopError(f"{file} must hold 'key: value' lines.")
    return values


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Lay nested `changes` over `base`. A key such as ``model.width`` reaches into a section."""
    merged = dict(base)
    for dotted, value in changes.items():
        key, _, rest = _key(dotted).partition(".")
        if not key.isidentifier():  # a number, such as a level
            key, rest = dotted, ""
        value = {rest: value} if rest else value
        if value is None and isinstance(merged.get(key), Mapping):
            continue
        if isinstance(value, Mapping):
            section = merged.get(key)
            value = merge(section if isinstance(section, Mapping) else {}, value)
        merged[key] = value
    return merged


def parse_overrides(overrides: Iterable[str]) -> dict[str, Any]:
    """Read ``section.key=value`` strings, whose values are YAML."""
    changes = {}
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals or key.count(".") > 8:
            raise ClimopError(f"Cannot read '{override}'. Write it like model.width=128.")
        changes[key.strip()] = _parse(value, f"'{override}'")
    return changes
