"""env=robot, on an arm that keeps a log of all that is done to it."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import onnx
import pytest

import runner
from goal_tasks import Arm, calls, counts_in, episodes_in, recorded
from runner.cli.main import main
from runner.learners.base import Learner
from runner.runs.checkpoints import Checkpoints
from runner.runs.folder import RunFolder
from running import QUIET, StopAfter, finish, resume, train

# The clone is poor and the rate far too high, so that only the limits keep the actions in.
WILD = ["learner.net_arch=[16,16]", "learner.clone_search=false", "algo.bc_start_steps=5"]
WILD += ["learner.learning_rate=0.1", "algo.bc_weight=1e-6", "learner.batch_size=16"]


def robot(*words, learner="sac"):
    own = ["learner.learning_starts=40"] if learner == "sac" else ["learner.n_steps=80"]
    task = ["env=robot", *recorded("Arm", 3)[1:], f"env.kwargs.log={Path('log').resolve()}"]
    return [*QUIET, f"learner={learner}", *task, *WILD, *own, "total_steps=800", *words]


def assert_within_limits(episodes, reach=1.1, change=2.0):
    shown = np.load("Arm.npz")["actions"].reshape(-1, 40, 2)
    low, high = shown.min((0, 1)), shown.max((0, 1))
    off_middle = np.abs(np.concatenate(episodes) - (low + high) / 2) / ((high - low) / 2)
    changes = np.concatenate([np.abs(np.diff(each, axis=0)) for each in episodes])
    assert off_middle.max() <= reach + 1e-5
    assert (changes <= change * np.abs(np.diff(shown, axis=1)).max((0, 1)) + 1e-6).all()
    return off_middle.max()


@pytest.mark.parametrize("learner", ["sac", "ppo"])
def test_total_steps_are_all_the_steps_and_each_is_within_the_limits(learner):
    result = finish("run", *robot(learner=learner))
    assert (result.env_steps, result.env_resets) == counts_in("log")
    assert 600 < result.env_steps <= 800 and result.eval_episodes >= 2
    assert result.random_return is None and not Path("run/probe.npz").exists()
    assert all(map(len, episodes_in("log")))  # one reset an episode
    assert assert_within_limits(episodes_in("log")) == pytest.approx(1.1)


def test_settings_move_the_limits():
    finish("run", *robot("env.action_range=0.5", "env.action_change=0.1", "total_steps=200"))
    assert assert_within_limits(episodes_in("log"), 0.5, 0.1) == pytest.approx(0.5)
    Path("log").unlink()
    finish("free", *robot("env.action_range=null", "env.action_change=null", "total_steps=200"))
    assert np.abs(np.concatenate(episodes_in("log"))).max() > 2


def test_the_buffer_holds_what_was_sent():
    finish("run", *robot("eval.episodes=0", "policy.select=last", "total_steps=200"))
    state = Checkpoints(RunFolder("run").checkpoints).load_latest()
    stored = state["algorithm"]["learner"]["buffer"]["filled"]["rows"][:, 8:10]
    np.testing.assert_allclose(3 * stored, np.concatenate(episodes_in("log")), atol=1e-5)


@pytest.mark.slow
def test_whoever_plays_the_policy_keeps_the_limits(capsys):
    finish("run", *robot("total_steps=400", "policy.select=last"))
    Path("log").unlink()
    assert main(["evaluate", "run=run", "episodes=1"]) == 0
    assert main(["record", "run=run", "episodes=1", "out=mine.npz"]) == 0
    policy, state = runner.load("run").policy(), None
    env = gymnasium.make("Arm-v0", log="log", disable_env_checker=True)
    observation, _ = env.reset(seed=0)
    for step in range(40):
        action, state = policy.predict(observation, state, step == 0, deterministic=True)
        observation = env.step(action)[0]
    assert counts_in("log") == (120, 3)
    assert assert_within_limits(episodes_in("log")) == pytest.approx(1.1)

    assert main(["export", "run=run", "out=policy.onnx"]) == 0
    assert "Actions stay between" in capsys.readouterr().out
    written = {each.key: each.value for each in onnx.load("policy.onnx").metadata_props}
    shown = np.load("Arm.npz")["actions"]
    wanted = shown.max(0) + 0.05 * np.ptp(shown, axis=0)
    assert json.loads(written["action_limits"])["high"] == pytest.approx(wanted)


def test_no_action_is_random_and_a_resume_sends_none_again(monkeypatch):
    monkeypatch.setattr(Arm.action_space, "sample", lambda *_: pytest.fail("a random action"))
    stopped = train("run", *robot(), stop=StopAfter(190))
    assert stopped.steps % 40, "it stops in mid-episode"
    before = episodes_in("log")
    result = resume("run")
    assert result.status == "finished" and result.env_steps == counts_in("log")[0] <= 800
    after = episodes_in("log")[len(before)]
    assert not np.array_equal(after[: len(before[-1])], before[-1])
    assert_within_limits(episodes_in("log"))


@pytest.mark.parametrize("learner", ["sac", "ppo"])
def test_updates_and_checkpoints_wait_for_an_episodes_end(learner, monkeypatch):
    moments = {"update": [], "save": []}

    def watch(owner, name):
        def watched(*arguments):
            moments[name].append(len(episodes_in("log")[-1]))
            return original(*arguments)

        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, watched)

    watch(Learner, "update")
    watch(Checkpoints, "save")
    finish("run", *robot("total_steps=400", "checkpoint.every=30", learner=learner))
    assert set(moments["update"]) == set(moments["save"]) == {40}


@pytest.mark.parametrize("word", ["algo.bc_weight=0", "algo.bc_start_steps=0"])
def test_a_policy_that_is_not_cloned_moves_a_robot_only_if_it_is_allowed_to(word):
    with pytest.raises(runner.InputError, match=r"no cloned start.*env\.untrained_start=true"):
        finish("run", *robot(word))
    assert calls("log") == []
    finish("run", *robot(word, "env.untrained_start=true", "total_steps=200"))
    assert_within_limits(episodes_in("log"))


def test_a_robot_takes_no_probe():
    with pytest.raises(runner.InputError, match="no random action"):
        finish("run", *robot("env.probe_steps=10"))
