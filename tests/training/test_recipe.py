import numpy as np
import pytest

from model.errors import UserError
from tests.running import ROOT, recipe_with
from training.overrides import flatten
from training.recipe import BUILT_IN, Recipe, load_recipe


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("epocs=3", "epocs: unknown key"),
        ("network.width=3", "network.width: unknown key"),
        ("epochs.x=3", "epochs.x: unknown key"),
        ("epochs=0", "epochs: "),
        ("epochs=true", "epochs: "),
        ("image_size=225", "image_size: .*224"),
        ("loss.gamma=nan", "loss.gamma: "),
        ("optimizer.kind=sgd", "optimizer.kind: .*muon"),
        ("epochs", "KEY=VALUE"),
    ],
)
def test_a_bad_setting_is_named(setting, named):
    with pytest.raises(UserError, match=named):
        recipe_with("quick", setting)


def test_settings_from_python_lose_nothing():
    assert load_recipe("plain").data.groups and load_recipe("plain", {"data.groups": {}}).data.groups == {}
    settings = {"epochs": np.int64(3), "data": {"groups": {"St. John": np.array(["a", "b"])}}, "loss": {}}
    recipe = load_recipe("best", settings | {"answers.catch.No. 5": np.float32(0.75), "data.exclude": "*.bak"})
    assert (recipe.epochs, recipe.data.groups, recipe.data.exclude) == (3, {"St. John": ("a", "b")}, ("*.bak",))
    assert (recipe.answers.catch, recipe.loss) == ({"No. 5": 0.75}, load_recipe("best").loss)


def test_a_table_on_the_command_line_replaces_the_recipes_own():
    assert recipe_with("best", "polish={share=0.3}").polish.focus == 0
    assert load_recipe("best", {"polish": {"share": 0.3}}).polish.focus == load_recipe("best").polish.focus > 0


def test_an_unknown_recipe_lists_the_built_in_ones():
    with pytest.raises(UserError, match=r"best.*quick"):
        load_recipe("quik")


def test_a_recipe_saved_by_notepad_is_the_same_recipe(tmp_path):
    (tmp_path / "mine.toml").write_text((BUILT_IN / "best.toml").read_text(), encoding="utf-8-sig", newline="\r\n")
    assert load_recipe(str(tmp_path / "mine.toml")) == load_recipe("best")


def test_the_manual_names_every_setting():
    manual = (ROOT / "docs" / "recipes.md").read_text()
    keys = Recipe().settings() | load_recipe("compact").settings() | flatten(load_recipe("pretrained").model_dump())
    assert [key for key in keys if f"`{key}`" not in manual] == []


def test_an_empty_recipe_file_is_refused_and_not_taken_for_the_defaults(tmp_path):
    (tmp_path / "mine.toml").touch()
    with pytest.raises(UserError, match="is empty"):
        load_recipe(str(tmp_path / "mine.toml"))


def test_a_stored_recipe_with_the_retired_cutoffs_still_opens(tmp_path):
    (tmp_path / "old.toml").write_text("[answers]\nviews = 6\nfamiliar = 0.9\nclearly_familiar = 0.85")
    assert load_recipe(str(tmp_path / "old.toml")).differences(Recipe()) == ["answers.views"]
