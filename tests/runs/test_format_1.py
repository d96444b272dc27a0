"""Run folders that released versions stored. Never make them again."""

import re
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
    renamed = [key for key in stored if re.search("adam|optimisers|actor_average", key)]
    kept = {key: tensor for key, tensor in stored.items() if key not in renamed}
    torch.testing.assert_close(
        {key: restored[key].view_as(kept[key]) for key in kept}, kept, rtol=0, atol=0
    )
    # The moments have been laid out anew. None may be lost or changed.
    for old, new in (
        ("means|exp_avg$", "means"),
        ("squares|exp_avg_sq", "squares"),
        ("_average",) * 2,
    ):
        assert torch.equal(numbers(stored, old), numbers(restored, new))
    assert set(numbers(stored, r"\.steps?$").tolist()) == set(
        numbers(restored, r"\.steps$").tolist()
    )


def numbers(tensors, pattern):
    """All but zeros, sorted."""
    found = [tensor.flatten() for key, tensor in tensors.items() if re.search(pattern, key)]
    joined = torch.cat([torch.zeros(1), *found])
    return joined[joined != 0].sort().values


def test_each_moment_reaches_its_own_parameter():
    """In format 1's vectors, a layer was a matrix (out, in + 1) that ended in the bias."""
    for name in ("gail-sac", "airl-ppo"):
        shutil.copytree(FORMAT_1 / name, name)
        resume(name, stop=StopAfter(0))
    sac, ppo = (
        [
            checkpoint(folder)["algorithm"]["learner"]["updater"]
            for folder in (FORMAT_1 / name, name)
        ]
        for name in ("gail-sac", "airl-ppo")
    )
    networks = [
        (sac, "actor_adam", ["latent_pi.0", "mu", "log_std"]),
        (sac, "critic_adam", [f"qf{i}.{layer}" for i in (0, 1) for layer in (0, 2)]),
        (ppo, "adam", ["mlp_extractor.policy_net.0", "action_net"]),
    ]
    for (old, new), adam, layers in networks:
        means = new[adam]["means"]
        pairs = ((means[f"{layer}.weight"], means[f"{layer}.bias"][:, None]) for layer in layers)
        vector = torch.cat([torch.cat(pair, dim=1).flatten() for pair in pairs])
        assert torch.equal(vector, old[adam]["means"][0][: len(vector)])
    assert sac[1]["temperature_adam"]["means"]["log_alpha"] == sac[0]["actor_adam"]["means"][0][-1]
    assert ppo[1]["adam"]["means"]["log_std"][-1] == ppo[0]["adam"]["means"][0][-1]


def test_a_run_from_before_a_setting_existed_has_its_old_behaviour():
    folder = RunFolder(FORMAT_1 / "gail-sac")
    assert "actor_every" not in folder.config_file.read_text()
    for learner in (folder.read_settings()["learner"], folder.read_config().learner.model_dump()):
        assert (learner["actor_every"], learner["expert_value"]) == (1, "bootstrap")
    assert RunFolder(FORMAT_1 / "airl-ppo").read_config().algo.temperature == 1


def test_a_finished_policy_opens_and_trains_on():
    shutil.copytree(FORMAT_1 / "finished", "run")
    assert main(["evaluate", "run=run"]) == 0
    assert resume("run", total_steps=60).steps == 60
