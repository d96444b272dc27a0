"""Telling from a clone's own states that it has left the demonstrations."""

import pytest
import torch

from runner.data.transitions import Transitions
from runner.learners.sac.failing import strays


def at(places):
    """Transitions with one feature."""
    rows = torch.zeros(len(places), 6)
    rows[:, 0] = torch.tensor(places)
    return Transitions(rows, 1, {}, {})


@pytest.mark.parametrize(
    "visited, shown, expected",
    [
        ([3.0], [0.0, 1.0], False),  # 3 and 2 from halves that are 1 apart
        ([5.0], [0.0, 1.0], True),
        ([5.0], [0.0, 2.0], False),  # goals that vary
        ([0.5] * 9 + [1000.0], [0.0, 1.0], False),  # one dropped object
        ([0.2], [0.0, 0.0], False),  # a script that repeats itself
        ([0.5], [0.0, 0.0], True),
    ],
)
def test_straying_is_measured_by_the_demonstrations_own_spread(visited, shown, expected):
    assert strays(at(visited), at(shown)) is expected
