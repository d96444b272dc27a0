"""What the picture of demonstrations points out."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest

import runner
import tasks
from reports.pages import svg_texts
from runner.reports.demo_plot import Episodes, _cause_and_effect


def episode(seed, length=30, pause=0):
    """A point that moves by its second action. It stands still in the middle for `pause` steps."""
    actions = np.random.default_rng(seed).uniform(0.3, 1, (length, 2))
    actions[10 : 10 + pause] = 0
    places = np.r_[0, actions[:, 1].cumsum()]
    observations = np.c_[np.ones(length + 1), np.sin(places), places]
    return {"observations": observations, "actions": actions, "rewards": np.ones(length)}


def test_the_odd_episodes_of_many_are_among_those_that_are_drawn():
    demos = [episode(seed) for seed in range(60)]
    demos[17], demos[31] = episode(17, pause=12), episode(31, length=9)
    demos[44]["rewards"] *= -5
    found = runner.inspect(demos, plot="episodes.svg")
    episodes = Episodes(found._recording)
    assert episodes.pauses.tolist() == [12 * (number == 17) for number in range(60)]
    assert {17, 31, 44} < set(episodes.shown) and len(episodes.shown) == 10
    texts = set(svg_texts(Path("episodes.svg").read_bytes()))
    assert {"length", "return", "longest pause", "observation[2]", "action[1]", "17"} <= texts


@pytest.mark.parametrize("shift", [-1, 0, 1])
def test_the_close_up_pairs_an_action_with_what_it_moves_even_if_it_is_a_row_off(shift):
    played = episode(0)
    actions = np.roll(played["actions"], shift, axis=0)
    assert _cause_and_effect({0: played["observations"][:-1]}, {0: actions}) == (1, 2)


@pytest.mark.parametrize("name, has_frames", [("Cockpit", True), ("Joystick", False)])
def test_any_kind_of_observation_is_drawn(name, has_frames):
    runner.inspect(tasks.expert_arrays(name, 2), lambda: gymnasium.make(f"{name}-v0"), plot="d.svg")
    texts = svg_texts(Path("d.svg").read_bytes())
    assert ("episode 1, step 0" in texts) == has_frames


def test_states_alone_and_episodes_of_one_step_are_drawn():
    demos = [{"observations": np.zeros((2, 1))}] * 2
    runner.inspect(demos, settings={"algo.state_only": True}, plot="d.svg")
    assert "observation[0]" in svg_texts(Path("d.svg").read_bytes())
