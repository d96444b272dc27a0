import json
import random
from pathlib import Path

import numpy as np
import pytest
import torch

import runner
from runner.cli.main import main
from runner.runs.checkpoints import Checkpoints
from runner.runs.folder import RunFolder
from running import tiny

SETTINGS = {
    "device": "cpu",
    "total_steps": 64,
    "log.every": 16,
    "learner": "sac",
    "learner.learning_starts": 16,
    "learner.gradient_steps": 1,
    "eval": {"episodes": 1, "every": 0, "max_episode_steps": 20},
    "checkpoint.every": 0,
    "policy.select": "last",
    "tracking.enabled": False,
}


def train(*callbacks):
    return runner.train("Pendulum-v1", "bundled:pendulum", SETTINGS, callbacks=callbacks)


@pytest.fixture(scope="module")
def unwatched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unwatched")
    return runner.train("Pendulum-v1", "bundled:pendulum", SETTINGS, folder).result


def test_each_gets_every_row_and_cannot_disturb_the_run(unwatched):
    def meddle(row):
        row.clear()
        return random.random() + np.random.rand() + torch.rand(1)  # noqa: NPY002

    rows = []
    run = train(meddle, rows.append)
    assert [row["step"] for row in rows] == [0, 16, 32, 48, 64]
    assert rows == RunFolder(run.folder).read_metrics()
    assert run.result.weights_sha256 == unwatched.weights_sha256


@pytest.mark.parametrize("answer", [bool, np.bool_])
def test_false_finishes_with_policy_and_checkpoint_and_a_resume_goes_on(answer, unwatched):
    run = train(lambda row: answer(row["step"] < 32))
    assert (run.result.status, run.result.steps) == ("finished", 32)
    assert run.evaluate().return_mean == run.result.return_mean
    checkpoint = Checkpoints(RunFolder(run.folder).checkpoints).load_latest()
    assert checkpoint["algorithm"]["learner"]["steps"] == 32

    rows = []
    resumed = runner.resume(run.folder, callbacks=[rows.append])
    assert [row["step"] for row in rows] == [48, 64]
    assert resumed.result.weights_sha256 == unwatched.weights_sha256


def test_an_exception_fails_the_run():
    with pytest.raises(runner.RunError, match="KeyError: 'eval/nothing'"):
        train(lambda row: row["eval/nothing"])


def test_the_setting_names_functions_and_a_resume_keeps_or_changes_them():
    names = "callbacks=[training.watchers.stop_at_32,training.watchers.write_row]"
    assert main([*tiny(), names, "total_steps=80", "hydra.run.dir=run"]) == 0
    assert RunFolder("run").read_result().steps == 32
    assert main(["resume=run"]) == 0
    assert RunFolder("run").read_result().steps == 48
    assert main(["resume=run", "callbacks=[]"]) == 0
    assert RunFolder("run").read_result().steps == 80
    rows = Path("rows.jsonl").read_text().splitlines()
    assert [json.loads(row)["step"] for row in rows] == [0, 16, 32, 48]


@pytest.mark.parametrize(
    "value, message",
    [
        ("[training.watchers.absent]", "callbacks: cannot import 'training.watchers.absent'"),
        ("[math.pi]", "is no function"),
        ("training.watchers.write_row", "it must be a valid list"),
    ],
)
def test_a_bad_name_is_refused_before_training(value, message, capsys):
    assert main([*tiny(), f"callbacks={value}"]) == 2
    assert message in capsys.readouterr().err
    assert not list(Path().glob("outputs/*/*"))


def test_a_lone_function_is_refused():
    with pytest.raises(runner.InputError, match=r"Write callbacks=\[function\]"):
        runner.train("Pendulum-v1", "bundled:pendulum", SETTINGS, callbacks=print)
