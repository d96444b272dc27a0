"""SAC for Discrete actions."""

import math
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO

import runner
from runner.runs.folder import RunFolder
from running import StopAfter, assemble, custom, finish, resume, tiny, tiny_settings, train


@pytest.mark.parametrize("fast", [True, False])
def test_its_losses_are_sums_over_the_actions(fast):
    words = ["learner.n_steps=1", "learner.gamma=0.5", "learner.ent_coef=0.1", "total_steps=2"]
    words += ["learner.learning_starts=2", f"learner.fast={fast}"]
    algorithm, envs = assemble(*tiny("rl"), *custom("Corridor"), *words)
    learner, update = algorithm.learner, algorithm.learner.updater
    learner.collect(envs)
    learner.buffer.storage.action[:] = torch.tensor([1, 0])
    critics, targets = update.critics.module, update.targets.module
    for layer, outputs in [
        (learner.model.policy.action_net, [0, math.log(3)]),  # π = 1/4, 3/4
        (critics.qf0[-1], [1, 6]),
        (critics.qf1[-1], [3, 2]),
        (targets.qf0[-1], [4, 9]),
        (targets.qf1[-1], [5, 8]),
    ]:
        layer.weight.detach().zero_()
        layer.bias.detach().copy_(torch.tensor(outputs))
    update.run(0.0)

    bonus = 0.1 * -(math.log(1 / 4) / 4 + math.log(3 / 4) * 3 / 4)
    y = -1 + 0.5 * (4 / 4 + 8 * 3 / 4 + bonus)
    losses = {name: value.item() for name, value in update.metrics().items()}
    assert losses["train/critic_loss"] == pytest.approx(((1 - y) ** 2 + (3 - y) ** 2) / 2)
    assert losses["train/actor_loss"] == pytest.approx(-(1 / 4 + 2 * 3 / 4 + bonus))


def test_it_resumes_exactly_and_saves_a_policy_for_stock_ppo():
    words = [*tiny(), *custom("Corridor"), "total_steps=96"]
    whole = finish("whole", *words)
    assert "PPO.load" in Path("whole/train.log").read_text()
    assert 32 < train("broken", *words, stop=StopAfter(65)).steps < 96
    assert resume("broken").weights_sha256 == whole.weights_sha256
    stock, cells = PPO.load("whole/policy.zip", device="cpu"), np.arange(8)
    ours = runner.load("whole").policy()
    assert stock.predict(cells, deterministic=True)[0].tolist() == (
        ours.predict(cells, deterministic=True)[0].tolist()
    )


def test_it_fine_tunes_a_ppo_policy():
    finish("first", *tiny("bc", "ppo"), *custom("Corridor"), "total_steps=200")
    result = finish("second", *tiny("rl"), *custom("Corridor"), "init_from=first")
    assert result.terminated_share == 1


@pytest.mark.slow
def test_it_reads_images():
    def make():
        env, moves = gymnasium.make("Pixels-v0"), np.float32([[1, 0], [0, 1], [-1, -1]])
        return gymnasium.wrappers.TransformAction(
            env, moves.__getitem__, gymnasium.spaces.Discrete(3)
        )

    run = runner.train(make, None, tiny_settings("rl"), "run")
    assert "train/critic_loss" in RunFolder(run.folder).read_metrics()[-1]
