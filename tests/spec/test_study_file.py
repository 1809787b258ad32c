"""What a study file may say, and the message when it may not."""

import subprocess
import sys

import numpy as np
import optuna
import pytest
from support import TINY, as_json, command, refusal

from raydebias.analysis.scores import Scorer
from raydebias.data.task import load_task
from raydebias.spec.file import read_study, shipped_studies
from raydebias.study.request import Request

ON_MINILM = ("hans_frontier", "hans_second_stage", "decoder_lora")


@pytest.mark.parametrize("name", shipped_studies())
def test_shipped_studies_are_valid(name):
    for model in Request(study=name).members or [None]:
        specs = read_study(name, model=model)
        assert specs["cpu"].train.top_layers or specs["cpu"].model.name in (TINY, "scratch") or name in ON_MINILM
        assert (specs["cpu"].confirm.seeds, specs["gpu"].confirm.seeds) == (3, 5)
        assert specs["gpu"].resources.gpus and not specs["cpu"].resources.gpus


def test_the_plan_has_each_methods_default_first():
    plan = as_json("study", "hans_tiny", "--profile", "cpu", "--dry-run")
    assert plan["first_configs"] == [
        "baseline", "poe overlap:6", "rubi overlap:6", "rubi_log overlap:6", "rubi_norm overlap:6",
        "dfl gamma=2 overlap:6", "mce w=0.5 bow:300",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("train.epoch=2", "Did you mean 'train.epochs'"),
        ("train.epochs=two", "train.epochs: Input should be a valid integer"),
        ("train.lr=.nan", "train.lr must be above 0"),
        ("search.methods=[peo]", "Unknown method 'peo'"),
        ("search.trials=1000000", "from 0 to 10,000"),
        ("search.methods=[adv_cls]", "encodes each sentence apart"),
        ("grid=[{method: mce, bias_model: bow, frozen: true}]", "cannot be frozen"),
        ("grid=[{method: poe, bias_model: bow, gamma: 2}]", "Unknown setting for poe: 'gamma'"),
        ("grid=[{method: poe}]", "needs a bias_model"),
        ("data.train=hans/select", "never trained on"),
        ("data.out_of_domain.select=snli/hard", "is a test set"),
        ("data.in_domain.select=snli/test_hard", "is a test set"),
        ("resources.workers=4096", "Lower --workers"),
        ("grid=[{lr: 0}]", "lr must be above 0"),
        ("search.ranges.epochs={low: 1, high: 2.5}", "epochs must be a whole number"),
        ("search.ranges.warmup={low: 0, high: 1}", "warmup must be at least 0 and under 1"),
        ("confirm.keep_weights=frist", "Did you mean 'first'"),
        ("search.stage_rows=3000", "augment_pairs must stay under it"),
        ("search.interpolate=[1]", "above 0 and under 1"),
        ("grid=[{interpolate: 0.5}]", "give the setting from_baseline"),
        ("grid=[{from_baseline: true, further_rows: -1}]", "further_rows must be from 0"),
        ("data.in_domain.select=snli/test_sample100", "is a test set"),
        ("data.out_of_domain.select=hans/evaluation_sample100", "is a test set"),
        ("data.out_of_domain.select=hans/select_sample0", "Unknown data set"),
        ("name=../up", "cannot name a folder"),
    ],
)
def test_mistakes_are_named(change, message):
    assert message in refusal("study", "hans_second_stage", "--profile", "cpu", "--dry-run", "--set", change)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data: !!python/object/apply:os.getcwd []", "line 1"),
        ("name: a\nname: b", "line 2: this key is repeated"),
        ("a: &x [1]\nb: *x", "aliases"),
        ("", "must be a YAML mapping"),
        ("name: a", "data is missing"),
    ],
)
def test_bad_yaml(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    assert message in refusal("study", tmp_path / "a.yaml")


def test_a_parameter_is_drawn_only_where_it_is_used():
    from raydebias.plan.search import draw
    from raydebias.spec.space import Space

    space = Space(read_study("hans_tiny")["cpu"])
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    drawn = [draw(space, method, study.ask()) for method in space.methods * 34]
    for setting, trial in zip(drawn, study.trials, strict=True):
        own = {"dfl": {"dfl.gamma"}, "mce": {"mce.w"}}.get(setting.method, set())
        assert {name for name in trial.params if "." in name} == own
    capacities = {each.bias_capacity for each in drawn}
    assert 0 in capacities and 4 <= min(capacities - {0}) < 10 and 500 < max(capacities) <= 1024


@pytest.mark.parametrize("words", [["--help"], ["hans_sweep", "--set", "a=1"]])
def test_help_and_spec_errors_import_nothing_heavy(words):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "raydebias.study", *words], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"torch", "ray", "mlflow", "pandas", "optuna", "scipy", "pyarrow"}


def test_a_method_is_found_by_its_entry_point(tmp_path, monkeypatch):
    (info := tmp_path / "theirs-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[raydebias.methods]\nshort = faulty_methods:nan\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert as_json("study", "demo", "--dry-run", "--set", "search.methods=[short]")["first_configs"][1] == "short"


def test_init_then_coarser_labels_and_a_breakdown(tmp_path):
    def write(name, labels):
        rows = (f"{name} {row},b,{labels[row % len(labels)]},{'ab'[row % 4 // 2]}" for row in range(120))
        (tmp_path / name).write_text("\n".join(["text1,text2,label,Topic", *rows]))
        return tmp_path / name

    files = {"train": "012", "validation": "012", "challenge": ["same", "other"]}
    words = [word for role, labels in files.items() for word in (f"--{role}", write(f"{role}.csv", labels))]
    path = tmp_path / "studies" / "mine.yaml"
    assert command("init", *words, "--label-names", "0=same,1=near,2=far", "--out", path).code == 0
    assert "list the labels that 'other'" in refusal("study", path, "--out", tmp_path / "out", "--profile", "cpu")
    path.write_text(
        path.read_text().replace('"other": []', "other: [near, far]").replace("# by: [COLUMN]", "by: [topic]")
    )
    task = load_task(read_study(str(path))["cpu"].data, None)
    scored = task.sets["challenge/challenge_test"]
    says_far_on_a = np.array([[topic == "a", 0, topic == "b"] for topic in scored.pairs.extra["topic"]], float)
    gold = np.array(scored.pairs.label)[np.array(scored.pairs.extra["topic"]) == "a"]
    assert task.labels == ("far", "near", "same")
    assert Scorer(scored, task.labels).of_logits(says_far_on_a)["topic/a"] == np.mean(gold == "other")
