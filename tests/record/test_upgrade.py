"""What an older folder may go on to do, and what it may still recommend."""

import json
import shutil
from dataclasses import replace

import pytest
from support import ROOT, SMALL, refusal, serial

from raydebias.analysis.findings import find
from raydebias.analysis.recommendation import objection
from raydebias.data.named_sets.generated import generate
from raydebias.data.pairs import Pairs
from raydebias.data.shortcuts.edit_check import EditCheck
from raydebias.errors import RaydebiasError
from raydebias.io.files import to_json_lines
from raydebias.record.folder import Record
from raydebias.record.upgrade import require_same_words
from raydebias.train.setting import Setting

FIXTURES = ROOT / "tests/fixtures"


@pytest.mark.parametrize(("name", "began_early"), [("1", True), ("2", True), ("3", False), ("4", False)])
def test_a_study_keeps_its_conventions_when_it_is_saved_again(tmp_path, name, began_early):
    record = Record.open(shutil.copytree(FIXTURES / f"format-{name}", tmp_path / "old"))
    assert record.manifest.conventions.scores_as_it_trains == began_early
    record.save_manifest()
    assert Record.open(record.folder).manifest == record.manifest


def may_grow(format_number, bias_model, premise, hypothesis):
    record = Record.open(FIXTURES / f"format-{format_number}")
    run = replace(record.where()[0], setting=Setting(method="poe", bias_model=bias_model))
    try:
        require_same_words(record.folder, record.manifest, [run], [Pairs("rows", [premise], [hypothesis], ["a"])])
    except RaydebiasError:
        return False
    return True


@pytest.mark.parametrize(
    ("format_number", "bias_model", "premise", "hypothesis", "expected"),
    [
        (3, "bow", "It can't cost 3.5_x.", "Plain text", True),
        (3, "bow", "Un café à côté", "Привет, мир", True),  # both rules give these words
        (3, "bow", "Die Straße", "Eine Straße", True),  # one feature under another spelling
        (3, "bow", "Die Straße", "Eine Strasse", False),  # two features become one
        (3, "bow", "我喜欢这部电影", "Plain text", False),
        (3, "overlap", "Plain text", "यह किताब अच्छी है", False),
        (3, "hypothesis_ngrams", "我喜欢这部电影", "Plain text", True),  # it reads no premise
        (3, "hypothesis", "Plain text", "我喜欢这部电影", True),  # it reads the model's tokens
        (4, "bow", "Plain text", "我喜欢这部电影", True),
    ],
)
def test_growth_is_refused_only_where_word_features_differ(format_number, bias_model, premise, hypothesis, expected):
    assert may_grow(format_number, bias_model, premise, hypothesis) == expected


def test_a_study_does_not_pool_runs_of_two_word_rules(tmp_path):
    rows = generate("train").records()[:300]
    rows[0]["hypothesis"] += " 我喜欢这部电影"
    (tmp_path / "train.jsonl").write_text(to_json_lines(rows))
    data = f"data={{train: own/train, sets: {{own/train: {{path: {tmp_path / 'train.jsonl'}}}}}}}"
    words = (*SMALL, "--trials", 0, "--seeds", 0, "--set", data, "--set", "grid=[{method: poe, bias_model: bow}]")
    record = serial(tmp_path / "study", *words)
    older = json.dumps(json.loads(record.paths.manifest.read_text()) | {"format_version": 3})
    record.paths.manifest.write_text(older)
    assert "我喜欢这部电影" in refusal("study", "demo", "--out", record.folder, *words, "--serial")
    assert record.paths.manifest.read_text() == older


def test_an_edit_that_was_never_checked_blocks_the_recommendation():
    record = Record.open(FIXTURES / "format-3")
    without_shortcut = objection(find(record))
    spec = replace(record.spec, data=replace(record.spec.data, shortcut=("not",)))
    record.manifest = replace(record.manifest, spec=spec)
    assert "has not been checked" in objection(find(record))
    record.manifest = replace(record.manifest, edit_check=EditCheck())
    assert objection(find(record)) == without_shortcut
