import pytest
from hypothesis import given
from hypothesis import strategies as st

from climop.errors import ClimopError
from climop.settings import merge, parse_overrides, read_yaml
from climop.training import Recipe


def load(tmp_path, content):
    (tmp_path / "r.yaml").write_bytes(content)
    return Recipe.check(merge({}, read_yaml(tmp_path / "r.yaml")), "r.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_recipe_reads_the_same_as_people_save_it(tmp_path, encoding):
    text = (
        "Model:\r\n  Arch: FNO\r\nlearning-rate: 1e-3\r\ndata: {end: 2026-01-31, start: 2025}\r\n"
    )
    recipe = load(tmp_path, text.encode(encoding))
    assert (recipe.model.arch, recipe.learning_rate) == ("fno", 0.001)
    assert (recipe.data.start, recipe.data.end) == ("2025", "2026-01-31")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: {widht: 8}", "model: unknown key 'widht'. Did you mean 'width'"),
        ("batch: 0", r"batch: .* \(got 0\)"),
        ("batch: 2\nbatch: 3", "'batch' is given twice"),
        ("batch: 2\nBatch: 3", "given twice"),
        ("a: &a [1]\nb: *a", "aliases"),
        ("- 1", "key: value"),
        ("model: [", "as YAML"),
        ("name: !!python/name:os.system", "as YAML"),
        ("minutes: .nan", "finite"),
    ],
)
def test_a_bad_recipe_names_its_fault(tmp_path, text, message):
    with pytest.raises(ClimopError, match=message):
        load(tmp_path, text.encode())


def test_overrides_reach_into_sections_and_keep_their_neighbours():
    changes = parse_overrides(["model.width=128", "data.prognostic=msl,z500"])
    recipe = Recipe.check(merge({"model": {"depth": 7}}, changes))
    assert (recipe.model.width, recipe.model.depth) == (128, 7)
    assert recipe.data.prognostic == ("msl", "z500")


@given(st.sampled_from(["", "model=", "model.width=", "stages=", "batch.x="]), st.text(max_size=12))
def test_any_override_gives_a_recipe_or_a_message(key, text):
    try:
        recipe = Recipe.check(merge({}, parse_overrides([key + text])))
    except ClimopError as error:
        assert "\n" not in str(error).replace(text, "")
    else:
        assert recipe.model.width >= 2


def test_a_level_with_a_point_is_not_a_path_and_an_empty_section_changes_nothing():
    changes = {"weights": {"levels": {0.5: 2}}, "model": None, "learning-rate": 0.5}
    recipe = Recipe.check(merge({"model": {"depth": 7}, "learning_rate": 0.1}, changes))
    assert (recipe.weights.levels, recipe.model.depth, recipe.learning_rate) == ({0.5: 2}, 7, 0.5)
