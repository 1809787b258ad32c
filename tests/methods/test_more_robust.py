"""Counterexample files, users' transformations, edits of natural sentences, and methods that choose rows."""

import itertools
import json
import sys
from dataclasses import replace
from random import Random

import numpy as np
import pandas
import pytest
import torch
from fitting import LocalFitter
from support import SMALL, as_json, command, refusal, serial

import raydebias
from raydebias.data import augment
from raydebias.data.artifacts import word_test
from raydebias.data.augment import Augmentation, edits
from raydebias.data.labels import NLI_LABELS
from raydebias.data.named_sets.generated import generate
from raydebias.data.pairs import Pairs
from raydebias.definitions import plugins
from raydebias.io.files import to_json_lines
from raydebias.methods import Preparation, find_method
from raydebias.methods.forgotten import forgettable
from raydebias.train.batches import in_proportion
from raydebias.train.recipe import TrainConfig
from raydebias.train.setting import Setting

ROWS = generate("train").records()[-100:]
MINE = """
import raydebias

def marked(rows, random):
    for premise, hypothesis, label in rows:
        yield f"{premise} MARK", f"{hypothesis} MARK", label.upper()

MARKED = raydebias.Transformation(marked, imitates=("like",))
BROKEN = raydebias.Transformation(lambda rows, random: [1 / 0])
SHORT = raydebias.Transformation(lambda rows, random: [("a", "b")])
"""


def made(kind, rows, pairs=400):
    train = Pairs("rows", *map(list, zip(*rows, strict=True)))
    found = augment.generate(train, NLI_LABELS, [Augmentation.of(kind, pairs)])
    return dict(zip(found.texts(), found.label, strict=True))


@pytest.mark.parametrize(
    ("sentence", "negated"),
    [
        ("A man in a hat is riding a bike.", "A man in a hat is not riding a bike."),
        ("The dog catches a ball.", "The dog does not catch a ball."),
        ("A man who is tall rides a bike.", None),
        ("A man is not riding a bike.", None),
        ("There is a bike.", None),
        ("Dogs on a beach.", None),
    ],
)
def test_negating_a_sentence(sentence, negated):
    assert edits.negated(sentence, Random(0)) == negated


def test_a_negated_pairs_label_follows_from_the_old_one():
    premise = "A cook is slicing bread."
    claims = {"entailment": "is working", "neutral": "is hungry", "contradiction": "is asleep"}
    rows = [(premise, f"The cook {claim}.", label) for label, claim in claims.items()]
    found = {tuple(t.replace("n't", " not") for t in texts): label for texts, label in made("negation", rows).items()}
    assert found[premise, "The cook is not working."] == "contradiction"
    assert found[premise, "The cook is not asleep."] == "entailment"
    assert found["The cook is not working.", "A cook is not slicing bread."] == "entailment"
    assert all(label == "neutral" for texts, label in found.items() if "hungry" in texts[1])
    assert sorted(found.values()) == sorted(NLI_LABELS * 2)


def test_a_quantified_pair_is_entailed_just_when_it_is_true_in_every_world():
    """Two actors, each of whom may be tall, may sing and, if so, may do it in a barn."""
    nouns = ["cook", "baker", "sailor", "clown", "nurse", "farmer", "dancer", "painter", "doctor", "soldier"]
    verbs = ["singing", "dancing", "resting", "eating", "reading", "waiting"]
    sentences = [f"A tall {noun} is {verb} in a barn." for noun in nouns for verb in verbs]
    people = [(tall, *acts) for tall in (0, 1) for acts in ((0, 0), (1, 0), (1, 1))]

    def holds(sentence, world):
        named = [(acts, barn) for tall, acts, barn in world if tall or "tall" not in sentence]
        doing = [barn if "barn" in sentence else acts for acts, barn in named]
        if sentence.startswith(("No ", "Not one")):
            return not any(doing)
        denied = " not " in sentence or "n't" in sentence
        return all(doing) if sentence.startswith("Every") else any(bool(each) != denied for each in doing)

    found = made("quantifier", [(text, text, "entailment") for text in sentences])
    assert len(found) == 60 and {"No", "Every", "A", "Some"} <= {premise.split()[0] for premise, _ in found}
    for (premise, hypothesis), label in found.items():
        follows = all(holds(hypothesis, w) for w in itertools.product(people, repeat=2) if holds(premise, w))
        assert follows == (label == "entailment"), (premise, hypothesis)


def test_rows_are_drawn_in_proportion():
    assert np.bincount(in_proportion(np.array([0, 3, 0, 1, 0, 2.0])), minlength=6).tolist() == [0, 3, 0, 1, 0, 2]
    assert np.bincount(in_proportion(np.arange(6) % 2 == 0), minlength=6).tolist() == [2, 0, 2, 0, 2, 0]


def test_forgettable_rows_were_lost_again_or_never_learnt():
    showings = np.array([[1, 0, 0, 1, 0], [1, 1, 0, 0, 1], [1, 1, 0, 1, 0]], bool)
    assert forgettable(showings).tolist() == [False, False, True, True, True]


@pytest.mark.parametrize("method", ["z_filter", "forgotten"])
def test_a_method_that_is_not_told_the_shortcut_weakens_it(method):
    train = generate("train").take(range(3000))
    labels = np.array([NLI_LABELS.index(label) for label in train.label])
    kept = find_method(method).sample(
        Preparation(labels, train.hypothesis, None, train.premise, early_logits=None, groups=(), parameters={})
    )
    before, after = (word_test(pairs) for pairs in (train, train.take(np.flatnonzero(kept))))
    label = int(before.z.max(axis=0).argmax())
    word = before.words[before.ranked(label)[0]]
    assert before.p[before.words.index(word), label] > 0.8 > 0.7 > after.p[after.words.index(word), label]


def test_a_method_with_sample_trains_on_its_rows_for_as_many_steps(generated, monkeypatch):
    def trained(weights):
        method = raydebias.Method(find_method("none").loss, sample=lambda training: weights)
        monkeypatch.setitem(plugins.shipped, ("raydebias.methods", "own"), method)
        return replace(fitter).fit(Setting.of({"method": "own"})).classifier.state_dict()

    fitter, count = LocalFitter(generated[0], TrainConfig(batch_size=1024), 0), generated[0].training_rows
    expected = fitter.fit(Setting(), rows=np.arange(0, count, 2).repeat(2)).classifier.state_dict()
    torch.testing.assert_close(trained(np.arange(count) % 2 == 0), expected, atol=0, rtol=0)
    with pytest.raises(raydebias.RaydebiasError, match="keep at least one"):
        trained(np.zeros(count))


@pytest.fixture
def own(tmp_path, monkeypatch):
    """A user's transformation and counterexamples. The file's first row is also a test pair."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "edited", raising=False)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited.py").write_text(MINE)
    rows = [row | {key: f"{row[key]} {n} OWN" for key in ("premise", "hypothesis")} for n, row in enumerate(ROWS)]
    (tmp_path / "counter.jsonl").write_text(to_json_lines(generate("test").records()[:1] + rows[:59]))
    (tmp_path / "later.jsonl").write_text(to_json_lines(rows[55:90]))
    return tmp_path


def test_a_study_searches_a_users_pairs_and_transformation(own):
    sets = {"own/counter": {"path": "counter.jsonl"}, "like/test": {"path": "later.jsonl"}}
    ranges = {"augment_pairs": {"low": 20, "high": 40}, "mix_pairs": {"low": 30, "high": 60}}
    search = {"methods": ["none"], "augment": ["edited:MARKED"], "mix": ["own/counter"], "ranges": ranges}
    words = (*SMALL, "--trials", 5, "--seeds", 2, "--set", f"data.sets={json.dumps(sets)}")
    words += ("--set", f"search={json.dumps(search | {'stage_rows': 128})}", "--set", "confirm.pareto=0")
    record = serial(own / "out", *words)
    trials = record.where(arm="none", is_trial=True)
    assert len({run.setting.values()["mix_pairs"] for run in trials}) > 1
    assert {
        sum(run.setting.values()[key] for key in ("mix_pairs", "augment_pairs", "further_rows")) for run in trials
    } == {128}
    pool = pandas.read_parquet(record.paths.generated)
    assert pool.groupby("kind").size().to_dict() == {"edited:MARKED": 40, "own/counter": 59}
    assert pool.premise.str.endswith(("MARK", "OWN")).all() and set(pool.label) == set(NLI_LABELS)
    assert any("only 59 of the 60 own/counter pairs" in warning for warning in record.manifest.warnings)
    summary = json.loads(record.paths.summary.read_text())
    control = "control from_baseline further_rows=128" if "mix=" in summary["search_pick"] else None
    assert {each["control"] for each in summary["configs"] if "mix=" in each["name"]} == {control}

    grown = serial(own / "out", *words, "--set", "data.also=[like/test]")
    added = {*pool.premise, *pool.hypothesis}
    stored, counted = (set(sets["like/test"].pairs.texts()) for sets in (grown.stored_sets, grown.sets))
    assert stored > counted == {texts for texts in stored if added.isdisjoint(texts)}
    assert json.loads(grown.paths.summary.read_text())["transfer"] is None  # the transformation imitates it

    again = ("study", "demo", "--out", own / "out", "--serial", *words)
    (own / "edited.py").write_text(MINE.replace("{premise} MARK", "{premise} OTHER"))
    del sys.modules["edited"]
    assert "of transformation edited:MARKED was" in refusal(*again)
    (own / "counter.jsonl").write_text(to_json_lines(ROWS))
    assert "the data in own/counter was" in refusal(*again)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("hans/select", "HANS"),
        ("cad/test", "test set"),
        ("med/test_select", "test set"),
        ("snli/validation", "is scored in this study"),
        ("snli/train", "further_rows"),
        ("cad/trian", "cad/train"),
    ],
)
def test_a_set_that_must_not_be_mixed_in_is_refused(name, message):
    assert message in refusal("study", "hans_tiny", "--dry-run", "--set", f"grid=[{{mix: {name}}}]")


def test_train_leaves_out_held_out_sentences(own):
    words = ("train", "generated/train", "--rows", 60, "--model", "scratch", "--data-dir", own)
    mixing = ("--set", "mix=counter.jsonl", "--set", "mix_pairs=60")
    warnings = as_json(*words, *mixing, "--held-out", "later.jsonl", "--out", own / "one")["warnings"]
    assert any("only 56 of the 60" in warning for warning in warnings)
    (own / "snli").mkdir()
    (own / "snli" / "test.jsonl").write_text((own / "later.jsonl").read_text())
    assert "must be checked against hans/evaluation" in refusal(*words, *mixing, "--out", own / "two")
    words += ("--held-out", "none")
    done = command(*words, *mixing, "--augment", "edited:MARKED", "--out", own / "two")
    assert "augment=edited:MARKED:4000 mix=counter.jsonl:60" in done.out
    assert "failed: ZeroDivisionError" in refusal(*words, "--augment", "edited:BROKEN", "--out", own / "three")
    assert "must yield a premise" in refusal(*words, "--augment", "edited:SHORT", "--out", own / "three")
