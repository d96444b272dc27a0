import json
import subprocess
import sys
import zipfile
from pathlib import Path

import gymnasium
import imageio_ffmpeg
import numpy as np
import pytest

import runner
from runner.cli.main import main
from running import command, custom, finish, tiny, tiny_settings


def test_evaluate_gives_the_return_with_its_interval(capsys):
    finish("run", *tiny())
    assert main(["evaluate", "run=run", "episodes=13", "json=true"]) == 0
    found = json.loads(capsys.readouterr().out)
    returns = np.array(found["returns"])
    assert len(set(returns)) == 13
    margin = 2.1788 * returns.std(ddof=1) / 13**0.5  # Student's t, 12 degrees of freedom
    assert found["interval"] == pytest.approx(
        [returns.mean() - margin, returns.mean() + margin], 1e-4
    )


@pytest.mark.parametrize("task, learner", [("Reach", "sac"), ("Keyed", "ppo"), ("Joystick", "ppo")])
def test_recorded_episodes_train(task, learner):
    words = [*tiny("gail", learner), *custom(task)]
    finish("expert", *words)
    assert main(["record", "run=expert", "episodes=12", "out=data/mine.npz"]) == 0
    with np.load("data/mine.npz") as data:
        assert (data["terminals"] | data["timeouts"]).sum() == 12
        mean = data["rewards"].sum() / 12
    assert finish("pupil", *words, "demos.path=data/mine.npz").expert_return == pytest.approx(mean)


def test_record_writes_what_the_environment_did_and_keeps_older_files(capsys):
    finish("run", *tiny())
    assert main(["record", "run=run", "episodes=2", "out=mine.npz"]) == 0
    data = dict(np.load("mine.npz"))
    assert np.flatnonzero(data["timeouts"]).tolist() == [39, 79]
    env = gymnasium.make("Pendulum-v1").unwrapped
    for row in (0, 39, 40):
        cos, sin, speed = data["observations"][row]
        env.state = np.array([np.arctan2(sin, cos), speed])
        following, reward, *_ = env.step(data["actions"][row])
        np.testing.assert_allclose(data["next_observations"][row], following, atol=1e-5)
        assert data["rewards"][row] == pytest.approx(reward, abs=1e-4)
    assert main(["record", "run=run", "episodes=1", "out=mine.npz"]) == 2
    assert "overwrite=true" in capsys.readouterr().err


def evaluated(capsys, *words):
    assert main(["evaluate", "run=run", "json=true", *words]) == 0
    return json.loads(capsys.readouterr().out)


def test_evaluate_and_record_play_under_other_settings(capsys):
    finish("run", *tiny("bc"), "env.kwargs.max_episode_steps=30")
    usual, heavy = evaluated(capsys), evaluated(capsys, "env.kwargs={g:30}")
    assert (usual["env_changed"], heavy["env_changed"]) == (False, True)
    assert heavy["episode_length"] == 30  # the run's other kwargs stay
    assert heavy["return_mean"] != usual["return_mean"]
    negated = evaluated(capsys, "env.wrappers=[tasks.Negated]")
    assert negated["returns"] == [-each for each in usual["returns"]]

    assert main(["record", "run=run", "episodes=1", "out=mine.npz", "env.kwargs.g=3"]) == 0
    data = np.load("mine.npz")
    (_, sin, speed), torque = data["observations"][0], data["actions"][0, 0]
    expected = speed + (1.5 * 3 * sin + 3 * torque) * 0.05
    assert data["next_observations"][0, 2] == pytest.approx(expected, abs=1e-5)


def test_another_environment_must_have_the_policys_spaces(capsys):
    finish("run", *tiny("bc"), *custom("Reach", 2))
    assert evaluated(capsys, "env.id=tasks:Hover-v0")["terminated_share"] == 0
    for word, cause in [
        ("env.id=tasks:Offset-v0", "action_space of the run's policy is Box(-1.0, 1.0, (2,)"),
        ("env=cartpole", "action_space"),
        ("env.id=tasks:Keyed-v0", "observation_space"),
        ("env.kwargs.wind=3", "Check env.id and env.kwargs"),
        ("env.kwarg.g=3", "Did you mean env.kwargs?"),
        ("learner.gamma=0.5", "does not take"),
    ]:
        for words in (["evaluate"], ["record", "out=mine.npz"]):
            assert main([*words, "run=run", word]) == 2
            assert cause in capsys.readouterr().err
    assert not Path("mine.npz").exists()


@pytest.mark.parametrize("learner", ["sac", "ppo"])
def test_sampled_actions_repeat_with_the_seed(learner, capsys):
    finish("run", *tiny("bc", learner))
    sampled = evaluated(capsys, "deterministic=false")["returns"]
    assert sampled == evaluated(capsys, "deterministic=false")["returns"]
    assert sampled != evaluated(capsys)["returns"]


def test_python_evaluates_under_other_settings():
    def make(**kwargs):
        return gymnasium.make("Pendulum-v1", **kwargs)

    run = runner.train(make, "bundled:pendulum", tiny_settings("bc"), "run")
    short = {"env.kwargs": {"max_episode_steps": 7}}
    assert run.evaluate(settings=short).episode_length == 7
    assert run.evaluate(settings={"env.id": "Pendulum-v1"}).returns == run.evaluate().returns
    assert run.evaluate(deterministic=False).returns != run.evaluate().returns
    with pytest.raises(runner.InputError, match="total_steps cannot be changed"):
        run.evaluate(settings={"total_steps": 3})
    with pytest.raises(runner.InputError, match=r"cannot be called with env\.kwargs"):
        runner.load(run.folder, lambda: make()).evaluate(settings=short)


def test_the_pickles_in_a_policy_are_never_opened(capsys):
    result = finish("run", *tiny())
    with zipfile.ZipFile("run/policy.zip") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile("run/policy.zip", "w") as archive:
        for name in ("policy.pth", "gail_runner.json"):
            archive.writestr(name, members[name])
        data = json.loads(members["data"])
        archive.writestr("data", json.dumps({"num_timesteps": data["num_timesteps"]}))
    assert main(["evaluate", "run=run"]) == 0
    assert f"Return {result.return_mean:.1f}" in capsys.readouterr().out


def test_a_folder_without_a_policy_is_explained(capsys):
    assert main(["evaluate", "run=nowhere"]) == 2
    assert "not a run folder" in capsys.readouterr().err
    finish("run", *tiny())
    Path("run/policy.zip").write_bytes(b"cut off")
    assert main(["evaluate", "run=run"]) == 2
    assert "is damaged" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(
    "env, name", [("pendulum", "a.mp4"), ("pendulum", "a.gif"), ("hopper", "a.mp4")]
)
def test_video_needs_no_display(env, name, monkeypatch):
    for variable in ("DISPLAY", "MUJOCO_GL"):
        monkeypatch.delenv(variable, raising=False)
    finish("run", *tiny("rl"), f"env={env}", "eval.max_episode_steps=8")
    done = command("evaluate", "run=run", f"video={name}")
    assert done.returncode == 0, done.stderr
    _, *frames = imageio_ffmpeg.read_frames(name)
    assert len(frames) >= 8
    assert frames[0] != frames[-1]


@pytest.mark.slow
def test_stock_sb3_opens_the_policy_without_this_package():
    cases = {"Offset": "sac", "Keyed": "ppo", "Pixels": "ppo", "Cockpit": "sac"}
    for task, learner in cases.items():
        finish(task, *tiny("gail", learner), *custom(task, 2))
    script = f"""
import sys
sys.modules["runner"] = None
import gymnasium, stable_baselines3
for task, learner in {cases}.items():
    env = gymnasium.make(f"tasks:{{task}}-v0")
    model = getattr(stable_baselines3, learner.upper()).load(f"{{task}}/policy.zip", env=env)
    env.step(model.predict(env.reset(seed=0)[0], deterministic=True)[0])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
