"""Runs that are extended, lowered, measured anew, or meet a failing disk."""

import errno
import json
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest
import torch

import runner
import tasks
from runner.cli.main import main
from runner.errors import InputError
from runner.runs.checkpoints import Checkpoints
from runner.runs.folder import RunFolder
from running import StopAfter, contents, custom, finish, resume, tiny, tiny_settings

pytestmark = pytest.mark.slow


def evaluation(capsys, *words):
    capsys.readouterr()
    assert main(["evaluate", "json=true", *words]) == 0
    return json.loads(capsys.readouterr().out)


def test_an_interrupted_extension_plays_its_checkpoint_and_says_so(capsys):
    words = [*tiny(), "eval.max_episode_steps=200"]  # as long as the expert's, for a score
    first = finish("run", *words)
    assert evaluation(capsys, "run=run")["policy_step"] == 48
    assert resume("run", stop=StopAfter(10), total_steps=900_000).steps == 68
    latest, old = (evaluation(capsys, "run=run", *more) for more in ([], ["checkpoint=false"]))
    assert (old["policy_step"], old["return_mean"]) == (48, first.return_mean)
    longer = finish("longer", *words, "total_steps=68")
    assert (latest["policy_step"], latest["return_mean"]) == (68, longer.return_mean)
    assert latest["score"] == longer.score != first.score
    assert main(["record", "run=run", "out=a.npz", "episodes=1"]) == 0
    assert "the policy of step 68, from the latest checkpoint" in capsys.readouterr().out
    assert main(["evaluate", "run=run", "checkpoint=false"]) == 0
    assert "step 48, from policy.zip, which is older" in capsys.readouterr().out


@pytest.mark.parametrize("lowered", [68, 80])
def test_an_extension_can_be_lowered_to_any_step_from_the_current_one(lowered):
    finish("run", *tiny())
    resume("run", stop=StopAfter(10), total_steps=900_000)
    with pytest.raises(InputError, match="Give 68 or more"):
        resume("run", total_steps=67)
    result, whole = (
        resume("run", total_steps=lowered),
        finish("a", *tiny(), f"total_steps={lowered}"),
    )
    assert (result.status, result.steps) == ("finished", lowered)
    assert (result.weights_sha256, result.score) == (whole.weights_sha256, whole.score)


@pytest.mark.parametrize("extended", [False, True])
def test_a_finished_run_without_checkpoints_is_not_started_over(extended, capsys):
    finish("run", *tiny())
    if extended:
        resume("run", stop=StopAfter(3), total_steps=99)
    shutil.rmtree("run/checkpoints")
    before = contents("run")
    assert main(["resume=run", "total_steps=100"]) == 2
    assert "its checkpoints are gone" in capsys.readouterr().err
    assert contents("run") == before


@pytest.mark.parametrize(
    "error, cause",
    [
        (MemoryError(), "out of memory"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), "out of memory"),
        (PermissionError(errno.EACCES, "Permission denied"), "Permission denied"),
        (OSError(errno.EIO, "Input/output error"), "Input/output error"),
        (RuntimeError("PytorchStreamReader failed reading file"), "PytorchStreamReader"),
    ],
)
def test_a_checkpoint_that_cannot_be_read_just_now_is_left_alone(error, cause, monkeypatch):
    finish("run", *tiny("bc"), "checkpoint.every=4")
    before, load = contents("run"), torch.load

    def fail_on_the_newest(path, **kwargs):
        if Path(path).name == "step-000000000008.pt":
            raise error
        return load(path, **kwargs)

    with monkeypatch.context() as patch, pytest.raises(InputError, match=f"just now .{cause}"):
        patch.setattr(torch, "load", fail_on_the_newest)
        resume("run", total_steps=9)
    assert contents("run") == before


def test_a_damaged_checkpoint_is_set_aside_and_not_deleted():
    finish("run", *tiny("bc"), "checkpoint.every=4")
    Path("run/checkpoints/step-000000000008.pt").write_text("half")
    assert resume("run", total_steps=9).steps == 9
    assert Path("run/checkpoints/step-000000000008.damaged").read_text() == "half"


@pytest.mark.parametrize("total_steps", [48, 60])
@pytest.mark.parametrize("key, value", [("eval.episodes", 3), ("eval.max_episode_steps", 20)])
def test_other_evaluation_settings_measure_the_baseline_again(key, value, total_steps):
    words = [*tiny(), "eval.every=24"]
    before = finish("run", *words)
    Path("run/result.json").unlink()  # as a kill after the last checkpoint leaves it
    after = resume("run", total_steps=total_steps, **{key: value})
    whole = finish("whole", *words, f"total_steps={total_steps}", f"{key}={value}")
    assert after.random_return == whole.random_return != before.random_return
    assert (after.return_mean, after.score) == (whole.return_mean, whole.score)


def test_a_resume_keeps_the_normaliser_when_the_environment_has_changed(capsys):
    def scaled(factor):
        env = gymnasium.make("Pendulum-v1")
        return gymnasium.wrappers.TransformObservation(env, lambda x: factor * x, None)

    def normaliser(run):
        return Checkpoints(RunFolder(run.folder).checkpoints).load_latest()["normaliser"]

    run = runner.train(lambda: scaled(1.0), settings=tiny_settings())
    before = normaliser(run)
    after = normaliser(runner.resume(run.folder, lambda: scaled(0.9), settings={"total_steps": 60}))
    torch.testing.assert_close(after, before, rtol=0, atol=0)
    assert "This resume changes env_function" in capsys.readouterr().err
    with pytest.raises(InputError, match="have 4 numbers, and this run was trained on 3"):
        runner.resume(run.folder, tasks.Hover, settings={"total_steps": 70})


def test_an_expert_no_better_than_random_gives_no_score(caplog, capsys):
    result = finish("run", *tiny(), *custom("Hover"), "env.wrappers=[tasks.Negated]")
    assert result.expert_return < result.random_return
    assert result.score is evaluation(capsys, "run=run")["score"] is None
    assert not any("eval/score" in row for row in RunFolder("run").read_metrics())
    assert "no better than a random policy's" in caplog.text


def test_a_replay_buffer_smaller_than_a_batch_is_pointed_out(caplog):
    finish("roomy", *tiny(), "learner.buffer_size=16")
    assert "fewer than a batch" not in caplog.text
    finish("run", *tiny(), "learner.buffer_size=12")
    assert "holds 12 transitions, fewer than a batch of 16" in caplog.text


@pytest.mark.parametrize(
    "name", ["metrics.jsonl", "checkpoints/.step-000000000048.pt.partial", ".policy.zip.partial"]
)
def test_a_disk_error_in_mid_run_gives_one_message_and_the_resume_command(name, capsys):
    file = Path("run", name)

    def fill_the_disk(row):
        if row["step"] == 32:
            if file.exists():
                file.rename("kept")
            file.symlink_to("/dev/full")

    settings = tiny_settings() | {"checkpoint.every": 16}
    with pytest.raises(runner.RunError, match=r"No space left.*python -m runner resume="):
        runner.train("Pendulum-v1", None, settings, "run", [fill_the_disk])
    err = capsys.readouterr().err
    assert err.count("Error") == 1 and "Traceback" not in err
    if Path("kept").exists():
        Path("kept").replace(file)
    whole = runner.train("Pendulum-v1", None, settings)
    assert resume("run").weights_sha256 == whole.result.weights_sha256


def test_a_second_ctrl_c_leaves_the_callers_process_alive():
    script = f"""
import os, signal, runner
def twice(row):
    for _ in range(2 * (row["step"] == 32)):
        signal.raise_signal(signal.SIGINT)
try:
    runner.train("Pendulum-v1", None, {tiny_settings()}, "run", [twice])
except KeyboardInterrupt:
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    print("steps", runner.resume("run").result.steps)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "steps 48" in done.stdout, done.stderr
