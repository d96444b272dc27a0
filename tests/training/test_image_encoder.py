"""The frozen image encoder, which cloning trains."""

import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch

import runner
from runner.envs.episodic import Stream, derive_seed
from runner.policy.frames import shifted
from runner.runs.checkpoints import Checkpoints
from runner.runs.folder import RunFolder
from running import DEVICES_LATER, StopAfter, custom, finish, resume, tiny, train


def cloned(task, *words, algo="gail", learner="sac", **kwargs):
    return [*tiny(algo, learner), *custom(task, 2, **kwargs), "algo.bc_start_steps=6", *words]


def encoder_of(folder):
    weights = runner.load(folder).policy().state_dict()
    return {name.partition("encoders.")[2]: w for name, w in weights.items() if "encoders" in name}


def alike(first, second):
    return first.keys() == second.keys() != set() and all(first[k].equal(second[k]) for k in first)


@pytest.mark.parametrize("device", DEVICES_LATER)
def test_buffers_hold_features_the_update_is_compiled_and_a_resume_is_exact(device):
    words = cloned("Cockpit", f"device={device}", "policy.history=2")
    whole = finish("whole", *words)
    assert (RunFolder("whole").read_info().update == "compiled") == (device == "cpu")
    state = Checkpoints(RunFolder("whole").checkpoints).load_latest()
    assert list(state["algorithm"]["learner"]["buffer"]["filled"]) == ["rows"]
    assert 0 < train("run", *words, stop=StopAfter(115)).steps < 48
    assert resume("run").weights_sha256 == whole.weights_sha256


@pytest.mark.parametrize(
    "task, learner, kwargs",
    [
        ("Pixels", "sac", {}),
        ("Pixels", "ppo", {"channels": 0}),
        ("Pixels", "sac", {"size": 7}),
        ("Cockpit", "ppo", {}),
    ],
)
@pytest.mark.slow
def test_the_saved_policy_acts_as_the_one_in_training_did(task, learner, kwargs):
    finish(
        "run",
        *cloned(task, "policy.select=closest", "policy.episodes=1", learner=learner, **kwargs),
    )
    assert ("0.layers.3.places" in encoder_of("run")) == ("size" not in kwargs)
    run = runner.load("run")
    # The final's episodes were played by the policy in training, from features.
    final = Checkpoints(RunFolder("run").checkpoints).load_latest()["selector"]["final"]
    with run.open_policy(checkpoint=True) as saved:
        again = replay(saved)
    assert again == pytest.approx(final["last"][0]["total"], rel=1e-4)


def replay(saved):
    with saved.factory() as env:
        seed = derive_seed(saved.config.seed, Stream.SELECTION, 1, 0, 0, 0)
        (observation, _), total, ended = env.reset(seed=seed), 0, False
        while not ended:
            action = saved.policy.predict(observation, deterministic=True)[0]
            observation, reward, terminated, truncated, _ = env.step(action)
            total, ended = total + reward, terminated or truncated
    return total


@pytest.mark.slow
def test_stock_sb3_opens_it_without_this_package_and_it_exports():
    finish("run", *cloned("Cockpit", algo="airl"))
    run, observation = runner.load("run"), gymnasium.make("tasks:Cockpit-v0").reset(seed=0)[0]
    np.savez("seen.npz", **observation)
    code = """
import sys; sys.modules["runner"] = None
import numpy, stable_baselines3
model = stable_baselines3.SAC.load("run/policy.zip")
print(*model.predict(dict(numpy.load("seen.npz")), deterministic=True)[0])
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    expected = run.policy().predict(observation, deterministic=True)[0]
    np.testing.assert_allclose(np.float32(printed), expected, atol=1e-6)
    assert run.export("policy.onnx").difference < 1e-4
    assert run.export("reward.pt2", what="reward").difference < 1e-3


def test_later_runs_go_on_with_the_same_encoder():
    finish("first", *cloned("Pixels", algo="airl"))
    rl = [*tiny("rl"), *custom("Pixels", 2)]
    finish("tuned", *rl, "init_from=first", "reward_from=first")
    finish("taught", *rl, "reward_from=first")
    assert alike(encoder_of("first"), encoder_of("tuned"))
    assert alike(encoder_of("first"), encoder_of("taught"))
    finish("other", *cloned("Pixels", "seed=1"))
    with pytest.raises(runner.InputError, match="different encoders"):
        finish("mixed", *rl, "init_from=other", "reward_from=first")


def test_without_cloning_there_is_nothing_to_freeze():
    with pytest.raises(runner.InputError, match="trained by cloning"):
        finish("run", *cloned("Pixels", "algo.bc_weight=0", "learner.image_encoder=frozen"))


def test_each_frame_gets_a_shift_of_its_own():
    frames = torch.zeros(200, 1, 24, 24)
    frames[:, 0, 10, 5] = 1
    places = shifted(frames, torch.Generator().manual_seed(0)).nonzero()[:, 2:].tolist()
    assert len(places) == 200
    assert set(map(tuple, places)) == {(y, x) for y in (9, 10, 11) for x in (4, 5, 6)}
