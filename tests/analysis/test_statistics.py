"""The frontier, the verdicts."""

from collections import Counter

import numpy as np
import pytest
import scipy.stats
from support import as_json, refusal

from raydebias.analysis import statistics
from raydebias.analysis.frontier import frontier_of_runs, undominated
from raydebias.analysis.selection import Candidate, SearchOutcome
from raydebias.analysis.threshold import best_shift
from raydebias.analysis.verdict import PairNoise, Score, Stratum, estimate, judge, judge_one_more


def alone(scores, reference, seeds=None, fixed=False):
    return judge({"a": estimate(Score(reference, seeds, fixed=fixed), Score(scores, seeds))})["a"]


def test_tests_and_intervals_equal_scipys():
    a, b = np.array([0.61, 0.66, 0.7, 0.64]), np.array([0.5, 0.52, 0.51])
    p = 2 * scipy.stats.t.sf(scipy.stats.ttest_ind(a, b, equal_var=False).statistic, df=2)
    assert alone(a, b).p_adjusted == pytest.approx(p)
    p = scipy.stats.ttest_rel(a[:3], b).pvalue
    assert alone(a[:3], b, seeds=(1, 2, 3)).p_adjusted == pytest.approx(p)
    assert alone(a, b[:1], fixed=True).p_adjusted == pytest.approx(scipy.stats.ttest_1samp(a, b[0]).pvalue)
    assert statistics.interval(a) == pytest.approx(tuple(scipy.stats.ttest_1samp(a, 0).confidence_interval()))
    assert statistics.holm(np.array([0.01, 0.04, 0.03])) == pytest.approx([0.03, 0.06, 0.06])


def random_family(random):
    """Differences near the edge of significance, with unequal spreads, few seeds, and lopsided errors."""
    pairs = random.choice([0, 200, 50_000])
    scale = random.choice([0.002, 0.02])

    def score(mean, seeds):
        noise = PairNoise()
        if pairs:
            values = random.normal(0, 0.3, 200)
            noise = PairNoise(pairs, (Stratum((200 / pairs) ** 0.5, values),), *random.choice([0, scale], 2))
        runs = random.normal(mean, scale * random.choice([0.1, 1]), seeds)
        return Score(runs, tuple(range(seeds)), noise, fixed=seeds == 1)

    reference = score(0.5, random.choice([1, 3, 5]))
    means = random.normal(0.5, 5 * scale, random.integers(1, 9))
    return {str(place): estimate(reference, score(mean, random.choice([2, 3, 5]))) for place, mean in enumerate(means)}


def test_an_interval_leaves_out_zero_exactly_when_the_verdict_is_clear():
    random = np.random.default_rng(0)
    seen = Counter()
    for _ in range(300):
        family = random_family(random)
        first, *others = family
        one_more = judge_one_more(family[first], {key: family[key] for key in others})
        for key, tested in [*judge(family).items(), (first, one_more)]:
            assert (tested.low > 0, tested.high < 0) == (tested.verdict == "better", tested.verdict == "worse")
            uncorrected = family[key].uncorrected
            assert tested.low <= uncorrected.low and uncorrected.high <= tested.high
            if tested.verdict == "unclear" and not uncorrected.low <= 0 <= uncorrected.high:
                seen["corrected" if statistics.is_large(tested.difference) else "too small"] += 1
            seen[tested.verdict] += 1
    assert len(seen) == 5 and min(seen.values()) >= 10, seen


def test_intervals_have_the_level_at_which_holms_rule_stopped():
    values = np.random.default_rng(0).normal(0, 0.3, 900)
    error = np.append(values, (-1, 1)).std(ddof=1) / 30
    noise = PairNoise(900, (Stratum(1, values),))
    reference = Score(np.array([0.5]), fixed=True)
    family = {z: estimate(reference, Score(np.array([0.5 + z * error]), None, noise, True)) for z in (5, 2.1, 1, 0.6)}
    tested = judge(family)
    assert [change.verdict for change in tested.values()] == ["better", "unclear", "unclear", "unclear"]
    for change in tested.values():
        assert change.high - change.difference == pytest.approx(scipy.stats.norm.isf(0.05 / 3 / 2) * error)


def test_runs_are_paired_by_seed_in_any_order_and_only_where_the_seeds_are_the_same():
    arms = {"baseline": np.array([[0.8, 0.291], [0.8, 0.345], [0.8, 0.400]])}
    arms["poe"] = np.array([[0.8, 0.411], [0.8, 0.294], [0.8, 0.359]])

    def more_seeds(seeds):
        return frontier_of_runs(arms, "baseline", seeds and {"baseline": [1, 2, 3], "poe": seeds})[0][1].more_seeds

    assert more_seeds([3, 1, 2]) <= 4 and more_seeds([3, 1, 4]) == more_seeds(None) > 500


@pytest.mark.parametrize(
    ("scores", "verdict"),
    [([0.5] * 3, "unclear"), ([0.504] * 50, "unclear"), ([0.6] * 3, "better"), ([0.4] * 3, "worse"), ([0.9], None)],
)
def test_verdicts_against_a_baseline_stuck_at_chance(scores, verdict):
    assert alone(np.array(scores), np.full(3, 0.5)).verdict == verdict


def test_the_advised_seeds_usually_settle_it():
    spread = np.array([-0.02, 0, 0.02])
    more = alone(0.53 + spread, 0.5 + spread).more_seeds
    draws = np.random.RandomState(0).normal(0, 0.02, (400, 2, 3 + more))
    settled = [alone(0.53 + a, 0.5 + b).verdict == "better" for a, b in draws]
    assert 0.72 < np.mean(settled) < 0.92


def test_undominated_equals_the_definition_with_ties():
    for points in np.random.RandomState(0).randint(0, 4, (300, 7, 2)) / 10:
        beaten = [any((other >= point).all() and (other > point).any() for other in points) for point in points]
        assert undominated(points).tolist() == [not is_beaten for is_beaten in beaten]


def test_frontier_probabilities():
    noise = np.array([[-0.01, 0.01], [0, -0.01], [0.01, 0], [0, 0], [0, 0]])
    arms = {"a": noise + 0.8, "twin": noise + 0.8, "poor": noise + 0.5, "once": np.array([[0.1, 0.99]])}
    a, twin, poor, once = frontier_of_runs(arms, "a")[0]
    assert 0.6 < a.frontier_probability < 0.9 and poor.frontier_probability < 0.01 and twin.verdict == "unclear"
    assert (once.n, once.y_interval, once.verdict, once.frontier_probability) == (1, None, None, None)


def test_the_shifted_baseline_is_held_to_the_points_in_domain_score():
    curve = np.array([[0.7, 0.65], [0.8, 0.6], [0.9, 0.5]])
    assert [best_shift(curve, x) for x in (0.6, 0.75, 0.95)] == [0, 1, 2]


@pytest.mark.parametrize(("seed_error", "pair_error"), [(0.02, 0.001), (0.001, 0.02), (0.01, 0.01), (0, 0.02)])
def test_a_p_value_is_the_level_at_which_the_interval_reaches_zero(seed_error, pair_error):
    (p,) = statistics.p_value(*(np.array([value]) for value in (0.07, seed_error, 2, pair_error)))
    assert statistics.reach(seed_error, 2, pair_error, level=p) == pytest.approx(0.07, rel=1e-3)


def test_selection_measures_from_the_tuned_baseline():
    scores = {"baseline": (0.8, 0.1), "baseline lr=1": (0.9, 0.1), "baseline lr=2": (0.33, 0.33)}
    scores |= {"poe 1": (0.78, 0.6), "poe 2": (0.77, 0.9), "poe 3": (0.91, 0.0), "poe 4": (0.7, 0.5)}
    search = SearchOutcome([Candidate(name, name.split()[0], *own) for name, own in scores.items()], 12, True, pareto=2)
    assert search.tuned_baseline() == search.best_within(0) == "baseline lr=1"
    assert (search.pick, search.in_domain_pick) == ("poe 1", "poe 3")  # 12 points under 0.90, and not under 0.80
    assert (search.best_within(12, among=["poe 2"]), search.preferred(["poe 2", "poe 4"])) == (None, "poe 2")
    assert search.to_confirm() == {
        "baseline": ["baseline"],
        "baseline lr=1": ["tuned baseline"],
        "poe 1": ["the search's pick", "its method's best"],
        "poe 3": ["in-domain pick", "search frontier"],
        "poe 2": ["search frontier"],
    }


def test_frontier_command_reads_a_spreadsheets_csv(tmp_path):
    rows = [f"{name};{x},{i};{y},{i}" for name, x, y in (("Base", 90, 50), ("poe", 88, 65)) for i in range(3)]
    (tmp_path / "runs.csv").write_text("\n".join(["My runs", "", "Method;SNLI;HANS", *rows, "poe;;", ";;"]))
    words = ("frontier", tmp_path / "runs.csv", "--x", "snli", "--y", "hans", "--group", "method")
    found = as_json(*words, "--baseline", "base")
    assert [(c["name"], c["n"], c["on_frontier"], c["verdict"]) for c in found["configs"]] == [
        ("Base", 3, True, None),
        ("poe", 3, True, "better"),
    ]
    assert found["configs"][1]["y"] == pytest.approx(0.651) and "line 10" in found["notes"][0]
    assert "Did you mean 'poe'" in refusal(*words, "--baseline", "po")


def test_frontier_command_pairs_runs_by_a_seed_column(tmp_path):
    rows = ["a,1,80,29.1", "a,2,80,34.5", "a,3,80,40.0", "b,3,80,41.1", "b,1,80,29.4", "b,2,80,35.9"]
    for column, paired in (("seed", ["b"]), ("run", [])):
        (tmp_path / "runs.csv").write_text("\n".join([f"config,{column},x,y", *rows]))
        found = as_json(
            "frontier", tmp_path / "runs.csv", "--x", "x", "--y", "y", "--group", "config", "--baseline", "a"
        )
        assert found["paired"] == paired and (found["configs"][1]["more_seeds"] < 5) == bool(paired)
