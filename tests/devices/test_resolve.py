"""The resolver's words. These stand in for the driver; test_cuda.py has the real one."""

import dataclasses

import pytest
import torch

from runner.config.compose import compose
from runner.devices.resolve import Choice, resolve_device
from runner.envs.factory import EnvFactory
from runner.errors import InputError
from runner.training import build, prepare
from running import assemble, custom, finish, tiny


@pytest.mark.parametrize(
    "built, count, setting, cause",
    [
        (False, 0, "cuda", "is a CPU-only build"),
        (True, 0, "cuda", "supports CUDA but finds no GPU"),
        (True, 2, "cuda:2", "no GPU with index 2, only cuda:0, cuda:1"),
    ],
)
def test_a_missing_gpu_is_an_error_that_says_why(built, count, setting, cause, monkeypatch):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
    with pytest.raises(InputError, match=cause):
        resolve_device(setting)
    if not count:
        choice = resolve_device("auto")
        assert choice.name == "cpu"
        assert cause in choice.reason


def test_cpu_asks_cuda_nothing(monkeypatch):
    monkeypatch.delattr(torch.cuda, "is_available")
    assert resolve_device("cpu").device == torch.device("cpu")


@pytest.mark.parametrize("learner", ["sac", "ppo"])
@pytest.mark.parametrize("fast", ["true", "false"])
def test_a_cpu_run_does_not_start_a_gpu_that_is_there(learner, fast, monkeypatch):
    def start(*_):
        raise AssertionError("CUDA was started")

    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "current_stream", start)
    monkeypatch.setattr(torch.cuda, "_lazy_init", start)
    assert finish("run", *tiny("gail", learner), f"learner.fast={fast}").device == "cpu"


@pytest.mark.parametrize("width, advised", [(64, True), (512, False)])
def test_a_small_network_on_a_gpu_is_pointed_to_the_cpu(width, advised):
    sizes = [f"learner.net_arch=[{width},{width}]", "learner.batch_size=256"]
    setup = assemble(*tiny(), *sizes)[0].setup
    assert not any("device=cpu" in remark for remark in build.remarks(setup))
    io = setup.policy.io
    io.encoder = dataclasses.replace(io.encoder, device=torch.device("cuda", 0))
    assert any("device=cpu" in remark for remark in build.remarks(setup)) == advised


@pytest.mark.parametrize(
    "task, words, before, on_cpu",
    [
        ("Reach", [], None, True),
        ("Reach", [], "cpu", True),
        ("Reach", [], "cuda:0", False),
        ("Reach", ["learner=ppo"], None, True),
        ("Reach", ["learner.net_arch=[128,128]"], None, False),
        ("Reach", ["learner.net_arch=[128,128]", "learner.cuda_graph=false"], None, True),
        ("Reach", ["learner.net_arch=[512,512]", "learner.cuda_graph=false"], None, False),
        ("Reach", ["learner.features_extractor_class=networks.Sound"], None, False),
        ("Pixels", [], None, False),
    ],
)
def test_auto_keeps_a_small_mlp_on_the_cpu(task, words, before, on_cpu, monkeypatch):
    monkeypatch.setattr(prepare, "resolve_device", lambda _: Choice(torch.device("cuda", 0), ""))
    config = compose([*custom(task, 1), *words])
    choice = prepare.automatic_device(config, EnvFactory(config.env).describe(), before)
    assert choice.name == ("cpu" if on_cpu else "cuda:0")
    assert ("this small trains faster" in choice.reason) == on_cpu
