import signal
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from stable_baselines3 import DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from runner.cli.main import main
from running import command, finish, tiny

REACH = ["env=custom", "env.id=tasks:Reach-v0"]
BALANCE = ["record", "out=mine.npz", "policy=experts.balance", "env=cartpole"]


def record(*words):
    assert main(["record", "out=mine.npz", "episodes=3", *words]) == 0
    return dict(np.load("mine.npz"))


def test_a_functions_actions_are_recorded_within_the_bounds(capsys):
    data = record("policy=experts.reach", *REACH)
    point, goal = data["observations"][:, :2], data["observations"][:, 2:]
    np.testing.assert_allclose(data["actions"], np.clip(10 * (goal - point), -1, 1), rtol=1e-6)
    assert data["terminals"].sum() == 3
    assert "successes" not in data
    out, err = capsys.readouterr()
    assert f"3 episodes with a mean return of {-len(point) / 3:.1f}" in out
    assert err.count("clipped") == 1


def test_a_function_gets_a_dict_observation_and_a_file_of_ones_own_names_the_environment():
    Path("conf/env").mkdir(parents=True)
    Path("conf/env/mine.yaml").write_text("# @package _global_\nenv: {id: 'tasks:Keyed-v0'}")
    data = record("policy=experts.keyed", "--config-dir", "conf", "env=mine")
    ends = data["timeouts"]
    np.testing.assert_allclose(
        data["next_observations/point"][ends], data["observations/goal"][ends], atol=1e-5
    )


@pytest.mark.parametrize("reward", ["null", "nan"])
def test_a_task_with_no_reward_is_recorded_with_its_successes(reward, capsys):
    wrapper = f"env.wrappers=[{{name:experts.Unpaid,kwargs:{{reward:{reward}}}}}]"
    task = [*REACH, wrapper, "env.kwargs.max_episode_steps=6"]
    data = record("policy=experts.reach", *task, "episodes=8")
    assert "rewards" not in data
    assert "8 episodes with no rewards" in capsys.readouterr().out
    assert 0 < data["terminals"].sum() < 8
    result = finish("run", *tiny("bc"), *task, "demos.path=mine.npz")
    assert (result.score, result.expert_success_rate) == (None, data["terminals"].sum() / 8)


@pytest.mark.parametrize(
    "kind, env_id, options",
    [
        (PPO, "Pendulum-v1", {"use_sde": True}),
        (PPO, "tasks:Cockpit-v0", {"n_steps": 64}),
        (SAC, "tasks:Offset-v0", {"buffer_size": 9}),
        (TD3, "Pendulum-v1", {"buffer_size": 9}),
        (DQN, "CartPole-v1", {"buffer_size": 9}),
    ],
)
def test_a_stock_sb3_model_is_recorded(kind, env_id, options):
    policy = "MultiInputPolicy" if "Cockpit" in env_id else "MlpPolicy"
    model = kind(policy, gymnasium.make(env_id), policy_kwargs={"net_arch": [8]}, **options)
    model.save("model.zip")
    data = record("policy=model.zip", "env=custom", f"env.id={env_id}", "eval.max_episode_steps=5")
    parts = {name[13:]: data[name] for name in data if name.startswith("observations")}
    expected = model.predict(parts.get("", parts), deterministic=True)[0]
    np.testing.assert_allclose(data["actions"], expected, atol=1e-5)
    assert data["timeouts"].sum() == 3


def test_a_model_that_does_not_fit_is_refused_and_one_with_vec_normalize_warns(capsys):
    model = PPO("MlpPolicy", VecNormalize(make_vec_env("CartPole-v1")), n_steps=2, batch_size=2)
    model.learn(2).save("model.zip")
    assert main(["record", "policy=model.zip", "env=pendulum", "out=mine.npz"]) == 2
    err = capsys.readouterr().err
    assert "observation_space of model.zip" in err
    assert "VecNormalize" in err


@pytest.mark.parametrize(
    "words, message",
    [
        ("env=cartpole", "either run=RUN_DIR or policy="),
        ("policy=experts.balance", "needs an environment"),
        ("policy=experts.absent env=cartpole", "cannot import 'experts.absent'"),
        ("policy=experts env=cartpole", "cannot be called with one observation"),
        ("policy=experts.halfway env=cartpole", "returned 0.5, which is no action of Discrete(2)"),
        ("policy=experts.forgetful env=pendulum", "returned None, which is no action"),
        ("policy=experts.balance env=cartpole fps=3", "fps= goes only with policy=keyboard"),
        ("policy=experts.balance env=custom env.id=Blackjack-v1", "is not supported"),
        ("policy=absent.zip env=cartpole", "absent.zip does not exist"),
        ("policy=arrays.zip env=cartpole", "cannot be loaded as an SB3 model"),
        ("policy=. env=cartpole", "write run=."),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(words, message, capsys):
    with Path("arrays.zip").open("wb") as file:
        np.savez(file, x=1)
    assert main(["record", "out=mine.npz", *words.split()]) == 2
    assert message in capsys.readouterr().err
    assert not Path("mine.npz").exists()


def interrupting(number):
    return f"env.wrappers=[{{name:experts.Interrupting,kwargs:{{signal:{number.value}}}}}]"


def test_ctrl_c_keeps_the_finished_episodes(capsys):
    assert main([*BALANCE, interrupting(signal.SIGINT)]) == 130
    assert "Recorded 2 episodes" in capsys.readouterr().out
    kept = dict(np.load("mine.npz"))
    whole = record(*BALANCE[2:], "episodes=2", "overwrite=true")
    np.testing.assert_equal(kept, whole)


@pytest.mark.slow
@pytest.mark.parametrize("number, status", [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_kill_keeps_the_finished_episodes(number, status):
    assert command(*BALANCE, interrupting(number)).returncode == status
    assert np.load("mine.npz")["terminals"].sum() == 2
