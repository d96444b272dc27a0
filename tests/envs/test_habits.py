"""Environments that are unusual, and can be trained on."""

import os
import signal
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest
from stable_baselines3 import PPO, SAC

import runner
from odd_tasks import Far, odd
from runner.cli.main import main
from runner.config.compose import compose
from runner.errors import InputError
from runner.runs.folder import RunFolder
from running import (
    QUIET,
    StopAfter,
    finish,
    launch,
    resume,
    tiny,
    tiny_settings,
    train,
    wait_until,
    without_times,
)
from tasks import Hover

pytestmark = pytest.mark.filterwarnings("ignore:.*WARN")

ONE = ["env.instances=1", "env.n_envs=1"]
PENDULUM = Path(__file__).parents[2] / "conf" / "demos" / "pendulum.npz"


def test_a_robot_is_refused_without_the_setting_and_left_closed():
    with pytest.raises(InputError, match=r"second instance.*File exists.*env\.instances=1"):
        train("run", *tiny("rl"), *odd("Robot"))
    assert not Path("robot.lock").exists()


@pytest.mark.parametrize("learner", ["sac", "ppo"])
def test_a_robot_is_opened_once_and_evaluated_between_episodes(learner):
    words = [*tiny("rl", learner), *odd("Robot"), *ONE, "env.probe_steps=0", "total_steps=50"]
    result = finish("run", *words, "eval.every=16", "eval.random_return=-9")
    log = Path("robot.log").read_text()
    assert (log[0], log.count("O"), log[-1]) == ("O", 1, "C")
    # The interface's check, then five episodes of training and four evaluations of two episodes.
    assert [len(steps) for steps in log[1:-1].split("R") if steps] == [1] + [10] * 13
    rows = RunFolder("run").read_metrics()
    assert [row["step"] for row in rows if "eval/return_mean" in row] == [0, 20, 40, 50]
    assert result.random_return == -9
    assert main(["evaluate", "run=run"]) == main(["record", "run=run", "out=a.npz"]) == 0


@pytest.mark.parametrize("name", ["Shared", "SavedCurriculum"])
def test_evaluation_and_a_resume_leave_training_on_one_instance_alone(name):
    words = [*tiny("rl"), *odd(name), *ONE]
    whole = finish("whole", *words).weights_sha256
    assert 32 < train("run", *words, "eval.every=7", stop=StopAfter(137)).steps < 48
    assert resume("run").weights_sha256 == whole


def test_the_same_object_trains_as_one_instance():
    only = gymnasium.wrappers.TimeLimit(Hover(), 10)
    settings = tiny_settings() | {"env.instances": 1, "env.n_envs": 1}
    run = runner.train(lambda: only, settings=settings)
    assert run.evaluate().return_mean == run.result.return_mean


def test_a_limit_on_instances_lowers_n_envs_and_keeps_the_rate_of_updates():
    sac, ppo = compose(["env.instances=1"]), compose(["learner=ppo", "env.instances=5"])
    usual_sac, usual_ppo = compose([]), compose(["learner=ppo"])
    assert (sac.env.n_envs, ppo.env.n_envs) == (1, 4)
    assert sac.learner.train_freq == usual_sac.learner.train_freq * usual_sac.env.n_envs
    assert 4 * ppo.learner.n_steps == usual_ppo.learner.n_steps * usual_ppo.env.n_envs
    with pytest.raises(InputError, match=r"env\.instances=2 .* env\.n_envs=2"):
        compose(["env.instances=2", "env.n_envs=2"])


def test_no_more_instances_are_open_than_allowed():
    counts = [0]

    class Counted(gymnasium.wrappers.TimeLimit):
        def __init__(self):
            super().__init__(Hover(), 10)
            counts.append(counts[-1] + 1)

        def close(self):
            counts.append(counts[-1] - 1)

    runner.train(Counted, settings=tiny_settings() | {"env.instances": 4, "eval.episodes": 9})
    assert (max(counts), counts[-1]) == (4, 0)


@pytest.mark.parametrize("name, exact", [("SavedCurriculum", True), ("Curriculum", False)])
def test_state_that_outlives_reset_is_restored_or_warned_of(name, exact, caplog):
    words = [*tiny("rl"), *odd(name), "eval.every=24"]
    whole = finish("whole", *words)
    assert train("run", *words, stop=StopAfter(47)).steps == 34
    assert (resume("run").weights_sha256 == whole.weights_sha256) == exact
    assert (without_times("run") == without_times("whole")) == exact
    assert ("state_dict" in caplog.text) != exact


def test_a_resume_refuses_an_environment_that_has_lost_its_state_dict(monkeypatch):
    train("run", *tiny("rl"), *odd("SavedCurriculum"), "eval.every=24", stop=StopAfter(47))
    monkeypatch.delattr("odd_tasks.SavedCurriculum.state_dict")
    with pytest.raises(runner.InputError, match=r"state_dict of 1 .* now 0"):
        resume("run")


@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.parametrize("learner, model", [("sac", SAC), ("ppo", PPO)])
def test_an_observation_with_no_axis_trains_and_exports(learner, model, keyed, capsys):
    result = finish("run", *tiny("rl", learner), *odd("Gauge", keyed=keyed))
    assert main(["evaluate", "run=run"]) == 0
    assert f"Return {result.return_mean:.1f}" in capsys.readouterr().out
    observation = np.float32([0.5])
    action, _ = model.load("run/policy.zip").predict({"x": observation} if keyed else observation)
    assert action.shape == (2,)
    assert main(["record", "run=run", "out=own.npz", "episodes=2"]) == 0
    finish("again", *tiny("gail", learner), *odd("Gauge", keyed=keyed), "demos.path=own.npz")


def far(offset):
    demos = dict(np.load(PENDULUM))
    for key in ("observations", "next_observations"):
        demos[key] = demos[key].astype(float) + offset
    return lambda: Far(gymnasium.make("Pendulum-v1"), offset), demos


def test_an_offset_changes_neither_the_scale_nor_the_exported_policy():
    near, distant = (runner.train(*far(x), tiny_settings("bc")).policy() for x in (0, 500_000))
    observations = np.load(PENDULUM)["observations"][:200].astype(float)
    expected = near.predict(observations, deterministic=True)[0]
    found = distant.predict(observations + 500_000, deterministic=True)[0]
    assert np.abs(found - expected).mean() < 0.15 * expected.std()


@pytest.mark.parametrize("offset, warned", [(500_000, False), (5e6, True), (1e10, True)])
def test_a_signal_that_float32_cannot_carry_is_warned_of(offset, warned, capsys):
    runner.train(*far(offset), tiny_settings("bc"))
    assert ("observation[0] lies near" in capsys.readouterr().err) == warned


@pytest.mark.slow
def test_pendulum_is_learned_at_map_coordinates():
    demos = far(500_000)[1]
    np.savez("far.npz", **demos)
    wrapper = "env.wrappers=[{name:odd_tasks.Far,kwargs:{offset:500000}}]"
    assert finish("run", *QUIET, wrapper, "demos.path=far.npz").score >= 0.9


@pytest.mark.parametrize("subprocess", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("after", [0, 20])
def test_an_exit_inside_step_fails_the_run(after, subprocess, capsys):
    words = [*odd("Stuck", how="exit", after=after), f"env.subprocess={subprocess}"]
    words += ["env.probe_steps=0", "eval.episodes=1", "hydra.run.dir=run"]
    assert main([*tiny("rl"), *words]) == 1
    result = RunFolder("run").read_result()
    assert (result.status, result.steps) == ("failed", 2 * after)
    assert "called sys.exit(0)" in result.error


@pytest.mark.slow
@pytest.mark.parametrize(
    "how, subprocess, status",
    [("python", False, 143), ("compiled", True, 143), ("compiled", False, -signal.SIGKILL)],
)
def test_sigterm_ends_a_run_whose_step_hangs_and_leaves_no_process(how, subprocess, status):
    words = [*odd("Stuck", how=how, after=100), f"env.subprocess={subprocess}", "total_steps=400"]
    words += ["env.probe_steps=0", "checkpoint.every=50", "hydra.run.dir=run"]
    process = launch(*tiny("rl"), *words)
    wait_until(lambda: list(Path().glob("hanging-*")), process)
    family = psutil.Process(process.pid).children(recursive=True)
    process.terminate()
    output = process.communicate(timeout=30)[0]  # the children hold this pipe too
    assert process.returncode == status, output
    _, alive = psutil.wait_procs(family, 3)
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
    assert Path("run/checkpoints/step-000000000200.pt").exists()
    assert resume("run", total_steps=220).status == "finished"


@pytest.mark.slow
def test_slurms_warning_spares_the_environments_processes():
    def warn_them(row):
        for child in psutil.Process().children():
            os.kill(child.pid, signal.SIGUSR2)

    settings = tiny_settings() | {"env.subprocess": True}
    assert runner.train("Pendulum-v1", settings=settings, callbacks=[warn_them]).result.steps == 48
