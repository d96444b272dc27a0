import numpy as np
import pytest
from scipy import stats

from runner.reports.statistics import (
    Estimate,
    estimate_band,
    estimate_improvement,
    estimate_iqm,
    iqm,
)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([7], 7),
        ([1, 2, 9], 4),  # too few to drop any
        ([100, 2, 4, -50], 3),
        ([1, 2, 3, 10, 1000], 5),  # (2 + 3 + 10) / 3
        ([5, 8, 4, 38, 8, 6, 9, 7, 7, 3, 1, 6], 6.5),  # (5 + 6 + 6 + 7 + 7 + 8) / 6
    ],
)
def test_iqm_matches_worked_examples(values, expected):
    assert iqm(values) == expected


def test_iqm_is_scipys_trimmed_mean():
    for size in range(1, 14):
        values = np.random.default_rng(size).normal(size=(3, size))
        assert iqm(values) == pytest.approx(stats.trim_mean(values, 0.25, axis=1))


def test_interval_of_three_seeds_is_their_range():
    # All three draws hit the lowest seed with chance 1/27, which is over 2.5%.
    assert estimate_iqm([[0, 3, 9]]) == Estimate(4, 0, 9)


def test_interval_holds_95_percent_not_90():
    # One seed in five is 1, so a resample has K ~ Binomial(5, 0.2) ones, and an IQM of (K − 1)/3.
    # P(K ≥ 3) = 5.8% and P(K ≥ 4) = 0.7%, which puts the upper end at K = 3.
    assert estimate_iqm([[0, 0, 0, 0, 1]]) == Estimate(0, 0, pytest.approx(2 / 3))
    # P(X > Y) = K/3 for K ~ Binomial(3, 1/3), and P(K = 3) = 3.7%: a 90% interval ends at 2/3.
    assert estimate_improvement([[0, 0, 2]], [[1, 1]]).high == pytest.approx(1)


def test_bootstrap_never_mixes_strata():
    # Every resample is again four 0s and four 1s. Pooled, the interval would be about [0, 1].
    assert estimate_iqm([[0] * 4, [1] * 4]) == Estimate(0.5, 0.5, 0.5)


def test_iqm_interval_agrees_with_scipys_bootstrap():
    rng = np.random.default_rng(1)
    strata = [rng.normal(mean, 0.2, size) for mean, size in [(0.3, 10), (0.6, 8), (0.9, 12)]]

    def pooled(*samples, axis):
        return stats.trim_mean(np.concatenate(samples, axis=axis), 0.25, axis=axis)

    interval = stats.bootstrap(strata, pooled, method="percentile", rng=rng).confidence_interval
    estimate = estimate_iqm(strata)
    assert (estimate.low, estimate.high) == pytest.approx(tuple(interval), abs=0.005)


def test_improvement_counts_a_tie_as_half_and_weighs_strata_equally():
    # Of the six pairs, 1 loses twice, 2 ties and loses, 5 wins twice: 2.5/6.
    assert estimate_improvement([[1, 2, 5]], [[2, 4]]).value == pytest.approx(5 / 12)
    both = estimate_improvement([[1, 2, 5], [9, 9]], [[2, 4], [0, 0]])
    assert both.value == pytest.approx((5 / 12 + 1) / 2)


def test_improvement_interval_agrees_with_a_bootstrap_of_mann_whitney_u():
    rng = np.random.default_rng(2)
    x1, x2, y1, y2 = (rng.normal(mean, 1, 12) for mean in (0.5, 5.2, 0, 5))

    def chance(x1, x2, y1, y2, axis):
        pairs = [(x1, y1), (x2, y2)]
        u = [stats.mannwhitneyu(x, y, axis=axis, method="asymptotic").statistic for x, y in pairs]
        return sum(u) / (2 * 12 * 12)

    result = stats.bootstrap((x1, x2, y1, y2), chance, method="percentile", rng=rng)
    estimate = estimate_improvement([x1, x2], [y1, y2])
    assert estimate.value == pytest.approx(chance(x1, x2, y1, y2, -1))
    assert (estimate.low, estimate.high) == pytest.approx(result.confidence_interval, abs=0.012)


def test_one_seed_gives_no_interval():
    assert estimate_iqm([[1, 2], [6]]) == Estimate(3)
    assert estimate_improvement([[3]], [[1, 4]]) == Estimate(0.5)
    assert estimate_band(np.array([[1.0, 2.0]])) == [Estimate(1), Estimate(2)]


def test_band_is_the_iqm_and_its_interval_at_each_point():
    assert estimate_band(np.array([[0.0, 10], [2, 30]])) == [
        Estimate(1, 0, 2),
        Estimate(20, 10, 30),
    ]


def test_estimates_do_not_depend_on_the_order_of_seeds():
    values = list(np.random.default_rng(3).normal(size=9))
    assert estimate_iqm([values]) == estimate_iqm([values[::-1]])
