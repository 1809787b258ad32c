"""A figure means the same wherever it is shown, and stays within what is possible."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from arrays import table
from support import ROOT, as_json, command

from raydebias.analysis.head_to_head import compare
from raydebias.analysis.loading import _is_targeted
from raydebias.analysis.statistics import interval
from raydebias.analysis.verdict import Score, estimate
from raydebias.data.named_sets.published import known_as
from raydebias.io.files import to_csv
from raydebias.record.folder import Record

FINISHED = ROOT / "tests/fixtures/format-3"


@pytest.mark.parametrize("one_answer", [[None, None], [0.9, None]])
def test_a_model_that_gives_one_answer_is_collapsed_in_another_folder_too(one_answer, tmp_path):
    both = table({"plain": [0.9, 0.1], "same": one_answer})
    ours, theirs = table({"plain": [0.9, 0.1]}), table({"same": one_answer}, folder=tmp_path)
    verdicts = [
        {name: gap.verdict for name, gap in sides.overall().items()}
        for sides in (compare(both, "plain", "same"), compare(ours, "plain", "same", theirs))
    ]
    assert verdicts[0] == verdicts[1] and verdicts[1]["own/hard"] == "collapsed"


def test_an_interval_stays_within_what_is_possible():
    gap = estimate(Score(np.zeros(2)), Score(np.array([1, 0.5]))).uncorrected
    assert (gap.low, gap.high, gap.seeds_low, gap.seeds_high) == (-1, 1, -1, 1)
    assert interval(np.array([0.2, 0.9])) == (0, 1)


def test_the_rivals_csv_has_fractions_as_numbers():
    rivals = as_json("compare", FINISHED, "baseline")["rivals"]
    header, *rows = csv.reader(command("table", FINISHED, "--rivals", "baseline", "--format", "csv").out.splitlines())
    assert header[1].endswith(" difference")
    assert [float(row[1]) for row in rows] == [gaps["y"]["difference"] for gaps in rivals.values()]
    assert to_csv([["-0.01", "-1+1"]]) == "-0.01,'-1+1\r\n"


@pytest.mark.parametrize(("train", "trained_on"), [("mnli_groups/train", ()), ("snli/train", known_as("mnli_groups"))])
def test_a_set_is_targeted_under_any_of_its_data_sets_names(train, trained_on):
    record = Record.open(FINISHED)
    spec, model = record.spec, replace(record.manifest.model, trained_on=tuple(trained_on))
    record.manifest = replace(record.manifest, spec=replace(spec, data=replace(spec.data, train=train)), model=model)
    assert _is_targeted(record, "mnli/validation_mismatched") and not _is_targeted(record, "cad/test")
