"""Stopped runs with checkpoints of format 2, and no probe.npz. Never make them again."""

import shutil
from pathlib import Path

import pytest
import torch

import runner
from networks import Watching
from runner.cli.main import main
from runner.errors import InputError
from runner.runs.folder import RunFolder
from running import contents, finish, resume, tiny


@pytest.fixture(autouse=True)
def stored():
    shutil.copytree(Path(__file__).parent / "format-2", ".", dirs_exist_ok=True)


@pytest.mark.parametrize("name, steps", [("airl", 48), ("dagger", 48), ("grey", 8)])
def test_it_resumes_with_its_own_settings_and_plays(name, steps, caplog):
    result = resume(name)
    assert (result.status, result.steps) == ("finished", steps)
    assert "Resuming from step" in Path(name, "train.log").read_text()
    assert (
        "versions.gail-runner from 0.2.0 to" in caplog.text and "holds nothing" not in caplog.text
    )
    run = runner.load(name)
    assert run.evaluate().return_mean == result.return_mean
    assert not any(isinstance(module, torch.nn.Conv2d) for module in run.policy().modules())
    assert getattr(RunFolder(name).read_config().algo, "stray_share", 0) == 0


def test_an_extractor_that_was_trained_on_raw_frames_still_gets_those():
    Watching.inputs.clear()
    assert resume("extractor").status == "finished"
    assert {(batch.shape[1:], batch.max().item()) for batch in Watching.inputs} == {
        ((7, 7, 3), 255)
    }


def test_a_policy_that_reads_grey_frames_as_numbers_can_be_started_from():
    words = ["env=custom", "env.id=tasks:Pixels-v0", "env.kwargs.channels=0", "demos.path=grey.npz"]
    start = finish("new", *tiny("rl", "ppo"), *words, "init_from=grey").start
    assert start["return_mean"] == pytest.approx(
        runner.load("grey").evaluate().return_mean, rel=1e-3
    )


def test_a_file_that_was_misread_goes_on_with_the_right_reading_if_asked(capsys):
    before = contents("cliff")
    with pytest.raises(InputError, match="reread=true"):
        resume("cliff")
    assert contents("cliff") == before
    assert main(["resume=cliff", "reread=true"]) == 0
    with pytest.raises(InputError, match="not those that this run began with"):
        resume("cliff", reread=True, total_steps=9, **{"demos.keys": {"terminals": None}})
