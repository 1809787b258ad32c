"""Two configurations: the interval's coverage, and the command."""

import json
import re
import shutil

import numpy as np
import pytest
from arrays import configuration, logits_of, scorer_of, table
from scipy import special, stats
from support import as_json, command, refusal

import raydebias
from raydebias.analysis.findings import Findings, find
from raydebias.analysis.head_to_head import compare
from raydebias.analysis.loading import of_models
from raydebias.analysis.pair_noise import of_accuracy
from raydebias.analysis.results import Results
from raydebias.analysis.selection import Candidate, SearchOutcome
from raydebias.analysis.verdict import Score, estimate, judge
from raydebias.data.objective import Objective
from raydebias.io.files import to_parquet
from raydebias.record.folder import Record
from raydebias.report.page import page
from raydebias.report.prose.answer import answer
from raydebias.report.sections.group_scores import groups_table
from raydebias.report.tables.scores_by_set import scores_by_set
from raydebias.report.tables.standings import headline_table

X, Y = "generated/test", "generated/challenge"


def difference(a, b, paired):
    """Of two [runs, pairs] arrays of what is right."""
    a, b = (
        Score(own.mean(1), tuple(range(len(own))) if paired else None, of_accuracy(own), len(own) == 1)
        for own in (a, b)
    )
    return judge({"set": estimate(a, b)})["set"]


def coverage(seeds, seed_spreads, pairs, paired, studies):
    """Pairs differ in difficulty and in how much B helps them. The truth is over all seeds and all pairs."""
    random, spread = np.random.default_rng(seeds), np.array(seed_spreads)
    truth = special.ndtr(0.8 / np.sqrt(2.5 + spread[1] ** 2)) - special.ndtr(0.6 / np.sqrt(2 + spread[0] ** 2))
    both = alone = 0
    for _ in range(studies):
        ease, help_ = random.normal(0.6, 1, pairs), random.normal(0.2, 0.5**0.5, pairs)
        a, b = (
            own + random.normal(0, sd, (seeds, 1)) + random.normal(size=(seeds, pairs)) > 0
            for own, sd in zip((ease, ease + help_), spread, strict=True)
        )
        gap = difference(a, b, paired)
        both, alone = both + (gap.low < truth < gap.high), alone + (gap.seeds_low < truth < gap.seeds_high)
    return both / studies, alone / studies


@pytest.mark.parametrize("seeds", [3, 5])
@pytest.mark.parametrize("paired", [True, False])
def test_the_interval_covers_the_truth(seeds, paired, request):
    studies = 2000 if request.config.getoption("capture") == "no" else 150  # `make calibration` passes -s
    cases = {"seeds rule": ((0.05, 0.5), 1000), "pairs rule": ((0.001, 0.001), 300), "both": ((0.1, 0.1), 600)}
    found = {name: coverage(seeds, *case, paired, studies) for name, case in cases.items()}
    print(f"\n{seeds} seeds, {'paired' if paired else 'unpaired'}: together and from seeds alone, {found}")
    assert all(both > 0.95 - 2.5 * (0.05 * 0.95 / studies) ** 0.5 for both, _ in found.values())
    assert found["seeds rule"][0] < 0.99 and found["pairs rule"][1] < found["pairs rule"][0]


def test_the_parts_of_the_interval_are_the_textbooks():
    a, b = np.random.default_rng(0).random((2, 4, 500)) < np.array([0.6, 0.7])[:, None, None]
    gap = difference(a, b, paired=True)
    assert (gap.seeds_low, gap.seeds_high) == pytest.approx(stats.ttest_rel(b.mean(1), a.mean(1)).confidence_interval())
    single = difference(a[:1], b[:1], paired=False)
    assert single.seeds_low is None
    assert single.high - single.difference == pytest.approx(1.96 * stats.sem(1.0 * b[0] - a[0]), rel=0.01)
    balanced = of_accuracy(b, [np.arange(500) < 50, np.arange(500) >= 50]).strata
    assert sum(weight * values.mean() for weight, values in balanced) == pytest.approx(
        (b[:, :50].mean() + b[:, 50:].mean()) / 2
    )
    few = difference(np.zeros((3, 2)), np.ones((3, 2)), paired=True)
    assert few.verdict == "unclear"


def test_the_aucs_error_is_the_bootstraps():
    random, gold = np.random.default_rng(0), np.arange(900) % 3
    scorer, shared = scorer_of(gold, metrics=("auc",)), random.normal(size=(900, 3))
    a, b = (shared + random.normal(size=(900, 3)) + skill * np.eye(3)[gold] for skill in (0.5, 1))
    found = estimate(*(Score(np.zeros(1), None, scorer.noise([own], "auc"), fixed=True) for own in (a, b))).uncorrected

    def auc(logits):
        ranks = stats.rankdata(special.softmax(logits, axis=1), axis=0)
        return (ranks[np.arange(900), gold].mean() - 150.5) / 600

    draws = [3 * random.integers(0, 300, 900) + gold for _ in range(400)]
    assert found.high == pytest.approx(1.96 * np.std([auc(b[rows]) - auc(a[rows]) for rows in draws]), rel=0.25)


def test_baseline_means_the_tuned_one():
    search = SearchOutcome(
        [Candidate("baseline", "baseline", 0.8, 0.1), Candidate("baseline lr=1", "baseline", 0.9, 0.1)], 1
    )
    results = table({"baseline lr=1": (0.9, 0.5), "baseline": (0.8, 0.5)}, search=search, pairs=30)
    assert [results.config(name) for name in ("baseline", "untuned")] == ["baseline lr=1", "baseline"]


def test_every_view_of_a_difference_has_one_verdict_and_interval():
    noise = np.array([-0.01, 0, 0.01])
    scores = {"baseline": (0.9, 0.5, 0.6), "longer": (0.9, 0.5 + noise, 0.6), "loss": (0.8, 0.55 + noise, 0.52 + noise)}
    scores |= {"pairs": (0.9, 0.8 - noise, 0.3 + noise), "both": (0.85, 0.8 + 5 * noise, 0.9 + noise)}
    other = Objective(("own/2",))
    about = {name: {"control": "longer"} for name in ("loss", "pairs", "both")}
    about["both"] |= {"twin": "pairs", "setting": {"method": "poe", "augment": "all"}}
    results = table(scores, "both", about, untouched=(other,))
    findings = Findings(results)
    rows = {row["configuration"]: row for row in scores_by_set([Findings(results).differences]).records()}
    for config in list(scores)[1:]:
        gap, point = compare(results, "baseline", config).overall()["own/2"], findings.views[1].point(config)
        assert gap == findings.transfer.configs[config].sets["own/2"] == findings.transfer.configs[config].mean
        assert (gap.low, gap.high, gap.verdict) == (point.low, point.high, point.verdict)
        assert rows[config]["own/2 verdict"] == gap.verdict
    assert [point.verdict for point in findings.views[1].points] == [None, "unclear", "worse", "worse", "better"]
    (loss,) = findings.main.losses
    assert loss.out_of_domain == compare(results, "pairs", "both").overall()["own/hard"]
    assert [part.config for part in findings.contributions[:3]] == ["longer", "pairs", "both"]
    for part in findings.contributions[:3]:
        gap = compare(results, part.against, part.config).overall()["own/hard"]
        assert (part.difference, part.interval, part.verdict) == (gap.difference, (gap.low, gap.high), gap.verdict)
    from_control = findings.main.controls["pairs"].from_control[1]
    assert (
        from_control == compare(results, "longer", "pairs").overall()["own/hard"] and from_control.verdict == "better"
    )


def test_one_seed_gets_an_interval_and_no_verdict_anywhere():
    results = table({"baseline": ([0.9], [0.4]), "poe": ([0.9], [0.9])})
    found = compare(results, "baseline", "poe")
    gap, point = found.overall()["own/hard"], Findings(results).main.point("poe")
    assert (gap.verdict, point.verdict, gap.seeds_low) == (None, None, None) and 0.45 < gap.low == point.low < 0.5
    assert "there is no verdict" in found.basis()


def test_the_worst_group_has_one_definition():
    """Each of the pick's seeds fails another group, so the lowest mean, 66.7, is far from the mean lowest."""
    groups, worst = np.arange(3000) // 1000, Objective(("own/rows",), ("worst_group",))
    scorers = {"own/rows": scorer_of(np.arange(3000) % 2, groups)}

    def runs(*accuracies):
        rights = [np.arange(3000) % 1000 < 1000 * np.array(own)[groups] for own in accuracies]
        return [{"own/rows": logits_of(scorers["own/rows"], right)} for right in rights]

    by_seed = {"baseline": [[0.1, 0.95, 0.95]] * 3, "dro": 0.8 - 0.4 * np.eye(3)}
    configs = {name: configuration(name, scorers, runs(*own)) for name, own in by_seed.items()}
    search = SearchOutcome([Candidate("baseline", "baseline", 0.9, 0.1), Candidate("dro", "dro", 0.9, 0.4)], 1)
    results = Results(scorers, configs, {"": "baseline"}, (Objective(("own/rows",)), worst), search=search)
    findings, found = Findings(results), compare(results, "baseline", "dro").as_json()["sets"]
    point, gap = findings.main.point("dro"), found["own/rows (worst_group)"]
    assert (gap["metric"], gap["b"], gap["verdict"]) == ("worst_group", pytest.approx(0.4), "better")
    assert (point.y, point.low, point.verdict) == (gap["b"], gap["low"], "better")
    assert "The worst group of “baseline” is g0 (1,000 rows), and scores 10.0%." in answer(findings)
    assert "depending on the run, and scores 40.0%." in answer(findings) and "scores 66.7%" not in answer(findings)
    assert groups_table(findings, next(iter(findings.groups))).rows[-1][-2:] == ["10.0", "40.0"]


def test_each_of_several_models_is_against_its_own_baseline(tmp_path):
    def study(baseline, poe):
        return table({"baseline": baseline, "poe": poe}, "poe", {"poe": {"arm": "poe"}})

    def across(**studies):
        return Findings(of_models(tmp_path, studies), studies)

    small, large = study((0.7, 0.4), (0.7, 0.6)), study((0.9, 0.7), (0.9, 0.8))
    both = across(small=small, large=large)
    assert both.across_models.methods["poe"]["large"] == Findings(large).main.point("poe")
    assert "poe gives +20.0 with small, +10.0 with large. Its gain is clear with every model" in answer(both)
    assert [row[-1] for row in headline_table(both).rows] == ["–", "–", "better", "better"]
    assert re.findall('class="part" id="(.*?)"', page(both, {}, {})) == ["models"]
    said = answer(across(small=study((None, 0.4), (0.7, 0.6)), large=large))
    assert "small: the baseline collapsed" in said and "no tested gain with small" in said and "only with large" in said


def test_b_minus_a_with_breakdowns_and_changed_pairs(study):
    findings = find(Record.open(study))
    found, point = as_json("compare", study, "baseline", "pick"), findings.main.point(findings.results.pick)
    own = found["sets"][Y]
    assert set(found["sets"]) == {X, Y} and found["paired"] and own["verdict"] == "better"
    assert own["difference"] == pytest.approx(point.difference)
    assert own["low"] < own["seeds_low"] < own["difference"] < own["seeds_high"] <= own["high"] <= 1
    assert (own["fixed"] - own["broken"]) / own["pairs"] == pytest.approx(own["difference"])
    pooled = sum(gap["difference"] * gap["pairs"] for gap in own["by"]["label"].values()) / own["pairs"]
    assert pooled == pytest.approx(own["difference"])
    back = raydebias.compare(study, "pick", "baseline")
    assert (back.sets.verdict[Y], back.sets.low[Y]) == ("worse", pytest.approx(-own["high"]))
    assert len(back.breakdowns) == 6 and "<table" in back._repr_html_()
    assert "seeds (3 seeds, paired) and test pairs together" in command("compare", study, "baseline", "pick").out
    assert "same configuration" in refusal("compare", study, "pick", "pick")
    assert "Choose from" in refusal("compare", study, "baseline", "nothing")


def test_across_studies_it_lists_what_differs_and_refuses_another_set(study, tmp_path):
    import pyarrow.parquet

    other = shutil.copytree(study, tmp_path / "other")
    about = json.loads((other / "study.json").read_text())
    about["spec"]["train"]["epochs"] = 7
    (other / "study.json").write_text(json.dumps(about))
    found = as_json("compare", study, "pick", "pick", "--other", other)
    assert found["differences"] == ["train epochs: 1 against 7"] and found["sets"][Y]["difference"] == 0
    sets = pyarrow.parquet.read_table(other / "sets.parquet").to_pydict()
    sets["premise"][sets["set"].index(Y)] = "Another premise."
    (other / "sets.parquet").write_bytes(to_parquet(sets))
    for words in (("compare", study, "pick", "pick", "--other", other), ("table", study, other)):
        assert f"{Y} differs between" in refusal(*words)
