"""The saved policy is an expert. Cloning solves these tasks, so most cases must do without it."""

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.box2d.lunar_lander import heuristic

from runner.runs.folder import RunFolder
from running import QUIET, custom, finish

pytestmark = pytest.mark.slow

BRIEF = [*QUIET, "eval.every=0", "checkpoint.every=0"]
IMAGE_SETTINGS = (
    "learner=ppo total_steps=12288 env.n_envs=8 learner.n_steps=64 learner.n_epochs=4 "
    "learner.batch_size=64 algo.discriminator.batch_size=64 algo.discriminator.updates=5"
)


def score(*words):
    result = finish("run", *words)
    print(f"score {result.score:.3f} after {result.train_seconds:.0f} s")  # shown by pytest -rP
    return result.score


@pytest.mark.parametrize(
    "words",
    [
        "algo.bc_weight=0",
        "algo.bc_weight=0 learner=ppo",
        "algo.bc_weight=0 learner=ppo env=cartpole",
        "algo.bc_weight=0 algo=airl",
        "algo.bc_weight=0 algo=airl learner=ppo",
        "algo.state_only=true",
        "algo=pwil",
        "algo=pwil algo.state_only=true",
        "algo=sqil",
        "algo=iq",
        "algo=iq env=cartpole",
    ],
)
def test_bundled_tasks(words):
    assert score(*BRIEF, *words.split()) >= 0.9


@pytest.mark.parametrize("learner, episodes", [("sac", 1), ("sac", 2), ("ppo", 2)])
def test_a_clone_that_is_precise_but_lost_does_not_hold_training_back(learner, episodes):
    words = f"learner={learner}", f"demos.episodes={episodes}", "eval.episodes=50"
    assert score(*BRIEF, *words) >= 0.75
    result = RunFolder("run").read_result()
    assert result.cloning_error < 0.001
    assert result.cloned_start["score"] < 0.5


def test_discrete_sac_learns_most_of_cartpole_without_cloning():
    assert score(*BRIEF, "algo.bc_weight=0", "env=cartpole") >= 0.7


@pytest.mark.parametrize("words", ["learner=sac", "env=cartpole", "learner=ppo env=cartpole"])
def test_without_cloning_a_discriminator_that_never_trains_teaches_nothing(words):
    frozen = ["algo.bc_weight=0", "algo.discriminator.learning_rate=1e-30", "policy.select=last"]
    assert score(*BRIEF, *frozen, *words.split()) < 0.5


@pytest.mark.parametrize(
    "task, words, least",
    [
        ("Reach", "learner=sac total_steps=8000", 0.9),  # the expert ends the episode early
        ("Reach", "learner=ppo total_steps=60000", 0.9),
        ("Offset", "learner=sac total_steps=8000", 0.85),  # bounds not centred on zero
        ("Offset", "learner=ppo total_steps=80000", 0.9),
        ("Hover", "algo=dagger algo.expert=tasks.any_expert total_steps=3000", 0.9),
        ("Offset", "algo=bc learner=sac total_steps=1500", 0.9),
        ("Joystick", "algo=bc learner=ppo total_steps=1500", 0.9),
        ("Keyed", "learner=sac total_steps=8000", 0.8),
        ("Joystick", "learner=ppo total_steps=120000", 0.8),
        ("Pixels", IMAGE_SETTINGS, 0.8),
        ("Pixels", f"{IMAGE_SETTINGS} algo.bc_weight=0 total_steps=20480", 0.75),
        ("Pixels", "algo=rl total_steps=4000 learner.batch_size=32 learner.gradient_steps=2", 0.75),
    ],
)
def test_custom_tasks(task, words, least):
    # Returns depend much on where an episode starts, so both means need many episodes.
    settings = [*BRIEF, *custom(task, 200), "eval.episodes=200", *words.split()]
    assert score(*settings) >= least


def recorded(env_id, expert, episodes):
    env, rows = gymnasium.make(env_id), []
    for seed in range(episodes):
        observation, ended = env.reset(seed=seed)[0], False
        while not ended:
            action = np.float32(expert(env, observation))
            following, reward, terminated, truncated, _ = env.step(action)
            rows.append((observation, action, following, reward, terminated, truncated))
            observation, ended = following, terminated or truncated
    names = "observations", "actions", "next_observations", "rewards", "terminals", "timeouts"
    np.savez("expert.npz", **dict(zip(names, zip(*rows, strict=True), strict=True)))
    return ["env=custom", f"env.id={env_id}", "demos.path=expert.npz"]


def test_the_lander_still_lands_after_adversarial_training():
    words = recorded("LunarLanderContinuous-v3", heuristic, 10)
    assert score(*BRIEF, *words, "total_steps=30000", "policy.select=last") >= 0.85


def test_a_mujoco_task_from_few_pairs_beats_its_cloned_start():
    def balance(env, observation):
        return np.clip([observation @ [0.5, 10, 1, 2]], -3, 3)

    words = recorded("InvertedPendulum-v5", balance, 1)
    assert score(*BRIEF, *words, "demos.subsample=250", "total_steps=12000") >= 0.9
    assert RunFolder("run").read_result().cloned_start["score"] < 0.5
