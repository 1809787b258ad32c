"""Two configurations: the interval's coverage, and the command."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats
from support import as_json, command, refusal

import raydebias
from raydebias.analysis.findings import find
from raydebias.analysis.gaps import gaps
from raydebias.analysis.results import results_of
from raydebias.files import to_parquet
from raydebias.record.folder import Record

X, Y = "generated/test", "generated/challenge"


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
        gap = gaps({"set": [(a, b, np.zeros(pairs))]}, paired)["set"]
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
    gap = gaps({"set": [(a, b, np.zeros(500))]}, paired=True)["set"]
    assert (gap.seeds_low, gap.seeds_high) == pytest.approx(stats.ttest_rel(b.mean(1), a.mean(1)).confidence_interval())
    single = gaps({"set": [(a[:1], b[:1], np.zeros(500))]}, paired=False)["set"]
    assert single.seeds_low is None
    assert single.high - single.difference == pytest.approx(1.96 * stats.sem(1.0 * b[0] - a[0]), rel=0.01)
    balanced = gaps({"set": [(a, b, np.arange(500) < 50)]}, paired=True)["set"]
    assert balanced.b == pytest.approx((b[:, :50].mean() + b[:, 50:].mean()) / 2)
    few = gaps({"set": [(np.zeros((3, 2)), np.ones((3, 2)), np.zeros(2))]}, paired=True)["set"]
    assert few.verdict == "unclear"


def test_baseline_means_the_tuned_one(study):
    results = results_of(study)
    own = dict.fromkeys(["baseline", "baseline lr=1"], {})
    results = replace(results, configs=own, findings=replace(results.findings, baseline="baseline lr=1", runs={}))
    assert [results.config(name) for name in ("baseline", "untuned")] == ["baseline lr=1", "baseline"]


def test_b_minus_a_with_breakdowns_and_changed_pairs(study):
    findings = find(Record.open(study))
    found, point = as_json("compare", study, "baseline", "pick"), findings.main.point(findings.search_pick)
    own = found["sets"][Y]
    assert set(found["sets"]) == {X, Y} and found["paired"] and own["verdict"] == "better"
    assert own["difference"] == pytest.approx(point.difference)
    assert own["low"] < own["seeds_low"] < own["difference"] < own["seeds_high"] < own["high"]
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
    about["spec"]["train"]["bias_epochs"] = 7
    (other / "study.json").write_text(json.dumps(about))
    found = as_json("compare", study, "pick", "pick", "--other", other)
    assert found["differences"] == ["train bias_epochs: 2 against 7"] and found["sets"][Y]["difference"] == 0
    sets = pyarrow.parquet.read_table(other / "sets.parquet").to_pydict()
    sets["premise"][sets["set"].index(Y)] = "Another premise."
    (other / "sets.parquet").write_bytes(to_parquet(sets))
    for words in (("compare", study, "pick", "pick", "--other", other), ("table", study, other)):
        assert f"{Y} differs between" in refusal(*words)
