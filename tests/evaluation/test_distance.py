import numpy as np
import pytest

from runner.evaluation.distance import FAR, POINTS, Reference, wasserstein


def column(*values):
    return np.array(values, float)[:, None]


def reference(states, endings=(), horizon=4):
    units = np.zeros(1), np.ones(1)
    return Reference(*units, column(*states), column(*endings), bool(endings), horizon)


def test_it_is_the_mean_cost_of_the_best_pairing():
    assert wasserstein(column(0, 1), column(1.5, 0.25)) == pytest.approx((0.25 + 0.5) / 2)
    assert wasserstein(np.zeros((1, 2)), np.array([[3, 4]]) / 5) == pytest.approx(0.5**0.5)
    assert wasserstein(column(0), column(100)) == FAR


def test_sets_of_different_sizes_count_as_distributions():
    assert wasserstein(column(0, 1), column(0, 0, 0, 1, 1, 1)) == 0
    assert wasserstein(column(0, 1), column(0, 0, 0, 1)) == pytest.approx(0.25)


def test_sampling_does_not_fall_in_step_with_a_gait():
    gait = np.sin(2 * np.pi * np.arange(20 * POINTS) / 20)[:, None]
    assert wasserstein(gait, gait[:20]) < 0.06  # every 20th row alone would give 0.63


def test_a_fall_costs_the_states_that_it_misses():
    standing, half = reference([0, 0, 0, 0]), [column(0, 0)]
    assert standing.distance(half, np.array([True])) == FAR / 2
    assert standing.distance(half, np.array([False])) == 0


def test_where_the_expert_terminates_the_ending_counts():
    landing, path = reference([0, 1], endings=[1]), column(0, 1)
    assert landing.distance([path], np.array([True])) == 0
    assert landing.distance([path[::-1]], np.array([True])) == pytest.approx(0.2)
    assert landing.distance([path], np.array([False])) == pytest.approx(0.2 * FAR)
