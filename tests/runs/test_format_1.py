"""Run folders that released versions stored. Never make them again."""

import shutil
from pathlib import Path

import pytest
import torch

from runner.cli.main import main
from runner.devices.placement import named_tensors
from runner.runs.folder import RunFolder
from running import StopAfter, resume

FORMAT_1 = Path(__file__).parent / "format-1"
STOPPED = {"gail-sac": 38, "airl-ppo": 38, "gail-sac-sb3": 38, "gail-ppo-sb3": 38, "bc-ppo": 5}


def checkpoint(folder):
    (path,) = Path(folder, "checkpoints").iterdir()
    return torch.load(path, weights_only=True)["state"]


@pytest.mark.parametrize("name", STOPPED)
def test_it_resumes(name):
    shutil.copytree(FORMAT_1 / name, "run")
    before = RunFolder("run").read_metrics()
    result = resume("run")
    assert (result.status, result.steps) == ("finished", 8 if name == "bc-ppo" else 48)
    assert f"Resuming from step {STOPPED[name]}" in Path("run/train.log").read_text()
    assert RunFolder("run").read_metrics()[: len(before)] == before


@pytest.mark.parametrize("name", STOPPED)
def test_weights_optimisers_and_buffer_come_back_as_they_were_stored(name):
    """A resume that is stopped at once writes a checkpoint of what it has restored."""
    shutil.copytree(FORMAT_1 / name, "run")
    assert resume("run", stop=StopAfter(0)).steps == STOPPED[name]
    stored, restored = (
        dict(named_tensors(checkpoint(folder)["algorithm"])) for folder in (FORMAT_1 / name, "run")
    )
    assert Path("run/train.log").exists()
    for part in ("learner.policy.", "learner.buffer.filled.rows", "adam.means"):
        assert any(part in key for key in stored)
    torch.testing.assert_close({key: restored[key] for key in stored}, stored, rtol=0, atol=0)


def test_a_run_from_before_a_setting_existed_has_its_old_behaviour():
    folder = RunFolder(FORMAT_1 / "gail-sac")
    assert "actor_every" not in folder.config_file.read_text()
    for learner in (folder.read_settings()["learner"], folder.read_config().learner.model_dump()):
        assert (learner["actor_every"], learner["expert_value"]) == (1, "bootstrap")


def test_a_finished_policy_opens_and_trains_on():
    shutil.copytree(FORMAT_1 / "finished", "run")
    assert main(["evaluate", "run=run"]) == 0
    assert resume("run", total_steps=60).steps == 60
