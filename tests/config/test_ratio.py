"""The number of environments changes the size of a round, and not the updates for each step."""

import pytest

from runner.config.compose import compose
from runner.runs.checkpoints import Checkpoints
from runner.runs.folder import RunFolder
from running import QUIET, finish


@pytest.mark.parametrize("n_envs", [1, 2, 4, 8])
def test_a_run_makes_as_many_updates_with_any_number_of_environments(n_envs):
    words = ["total_steps=64", "learner.learning_starts=0", "algo.bc_weight=0", "eval.every=0"]
    words += ["eval.episodes=1", "policy.select=last", "env.probe_steps=20"]
    finish("run", *QUIET, *words, f"env.n_envs={n_envs}")
    state = Checkpoints(RunFolder("run").checkpoints).load_latest()["algorithm"]
    assert state["learner"]["updater"]["critic_adam"]["steps"] == 64
    assert state["discriminator"]["adam"]["steps"] == 32


@pytest.mark.parametrize(
    "words, expected",
    [
        ("", (4, 1, 2)),
        ("learner.train_freq=3", (12, 1, 6)),
        ("learner.updates_per_step=0.25", (1, 1, 2)),
        ("env.instances=1", (4, 1, 2)),
        ("+tuned=scarce_gail", (4, 1, 1)),
        ("env.n_envs=1 learner.gradient_steps=5 algo.discriminator.updates=3", (5, 1, 3)),
        ("algo.discriminator.every=3", (4, 3, 2)),
        ("learner=ppo", (None, 1, 20)),
        ("learner=ppo env.n_envs=8", (None, 1, 10)),
    ],
)
def test_counts_follow_the_ratio_unless_they_are_given(words, expected):
    config = compose(words.split())
    own = config.algo.discriminator
    assert (getattr(config.learner, "gradient_steps", None), own.every, own.updates) == expected
