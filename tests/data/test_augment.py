"""Generated counterexamples: their grammar and labels, their distance from HANS, and their way into a run."""

import json
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import optuna
import pandas
import pytest
import torch
from fitting import LocalFitter
from support import assert_records_agree, refusal, serial

from raydebias.analysis.resemblance import resembling_subcases
from raydebias.data import augment
from raydebias.data.augment import ALL, Augmentation
from raydebias.data.augment.clauses import parse
from raydebias.data.augment.kinds import clause, phrase
from raydebias.data.labels import NLI_LABELS
from raydebias.data.named_sets.sources import load_named
from raydebias.data.pairs import Pairs, words
from raydebias.errors import RaydebiasError
from raydebias.io.files import write_atomically
from raydebias.models.config import ModelConfig
from raydebias.models.model_loader import load_start
from raydebias.spec.file import read_study
from raydebias.spec.space import Space
from raydebias.train.inputs import prepare_inputs
from raydebias.train.recipe import TrainConfig
from raydebias.train.setting import Setting

ACTORS = ["A tall nurse", "A baker", "A young sailor", "A goat", "A clown"]
DEEDS = [
    "is chasing a goat",
    "is feeding a clown in a barn",
    "is reading a map",
    "is sleeping on a bench",
    "is singing",
    "is smiling",
    "is dancing",
    "is waiting",
]
SENTENCES = [f"{actor} {deed}." for actor in ACTORS for deed in DEEDS]
TRAIN = Pairs("farm", SENTENCES * 3, SENTENCES[::-1] * 3, [label for label in NLI_LABELS for _ in SENTENCES])


def made(kinds, pairs, train=TRAIN, labels=NLI_LABELS):
    return augment.generate(train, labels, [Augmentation.of(kinds, pairs)])


def test_a_clause_in_other_tenses_and_voices():
    clause = parse("Two young women are holding a baby in a park.")
    assert clause.active("past") == "the two young women held the baby in a park"
    assert clause.inverted().active("present") == "the baby holds the two young women in a park"
    assert clause.passive("past progressive") == "the baby was being held by the two young women in a park"
    assert clause.inverted().passive("present") == "the two young women are held by the baby in a park"


@pytest.mark.parametrize(
    "sentence",
    [
        "A man is not holding a baby.",
        "Nobody is holding a baby.",
        "A man is washing his hands.",
        "A man in a hat is holding a baby.",
        "A man is holding a baby while a dog barks.",
        "Two men is holding a baby.",
        "A group is holding a baby.",
    ],
)
def test_a_sentence_that_the_rules_could_misread_is_left_alone(sentence):
    assert parse(sentence) is None


@pytest.mark.parametrize("kind", ["inversion", "passive"])
def test_a_pair_is_entailed_just_when_the_same_one_acts(kind):
    def agent(sentence):
        acting = sentence.split(" by ")[-1]
        return next(word for word in words(acting) if word in ("nurse", "baker", "sailor", "goat", "clown", "map"))

    pairs = made(kind, 200)
    assert pairs.label_counts() == {"contradiction": 100, "entailment": 100}
    for (premise, hypothesis), label in zip(pairs.texts(), pairs.label, strict=True):
        assert (agent(premise) == agent(hypothesis)) == (label == "entailment"), (premise, hypothesis)


def test_the_label_of_a_phrase_or_clause_follows_its_context():
    pairs, seen = made("phrase+clause", 800), Counter()
    for (premise, hypothesis), label in zip(pairs.texts(), pairs.label, strict=True):
        found = re.match(r"The (?:\w+ )?(\w+) beside ", premise)
        if found and len(re.findall("baker|nurse|sailor|clown|goat", hypothesis)) == 1:
            assert (found[1] in hypothesis) == (label == "entailment"), (premise, hypothesis)
            seen["beside", label] += 1
        for word, expected in {"Perhaps": "neutral", "Either": "neutral", "Indeed": "entailment"}.items():
            if premise.startswith(word):
                assert label == expected and hypothesis[:-1].lower() in premise
                seen[word] += 1
    assert len(seen) == 5


def test_a_runs_pairs_do_not_depend_on_what_else_is_generated():
    few = Augmentation.of("passive+inversion", 31)
    pool = augment.generate(TRAIN, NLI_LABELS, [few, Augmentation.of("all", 400)])
    assert len(set(pool.texts())) == len(pool) == 400
    assert pool.take(few.rows(np.array(pool.extra["kind"]))) == made("inversion+passive", 31)


def test_no_pair_has_a_held_out_sentence():
    held = made("all", 40)
    shouted = replace(held, hypothesis=[text.upper() for text in held.hypothesis])
    pairs = augment.generate(TRAIN, NLI_LABELS, [Augmentation.of("all", 40)], held_out=[shouted])
    assert len(pairs) == 40 and not {*pairs.premise, *pairs.hypothesis} & {*held.premise, *held.hypothesis}


def test_kept_pairs_are_read_and_not_made_again(tmp_path):
    pairs = made("all", 40)
    write_atomically(tmp_path / "kept.parquet", augment.as_parquet(pairs))
    assert augment.generate(TRAIN.take([]), NLI_LABELS, [], tmp_path / "kept.parquet") == pairs


def test_too_few_sentences_other_labels_and_a_shortfall():
    with pytest.raises(RaydebiasError, match="too few sentences that it can use"):
        made("all", 10, TRAIN.take([0]))
    with pytest.raises(RaydebiasError, match="needs the labels"):
        made("all", 10, labels=("supports", "refutes"))
    assert made("all", 8, labels=("entailment", "other")).label_counts() == {"entailment": 4, "other": 4}
    pairs = made("inversion", 100_000)
    (warning,) = augment.shortfalls(pairs, [Augmentation.of("inversion", 100_000)])
    assert f"only {len(pairs):,} of the 100,000 inversion pairs" in warning


def test_nothing_generated_is_in_hans_and_overlap_tells_nothing(data_dir):
    hans = load_named("hans/evaluation", data_dir)
    wanted = [Augmentation.of("all", 40_000)]
    pairs = augment.generate(load_named("snli/train", data_dir), NLI_LABELS, wanted, held_out=[hans])
    theirs, ours = ({tuple(words(text)) for text in each.premise + each.hypothesis} for each in (hans, pairs))
    assert len(pairs) == 40_000 and not theirs & ours

    text = f" {' '.join(' '.join(sentence) for sentence in theirs)} "
    frames = [each for table in (clause.OPENINGS, clause.LINKS) for v in table.values() for each in v]
    deciding = {word for frame in frames for word in words(frame)} - {"it", "is", "that", "and", "or"}
    assert not [word for word in [*deciding, *phrase.PLACES] if f" {word} " in text]
    assert text.count(" doubt") == text.count(" without a doubt ")  # a noun there, and with the opposite label
    verbs = {verb for verbs in clause.VERBS.values() for verb in verbs} - {"doubt"}
    assert not [verb for verb in verbs if f" {verb[:-1]}" in text]

    assert len(set(hans.extra["subcase"]) - resembling_subcases(ALL)) == 4
    assert resembling_subcases(ALL) < set(hans.extra["subcase"])
    covered = np.array([set(words(claim)) <= set(words(premise)) for premise, claim in pairs.texts()])
    assert covered.mean() > 0.7 and 0.45 < (np.array(pairs.label)[covered] == "entailment").mean() < 0.55


@pytest.fixture(scope="module")
def inputs():
    pool = made("all", 200)
    start, tokenizer = load_start(ModelConfig("scratch", dropout=0), NLI_LABELS, TRAIN)

    def prepared(train=TRAIN, generated=pool):
        return prepare_inputs(start, tokenizer, NLI_LABELS, train, TRAIN.take(range(9)), ["overlap", "bow"], generated)

    return prepared


def weights(inputs, **values):
    return LocalFitter(inputs, TrainConfig(precision="fp32"), 3).fit(Setting.of(values)).classifier.state_dict()


def test_a_run_trains_on_its_own_generated_pairs_and_no_others(inputs):
    extra = made("passive", 30)
    joined = Pairs("both", *(getattr(TRAIN, c) + getattr(extra, c) for c in ("premise", "hypothesis", "label")))
    same = {"atol": 0, "rtol": 0}
    torch.testing.assert_close(
        weights(inputs(), augment="passive", augment_pairs=30), weights(inputs(joined, None)), **same
    )
    poe = {"method": "poe", "bias_model": "overlap+bow"}
    torch.testing.assert_close(weights(inputs(), **poe), weights(inputs(generated=None), **poe), **same)


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("taught", [False, True])
def test_the_bias_model_learns_generated_labels_only_when_told_to(inputs, frozen, taught):
    def bias_losses_and_accuracy(pool):
        values = {"method": "poe", "bias_model": "bow", "augment": "all", "frozen": frozen, "bias_augmented": taught}
        fitter = LocalFitter(inputs(generated=pool), TrainConfig(precision="fp32"), 3)
        setting = Setting.of(values)
        curve = fitter.fit(setting).history.curve
        return next(iter(fitter.results.values()))["logits"] if frozen else [point["bias_loss"] for point in curve]

    pool = made("all", 200)
    relabelled = replace(pool, label=pool.label[::-1])
    assert np.array_equal(bias_losses_and_accuracy(pool), bias_losses_and_accuracy(relabelled)) != taught


@pytest.mark.parametrize(
    "values",
    [
        {"method": "conf_reg", "bias_model": "overlap"},
        {"method": "ngram_reweight"},
        {"method": "mce", "bias_model": "bow"},
        {"method": "poe", "bias_model": "weak", "from_baseline": True},
    ],
)
def test_methods_that_prepare_something_take_generated_pairs(inputs, values):
    setting = Setting.of(values | {"augment": "clause", "augment_pairs": 24})
    assert Setting.of(setting.values()) == setting
    assert LocalFitter(inputs(), TrainConfig(batch_size=16), 0).fit(setting).history.steps == (120 + 24) / 16


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{augment: pasive}", "passive"),
        ("{augment_pairs: 10}", "needs augment"),
        ("{augment: all, augment_pairs: 1000000}", "augment_pairs must be from 1 to 200,000"),
        ("{method: poe, bias_model: bow, bias_augmented: true}", "needs augment"),
        ("{method: mce, bias_model: bow, augment: all, bias_augmented: false}", "cannot be false"),
    ],
)
def test_senseless_augmentation_is_refused(entry, message):
    assert message in refusal("study", "demo", "--dry-run", "--set", f"grid=[{entry}]")


def test_kind_and_amount_are_searched():
    from raydebias.plan.search import as_drawn, draw

    search = {"methods": ["none", "poe"], "augment": ["passive+inversion", "all", "none"]}
    space = Space(read_study("hans_tiny", {"search": search})["cpu"])
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    drawn = [draw(space, method, study.ask()) for method in space.methods * 40]
    assert len({(each.method, each.values().get("augment")) for each in drawn}) == 6
    assert all(("augment_pairs" in trial.params) == (trial.params["augment"] != "none") for trial in study.trials)
    assert all(as_drawn(space, each) for each in drawn)
    assert [space.default(method).name for method in space.methods] == [
        "none augment=inversion+passive:4000",
        "poe overlap:6",
    ]


@pytest.mark.slow
def test_hans_frontier_with_a_trivial_model(data_dir, tmp_path):
    changes = ["model={name: scratch, width: 8, layers: 1}", "data.train_rows=3000", "train.batch_size=256"]
    changes.append("grid=[{method: poe, bias_model: overlap, augment: all, bias_augmented: true}]")
    options = [word for change in changes for word in ("--set", change)]
    folder = serial(tmp_path / "out", "--profile", "cpu", "--seeds", 1, *options, study="hans_frontier").folder
    record = assert_records_agree(folder, tracked=False)
    assert len(pandas.read_parquet(folder / "augmentation.parquet")) == record.manifest.augmentation.rows
    groups = json.loads((folder / "frontier.json").read_text())["by_resemblance"]
    for run in record.where(stage="confirm"):
        pooled = sum(group["accuracy"][run.config] * len(group["subcases"]) for group in groups) / 30
        assert pooled == pytest.approx(run.accuracy("hans/test"))
    page = (folder / "report.html").read_text()
    assert "chosen with knowledge of it" in page and "unlike the generated pairs, non-entailment (3)" in page
    more = ("--set", "grid=[{augment: passive, augment_pairs: 1100}]", "--seeds", 0)
    before = pandas.read_parquet(folder / "augmentation.parquet")
    assert serial(folder, *options, *more, study="hans_frontier").manifest.augmentation.kinds["passive"] == 1100
    after = pandas.read_parquet(folder / "augmentation.parquet")
    assert after.groupby("kind").head(1000).values.tolist() == before.values.tolist()
