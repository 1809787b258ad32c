"""How often the verdicts are wrong, by simulation. `make calibration` prints the figures."""

import csv

import numpy as np
import pytest

from raydebias.analysis import statistics

STUDIES = 10_000
NOISE = 2.5 * (0.05 * 0.95 / STUDIES) ** 0.5  # of a simulated rate, where the test's level is exactly 5%
ARMS = (2, 3, 4, 6, 13, 20)  # with the baseline


def clear(scores, paired):
    """For [studies, arms, seeds], with the baseline first: each other arm's verdict as +1, -1 or 0."""
    others, baseline = scores[:, 1:], scores[:, :1]
    gaps, (spreads, runs) = (others - baseline).mean(-1), statistics.spread_of_gap(others, baseline, paired)
    return np.sign(gaps) * statistics.decide(gaps, spreads, np.full(gaps.shape[1], runs))[1]


def spreads_of(arms):
    """Standard deviations in points, with the baseline's first."""
    yield "equal", np.full(arms, 2.0)
    for ratio in (3, 10):
        yield f"arms {ratio} times the baseline's", np.r_[0.3, np.full(arms - 1, 0.3 * ratio)]
        yield f"the baseline {ratio} times the arms'", np.r_[0.3 * ratio, np.full(arms - 1, 0.3)]
    yield "two erratic arms", np.r_[0.3, 3, 3, np.full(20, 0.3)][:arms]


@pytest.mark.parametrize("paired", [True, False])
def test_the_simulated_rule_is_the_one_that_studies_use(paired):
    scores = np.random.default_rng(0).normal(np.arange(5)[:, None] / 50, 0.01, (50, 5, 3))
    for study, expected in zip(scores, clear(scores, paired), strict=True):
        pairs = {str(i): (arm, study[0]) for i, arm in enumerate(study[1:])}
        found = statistics.compare(pairs, paired=pairs if paired else ())
        assert [{"better": 1, "worse": -1, "unclear": 0}[each.verdict] for each in found.values()] == expected.tolist()
    assert 0.2 < clear(scores, paired).mean() < 0.9


@pytest.mark.parametrize("seeds", [3, 5])
@pytest.mark.parametrize("paired", [True, False])
def test_false_verdicts_whatever_the_spreads(seeds, paired):
    random, worst = np.random.default_rng(seeds), {}
    for arms in ARMS:
        noise = random.normal(size=(STUDIES, arms, seeds))
        shared = random.normal(0, 0.01, (STUDIES, 1, seeds))  # what a seed does to every arm
        for name, spread in spreads_of(arms):
            for effect in (0, 1)[: 1 + (paired and arms == 4)]:
                rate = clear(0.6 + noise * spread[:, None] / 100 + effect * shared, paired).any(1).mean()
                assert rate <= 0.05 + NOISE * (arms == 2), (arms, name)
                worst[arms] = max(worst.get(arms, 0), rate)
    print(f"\n{seeds} seeds, {paired=}; worst rate by arms:", *(f"{k}: {v:.1%}" for k, v in worst.items()))


@pytest.mark.parametrize("seeds", [3, 5])
def test_false_verdicts_where_a_seed_either_learns_or_stays_at_chance(seeds):
    random, worst = np.random.default_rng(seeds), {}
    for arms in ARMS:
        shape = (STUDIES, arms, seeds)
        for learns in (0.2, 0.5, 0.8):
            scores = np.where(
                random.random(shape) < learns, random.normal(0.75, 0.03, shape), random.normal(0.5, 0.002, shape)
            )
            worst[arms] = max(worst.get(arms, 0), clear(scores, paired=True).any(1).mean())
    print(f"\ntwo modes, {seeds} seeds; worst rate by arms:", *(f"{k}: {v:.1%}" for k, v in worst.items()))
    assert max(worst.values()) <= 0.05


@pytest.mark.parametrize("paired", [True, False])
def test_a_gain_of_ten_points_is_usually_found(paired):
    means, spread = np.r_[0.6, 0.7, np.full(11, 0.6)], np.r_[0.003, np.full(12, 0.02)]
    scores = np.random.default_rng(0).normal(means[:, None], spread[:, None], (STUDIES, 13, 3))
    found = (clear(scores, paired)[:, 0] == 1).mean()
    print(f"\n{paired=}: ten points found in {found:.1%}")
    assert found >= 0.7


@pytest.mark.parametrize("seeds", [3, 5])
def test_on_100_bert_runs_that_differ_only_in_seed(data_dir, seeds):
    with (data_dir / "published/berts_of_a_feather_accuracies_by_run.csv").open(encoding="utf-8-sig") as file:
        scores = np.array([float(row["Overall accuracy"]) for row in list(csv.DictReader(file))[:100]])
    assert 0.52 < scores.min() < scores.max() < 0.63
    dealt, rates = np.random.default_rng(0).permuted(np.tile(scores, (STUDIES, 1)), axis=1), {}
    for arms in ARMS:
        deals = dealt[:, : arms * seeds].reshape(STUDIES, arms, seeds)
        rates[arms] = max(clear(deals, paired).any(1).mean() for paired in (True, False))
        assert rates[arms] <= 0.05 + NOISE * (arms == 2)
    deals[:, 1] += 0.1
    found = (clear(deals, paired=True)[:, 0] == 1).mean()
    print(f"\nBERT, {seeds} seeds:", *(f"{k}: {v:.1%}" for k, v in rates.items()), f"; ten points found in {found:.1%}")
    assert seeds == 3 or found >= 0.85
