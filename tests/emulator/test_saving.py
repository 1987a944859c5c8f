import json

import numpy as np
import pytest

import climop
from climop.emulator import save_model
from climop.emulator.saving import model_hash
from climop.errors import ClimopError


@pytest.fixture
def folder(seasonal, tmp_path):
    save_model(seasonal[0], tmp_path / "model")
    return tmp_path / "model"


def test_a_saved_model_computes_the_same(seasonal, folder):
    model, record = seasonal
    assert sorted(path.name for path in folder.iterdir()) == ["model.json", "weights.safetensors"]
    assert model_hash(climop.load_model(folder)) == model_hash(model)
    assert np.array_equal(*(climop.rollout(m, record, days=3).sp for m in (model, folder)))


@pytest.mark.parametrize("name", ["model.json", "weights.safetensors"])
@pytest.mark.parametrize("share", [0, 0.01, 0.9])
def test_a_truncated_file_is_named(folder, name, share):
    content = (folder / name).read_bytes()
    (folder / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(ClimopError, match=f"{name} is .*cut short"):
        climop.load_model(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "newer climop"),
        ({"model": {"width": 2048, "depth": 64, "modes": 1440}}, "weights|does not belong"),
        ({"model": {"width": 10**9}}, "model.width"),
        ({"fields": []}, "an output"),
        ({"unfolded": [1, 10**9]}, "whole fields"),
        ({"model": {"arch": "os.system"}}, "Unknown architecture"),
    ],
)
def test_a_description_that_does_not_fit_is_refused_without_allocating_it(folder, change, message):
    path = folder / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ClimopError, match=message):
        climop.load_model(folder)


def test_a_model_that_cannot_fit_the_machine_is_refused_at_once(seasonal):
    model, record = seasonal
    with pytest.raises(ClimopError, match="needs about"):
        climop.rollout(model, record, grid="poles:9001x10000")
