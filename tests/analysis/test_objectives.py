"""An axis's metric, and an axis that is the mean of several sets."""

import json

import numpy as np
import pandas
import pytest
from scipy.special import softmax
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from support import assert_records_agree, command, refusal, serial

from raydebias.analysis.findings import find
from raydebias.analysis.scores import SHIFTS, Scorer
from raydebias.data.groups import GROUP
from raydebias.data.labels import NLI_LABELS
from raydebias.data.named_sets.generated import generate
from raydebias.data.named_sets.published import PANEL
from raydebias.data.pairs import Pairs
from raydebias.data.task import EvalSet
from raydebias.io.files import to_json_lines
from raydebias.spec.file import read_study


def test_three_way_auc_chance_and_shifts():
    random = np.random.default_rng(0)
    gold, logits = random.choice(3, 400, p=[0.2, 0.1, 0.7]), random.normal(size=(400, 3))
    logits[np.arange(400), gold] += 1
    pairs = Pairs("skewed", ["a"] * 400, ["b"] * 400, [NLI_LABELS[label] for label in gold])
    scorer = Scorer(EvalSet(pairs, {label: (label,) for label in NLI_LABELS}, (), ("auc",)), NLI_LABELS)
    assert scorer.of_logits(logits)["auc"] == pytest.approx(
        roc_auc_score(gold, softmax(logits, axis=1), multi_class="ovr")
    )
    chances = [scorer.chance(metric) for metric in ("accuracy", "balanced_accuracy", "balanced_two_way", "auc")]
    assert chances == pytest.approx([(gold == 2).mean(), 1 / 3, 0.5, 0.5])
    shifted = scorer.under_shifts(logits, "balanced_accuracy")[SHIFTS == 1]
    assert shifted == pytest.approx(balanced_accuracy_score(gold, (logits + [1, 0, 0]).argmax(1)))


@pytest.mark.parametrize("collapse", ["argmax", "sum"])
@pytest.mark.parametrize("metric", ["accuracy", "balanced_two_way", "worst_group"])
def test_the_threshold_curve_is_the_score_at_each_shift(collapse, metric):
    random, classes = np.random.default_rng(0), {"entailment": NLI_LABELS[:1], "non-entailment": NLI_LABELS[1:]}
    extra = {GROUP: random.choice(list("abc"), 200).tolist()}
    pairs = Pairs("two-way", ["a"] * 200, ["b"] * 200, random.choice(list(classes), 200).tolist(), extra)
    scorer, logits = (
        Scorer(EvalSet(pairs, classes, (GROUP,)), NLI_LABELS, collapse),
        random.normal(0, 6, (200, 3)).round(1),
    )
    slowly = [scorer.score(scorer.predictions(logits + [shift, 0, 0]), metric) for shift in SHIFTS]
    assert scorer.under_shifts(logits, metric) == pytest.approx(slowly)


def test_no_two_breakdowns_share_a_metrics_name():
    extra = {"site": ["", "blank", "blank", ""], "label": ["a", "a", "b", "b"]}
    pairs = Pairs("four", [""] * 4, list("wxyz"), list("abba"), extra)
    found = Scorer(EvalSet(pairs, {"a": ("a",), "b": ("b",)}, tuple(extra)), "ab").of_predictions(np.zeros(4, int))
    assert [found[name] for name in ("site/(blank)", "site/blank", "label/a", "(label)/a")] == [1, 0, 1, 0.5]


def test_panel_is_an_objective_with_each_sets_own_metric():
    _, y = read_study("robustness_panel")["gpu"].data.test_objectives
    assert y.sets == PANEL and y.metrics[:3] == ("balanced_two_way", "accuracy", "balanced_accuracy")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("metric=f2", "balanced_accuracy"),
        ("select=[]", "names no set"),
        ("select=[hans/select, med/test]", "med/test is a test set"),
        ("test=[hans/test, hans/test_sample60]", "one set twice"),
    ],
)
def test_a_senseless_objective_is_refused(change, message):
    assert message in refusal("study", "hans_tiny", "--dry-run", "--set", f"data.out_of_domain.{change}")


@pytest.fixture(scope="module")
def by_means(tmp_path_factory):
    """Selected on two sets and tested on three, by balanced accuracy. `own/*` are skewed, so the metric matters."""
    folder = tmp_path_factory.mktemp("means")

    def skewed(split):
        rows = generate(split).records()
        return [row for number, row in enumerate(rows) if row["label"] == "neutral" or number % 4 == 0]

    for name, part in {
        "dev": skewed("validation")[:150],
        "a": skewed("test")[:150],
        "b": skewed("test")[150:300],
    }.items():
        (folder / f"{name}.jsonl").write_text(to_json_lines(part))
    select = read_study("demo")["cpu"].data.out_of_domain.select
    axis = {"select": [select, "own/dev"], "test": ["generated/challenge", "own/a", "own/b"]}
    sets = {f"own/{name}": {"path": str(folder / f"{name}.jsonl")} for name in ("dev", "a", "b")}
    data = {"sets": sets, "out_of_domain": axis | {"metric": "balanced_accuracy"}, "train_rows": 1000}
    words = ("--trials", 3, "--seeds", 2, "--set", "search.methods=[poe]", "--set", "search.racing=true")
    return serial(folder / "out", *words, "--set", f"data={json.dumps(data)}", tracked=True)


def balanced(record, run, names):
    def of(name):
        predicted = np.array(record.manifest.labels)[record.logits(run, name).argmax(1)]
        return balanced_accuracy_score(record.sets[name].pairs.label, predicted)

    return np.mean([of(name) for name in names])


def test_the_search_and_the_frontier_use_the_mean(by_means):
    record, axis = assert_records_agree(by_means.folder), by_means.spec.data.out_of_domain
    table = pandas.read_csv(record.paths.trials, dtype={"run_id": str}).set_index("run_id")
    for run in record.where(status="complete"):
        wanted = balanced(record, run, axis.select)
        assert run.score(record.spec.data.objectives[1]) == pytest.approx(wanted)
        assert table["mean/out-of-domain_selection"][run.run_id] == pytest.approx(wanted)
    summary, confirmed = json.loads(record.paths.summary.read_text()), record.by_config("confirm")
    for point in summary["configs"]:
        assert point["y"] == pytest.approx(np.mean([balanced(record, r, axis.test) for r in confirmed[point["name"]]]))
    assert summary["chance"] == pytest.approx(1 / 3)
    assert summary["y_is_mean_of"] == [f"{name}/balanced_accuracy" for name in axis.test]
    assert "The out-of-domain test mean is of generated/challenge (balanced_accuracy), own/a" in summary["answer"]
    view = find(record).main
    assert view.curve[SHIFTS == 0][0] == pytest.approx([view.points[0].x, view.points[0].y])


def test_a_mean_can_hold_untouched_sets_and_its_models_export(by_means, tmp_path):
    transfer = json.loads(by_means.paths.summary.read_text())["transfer"]
    assert (transfer["targeted"], transfer["untouched"]) == (["generated/challenge"], ["own/a", "own/b"])
    assert set(transfer["metrics"].values()) == {"balanced_accuracy"}
    assert command("export", by_means.folder, "--out", tmp_path / "model").code == 0
    assert "balanced_accuracy" in (tmp_path / "model" / "README.md").read_text().replace("\\", "")
