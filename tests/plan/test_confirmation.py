"""The count of what a study will confirm, held against a study that ran."""

import json

import pandas
import pydantic
import pytest
from support import ROOT

from raydebias.plan.estimate.confirmation import AT_MOST, LIKELY, confirmed_counts
from raydebias.record.upgrade import manifest_values
from raydebias.record.values import Manifest


def test_the_count_is_near_what_hans_sweep_confirmed_and_its_bound_holds():
    folder = ROOT / "docs/results/hans_sweep"
    stored = json.loads((folder / "study.json").read_text())
    spec = pydantic.TypeAdapter(Manifest).validate_python(manifest_values(stored)).spec
    trained = pandas.read_csv(folder / "trials.csv").query("stage == 'confirm' and config != 'original'")
    assert confirmed_counts(spec, LIKELY).total == pytest.approx(trained.config.nunique(), rel=0.2)
    assert confirmed_counts(spec, AT_MOST).total >= trained.config.nunique()
