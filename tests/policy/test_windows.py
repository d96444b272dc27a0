"""policy.history and policy.chunk."""

import re
from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import runner
from goal_tasks import Clock, recorded
from runner.cli.main import main
from runner.demos.demonstrations import windowed
from runner.envs.factory import EnvFactory
from runner.envs.pool import EnvPool
from runner.envs.windowed import WindowedPool, windowed_task
from runner.training.prepare import load_demonstrations
from running import (
    DEVICES_LATER,
    PAIRS,
    StopAfter,
    assemble,
    composed,
    custom,
    finish,
    resume,
    tiny,
    train,
)

WINDOW = ["policy.history=3", "policy.chunk=2"]
FLATTEN = "stable_baselines3.common.torch_layers.FlattenExtractor"
PAGE = Path(__file__).parents[2] / "docs/goals.md"


def clock(*words):
    config = composed((*recorded("Clock", 2), *WINDOW, *words))
    task = EnvFactory(config.env).describe()
    window = windowed_task(task, 3, 2).window
    return config, window, windowed(load_demonstrations(config, task, torch.device("cpu")), window)


def test_no_window_of_the_demonstrations_crosses_an_episodes_start_or_end():
    _, _, demos = clock()
    times = [[0, 0, 0], [0, 0, 1], [0, 1, 2], [1, 2, 3], [2, 3, 4]]
    assert demos.observations[..., 0].tolist() == 2 * times
    assert demos.next_observations[..., 0].tolist() == 2 * [*times[2:], [3, 4, 5], [3, 4, 5]]
    assert demos.actions[..., 0].tolist() == 2 * [[1, 2], [2, 3], [3, 4], [4, 5], [5, 5]]
    assert demos.terminals.tolist() == 2 * [False, False, False, True, True]


def test_subsampling_thins_the_windows_and_not_what_is_in_them():
    _, _, demos = clock("demos.subsample=2")
    newest = demos.observations[:, -1, 0]
    assert len(demos) < 7
    assert (demos.observations[:, -2, 0] == np.maximum(newest - 1, 0)).all()
    assert (demos.actions[:, 1, 0] == np.minimum(newest + 2, 5)).all()


def test_the_environment_gives_the_windows_that_the_demonstrations_have():
    config, window, demos = clock()
    with closing(EnvPool(EnvFactory(config.env), 1)) as plain:
        pool = WindowedPool(plain, window)
        pool.start(0)
        for row, taken in [(0, 2), (2, 2), (4, 1), (5, 2)]:
            step = pool.step(demos.actions[[row]])
            np.testing.assert_array_equal(step.observations, demos.observations[[row]])
            np.testing.assert_array_equal(step.next_observations, demos.next_observations[[row]])
            assert (pool.taken, step.rewards[0], step.terminated[0]) == (taken, taken, row == 4)


def test_total_steps_counts_the_environments_steps():
    algorithm, envs = assemble(*tiny(), *recorded("Clock", 2), "policy.chunk=4")
    pool, before = WindowedPool(envs, algorithm.setup.task.window), Clock.taken
    pool.start(0)
    for _ in range(3):
        algorithm.advance(pool, 1.0)
    assert algorithm.steps == Clock.taken - before == 2 * (4 + 1 + 4)


@pytest.mark.parametrize("succeeds", [True, False])
def test_a_success_that_the_expert_stops_short_of_is_no_absorbing_end(succeeds):
    words = [*recorded("Clock", 2, length=99), f"env.kwargs.succeeds={succeeds}"]
    algorithm, envs = assemble(*tiny(), *words, "demos.actions=current", "demos.repair=false")
    for _ in range(5):
        algorithm.learner.collect(envs)
    last = algorithm.learner.buffer.newest(2)
    assert last.ended.all() and last.terminated.any() != succeeds


def test_nor_does_such_a_success_pay_for_the_states_after_it_unless_flags_are_not_read():
    words = [*tiny("bc"), *recorded("Clock", 2, length=99), "demos.actions=current"]
    settings = ["env.kwargs.succeeds=true"], ["env.kwargs.succeeds=false"]
    success, fall, unread = (
        finish(f"run{n}", *words, "demos.repair=false", *own).expert_distance
        for n, own in enumerate([*settings, [*settings[0], "policy.select=closest"]])
    )
    assert success < fall == unread


def check_resume(words, checks):
    whole = finish("whole", *words)
    assert 0 < train("broken", *words, stop=StopAfter(checks)).steps < whole.steps
    assert resume("broken").weights_sha256 == whole.weights_sha256
    assert runner.load("whole").evaluate().return_mean == pytest.approx(whole.return_mean, rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("algo, learner", PAIRS)
def test_every_method_trains_and_resumes_exactly(algo, learner):
    window = WINDOW[:1] if algo == "dagger" else WINDOW
    words = [*tiny(algo, learner), *custom("Reach", 3), *window]
    check_resume([*words, "total_steps=120"], 40 + 17)


@pytest.mark.parametrize("device", DEVICES_LATER)
@pytest.mark.parametrize(
    "learner, task, extra",
    [
        ("sac", "Keyed", []),
        ("sac", "Cockpit", ["total_steps=44"]),
        ("ppo", "Joystick", []),
        ("ppo", "Buttons", []),
        ("sac", "Offset", [f"learner.features_extractor_class={FLATTEN}"]),
    ],
)
def test_every_kind_of_space(learner, task, extra, device):
    words = [*tiny("gail", learner), *custom(task, 3), *WINDOW, "total_steps=60", *extra]
    check_resume([*words, f"device={device}"], 40 + 9)


@pytest.mark.parametrize("learner", ["sac", "ppo"])
@pytest.mark.slow
def test_the_saved_policy_acts_as_the_one_in_training_and_can_be_trained_on(learner):
    words = [*tiny("bc", learner), *custom("Offset", 3), *WINDOW]
    policy = assemble(*words)[0].policy
    seen = np.random.default_rng(0).uniform(900, 1100, (7, 3, 4)).astype(np.float32)
    exported = policy.exported().predict(seen, deterministic=True)[0]
    np.testing.assert_allclose(exported, policy.act(seen), atol=1e-3)

    finish("first", *words)
    onward = [*tiny("rl", learner), *custom("Offset", 3), "learner.critic_warmup=1"]
    finish("run", *onward, "init_from=first", "total_steps=44")
    models = ((SAC if learner == "sac" else PPO).load(f"{n}/policy.zip") for n in ("first", "run"))
    actions = (model.predict(seen, deterministic=True)[0] for model in models)
    np.testing.assert_allclose(*actions, atol=1e-3)


def test_the_manuals_lines_sb3s_evaluation_and_record_all_play_the_same_policy():
    finish("run", *tiny("bc"), *WINDOW)
    run = runner.load("run")
    run.export("policy.onnx")
    page, firsts = (
        PAGE.read_text(),
        ("from stable_baselines3", "import onnxruntime", "from collections"),
    )
    stock, onnx, loop = (re.search(rf"```python\n({w}.*?)```", page, re.S)[1] for w in firsts)
    returns = []
    for source in (stock, onnx):
        names = {"env": gymnasium.make("Pendulum-v1"), "HISTORY": 3}
        names["env"].reset(seed=0)
        names["env"] = gymnasium.wrappers.RecordEpisodeStatistics(names["env"])
        exec((source + loop).replace("RUN_DIR", "run"), names)
        returns += names["env"].return_queue
    envs = make_vec_env("Pendulum-v1", seed=0)
    envs.reset()
    policy = run.policy()
    both = evaluate_policy(policy, envs, 2, return_episode_rewards=True)[0]
    env, state, third = gymnasium.make("Pendulum-v1"), None, 0
    for seed in (0, None, None):
        observation, _ = env.reset(seed=seed)
    for _ in range(200):
        action, state = policy.predict(observation, state, deterministic=True)
        observation, reward, *_ = env.step(action)
        third += reward
    assert [*returns, third] == pytest.approx([both[0], both[0], both[1]], rel=1e-3)

    for source in ("run=run", "policy=run/policy.zip"):
        env_words = [] if source == "run=run" else ["env=pendulum"]
        assert (
            main(["record", source, *env_words, "episodes=1", "out=a.npz", "overwrite=true"]) == 0
        )
        with np.load("a.npz") as file:
            assert file["actions"].shape[1:] == (1,) and file["observations"].shape[1:] == (3,)


@pytest.mark.parametrize(
    "words, message",
    [
        (["env=cartpole", "policy.chunk=2"], "With policy.chunk=2: .* Use learner=ppo"),
        ([*tiny("dagger"), "policy.chunk=2"], "one action at a time"),
        (["policy.history=101"], "policy.history=101 is not allowed"),
    ],
)
def test_what_makes_no_sense_is_refused(words, message):
    with pytest.raises(runner.InputError, match=message):
        train("run", *(words if "algo=dagger" in words else [*tiny(), *words]))
