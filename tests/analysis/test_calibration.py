"""How often the verdicts are wrong, and how often they find a gain. `make calibration` prints the figures."""

import csv

import numpy as np
import pytest
from arrays import scorer_of
from scipy import special

from raydebias.analysis import statistics
from raydebias.analysis.verdict import Score, estimate, judge

ARMS = (2, 3, 4, 7, 9, 13, 20)  # with the reference


@pytest.fixture
def thorough(request):
    return request.config.getoption("capture") == "no"  # `make calibration` passes -s


@pytest.fixture
def studies(thorough):
    return 10_000 if thorough else 1000


def allowed(studies):
    """5%, and the noise of a simulated rate whose true value is exactly that."""
    return 0.05 + 2.5 * (0.05 * 0.95 / studies) ** 0.5


def clear(scores, paired):
    """For [studies, arms, seeds], with the reference first: each other arm's verdict as +1, -1 or 0."""
    others, reference = scores[:, 1:], scores[:, :1]
    gaps, (spreads, runs) = (others - reference).mean(-1), statistics.spread_of_gap(others, reference, paired)
    p_values = statistics.corrected(gaps, spreads, np.full(gaps.shape[1], runs), np.zeros_like(gaps)).p_values
    return np.sign(gaps) * ((p_values < statistics.ALPHA) & statistics.is_large(gaps))


def spreads_of(arms):
    """Standard deviations in points, with the reference's first."""
    yield "equal", np.full(arms, 2.0)
    yield "a fixed reference", np.r_[0, np.full(arms - 1, 2.0)]
    for ratio in (3, 10):
        yield f"arms {ratio} times the reference's", np.r_[0.3, np.full(arms - 1, 0.3 * ratio)]
        yield f"the reference {ratio} times the arms'", np.r_[0.3 * ratio, np.full(arms - 1, 0.3)]
    for erratic in (1, 2, 3, arms // 2):
        for steady in (0.3, 1.5):
            yield f"{erratic} erratic arms", steady * np.r_[1, np.full(erratic, 10), np.ones(20)][:arms]


@pytest.mark.parametrize("paired", [True, False])
def test_the_simulated_rule_is_the_one_that_studies_use(paired):
    scores = np.random.default_rng(0).normal(np.arange(5)[:, None] / 50, 0.01, (50, 5, 3))
    for study, expected in zip(scores, clear(scores, paired), strict=True):
        reference, *others = (Score(arm, (1, 2, 3) if paired else None) for arm in study)
        found = judge({str(number): estimate(reference, arm) for number, arm in enumerate(others)})
        assert [{"better": 1, "worse": -1, "unclear": 0}[gap.verdict] for gap in found.values()] == expected.tolist()
    assert 0.2 < clear(scores, paired).mean() < 0.9


@pytest.mark.parametrize("seeds", [3, 5])
@pytest.mark.parametrize("paired", [True, False])
def test_false_verdicts_whatever_the_spreads(seeds, paired, studies):
    random, worst = np.random.default_rng(seeds), {}
    for arms in ARMS:
        noise = random.normal(size=(studies, arms, seeds))
        shared = random.normal(0, 0.01, (studies, 1, seeds))  # what a seed does to every arm
        for name, spread in spreads_of(arms):
            for effect in (0, 1) if paired and arms == 4 else (0,):
                rate = clear(0.6 + noise * spread[:, None] / 100 + effect * shared, paired).any(1).mean()
                assert rate <= allowed(studies), (arms, name)
                worst[arms] = max(worst.get(arms, 0), rate)
    print(f"\n{seeds} seeds, {paired=}; worst rate by arms:", *(f"{k}: {v:.1%}" for k, v in worst.items()))


@pytest.mark.parametrize("seeds", [3, 5])
def test_false_verdicts_where_a_seed_either_learns_or_stays_at_chance(seeds, studies):
    random, worst = np.random.default_rng(seeds), {}
    for arms in ARMS:
        shape = (studies, arms, seeds)
        for learns in (0.2, 0.5, 0.8):
            scores = np.where(
                random.random(shape) < learns, random.normal(0.75, 0.03, shape), random.normal(0.5, 0.002, shape)
            )
            worst[arms] = max(worst.get(arms, 0), clear(scores, paired=True).any(1).mean())
    print(f"\ntwo modes, {seeds} seeds; worst rate by arms:", *(f"{k}: {v:.1%}" for k, v in worst.items()))
    assert max(worst.values()) <= allowed(studies)


@pytest.mark.parametrize("paired", [True, False])
def test_a_gain_of_ten_points_is_usually_found(paired, studies):
    means, spread = np.r_[0.6, 0.7, np.full(11, 0.6)], np.r_[0.003, np.full(12, 0.02)]
    scores = np.random.default_rng(0).normal(means[:, None], spread[:, None], (studies, 13, 3))
    found = (clear(scores, paired)[:, 0] == 1).mean()
    print(f"\n{paired=}: ten points found in {found:.1%}")
    assert found >= 0.7


@pytest.mark.parametrize(("erratic", "power"), [(0, 0.99), (1, 0.99), (3, 0.6)])
def test_a_gain_of_thirty_points_is_found_beside_erratic_arms(erratic, power, studies):
    means, spread = np.r_[0.3, 0.6, np.full(5, 0.3)], np.r_[np.full(7 - erratic, 0.02), np.full(erratic, 0.2)]
    scores = np.random.default_rng(0).normal(means[:, None], spread[:, None], (studies, 7, 3))
    found = (clear(scores, paired=True)[:, 0] == 1).mean()
    print(f"\nbeside {erratic} erratic arms, thirty points found in {found:.1%}")
    assert found >= power


@pytest.mark.parametrize("seeds", [3, 5])
def test_on_100_bert_runs_that_differ_only_in_seed(data_dir, seeds, studies):
    with (data_dir / "published/berts_of_a_feather_accuracies_by_run.csv").open(encoding="utf-8-sig") as file:
        scores = np.array([float(row["Overall accuracy"]) for row in list(csv.DictReader(file))[:100]])
    assert 0.52 < scores.min() < scores.max() < 0.63
    dealt, rates = np.random.default_rng(0).permuted(np.tile(scores, (studies, 1)), axis=1), {}
    for arms in ARMS:
        deals = dealt[:, : arms * seeds].reshape(studies, arms, seeds)
        rates[arms] = max(clear(deals, paired).any(1).mean() for paired in (True, False))
        assert rates[arms] <= allowed(studies)
    deals[:, 1] += 0.1
    found = (clear(deals, paired=True)[:, 0] == 1).mean()
    print(f"\nBERT, {seeds} seeds:", *(f"{k}: {v:.1%}" for k, v in rates.items()), f"; ten points found in {found:.1%}")
    assert seeds == 3 or found >= 0.85


GROUPS = np.repeat(np.arange(6), [400, 40, 40, 40, 40, 40])
SCORER = scorer_of(np.arange(len(GROUPS)) % 2, GROUPS)
# The metric, and how far each group is above the worst for the reference and for the others.
CASES = {
    "accuracy": ("accuracy", [0] * 6, [0] * 6),
    "auc": ("auc", [0] * 6, [0] * 6),
    "worst group, the same small one": ("worst_group", [0.3, 0, 0.3, 0.3, 0.3, 0.3], [0.3, 0, 0.3, 0.3, 0.3, 0.3]),
    "worst group, a large one against five small": ("worst_group", [0, *[0.3] * 5], [0.3, *[0] * 5]),
    "worst group, a small one just under a large": ("worst_group", [0, *[0.3] * 5], [0.08, 0, *[0.3] * 4]),
}


def simulated_score(random, ease, metric, truth, seed_spread, fixed):
    """Three seeds, or one fixed model, whose score over all seeds and all pairs is `truth`, by group.

    A pair's margin is its `ease` for every model, plus its ease for this configuration, plus its luck in this run.
    """
    runs, spread = (1, 0) if fixed else (3, seed_spread)
    scale = np.sqrt((1.75 + 2 * spread**2) / 2) if metric == "auc" else np.sqrt(1.75 + spread**2)
    margins = special.ndtri(truth)[GROUPS] * scale + ease + random.normal(0, 0.5**0.5, len(ease))
    margins = margins + random.normal(0, spread, (runs, 1)) + random.normal(0, 0.5, (runs, len(ease)))
    logits = margins[:, :, None] * np.eye(2)[SCORER.gold]
    if metric == "auc":
        scores = [(run[0::2, None] > -run[1::2]).mean() for run in margins]
    else:
        scores = [SCORER.score(SCORER.predictions(run), metric) for run in logits]
    return Score(np.array(scores), tuple(range(runs)), SCORER.noise(logits, metric), fixed)


def simulated_verdicts(case, arms, seed_spread, fixed, studies, gain=0):
    """[studies, arms], without the reference. Only the first arm has the gain."""
    (metric, *above), random, found = CASES[case], np.random.default_rng([arms, fixed, int(100 * seed_spread)]), []
    truths = [0.5 + np.array(above[arm > 0]) + (gain if arm == 1 else 0) for arm in range(arms)]
    for _ in range(studies):
        ease = random.normal(size=len(GROUPS))
        reference, *others = (
            simulated_score(random, ease, metric, truth.clip(max=0.98), seed_spread, fixed and arm == 0)
            for arm, truth in enumerate(truths)
        )
        family = {str(number): estimate(reference, arm) for number, arm in enumerate(others)}
        found.append([gap.verdict for gap in judge(family).values()])
    return np.array(found)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("fixed", [False, True])
def test_with_predictions_for_each_metric_and_either_kind_of_reference(case, fixed, thorough):
    studies, rates = 1000 if thorough else 60, {}
    for arms in (2, 5) if thorough else (2,):
        for seed_spread in (0.001, 0.1, 0.5):
            verdicts = simulated_verdicts(case, arms, seed_spread, fixed, studies)
            rates[arms] = max(rates.get(arms, 0), (verdicts != "unclear").any(1).mean())
    gain = 0.3 if "worst" in case else 0.15
    found = (simulated_verdicts(case, 5, 0.05, fixed, studies // 2, gain)[:, 0] == "better").mean()
    worst = [f"{arms}: {rate:.1%}" for arms, rate in rates.items()]
    print(f"\n{case}, {fixed=}; worst rate by arms:", *worst, f"; {100 * gain:g} points found in {found:.1%}")
    assert max(rates.values()) <= allowed(studies) and found >= (0.25 if "worst" in case else 0.5)
