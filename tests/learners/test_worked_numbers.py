"""The learners' targets, on numbers small enough to work out by hand."""

import numpy as np
import pytest
import torch

from runner.envs.pool import Step
from running import assemble, tiny


def store(learner, rewards, terminated, ended):
    """Pendulum transitions of one environment. The action of the i-th is i / 10."""
    for index, row in enumerate(zip(rewards, terminated, ended, strict=True)):
        now, later = (np.full((1, 3), value, np.float32) for value in (index, index + 1))
        action = np.full((1, 1), index / 5)
        learner.buffer.add(Step(now, action, later, *(np.array([value]) for value in row)))


# Three episodes: one terminates, one meets its time limit, and one is still going on.
REWARDS = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0]
TERMINATED = [0, 0, 0, 1, 0, 0, 0, 0]
ENDED = [0, 0, 0, 1, 0, 1, 0, 0]


@pytest.mark.parametrize("fast", [True, False])
def test_three_step_targets_across_a_termination_and_a_time_limit(fast):
    words = ["env.n_envs=1", "learner.gamma=0.5", "learner.n_steps=3", "learner.batch_size=200"]
    learner = assemble(*tiny("rl"), *words, f"learner.fast={fast}")[0].learner
    store(learner, REWARDS, TERMINATED, ENDED)
    learner.sampler.prepare()
    learner.sampler.draw(learner.updater.temperature)
    (batch,) = learner.sampler.batches
    first, last = ((10 * part.action[:, 0]).round() for part in (batch.first, batch.last))
    columns = first, batch.rewards, batch.discounts, last
    assert set(map(tuple, torch.stack(columns, 1).tolist())) == {
        (0, 1 + 1 + 1, 0.125, 2),
        (1, 2 + 2 + 2, 0, 3),  # nothing follows a termination
        (2, 4 + 4, 0, 3),
        (3, 8, 0, 3),
        (4, 16 + 16, 0.25, 5),  # a time limit cuts the sum short, and bootstraps
        (5, 32, 0.5, 5),
        (6, 64 + 64, 0.25, 7),  # so does the newest transition
        (7, 128, 0.5, 7),
    }


@pytest.mark.parametrize("fast", [True, False])
def test_advantages_across_a_termination_and_a_time_limit(fast):
    words = ["env.n_envs=1", "learner.n_steps=8", "learner.gamma=0.5", "learner.gae_lambda=0.5"]
    words += ["learner.reward_scale=1", f"learner.fast={fast}"]
    learner = assemble(*tiny("rl", "ppo"), *words)[0].learner
    store(learner, REWARDS, TERMINATED, ENDED)
    learner.model.policy.value_net.weight.detach().zero_()
    learner.model.policy.value_net.bias.detach().fill_(2)
    # V = 2 everywhere, so δ = r + 1 − 2, or r − 2 at the termination: 0, 1, 3, 6, 15, 31, 63, 127.
    # Within an episode, each advantage adds γλ = 1/4 of the next.
    expected = [0 + 2.125 / 4, 1 + 4.5 / 4, 3 + 6 / 4, 6, 15 + 31 / 4, 31, 63 + 127 / 4, 127]
    learner.updater.prepare_rollout()
    rollout = learner.updater.rollout
    assert rollout.advantages.tolist() == expected
    assert rollout.returns.tolist() == [advantage + 2 for advantage in expected]
