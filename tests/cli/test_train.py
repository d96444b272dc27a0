import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from runner.cli.main import main
from runner.runs.folder import RunFolder
from running import command, custom, finish, tiny, train


def test_the_folder_and_the_summary_tell_the_whole_run(capsys):
    assert main([*tiny(), "eval.every=24", "eval.max_episode_steps=200"]) == 0
    out, err = capsys.readouterr()
    (path,) = Path("outputs").glob("*/*")
    result = json.loads((path / "result.json").read_text())
    assert (result["format_version"], result["status"], result["steps"]) == (1, "finished", 48)
    gain = result["return_mean"] - result["random_return"]
    assert result["score"] == pytest.approx(
        gain / (result["expert_return"] - result["random_return"])
    )
    returns = (result[key] for key in ("return_mean", "expert_return", "random_return"))
    assert "return {:.5g} {:.5g} {:.5g}".format(*returns) in " ".join(out.split())
    assert "\x1b" not in out + err
    assert "step 48 of 48" in (path / "train.log").read_text()

    lines = RunFolder(path).read_metrics()
    assert [line["step"] for line in lines] == [0, 16, 24, 32, 48]
    assert [line["step"] for line in lines if "eval/score" in line] == [0, 24, 48]
    wanted = {"disc/loss", "disc/accuracy", "train/critic_loss", "time/steps_per_second"}
    assert wanted <= set(lines[-1])
    assert all(key.startswith("eval/") for key in lines[-1] if "return" in key)
    assert lines[-1]["eval/return_mean"] == result["return_mean"]
    assert RunFolder(path).read_info().update == "compiled"


OPEN_ENDED = """
import hydra.experimental.callback

LOG = open("own.log", "w")
LOG.write("imported")

class Hook(hydra.experimental.callback.Callback): ...

def watch(row): ...
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "setting, more",
    [
        ("callbacks=[own.watch]", ""),
        ("+hydra.callbacks.own._target_=own.Hook", ""),
        ("algo._target_=own.Gail", "from runner.algos.gail import Gail"),
    ],
)
def test_a_file_that_a_users_module_leaves_open_is_flushed_at_exit(setting, more):
    Path("own.py").write_text(OPEN_ENDED + more)
    done = command(*tiny(), setting)
    assert (done.returncode, Path("own.log").read_text()) == (0, "imported"), done.stderr


def test_the_launch_folders_commit_is_recorded():
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", *identity, "commit", "-q", "--allow-empty", "-m", "Begin"], check=True)
    finish("run", *tiny())
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    assert RunFolder("run").read_info().git == {"commit": commit, "dirty": False}


@pytest.mark.slow
def test_a_terminal_gets_a_bar_with_the_time_left():
    ours, theirs = pty.openpty()
    arguments = [sys.executable, "-m", "runner", *tiny(), "total_steps=3000"]
    process = subprocess.Popen(arguments, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    screen = b""
    with suppress(OSError):  # a terminal's way of ending
        while chunk := os.read(ours, 4096):
            screen += chunk
    assert process.wait() == 0
    assert "━" in screen.decode()
    assert "left" in screen.decode()


def faulty(algo, fault, *words):
    settings = ["env.id=tasks:Faulty-v0", f"env.kwargs.fault={fault}", "env.kwargs.after=600"]
    return train("run", *tiny(algo, "ppo"), *custom("Hover"), *settings, "total_steps=2000", *words)


@pytest.mark.parametrize("algo, fault", [("gail", "observation"), ("rl", "reward")])
def test_a_nan_from_the_environment_fails_the_run_by_name(algo, fault):
    result = faulty(algo, fault)
    assert (result.status, result.exit_status) == ("failed", 1)
    assert f"The environment's {fault} is NaN or infinite at step 1202" in result.error
    assert RunFolder("run").read_result() == result
    assert not RunFolder("run").policy_file.exists()


@pytest.mark.parametrize("learner", ["sac", "ppo"])
@pytest.mark.parametrize("fast", ["true", "false"])
def test_divergence_fails_the_run_by_name(learner, fast):
    words = [f"learner.fast={fast}", "learner.learning_rate=1e30", "learner.activation_fn=relu"]
    result = train("run", *tiny("gail", learner), *words, "log.every=1000")
    assert result.status == "failed"
    assert f"is NaN or infinite at step {result.steps}" in result.error
    assert "learning rate" in result.error


@pytest.mark.parametrize("after", [5, 600])
def test_an_environment_that_crashes_leaves_its_traceback_in_the_log(after):
    result = faulty("gail", "crash", f"env.kwargs.after={after}")
    assert "raised ZeroDivisionError: the simulator broke" in result.error
    assert RunFolder("run").read_result().status == "failed"
    assert "tasks.py" in Path("run/train.log").read_text()


def test_a_budget_too_short_for_an_update_is_pointed_out(caplog):
    finish("run", *tiny("gail", "ppo"), "total_steps=10")
    assert "The first update comes at step 24" in caplog.text


def test_fewer_demonstrations_than_a_batch_still_train():
    assert finish("run", *tiny(), "demos.episodes=1", "demos.subsample=100").steps == 48
