"""The panel of challenge sets, and what a report says of how far a gain carries."""

import hashlib
import json
import shutil

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score
from support import QUICK, SMALL, as_json, command, refusal, serial

from raydebias.analysis.findings import find
from raydebias.analysis.scores import Scorer
from raydebias.data.catalogue import Catalogue
from raydebias.data.labels import NLI_LABELS
from raydebias.data.named_sets import splits
from raydebias.data.named_sets.generated import generate
from raydebias.data.named_sets.published import PANEL, PUBLISHED, Download
from raydebias.data.pairs import Pairs, words
from raydebias.data.task import named_eval_set
from raydebias.io.files import to_json_lines
from raydebias.spec.file import read_study

CUT = [name for name, about in PUBLISHED.items() if about.no_development_split]


@pytest.mark.parametrize("name", [*CUT, "cad/train", "cad/validation", "cad/test"])
def test_a_publishers_file_has_its_declared_rows_and_checksum(data_dir, name):
    about, scored = PUBLISHED[name], named_eval_set(name, Catalogue(data_dir).pairs(name), NLI_LABELS, {})
    assert len(scored.pairs) == about.rows
    assert sorted(label for group in scored.classes.values() for label in group) == sorted(NLI_LABELS)
    if isinstance(origin := about.origin, Download):
        (path,) = data_dir.glob(f"formats/{origin.url.rpartition('/')[2]}" if origin.member else f"{name}.*")
        assert origin.checksum == f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"


@pytest.mark.parametrize("name", CUT)
def test_a_development_part_shares_no_sentence_with_the_test_part(data_dir, name):
    catalogue = Catalogue(data_dir)
    select, test = catalogue.pairs(f"{name}_select"), catalogue.pairs(f"{name}_test")
    one, other = ({tuple(words(text)) for text in part.premise + part.hypothesis} for part in (select, test))
    assert not one & other and len(select) + len(test) == PUBLISHED[name].rows
    assert 0.1 < len(select) / PUBLISHED[name].rows < 0.3 and select.label_set() == test.label_set()


def test_a_chain_of_pairs_stays_together_in_any_order():
    texts = [(f"{family} {link}", f"{family} {link + 1}") for family in range(100) for link in range(4)]
    pairs = Pairs("chains", *map(list, zip(*texts, strict=True)), ["entailment"] * 400)
    chosen, order = splits.related_selection_rows(pairs), np.random.default_rng(0).permutation(400)
    assert set(chosen.reshape(100, 4).sum(axis=1)) == {0, 4}
    assert (splits.related_selection_rows(pairs.take(order)) == chosen[order]).all()


def test_only_a_development_part_is_selected_on_and_none_is_trained_on(tmp_path):
    assert read_study("hans_tiny", {"data.out_of_domain.select": "med/test_select"})["cpu"].data.selection[1]
    for change in ("out_of_domain.select=med/test", "out_of_domain.select=cad/test_select", "train=med/test_select"):
        assert "test set" in refusal("study", "hans_tiny", "--set", f"data.{change}", "--dry-run")
    assert "test set" in refusal("train", "med/test_select", "--out", tmp_path / "model")


@pytest.mark.parametrize("name", ["breaking_nli/test", "conjnli/validation"])
def test_balanced_scores_are_scikit_learns(name):
    random = np.random.default_rng(0)
    gold, logits = random.choice(3, 500, p=[0.2, 0.05, 0.75]), random.normal(size=(500, 3))
    logits[np.arange(500), gold] += 1
    pairs = Pairs(name, ["a"] * 500, ["b"] * 500, [NLI_LABELS[label] for label in gold], {"category": ["c"] * 500})
    found = Scorer(named_eval_set(name, pairs, NLI_LABELS, {}), NLI_LABELS).of_logits(logits)
    both = (gold == 0, logits.argmax(1) == 0) if name.startswith("breaking") else (gold, logits.argmax(1))
    assert found[PUBLISHED[name].metric] == pytest.approx(balanced_accuracy_score(*both))


@pytest.mark.slow
def test_a_finished_study_with_generated_pairs_takes_the_panel_in_one_line(data_dir, tmp_path):
    folder, words = tmp_path / "out", (*SMALL, "--data-dir", data_dir, "--profile", "cpu", "--trials", 1, "--seeds", 2)
    words += ("--set", "model.name=scratch", "--set", "search.stage_rows=200", "--set", "search.interpolate=[]")
    words += ("--set", "data.train_rows=3000", "--set", "train.batch_size=256")
    words += ("--set", "search.ranges.augment_pairs={low: 50, high: 100}", "--set", "confirm.each_method=true")
    before = serial(folder, *words, study="hans_second_stage")
    record = serial(folder, *words, "--set", "data.also=[panel_sample200]", study="hans_second_stage")
    assert [run.finished for run in record.where()] == [run.finished for run in before.where()]
    assert record.spec.data.also == tuple(f"{name}_sample200" for name in PANEL)

    assert command("export", folder, "--out", tmp_path / "model").code == 0
    scores = as_json("evaluate", tmp_path / "model", "panel_sample200", "--data-dir", data_dir)["sets"]
    run = record.by_config("confirm")[find(record).results.pick][0]
    for name, metric in [("med/test_test", "balanced_accuracy"), ("breaking_nli/test_test", "balanced_two_way")]:
        own = run.metrics[f"{name}_sample200/{metric}"]
        assert scores[f"{name}_sample200"][metric] == pytest.approx(own, abs=0.03)


@pytest.fixture(scope="module")
def with_other_sets(study, tmp_path_factory):
    """The demo, and two sets of a user's own. One has a built-in set's name, and one rewards the shortcut."""
    folder = shutil.copytree(study, tmp_path_factory.mktemp("other") / "study")
    for name, split in {"alike": "challenge", "plain": "test"}.items():
        (folder.parent / f"{name}.jsonl").write_text(to_json_lines(generate(split).records()[:400]))
    sets = {"med/test": {"path": f"{folder.parent}/alike.jsonl"}, "own/plain": {"path": f"{folder.parent}/plain.jsonl"}}
    data = {"sets": sets, "also": [*sets, "generated/challenge_test"]}
    return serial(folder, *QUICK, "--set", f"data={json.dumps(data)}")


def test_targeted_and_untouched_sets_stand_apart(with_other_sets):
    record = with_other_sets
    summary = json.loads(record.paths.summary.read_text())
    found, pick = summary["transfer"], summary["search_pick"]
    assert found["targeted"] == ["generated/challenge", "generated/challenge_test"]
    assert found["untouched"] == ["med/test", "own/plain"] and set(found["metrics"].values()) == {"accuracy"}
    own, baseline = (
        np.mean([[run.accuracy(name) for name in found["untouched"]] for run in record.by_config("confirm")[config]], 0)
        for config in (pick, summary["baseline"])
    )
    assert found["configs"][pick]["mean"]["difference"] == pytest.approx((own - baseline).mean())
    assert found["configs"][pick]["worst"] == "own/plain"
    assert all(path.stat().st_size for path in record.paths.transfer)
    assert "Does the gain carry over?" in record.paths.page.read_text()
