"""What training makes of the demonstrations."""

import shutil
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch
import yaml
from gymnasium import spaces
from stable_baselines3 import PPO, SAC

import runner
import tasks
from demos.played import SWING, leaked, play
from demos.samples import TASK, flat, read, record
from runner.data.encoder import Encoder
from runner.data.expert import Expert
from runner.envs.spaces import ActionCodec, ObservationCodec
from runner.nn.normaliser import Normaliser
from running import finish, resume, tiny

CPU = torch.device("cpu")


@pytest.mark.parametrize("layout", ["next observations", "T + 1", "T"])
def test_the_expert_keeps_each_frame_once_and_draws_the_right_pairs(layout):
    task = replace(TASK, observation_space=spaces.Box(0, 255, (36, 40, 3), np.uint8))
    episodes = record(task)
    expected = flat(episodes)
    source = {"T": flat(episodes, "next_observations"), "T + 1": [e.arrays() for e in episodes]}
    demos, codec = (
        read(source.get(layout, expected), task),
        ObservationCodec(task.observation_space),
    )
    normaliser = Normaliser.fit(codec, np.zeros((1, 0)), np.zeros((1, 0)), CPU)
    encoder = Encoder(codec, ActionCodec(task.action_space), normaliser, CPU)

    expert = Expert.of(demos, encoder, needs_next=True)

    stored = {
        tensor.data_ptr()
        for name, tensor in expert.buffer.storage.tensors.items()
        if "images" in name
    }
    assert stored == {frames.ctypes.data for frames in demos.frames.values()}
    assert len(stored) == (2 if layout == "next observations" else 1)
    for batch in (expert.buffer.sampler(40, torch.Generator()).draw(), expert.with_successor[2:]):
        rows = np.abs(batch.action.numpy() * 2 - expected["actions"].T).argmin(axis=1)
        for name, obs in (("observations", batch.obs), ("next_observations", batch.next_obs)):
            np.testing.assert_array_equal(obs.images[""].permute(0, 2, 3, 1), expected[name][rows])


@pytest.mark.parametrize(("learner", "stock"), [("sac", SAC), ("ppo", PPO)])
def test_dict_keys_with_a_dot_or_named_keys_train_and_export(learner, stock, tmp_path):
    def renamed(parts):
        return dict(
            zip(("keys", "mirror", "arm.point"), map(parts.get, sorted(parts)), strict=True)
        )

    def make():
        env = gymnasium.make("Keyed-v0")
        space = spaces.Dict(renamed(env.observation_space.spaces))
        return gymnasium.wrappers.TransformObservation(env, renamed, space)

    demos = {n: renamed(a) if "obs" in n else a for n, a in tasks.expert_arrays("Keyed", 3).items()}
    settings = {
        key: yaml.safe_load(value) for key, value in (w.split("=") for w in tiny("gail", learner))
    }
    run = runner.train(make, demos, settings, tmp_path / "run")

    observation = make().reset(seed=0)[0]
    theirs = stock.load(run.folder / "policy.zip", device="cpu").predict(
        observation, deterministic=True
    )
    np.testing.assert_allclose(run.policy().predict(observation, deterministic=True)[0], theirs[0])


def test_a_run_from_before_the_repairs_resumes_on_its_own_reading(tmp_path):
    np.savez(tmp_path / "d.npz", **leaked(play(SWING)))
    finish(tmp_path / "old", *tiny("bc"), f"demos.path={tmp_path / 'd.npz'}", "demos.repair=false")
    shutil.copytree(tmp_path / "old", tmp_path / "repaired")
    stored = (tmp_path / "old/config.yaml").read_text()
    (tmp_path / "old/config.yaml").write_text(stored.replace("  repair: false\n", ""))
    (tmp_path / "repaired/config.yaml").write_text(stored.replace("repair: false", "repair: true"))

    assert resume(tmp_path / "old", total_steps=16).steps == 16
    with pytest.raises(runner.InputError, match="not those that this run began with"):
        resume(tmp_path / "repaired", total_steps=16)
