"""Every algorithm × learner × device: training, evaluating, saving and loading."""

import numpy as np
import pytest
import stable_baselines3
import torch

from runner.config.compose import compose
from runner.evaluation.saved_policy import open_policy
from runner.policy.policy_file import load_policy
from runner.runs.folder import RunFolder
from runner.system.signals import StopRequest
from runner.training import experiment
from runner.training.experiment import Launch
from running import (
    ACCELERATORS,
    DEVICES_LATER,
    PAIRS,
    WHOLE_RECIPE,
    StopAfter,
    custom,
    finish,
    options,
    resume,
    tiny,
    train,
    without_times,
)

every_learner = pytest.mark.parametrize("learner", options("learner"))

# Random play in 40 steps, before the first step of training, checks for a stop this often.
BASELINE_CHECKS = 40


def check_device(words, device, stop_after):
    """Returns the result of a run that the same run, stopped and resumed, has matched."""
    words = [*words, "determinism=strict", f"device={device}"]
    whole = finish("whole", *words)
    assert whole.device.startswith(device)

    stopped = train("broken", *words, stop=StopAfter(BASELINE_CHECKS + stop_after))
    assert stopped.status == "interrupted"
    assert 0 < stopped.steps < whole.steps
    assert resume("broken").weights_sha256 == whole.weights_sha256
    assert without_times("broken") == without_times("whole")

    with open_policy("whole", device) as policy:
        assert policy.evaluate().return_mean == whole.return_mean
    if device == "simulated":
        on_cpu = finish("on_cpu", *words, "device=cpu", "learner.fast=false")
        assert on_cpu.weights_sha256 == whole.weights_sha256
    return whole


@pytest.mark.parametrize("device", DEVICES_LATER)
@pytest.mark.parametrize("algo, learner", PAIRS)
def test_trains_resumes_evaluates_and_loads(algo, learner, device):
    check_device([*tiny(algo, learner), *custom("Reach", 3)], device, 5 if algo == "bc" else 19)

    stock = getattr(stable_baselines3, learner.upper()).load("whole/policy.zip", device="cpu")
    ours = load_policy(RunFolder("whole").policy_file, torch.device("cpu"))
    observations = np.random.default_rng(0).uniform(-1, 1, (5, 4)).astype(np.float32)
    np.testing.assert_array_equal(
        stock.predict(observations, deterministic=True)[0],
        ours.predict(observations, deterministic=True)[0],
    )


@pytest.mark.parametrize("device", DEVICES_LATER)
@every_learner
def test_the_cloned_start_and_selection_resume_exactly(learner, device):
    words = [*tiny("gail", learner), *custom("Reach", 3), *WHOLE_RECIPE, "algo.bc_start_steps=4"]
    words += ["policy.every=12", "determinism=strict", f"device={device}"]
    whole, stop = finish("whole", *words), StopRequest()

    def interrupt(row):
        if row["step"] == 32:
            stop.handle(15)

    experiment.start(compose(words), RunFolder("broken"), Launch(stop, callbacks=[interrupt]))
    assert RunFolder("broken").read_result().status == "interrupted"
    again = resume("broken")
    assert (again.weights_sha256, again.cloned_start) == (whole.weights_sha256, whole.cloned_start)
    assert again.selection_steps == whole.selection_steps > 0


VARIANTS = {
    "cloning-sac": ("sac", "Offset", ["algo.bc_weight=0.5", "algo.reward=positive"]),
    "cloning-ppo": ("ppo", "Joystick", ["algo.bc_weight=0.5", "learner.ent_coef=0.01"]),
    "state-only": ("sac", None, ["algo.state_only=true", "learner.buffer_size=20"]),
    "dict": ("sac", "Keyed", []),
    "image": ("ppo", "Pixels", []),
    "dict-with-image": ("sac", "Cockpit", []),
    "separate-cnns": ("sac", "Cockpit", ["learner.image_encoder=separate"]),
    "multidiscrete": ("ppo", "Joystick", []),
    "bits": ("ppo", "Buttons", []),
    "discrete": ("ppo", "Corridor", []),
    "discrete-sac": ("sac", "Corridor", []),
    "own-network": ("sac", "Offset", ["learner.features_extractor_class=networks.Sound"]),
}


@pytest.mark.slow
@pytest.mark.parametrize("device", ACCELERATORS)
@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_trains_resumes_and_evaluates(variant, device):
    learner, task, words = VARIANTS[variant]
    env = custom(task, 3) if task else ["env=pendulum"]
    check_device([*tiny("gail", learner), *env, *words], device, 19)


@pytest.mark.parametrize("device", ACCELERATORS)
@every_learner
@pytest.mark.parametrize("towards_cpu", [True, False])
@pytest.mark.slow
def test_a_run_resumes_on_another_device(device, learner, towards_cpu):
    first, second = (device, "cpu") if towards_cpu else ("cpu", device)
    words = [*tiny("gail", learner), "determinism=strict", "learner.fast=false"]
    train("moved", *words, f"device={first}", stop=StopAfter(BASELINE_CHECKS + 19))
    moved = resume("moved", device=second)
    assert (moved.status, moved.steps) == ("finished", 48)
    assert moved.device.startswith(second)
    if device == "simulated":
        assert moved.weights_sha256 == finish("unmoved", *words).weights_sha256
