"""Single texts, groups, the worst group, and the methods that lift it."""

import json
import math
import re
import runpy

import numpy as np
import pandas
import pytest
import torch
import transformers
from fitting import LocalFitter
from scipy import stats
from support import ROOT, as_json, command, refusal, serial

from raydebias import HeldOut, Preparation, RaydebiasError
from raydebias.analysis.groups import interval
from raydebias.data.catalogue import Catalogue
from raydebias.data.groups import GROUP
from raydebias.data.pairs import read_pairs
from raydebias.data.read.layout import Layout
from raydebias.data.task import load_task
from raydebias.io.storage import Store
from raydebias.methods import find_method
from raydebias.models.config import ModelConfig
from raydebias.models.initial_weights import weights_of
from raydebias.models.model_loader import load_start
from raydebias.record.folder import Record
from raydebias.spec.file import read_study
from raydebias.train.inputs import prepare_inputs
from raydebias.train.recipe import TrainConfig
from raydebias.train.resuming import Checkpoints
from raydebias.train.setting import Setting

LAYOUT = Layout(text="comment", group_by=("site", "label"))
FOR_PAIRS = re.compile(r"premise|hypothes|entail|\bHANS\b|\bpairs\b", re.IGNORECASE)
METHODS = ["group_balanced", "group_dro", "jtt", "dfr", "poe"]
HOLDOUT = "own/rows_holdout"


@pytest.fixture(scope="module")
def comments(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("comments"))
        runpy.run_path(ROOT / "docs/examples/make_comments.py", run_name="__main__")
        assert command("init", "--train", "comments.csv", "--text", "comment", "--group-by", "site").code == 0
    return folder


@pytest.fixture(scope="module")
def planted(comments):
    changes = [
        "model={name: scratch, width: 32, layers: 1}",
        "train={epochs: 2, batch_size: 64, lr: 3.0e-3, bias_lr: 0.1}",
    ]
    changes += [
        "search.methods=[]",
        "grid=[{method: [group_balanced, group_dro, jtt, dfr]}, {method: poe, bias_model: columns}]",
    ]
    words = ["--trials", 0, *(f"--set={each}" for each in changes)]
    return serial(comments / "study", *words, study=comments / "study.yaml")


def test_each_method_recovers_the_worst_group(planted):
    found = json.loads(planted.paths.summary.read_text())
    baseline, *others = found["configs"]
    assert found["y"] == f"{HOLDOUT}/worst_group" and baseline["y"] < baseline["x"] - 0.5
    assert {each["name"].split()[0] for each in others} == set(METHODS)
    assert all(each["y"] > 0.6 and each["verdict"] == "better" for each in others), others


def test_the_report_gives_each_group(planted, comments):
    run, scored = planted.where(config="baseline", seed=1)[0], planted.sets[HOLDOUT].pairs
    rows = pandas.read_csv(comments / "comments.csv").set_index("comment").loc[scored.hypothesis]
    right = rows.label == np.array(planted.manifest.labels)[planted.logits(run, HOLDOUT).argmax(1)]
    by_group = right.groupby([rows.site, rows.label])
    assert run.metrics[f"{HOLDOUT}/worst_group"] == by_group.mean().min()
    found = json.loads(planted.paths.summary.read_text())
    groups = found["groups"][HOLDOUT]["baseline"]
    assert [each["rows"] for each in groups] == by_group.size().tolist()
    assert [each["training_share"] for each in groups] == pytest.approx([0.025, 0.475, 0.475, 0.025], abs=0.015)
    worst = min(groups, key=lambda each: each["accuracy"])
    assert worst["is_worst"] and f"The worst group of “baseline” is {worst['group']}" in found["answer"]
    assert f"and scores {100 * found['configs'][0]['y']:.1f}%." in found["answer"]
    compared = as_json("compare", planted.folder, "baseline", "jtt")["sets"][f"{HOLDOUT} (worst_group)"]
    (jtt,) = (row for row in found["configs"] if row["name"].startswith("jtt"))
    assert [compared[key] for key in ("b", "low", "verdict")] == [jtt[key] for key in ("y", "low", "verdict")]
    page = re.sub("<script>.*?</script>", "", planted.paths.page.read_text(), flags=re.DOTALL)
    assert (
        "training by group_balanced, group_dro, dfr, poe with columns, and only in selection by baseline, jtt" in page
    )
    assert "% of training rows" in page and not FOR_PAIRS.findall(page)
    assert list(as_json("table", planted.folder)["rows"][0])[3::3] == [
        f"{HOLDOUT} mean",
        f"{HOLDOUT} (worst_group) mean",
    ]


def test_every_command_takes_single_texts(planted, comments, tmp_path):
    file, model, text = comments / "comments.csv", tmp_path / "model", ("--text", "comment")
    said = [
        command(*words)
        for words in (
            ("data", "check", file, *text, "--group-by", "site,label"),
            ("export", planted.folder, "--config", "dfr penalty=1", "--out", model),
            ("evaluate", model, file, *text, "--group-by", "site,label"),
            ("audit", file, *text, "--model", model, "--out", tmp_path / "audit"),
            ("predict", model, file, *text, "--out", tmp_path / "predicted.csv"),
            ("import", tmp_path / "imports", "--name", "mine", "--on", file, *text, tmp_path / "predicted.csv"),
            ("compare", planted.folder, "baseline", "jtt"),
            ("train", file, *text, "--group-by", "site", "--method", "group_dro", "--model", "scratch", "--rows", 64)
            + ("--out", tmp_path / "trained"),
        )
    ]
    assert [each.err for each in said if each.code] == []
    written = [path.read_text() for path in (model / "README.md", comments / "study.yaml", comments / "study.log")]
    assert not FOR_PAIRS.findall(
        " ".join([*written, *(each.out + each.err for each in said)]).replace(str(tmp_path), "")
    )
    assert re.search(r"\nsite +9[45]\.\d", said[0].out) and "worst_group" in said[2].out
    assert f"{HOLDOUT} (worst_group)" in said[6].out
    run, texts = planted.where(config="dfr penalty=1", seed=1)[0], planted.sets[HOLDOUT].pairs.hypothesis[:40]
    answers = transformers.pipeline("text-classification", str(model), device="cpu")(texts)
    expected = torch.as_tensor(planted.logits(run, HOLDOUT)[:40]).softmax(1).amax(1)
    assert [each["score"] for each in answers] == pytest.approx(expected.tolist(), abs=1e-4)
    assert Record.open(planted.folder).sets[HOLDOUT].pairs.is_single


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("grid=[{method: poe, bias_model: overlap}]", "needs two texts a row. These fit: bow, columns, weak."),
        ("grid=[{augment: all}]", "These fit: mix"),
        ("grid=[{method: dfr, from_baseline: true}]", "needs rows that the model has not seen"),
        ("data.also=[snli/test]", "own/rows_train has one text a row, and snli/test has two"),
        ("data.sets.own/rows.group_by=[]", "is scored by its worst group, so it needs group_by"),
        ("data.train=own/rows_holdout", "is a test set"),
        ("model.architecture=infersent", "these rows have one"),
    ],
)
def test_what_does_not_fit_is_refused(change, cause, comments):
    assert cause in refusal("study", comments / "study.yaml", "--dry-run", "--set", change)


def test_a_method_that_needs_groups_is_refused_without_them():
    assert "group_dro needs groups in the training rows" in refusal(
        "study", "demo", "--set", "grid=[{method: group_dro}]"
    )


def test_groups_are_read_as_people_save_them(tmp_path):
    (file := tmp_path / "a.csv").write_text(
        "My comments;;\n\nComment;SITE;Label\nhi; Blog ;Fine\nho;blog;fine\nno;x;bad\n"
    )
    assert read_pairs(file, LAYOUT).group_sizes() == {"site=blog, label=fine": 2, "site=x, label=bad": 1}
    for empty in ("", " ", "N/A"):
        file.write_text(f"comment,site,label\nhi,blog,fine\nho,{empty},fine\n")
        with pytest.raises(RaydebiasError, match="line 3: 'site' has no value"):
            read_pairs(file, LAYOUT)


def test_one_file_is_cut_in_three_and_thin_groups_are_named(comments, tmp_path):
    rows = (comments / "comments.csv").read_text().splitlines()[:400]
    (file := tmp_path / "few.csv").write_text("\n".join([*rows, "a lone one,moon,fine"]))
    data = read_study(str(comments / "study.yaml"), {"data.sets.own/rows.path": str(file)})["cpu"].data
    task = load_task(data, None)
    parts = [task.train.hypothesis, *(each.pairs.hypothesis for each in task.sets.values())]
    assert sum(map(len, parts)) == len(set().union(*parts)) == 400
    assert sum("has no row of these groups" in each and "site=moon" in each for each in task.warnings) == 2
    assert any("too few to judge" in each and "site=moon, label=fine (1)" in each for each in task.warnings)


def test_imported_rows_are_matched_by_their_text(tmp_path):
    (tmp_path / "gold.csv").write_text("text,label\ncaf\u00e9,good\n:),good\n:(,bad\n")
    (tmp_path / "mine.csv").write_text("text,prediction\n:(,bad\n:),good\ncafe\u0301,good\n")
    as_json(
        "import",
        tmp_path / "out",
        "--name",
        "a",
        "--on",
        tmp_path / "gold.csv",
        "--text",
        "text",
        tmp_path / "mine.csv",
    )
    assert as_json("table", tmp_path / "out")["rows"][0]["file/gold mean"] == 1


def test_a_column_of_ids_predicts_nothing(tmp_path):
    rows = [f"text {i},{i},{'ab'[i % 4 == 0]},{'xy'[i % 4 == 0]}" for i in range(200)]
    (file := tmp_path / "a.csv").write_text("\n".join(["text,number,source,label", *rows]))
    found = as_json("data", "check", file, "--text", "text")
    assert found["predicts_label"] == {"source": 1, "number": 0.75} and found["commonest_label"] == 0.75


def test_the_named_sets(data_dir):
    catalogue = Catalogue(data_dir)
    smallest = [
        min(catalogue.pairs(f"mnli_groups/{name}").group_sizes().values()) for name in ("train", "validation_matched")
    ]
    assert smallest == [156, 87]
    assert [len(catalogue.pairs(f"cad_imdb/{name}")) for name in ("train", "revised_test")] == [1707, 488]


def test_a_groups_interval_is_wilsons_and_seeds_widen_it():
    one = np.arange(20) < 17
    assert interval(one[None]) == pytest.approx(stats.binomtest(17, 20).proportion_ci(method="wilson"))
    assert interval(np.array([np.arange(20) < 16, one, np.arange(20) < 18]))[0] < interval(one[None])[0] - 0.03


def test_group_dros_value_and_its_weights():
    logits = torch.tensor([[0.0, 0], [0, 0], [0, math.log(3)]], requires_grad=True)
    state, losses = torch.zeros(3), np.array([math.log(2), 0, math.log(4)])
    for step in (1, 2):
        loss = find_method("group_dro").loss(logits, torch.zeros(3).long(), torch.tensor([0, 0, 2]), state, eta=0.5)
        q = np.exp(0.5 * step * losses) / np.exp(0.5 * step * losses).sum()
        assert loss.item() == pytest.approx(q @ losses) and state.exp().tolist() == pytest.approx(q)
    loss.backward()
    assert logits.grad[:, 1].tolist() == pytest.approx([q[0] / 4, q[0] / 4, q[2] * 3 / 4])


def test_the_rows_that_balancing_and_jtt_draw():
    about = {"early_logits": lambda: np.eye(2)[[0, 1, 1, 1]], "groups": [0, 0, 0, 1], "parameters": {"lambda": 7}}
    rows = Preparation(np.array([0, 0, 1, 1]), "abcd", None, (), **about)
    assert find_method("jtt").sample(rows).tolist() == [1, 7, 1, 1]
    assert find_method("group_balanced").sample(rows) == pytest.approx([1 / 3, 1 / 3, 1 / 3, 1])


@pytest.mark.parametrize("has_bias", [True, False])
def test_dfr_drops_the_feature_that_only_the_large_groups_support(has_bias):
    random, labels, rare = np.random.RandomState(0), np.arange(2000) % 2, np.arange(2000) < 100
    core, shortcut = 2 * labels - 1 + random.randn(2000), 2.0 * (labels ^ rare) - 1
    features = np.column_stack([100 * core + 500 * has_bias, shortcut])
    weight, bias = find_method("dfr").refit(HeldOut(features, labels, 2 * rare + labels, 2, has_bias, {"penalty": 1}))
    # The best log odds are twice the core feature.
    assert 100 * weight[1, 0] == pytest.approx(2, abs=0.5) and abs(weight[1, 1]) < 0.2
    assert ((features @ weight.T + bias).argmax(1) == labels).mean() > 0.82 and bias.any() == has_bias


@pytest.mark.parametrize("method", METHODS[:4])
def test_a_resumed_run_is_the_same(method, comments, tmp_path):
    rows = read_pairs(comments / "comments.csv", LAYOUT).take(range(500))
    inputs = prepare_inputs(
        *load_start(ModelConfig("scratch", width=8), rows.label_set(), rows), rows.label_set(), rows, rows, []
    )
    fitter = LocalFitter(
        inputs, TrainConfig(precision="fp32", lr=1e-2), 1, checkpoints=Checkpoints(Store(str(tmp_path)), 0)
    )
    whole, resumed = (fitter.fit(Setting.of({"method": method})) for _ in "ab")
    assert resumed.history.resumed_at == [10] and len(set(rows.extra[GROUP])) == 4
    np.testing.assert_equal(weights_of(resumed.classifier.model), weights_of(whole.classifier.model))
