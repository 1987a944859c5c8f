from pathlib import Path

import pytest

import climop
from climop.settings import read_yaml
from climop.training import Recipe

CONFIGS = Path(__file__).parents[2] / "configs"


@pytest.mark.parametrize("name", ["era5-laptop", "era5-gpu", "ace2-size"])
def test_a_recipe_for_real_work_builds_and_takes_a_step(waves, tmp_path, name):
    # A small grid, with the filters cut to it, keeps the widest network quick.
    settings = {"tuning.candidates": 1, "batch": 1, "model.knots": 2, "precision": "float32"}
    recipe, data = CONFIGS / f"{name}.yaml", waves(count=28, grid="6x12")
    model = climop.train(data, tmp_path / "m", recipe, settings=settings, steps=1, tracking="off")
    assert model.spec.model.width == read_yaml(recipe)["model"]["width"]
    assert model.network.skip.weight.any()  # it starts at zero


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.yaml")), ids=lambda path: path.name)
def test_every_recipe_is_valid_and_states_its_budget(path):
    recipe = Recipe.check(read_yaml(path))
    assert recipe.steps or recipe.minutes
