"""Whatever is typed, each of climop's own parsers gives a value or a message."""

import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import climop
from climop.analysis.regions import Region
from climop.cycle.config import Pipeline
from climop.data.fields import canonical_field, match_fields, split_field
from climop.data.times import format_duration, format_time, parse_duration, parse_time
from climop.emulator import save_model
from climop.errors import ClimopError
from climop.settings import merge, parse_overrides
from climop.sphere import Grid
from climop.training import Recipe

PIECES = (
    "2026 02 1 0 13 99999 1e999 - / . : , T Z + x gauss: h d min feb pm z hPa _ nan inf ² ٣ [ {"
)
TYPED = st.lists(st.sampled_from([*PIECES.split(), " ", "9" * 400, "\0"]), max_size=9).map("".join)
TEXT = TYPED | st.text(max_size=12)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)


def paths(value, prefix=()):
    items = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value[:2])
        if isinstance(value, list)
        else ()
    )
    return [
        found for key, inner in items for found in [(*prefix, key), *paths(inner, (*prefix, key))]
    ]


@settings(max_examples=400)
@given(TEXT)
def test_what_a_parser_accepts_it_can_write_and_read_again(text):
    for parse, spell in [
        (parse_time, format_time),
        (parse_duration, format_duration),
        (Grid.parse, str),
    ]:
        with suppress(ClimopError):
            value = parse(text)
            assert spell(parse(spell(value))) == spell(value)
    with suppress(ClimopError):
        region = Region.parse(text)
        assert np.isfinite([region.south, region.north, region.west or 0, region.east or 0]).all()
    assert split_field(canonical_field(text))[0] or not text.strip()
    with suppress(ClimopError):
        assert set(match_fields([text], ["z500", "msl"])) <= {"z500", "msl"}


@pytest.mark.parametrize(("kind", "least"), [(Recipe, {}), (Pipeline, {"source": "a", "out": "b"})])
@settings(max_examples=150)
@given(data=st.data())
def test_any_setting_is_taken_or_refused(kind, least, data):
    keys = [p for p in paths(kind.check(least).model_dump()) if all(isinstance(k, str) for k in p)]
    key = ".".join(data.draw(st.sampled_from(keys)))
    with suppress(ClimopError):
        changes = data.draw(
            VALUES.map(lambda v: {key: v}) | TEXT.map(lambda t: parse_overrides([f"{key}={t}"]))
        )
        taken = kind.check(merge(least, changes))
        assert kind.check(taken.model_dump()) == taken


@pytest.fixture(scope="module")
def saved(waves, fit, tmp_path_factory):
    folder, record = tmp_path_factory.mktemp("fuzzed"), waves(("msl", "sst"), count=30, grid="6x12")
    save_model(fit(record, steps=2, stages=[{}]), folder)
    return folder, (folder / "model.json").read_text(), record


@settings(max_examples=150)
@given(data=st.data())
def test_a_model_with_any_value_changed_runs_or_is_refused(saved, data):
    folder, text, record = saved
    described = section = json.loads(text)
    *parents, key = data.draw(st.sampled_from(paths(described | {"provenance": {}})))
    for parent in parents:
        section = section[parent]
    section[key] = data.draw(VALUES)
    (folder / "model.json").write_text(json.dumps(described))
    with suppress(ClimopError):
        run = climop.rollout(folder, record, days=0.25, device="cpu")
        assert all(field.notnull().any() for field in run.values())
