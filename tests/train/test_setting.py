"""What follows from a setting's one declaration."""

import dataclasses
from pathlib import Path

import pytest

from raydebias.definitions.setting_keys import SETTING_KEYS, Home, keys_in
from raydebias.errors import RaydebiasError
from raydebias.train.recipe import RANK, TrainConfig
from raydebias.train.setting import Setting

EVERYTHING = {
    "interpolate": 0.5, "bias_lr": 0.01, "lr": "2e-5", "anchor": 1.5, "further_rows": 100, "from_baseline": "true",
    "anneal": True, "mix": "cad/train", "augment_pairs": 10, "augment": "all", "bias_model": "bow + overlap",
    "bias_capacity": 3, "gamma": 1, "method": "dfl",
}  # fmt: skip


@pytest.mark.parametrize(("home", "holder"), [(Home.FIELD, Setting), (Home.RECIPE, TrainConfig)])
def test_each_key_has_a_field_with_its_default(home, holder):
    defaults = {field.name: field.default for field in dataclasses.fields(holder)}
    declared = {key.name: key.default for key in keys_in(home) if key.name != RANK}
    assert {name: defaults[name] for name in declared} == declared


def test_the_reference_lists_every_key_that_a_user_can_set():
    reference = (Path(__file__).parents[2] / "docs/reference.md").read_text()
    assert [name for name, key in SETTING_KEYS.items() if not key.internal and f"`{name}`" not in reference] == []


def test_a_stored_name_lists_the_keys_in_a_fixed_order():
    setting = Setting.of(EVERYTHING)
    assert setting.name == (
        "dfl gamma=1 bow+overlap:3 augment=all:10 mix=cad/train:4000 anneal from_baseline further_rows=100 "
        "anchor=1.5 lr=2e-05 bias_lr=0.01 interpolate=0.5"
    )
    assert Setting.stored(setting.values()) == Setting.of(setting.as_given()) == setting


def test_dropping_the_loss_keeps_the_rest_of_the_training():
    setting = Setting.of(EVERYTHING)
    assert setting.without_loss.values() == {
        "method": "none", "augment": "all", "augment_pairs": 10, "mix": "cad/train", "mix_pairs": 4000,
        "from_baseline": True, "further_rows": 100, "anchor": 1.5, "lr": 2e-5,
    }  # fmt: skip
    assert setting.without_loss.with_loss_of(setting) == setting


@pytest.mark.parametrize(
    ("name", "inside", "outside"),
    [("anchor", 1000, 1000.1), ("interpolate", 1, 0), ("warmup", 0, 1), ("epochs", 1, 0), ("lr", 1e-9, "inf")],
)
def test_a_key_is_held_to_its_bounds(name, inside, outside):
    assert SETTING_KEYS[name].read(inside) == inside
    with pytest.raises(RaydebiasError, match=name):
        Setting.of({name: outside})
