"""An exported file acts as stock SB3 does with policy.zip."""

import subprocess
import sys
from itertools import cycle
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import PPO, SAC

import runner
import tasks
from runner.cli.main import main
from runner.envs.pool import stack, take
from running import custom, finish, tiny, tiny_settings

slow = pytest.mark.slow


def from_file(path, observations):
    if path.endswith(".pt2"):
        keys = sorted(observations) if isinstance(observations, dict) else []  # as in the space
        given = {key: torch.tensor(observations[key]) for key in keys}
        return torch.export.load(path).module()(given or torch.tensor(observations)).numpy()
    import onnxruntime

    inputs = observations if isinstance(observations, dict) else {"observation": observations}
    return onnxruntime.InferenceSession(path).run(["action"], inputs)[0]


def assert_agrees(path, learner, env):
    model = {"sac": SAC, "ppo": PPO}[learner].load("run/policy.zip", device="cpu")
    observations = stack([env.reset(seed=seed)[0] for seed in range(17)])
    for batch in (observations, take(observations, slice(1))):
        lone = env.observation_space.shape == () and model.observation_space.shape == (1,)
        expected = model.predict(batch[:, None] if lone else batch, deterministic=True)[0]
        found = from_file(path, batch)
        assert (found.shape, found.dtype) == (expected.shape, env.action_space.dtype)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)
    return found


CONTINUOUS = [
    ("Offset", {}),
    ("Keyed", {}),
    ("Pixels", {}),
    ("Pixels", {"channels_first": True}),
    ("Pixels", {"size": 12}),
    ("Cockpit", {}),
]
# The learners share the code for observations, so they take turns. Both have a plain vector below.
CASES = [(learner, *case) for learner, case in zip(cycle(["ppo", "sac"]), CONTINUOUS)]
CASES += [("ppo", task, {}) for task in ("Joystick", "Buttons", "Corridor")]


@slow
@pytest.mark.parametrize("learner, task, kwargs", CASES)
def test_both_formats_agree_for_each_kind_of_space(learner, task, kwargs):
    finish("run", *tiny("bc", learner), *custom(task, 2, **kwargs))
    for path in ("policy.onnx", "policy.pt2"):
        assert main(["export", "run=run", f"out={path}"]) == 0
        assert_agrees(path, learner, gymnasium.make(f"{task}-v0", **kwargs))


@pytest.mark.parametrize(
    "learner, path",
    [
        ("sac", "policy.pt2"),
        pytest.param("sac", "policy.onnx", marks=slow),
        pytest.param("ppo", "policy.onnx", marks=slow),
    ],
)
def test_actions_come_in_bounds_of_10_and_50(learner, path, capsys):
    def make():
        low, high = np.float32([10, 10]), np.float32([50, 50])
        return gymnasium.wrappers.RescaleAction(gymnasium.make("Hover-v0"), low, high)

    demos = tasks.expert_arrays("Hover", 2)
    demos = demos | {"actions": 30 + 20 * demos["actions"]}
    runner.train(make, demos, tiny_settings("bc", learner), "run")
    assert main(["export", "run=run", f"out={path}"]) == 0  # with no need of the function
    assert "observation: float32 [N, 4]" in capsys.readouterr().out
    assert assert_agrees(path, learner, make()).min() >= 10
    assert main(["export", "run=run", f"out={path}"]) == 2
    assert "overwrite=true" in capsys.readouterr().err


@slow
@pytest.mark.parametrize("parts", [None, ("linear", "arm.point", "keys", "low")])
def test_a_lone_float64_number_and_awkward_keys(parts):
    number = spaces.Box(-1, 1, (), np.float64)

    def observe(values):
        columns = np.moveaxis(np.float64(values), -1, 0)
        return dict(zip(parts, columns, strict=False)) if parts else columns[0]

    def make():
        space = spaces.Dict(dict.fromkeys(parts, number)) if parts else number
        return gymnasium.wrappers.TransformObservation(gymnasium.make("Hover-v0"), observe, space)

    demos = {n: observe(a) if "obs" in n else a for n, a in tasks.expert_arrays("Hover", 2).items()}
    run = runner.train(make, demos, tiny_settings("bc"), "run")
    batch = demos["observations"]
    columns = {key: batch[key][:, None] for key in parts} if parts else batch[:, None]
    expected = run.policy().predict(columns, deterministic=True)[0]
    for path in ("policy.onnx", "policy.pt2"):
        run.export(path)
        np.testing.assert_allclose(from_file(path, batch), expected, atol=1e-4)


@pytest.mark.parametrize(
    "extractor, message",
    [("Restless", "differs from the run's"), pytest.param("Choosy", "cannot be exp", marks=slow)],
)
def test_a_network_that_the_file_cannot_repeat_is_not_written(extractor, message, capsys):
    finish("run", *tiny("bc"), f"learner.features_extractor_class=networks.{extractor}")
    assert main(["export", "run=run", "out=policy.pt2"]) == 1
    assert message in capsys.readouterr().err
    assert not list(Path().glob("*policy.pt2*"))


def test_an_unknown_format_and_a_missing_extra_are_named(monkeypatch, capsys):
    finish("run", *tiny("bc"))
    assert main(["export", "run=run", "out=policy.pt"]) == 2
    assert ".onnx or .pt2" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert main(["export", "run=run", "out=policy.onnx"]) == 2
    assert "'.[onnx]'" in capsys.readouterr().err


@slow
def test_torch_alone_runs_the_pt2_file():
    finish("run", *tiny("bc"))
    assert main(["export", "run=run", "out=policy.pt2"]) == 0
    script = """
import sys
sys.modules["runner"] = sys.modules["stable_baselines3"] = sys.modules["gymnasium"] = None
import torch
print(torch.export.load("policy.pt2").module()(torch.ones(5, 3)).shape)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "torch.Size([5, 1])\n", done.stderr
