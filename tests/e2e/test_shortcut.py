"""From a suspect word to a model that ignores it."""

import copy
import csv
import json
import random
import runpy
import shlex
from collections import Counter
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from sklearn.metrics import f1_score, precision_score
from support import ROOT, as_json, command, refusal, serial
from tagged import texts

from raydebias.analysis.findings import find
from raydebias.analysis.harms import changes_between
from raydebias.analysis.pair_noise import f1_by_label
from raydebias.analysis.recommendation import objection, recommended
from raydebias.analysis.scores import SHIFTS, Scorer
from raydebias.analysis.selection import Candidate, SearchOutcome
from raydebias.audit.diagnosis import diagnose, examine, remembering
from raydebias.audit.slices import worst_slices
from raydebias.data import augment
from raydebias.data.groups import GROUP
from raydebias.data.named_sets.sources import load_named
from raydebias.data.named_sets.splits import sample
from raydebias.data.pairs import OTHER, Pairs, read_each
from raydebias.data.read.layout import Layout
from raydebias.data.shortcuts.edit_check import EditCheck
from raydebias.data.shortcuts.editing import Shortcut
from raydebias.data.task import eval_set
from raydebias.errors import RaydebiasError
from raydebias.plan.growth import grown_manifest
from raydebias.report.prose.answer import answer
from raydebias.scoring.floors import floors_of
from raydebias.scoring.intervals import score_intervals
from raydebias.spec.file import read_study
from raydebias.study.study_data import gather_data
from raydebias.train.regularisation import Drift, EarlyStopping
from raydebias.train.setting import Setting

TEXT = ("--text", "review")
TAGS = "fansite,forum"
SMALL = ("--set", "model.layers=1", "--set", "train={lr: 1.0e-3, epochs: 1}")
ONLY_EDITS = ("--trials", 0, "--set", "grid=[{augment: swap}]", "--set", "search.ranges.lr=null")


def save(path, header, rows):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


@pytest.fixture(scope="module")
def reviews(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("reviews"))
        runpy.run_path(ROOT / "docs/examples/make_reviews.py")
    return folder / "reviews.csv"


def init(file, folder, *words):
    done = command("init", "--train", file, *TEXT, "--out", folder / "study.yaml", *words)
    assert done.code == 0, done.err
    return folder / "study.yaml", done.out


def test_swapping_reverses_tags_and_moves_a_lone_word_whatever_the_label():
    tagged = texts(["[up] a", "[up] b", "[down] c", "[down] d"], "ppnn")
    assert Shortcut(["up", "down"], tagged).edited(tagged, "swapped").hypothesis == [
        "[down] a",
        "[down] b",
        "[up] c",
        "[up] d",
    ]
    signed = Pairs("", ["a b. Bye", "c d. Bye", "e f", "g h"], list("wxyz"), list("ppnn"))
    shortcut = Shortcut(["bye"], signed)
    assert (swapped := shortcut.edited(signed, "swapped")).premise == ["a b.", "c d.", "e f Bye", "g h Bye"]
    assert swapped.hypothesis == signed.hypothesis
    relabelled = Pairs("", signed.premise, signed.hypothesis, list("nnpp"))
    assert shortcut.edited(relabelled, "swapped").texts() == swapped.texts()


def test_a_study_tests_every_held_out_row_three_ways_and_trains_on_edited_rows(reviews, tmp_path):
    data = gather_data(read_study(str(init(reviews, tmp_path, "--shortcut", TAGS)[0]))["cpu"], None, None)
    held, edited = (data.task.sets[name].pairs for name in ("own/rows_holdout", "own/rows_holdout_edited"))
    assert edited.group_sizes() == {f"words {version}": len(held) for version in ("kept", "removed", "swapped")}
    assert edited.label == held.label * 3 and not any(leak.left_out for leak in data.leaks.values())
    removed, swapped = (data.added.take(np.flatnonzero(np.array(data.added.extra["kind"]) == k)) for k in augment.EDITS)
    assert removed.hypothesis == [text.split(" ", 1)[1] for text in data.task.train.hypothesis]
    agree = [
        text.startswith("[fansite]") == (label == "positive")
        for text, label in zip(swapped.hypothesis, swapped.label, strict=True)
    ]
    assert swapped.label == data.task.train.label and np.mean(agree) == pytest.approx(0.5, abs=0.05)
    assert not Setting.of({"augment": "swap"}).rows.with_sample
    assert Counter(group.split(",")[0] for group in data.task.train.extra[GROUP])["words=disagree"] < 0.12 * len(
        swapped
    )


def test_a_test_row_that_differs_from_a_training_row_only_by_the_words_does_not_count(reviews, tmp_path):
    header, *rows = csv.reader(reviews.open())
    again = [[text.replace("[forum]", "[fansite]"), label] for text, label in rows[:30]]
    files = [
        save(tmp_path / f"{i}.csv", header, own)
        for i, own in enumerate([rows[:600], rows[600:900], again + rows[900:1200]])
    ]
    study, _ = init(files[0], tmp_path, "--shortcut", TAGS, "--validation", files[1], "--test", files[2])
    leaks = gather_data(read_study(str(study))["cpu"], None, None).leaks
    assert leaks["own/test_removed"].left_out == tuple(range(30)) and len(leaks["own/test_edited"].left_out) == 90


def test_a_file_of_words_and_a_column_name_the_same_shortcut(reviews, tmp_path):
    header, *rows = csv.reader(reviews.open())
    wide = save(
        tmp_path / "wide.csv",
        [*header, "Source", "site"],
        [[*row, row[0].split()[0][1:-1], len(row[0]) % 2] for row in rows],
    )
    (tmp_path / "words.txt").write_bytes(b"\xef\xbb\xbffansite\r\n\r\nforum\r\nabsent\r\n")

    def data(number, *words):
        (folder := tmp_path / str(number)).mkdir()
        study, said = init(wide, folder, "--shortcut", *words)
        return yaml.safe_load(study.read_text())["data"], said

    (from_file, said), (from_column, _) = data(0, tmp_path / "words.txt"), data(1, "source")
    assert from_column["shortcut"] == ["fansite", "forum"]
    assert from_file["shortcut"] == ["fansite", "forum", "absent"] and "never occur" in said
    assert data(2, "site")[0]["sets"]["own/rows"]["group_by"] == ["site", "label"]
    meaningful = data(3, "dull", "--meaningful")[0]
    assert "shortcut" not in meaningful and meaningful["sets"]["own/rows"]["cues"] == {"has_words": ["dull"]}


def test_a_negation_is_never_edited(tmp_path):
    file = save(
        tmp_path / "rows.csv",
        ["review", "label"],
        [[f"{i} is {'not ' * (i % 2)}good", "ab"[i % 2]] for i in range(200)],
    )
    study, said = init(file, tmp_path, "--shortcut", "NOT")
    assert "is a negation" in said and not read_study(str(study))["cpu"].search.augment


@pytest.mark.parametrize(
    "given, cause",
    [("forum,fansit", "“fansit” occurs in none"), ("the", "every row"), (" , ", "no word"), ("gone.txt", "no file")],
)
def test_a_word_that_cannot_be_a_shortcut_is_refused(reviews, tmp_path, given, cause):
    assert cause in refusal("init", "--train", reviews, *TEXT, "--shortcut", given, "--out", tmp_path / "study.yaml")
    assert not (tmp_path / "study.yaml").exists()


@pytest.mark.parametrize(
    "values",
    [{"augment": "remove+swap"}, {"augment": "swap", "augment_pairs": 5}, {"augment": "remove", "method": "jtt"}],
)
def test_an_edit_stands_alone(values):
    with pytest.raises(RaydebiasError, match="every training row"):
        Setting.of(values)


@pytest.fixture(scope="module")
def mended(reviews, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mended")
    record = serial(folder / "run", *SMALL, *ONLY_EDITS, study=init(reviews, folder, "--shortcut", TAGS)[0])
    for name, config in {"model": "pick", "plain": "baseline"}.items():
        assert command("export", record.folder, "--out", folder / name, "--config", config).code == 0
    return record


def test_an_edit_is_recommended_though_it_costs_accuracy_on_the_rows_as_they_are(mended):
    findings = find(mended)
    assert recommended(findings) == "none augment=swap"
    plain, pick = (findings.results.configs[name].mean for name in ("baseline", "none augment=swap"))
    assert plain("own/rows_holdout/accuracy") > pick("own/rows_holdout/accuracy") + 0.02
    assert plain("own/rows_holdout_swapped/accuracy") < 0.5 < 0.75 < pick("own/rows_holdout_swapped/accuracy")
    assert "worst group of" not in answer(findings), "the three scores say it"
    assert (
        "provided that the words say nothing real"
        in json.loads((mended.folder / "frontier.json").read_text())["answer"]
    )


def with_answers(record, is_right):
    """The study's findings, had each configuration been right where `is_right(config, text, kept text)` says."""

    def logits(run, name):
        pairs = record.sets[name].pairs
        kept = record.sets["own/rows_holdout"].pairs.hypothesis * 3
        right = np.array([is_right(run.config, *both) for both in zip(pairs.hypothesis, kept, strict=False)])
        return np.eye(2)[((np.array(pairs.label) == "positive") == right).astype(int)]

    return mock.patch.object(type(record), "logits", lambda _, run, name: logits(run, name))


def test_nothing_is_recommended_if_the_baseline_ignores_the_words(mended):
    with with_answers(mended, lambda config, text, kept: len(kept) % 5 > (config == "baseline")):
        assert "does not clearly lean" in objection(find(mended))


def test_a_baseline_that_fails_only_without_the_words_is_not_said_to_have_wrong_labels(mended):
    data = replace(mended.spec.data, protect=("own/rows_holdout",))  # Advice is given only with an objection.
    with mock.patch.object(Scorer, "chance", return_value=0.75):  # as if the rows without the words were unbalanced
        findings = find(changed(mended, spec=replace(mended.spec, data=data)))
        in_domain = findings.main.across
        assert findings.differences.from_chance(["baseline"], in_domain)["baseline"].difference < -0.2
        assert "far below chance" not in answer(findings)


def changed(record, **fields):
    """The same runs, under a manifest with other fields."""
    copied = copy.copy(record)
    copied.manifest = replace(record.manifest, **fields)
    return copied


def test_the_loss_on_real_rows_stands_beside_the_gain_in_the_answer_and_the_card(mended):
    summary = json.loads((mended.folder / "frontier.json").read_text())
    parts = {(harm["set"], harm["column"]) for harm in summary["pick_is_worse_on"]}
    assert ("own/rows_holdout", "has the shortcut") in parts and "own/rows_holdout_swapped" not in dict(parts)
    card = (mended.folder.parent / "model" / "README.md").read_text()
    assert "rows that have the words" in summary["answer"] and "rows that have the words" in card


def test_a_loss_on_real_rows_blocks_words_that_are_part_of_their_sentences(mended):
    assert mended.manifest.edit_check == EditCheck()
    findings = find(changed(mended, edit_check=EditCheck(in_sentences=("fansite",))))
    assert not recommended(findings) and "real positive rows that have them" in objection(findings)


def test_a_tag_that_is_left_is_named_and_blocks_the_study_and_every_floor(mended, reviews, tmp_path):
    study, said = init(reviews, tmp_path, "--shortcut", "forum")
    assert "before: [forum] The" in said and "after:  The" in said and "“fansite” still points to positive" in said
    assert command(*shlex.split(said.partition("covers it: ")[2].splitlines()[0])[1:]).code == 0
    assert read_study(str(tmp_path / "study-2.yaml"))["cpu"].data.shortcut == ("forum", "fansite")

    findings = find(changed(mended, edit_check=gather_data(read_study(str(study))["cpu"], None, None).edit_check))
    assert not recommended(findings) and "“fansite”" in objection(findings)
    assert 'data.shortcut=["forum", "fansite"]' in answer(findings)

    failed = command("evaluate", mended.folder.parent / "model", reviews, *TEXT, "--shortcut", "forum", "--floor", 2)
    assert failed.code == 1 and "--shortcut forum,fansite" in failed.err and "Below the floor" not in failed.err


def test_a_protected_set_narrows_the_pick_and_a_protected_test_set_vetoes_it(mended):
    def pick(*protected):
        names = {"baseline": (0.9, 0.1), "bold": (0.9, 0.8), "mild": (0.9, 0.5)}
        return SearchOutcome(
            [
                Candidate(name, name, *names[name], protected=(score,))
                for name, score in zip(names, protected, strict=True)
            ],
            1,
        ).pick

    assert (pick(0.7, 0.69, 0.7), pick(0.7, 0.68, 0.7), pick(0.7, 0.6, 0.6)) == ("bold", "mild", "baseline")
    data = replace(mended.spec.data, protect=("own/rows_holdout", "own/rows_validation"))
    assert "own/rows_validation" in data.selection and "own/rows_holdout" not in data.selection
    data = replace(data, protect=("own/rows_holdout",))
    findings = find(changed(mended, spec=replace(mended.spec, data=data)))
    assert not recommended(findings)
    assert "protected set reviews.csv's held-out rows" in objection(findings)


def test_a_study_does_not_grow_once_its_edited_sets_differ(mended):
    splits = dict(mended.manifest.splits)
    splits["own/rows_holdout_swapped"] = replace(splits["own/rows_holdout_swapped"], hash="other")
    with pytest.raises(RaydebiasError, match="edit now gives other rows in own/rows_holdout_swapped"):
        grown_manifest(mended, replace(mended.manifest, splits=splits), None, texts([], []), Pairs.digest)


def test_evaluate_against_fails_only_for_a_clear_loss(mended, reviews):
    model, plain = mended.folder.parent / "model", mended.folder.parent / "plain"
    assert command("evaluate", model, reviews, *TEXT, "--against", model).code == 0
    assert command("evaluate", plain, reviews, *TEXT, "--against", model).code == 0
    failed = command("evaluate", plain, reviews, *TEXT, "--against", model, "--shortcut", TAGS)
    assert failed.code == 1 and f"accuracy on {reviews}_swapped falls" in failed.err


def test_a_loss_in_one_group_is_found_under_a_gain_on_the_whole():
    pairs = Pairs("", [""] * 400, ["t"] * 400, ["a", "b"] * 200, {GROUP: ["x"] * 340 + ["y"] * 60})
    scorer, rows = Scorer(eval_set(pairs, "ab", {}, ()), "ab"), np.arange(400)
    before, after = (np.where(wrong, 1 - scorer.gold, scorer.gold) for wrong in (rows < 100, rows >= 370))
    changes = changes_between({"set": scorer}, {"set": before}, {"set": after})
    assert (changes["set", "accuracy"].verdict, changes["set", f"{GROUP}/y"].verdict) == ("better", "worse")


def test_f1_and_precision_are_scikit_learns_and_f1s_interval_is_the_bootstraps():
    draw = np.random.RandomState(0)
    gold = draw.choice(3, 600, p=[0.7, 0.2, 0.1])
    logits = np.eye(3)[gold] + draw.normal(0, 0.6, (600, 3))
    predicted = logits.argmax(axis=1)
    scorer = Scorer(eval_set(texts(["t"] * 600, np.array(list("abc"))[gold].tolist()), "abc", {}, ()), "abc")
    scores = scorer.of_logits(logits)
    assert scores["f1"] == pytest.approx(f1_score(gold, predicted, average="macro"))
    assert [scores[f"precision/{label}"] for label in "abc"] == pytest.approx(
        precision_score(gold, predicted, average=None)
    )
    assert scorer.under_shifts(logits, "f1")[SHIFTS == 0] == pytest.approx(scores["f1"])
    resampled = [f1_by_label(predicted[rows], gold[rows]).mean() for rows in draw.randint(600, size=(1000, 600))]
    found = score_intervals(scorer, logits, scores)
    assert (found["f1"].low, found["f1"].high) == pytest.approx(np.quantile(resampled, [0.025, 0.975]), abs=0.006)
    assert found["precision/c"].n == (predicted == 2).sum()
    assert [floor.metric for floor in floors_of(["f1=70", "precision/c=50"], {"set": scorer})] == ["f1", "precision/c"]


def test_nothing_is_recommended_if_rows_lose_their_meaning_with_the_words(tmp_path):
    draw = random.Random(0)
    rows = [(draw.random() < 0.5, draw.random() < 0.3, i) for i in range(2000)]
    lines = [
        [f"{i} was {'hardly ' * turned}{'good' if good else 'bad'}", "ab"[good != turned]] for good, turned, i in rows
    ]
    lines += [[f"{i} was hardly good", "a"] for i in range(2000, 2300)]
    study, _ = init(save(tmp_path / "rows.csv", ["review", "label"], lines), tmp_path, "--shortcut", "hardly")
    record = serial(tmp_path / "run", *SMALL, *ONLY_EDITS, "--seeds", 2, study=study)
    assert "seem to carry meaning" in objection(find(record))


def test_audit_names_the_tags_counts_flips_and_prints_a_command_that_works(mended, reviews, tmp_path):
    found = as_json("audit", reviews, *TEXT, "--model", mended.folder.parent / "plain", "--out", tmp_path)
    assert sorted(found["shortcuts_found"]) == ["fansite", "forum"]
    flips = found["model"]["flips"]
    assert flips["forum"]["swapped"]["edit"] == "swapped for “[fansite]”"
    assert flips["forum"]["swapped"]["flipped"] > 75 > 30 > flips[found["suspects"][-1]["text"]]["removed"]["flipped"]
    assert any(tag in found["model"]["slices"]["worst"][0]["name"] for tag in TAGS.split(","))
    assert not any(tag in flips[found["suspects"][-1]["text"]]["swapped"]["edit"] for tag in TAGS.split(","))
    assert found["model"]["harmless_edits"][0]["flipped"] == 0
    assert "cannot tell a shortcut from real evidence" in (tmp_path / "audit.html").read_text()
    assert command(*shlex.split(found["next_command"])[1:], "--out", tmp_path / "study.yaml").code == 0


def test_a_file_too_small_for_the_probe_is_audited_without_it(mended, reviews, tmp_path):
    header, *rows = csv.reader(reviews.open())
    small = save(tmp_path / "small.csv", header, rows[:20])
    found = as_json("audit", small, *TEXT, "--model", mended.folder.parent / "plain", "--out", tmp_path)
    assert (
        "reliance" not in found and found["model"]["rows"] == 20 and "probe is skipped" in " ".join(found["warnings"])
    )


def test_audit_keeps_a_users_text_as_text(tmp_path):
    rows = [[f"<img/src=x> {i}" if i % 2 else f"so {i}", "<b>" if i % 2 else "n"] for i in range(200)]
    as_json("audit", save(tmp_path / "rows.csv", ["review", "label"], rows), *TEXT, "--out", tmp_path)
    page = (tmp_path / "audit.html").read_text()
    assert "&lt;img/src=x&gt;" in page and "<img/src" not in page and "<b>" not in page


def test_real_reviews_have_no_shortcut_until_one_is_planted(data_dir):
    pairs, draw = load_named("cad_imdb/train", data_dir), random.Random(0)
    others = {"id": list(map(str, range(len(pairs)))), "day": [draw.choice("abc") for _ in pairs.label]}
    noise = replace(pairs, extra={OTHER + name: cells for name, cells in others.items()})
    assert (clean := diagnose(noise, ())).suspects and not clean.out_of_place

    def signed(text, label):
        words = text.split()
        if (label == "positive") == (draw.random() < 0.9):
            words.insert(draw.randrange(len(words)), "posted via zune")
        return " ".join(words)

    planted = texts(list(map(signed, pairs.hypothesis, pairs.label)), pairs.label)
    assert [suspect.text for suspect in diagnose(planted, ()).out_of_place] == ["posted via zune"]


def test_flips_are_counted_exactly():
    pairs = texts(
        [f"{'up' if i % 10 else 'down'} item{i}" for i in range(100)] + [f"down item{i}" for i in range(100)],
        "p" * 100 + "n" * 100,
    )

    def logits(_, rows):
        return np.array([[1, 2 * ("up" in row.split())] for row in rows], float)

    model = examine(diagnose(pairs, ()), eval_set(pairs, "np", {}, ()), "np", logits).model
    counts = {name: [(own.flipped, own.rows) for own in edits.values()] for name, edits in model.flips.items()}
    assert counts == {"up": [(90, 90), (90, 90)], "down": [(0, 110), (110, 110)]} and model.accuracy == 0.95


def test_the_search_for_slices_finds_a_real_one_and_rarely_a_false_one():
    draw = np.random.RandomState(0)
    pairs = texts([" ".join(f"w{word}" for word in draw.choice(60, 6)) for _ in range(400)], "ab" * 200)
    assert sum(bool(worst_slices(pairs, draw.rand(400) < 0.8, {}).worst) for _ in range(20)) <= 1
    site = draw.choice(["x", "y", "z", "w"], 400)
    right = draw.rand(400) < np.where((site == "x") & (np.array(pairs.label) == "a"), 0.2, 0.9)
    (found,) = worst_slices(pairs, right, {"site": site.tolist()}).worst
    assert found.name == "label a, site = x" and found.low < 0.2 < found.high < 0.6


def test_a_score_has_its_own_size_and_wilsons_interval():
    pairs = Pairs("", [""] * 100, ["t"] * 100, ["a"] * 80 + ["b"] * 20, {GROUP: ["x"] * 80 + ["y"] * 20})
    scorer, logits = Scorer(eval_set(pairs, "ab", {}, ()), "ab"), np.eye(2)[[0] * 90 + [1] * 10]
    found = score_intervals(scorer, logits, scorer.of_logits(logits))
    assert (found["accuracy"].n, found["label/b"].n, found["worst_group"].n) == (100, 20, 20)
    assert (found["accuracy"].low, found["accuracy"].high) == pytest.approx((0.8256, 0.9448), abs=1e-4)
    assert found["worst_group"].low <= 0.2993 and found["worst_group"].high >= 0.7007


def test_evaluate_fails_below_a_floor(mended, reviews):
    words = (reviews, *TEXT, "--shortcut", TAGS, "--floor", 70)
    assert command("evaluate", mended.folder.parent / "model", *words).code == 0
    failed = command("evaluate", mended.folder.parent / "plain", *words, "--json")
    assert failed.code == 1 and f"accuracy on {reviews}_swapped" in failed.err
    assert [check["passed"] for check in json.loads(failed.out)["floors"]][::2] == [True, False]
    model = ("evaluate", mended.folder.parent / "model", reviews, *TEXT)
    assert command(*model, "--group-by", "label", "--floor", "worst_group=99").code == 1
    for floor, cause in {"0.8": "per cent", "worst_group=70": "--group-by", "other.csv=70": "other.csv"}.items():
        assert cause in refusal(*model, "--floor", floor)


def test_early_stopping_goes_back_to_the_best_worst_group_across_a_checkpoint():
    model, history = torch.nn.Linear(1, 1, bias=False), mock.Mock(steps=30)
    inputs = mock.Mock(training_rows=0, labels=np.zeros(8, int), groups=np.array([0] * 6 + [1] * 2))
    wrong = {1.0: [0, 1, 2], 2.0: [6, 7], 3.0: [0, 1, 2, 3]}  # the second has the best accuracy

    def stopping():
        return EarlyStopping(model, inputs, 3, lambda rows: np.eye(2)[np.isin(rows, wrong[model.weight.item()]) * 1])

    torch.nn.init.zeros_(model.weight)
    own, drift = stopping(), Drift(model)
    for number in wrong:
        torch.nn.init.constant_(model.weight, number)
        history.step, state, own = int(10 * number), own.state_dict(), stopping()
        own.load_state_dict(state)
        own.check(history)
    assert drift().item() == 9
    own.restore_best()
    assert model.weight.item() == 1


def test_a_files_other_columns_are_those_that_an_option_could_name(tmp_path):
    file = tmp_path / "rows.csv"
    file.write_text("site,text,,note,Note,label,id\na,good,x,1,2,pos,7\nb,what,x,1,2,,8\nc,bad,x,1,2,neg,9\n")
    for layout in (Layout(text="text"), Layout(text="text", group_by=("site", "label"))):
        assert read_each([file], layout, others=True)[file][0].other_columns() == {"site": ["a", "c"], "id": ["7", "9"]}
        assert read_each([file], layout)[file][0].other_columns() == {}


def test_an_audit_predicts_no_row_twice():
    asked = []

    def lengths(premises, hypotheses):
        asked.extend(hypotheses)
        return np.array([[len(premise), len(text)] for premise, text in zip(premises, hypotheses, strict=True)])

    logits = remembering(lengths)
    assert logits(["", "", "p"], ["aa", "aa", "aa"]).tolist() == [[0, 2], [0, 2], [1, 2]]
    assert logits(["", "p"], ["b", "aa"]).tolist() == [[0, 1], [1, 2]] and asked == ["aa", "aa", "b"]


def test_a_word_that_grammar_puts_first_is_no_shortcut_and_a_rare_signature_is(data_dir):
    pairs = sample(load_named("snli/train", data_dir), 6000)
    clean = diagnose(pairs, ())
    assert {"there", "nobody"} <= {suspect.text for suspect in clean.suspects} and not clean.out_of_place
    signed = [i for i, label in enumerate(pairs.label) if label == "neutral"][:35]
    texts = [f"{text.rstrip('.')}. Zorp" if i in signed else text for i, text in enumerate(pairs.hypothesis)]
    found = diagnose(replace(pairs, hypothesis=texts), ())
    assert [suspect.text for suspect in found.out_of_place] == ["zorp"] != [found.suspects[0].text]


def test_a_negation_does_not_keep_the_next_command_from_editing_tags(tmp_path):
    rows = [[f"[{'ab'[i % 2]}site] item {i}{'. Never' * (i % 4 == 1)}", "xy"[i % 2]] for i in range(400)]
    file = save(tmp_path / "rows.csv", ["review", "label"], rows)
    found = as_json("audit", file, *TEXT, "--out", tmp_path / "audit")
    assert "never" in found["shortcuts_found"] and found["next_command"].endswith("--shortcut asite,bsite")
    said = refusal("init", "--train", file, *TEXT, "--shortcut", "asite,bsite,never", "--out", tmp_path / "study.yaml")
    assert "every row has one of them" in said


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_a_column_of_lists_does_not_keep_the_others_from_being_read(tmp_path, suffix):
    rows = pd.DataFrame({"text": ["good", "bad"], "label": ["pos", "neg"], "site": ["a", "b"], "tags": [["x"], []]})
    file = tmp_path / f"rows.{suffix}"
    rows.to_parquet(file) if suffix == "parquet" else rows.to_json(file, orient="records", lines=True)
    assert read_each([file], Layout(text="text"), others=True)[file][0].other_columns()["site"] == ["a", "b"]
