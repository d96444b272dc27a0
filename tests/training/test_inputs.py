"""Networks get their inputs as they were trained on them, and as SB3 would give them."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import PPO, SAC

import runner
import tasks
from networks import Watching
from runner.algos.discriminator.learned_reward import (
    LearnedReward,
    RewardForm,
    reordered_reward,
    saved_reward,
)
from runner.algos.discriminator.networks import Scorer
from runner.data.buffer import Buffer
from runner.data.encoder import Encoder
from runner.envs.pool import Step, stack
from runner.envs.spaces import ActionCodec, ObservationCodec
from runner.nn.normaliser import Normaliser
from running import DEVICES_LATER, assemble, custom, finish, tiny, tiny_settings

REVERSED = "env.wrappers=[tasks.Reversed]"


def test_init_from_and_evaluate_match_the_parts_of_a_dict_by_key():
    first = finish("first", *tiny("bc"), *custom("Keyed", 3), "total_steps=200")
    start = finish("next", *tiny("rl"), *custom("Keyed", 3), REVERSED, "init_from=first").start
    assert start["return_mean"] == pytest.approx(first.return_mean, rel=1e-4)
    played = runner.load("first").evaluate(settings={"env.wrappers": ["tasks.Reversed"]})
    assert (played.return_mean, played.expert_distance) == (
        first.return_mean,
        first.expert_distance,
    )


@pytest.mark.parametrize("also", [[], ["init_from=policy"]])
def test_reward_from_matches_them_by_key(also):
    task = custom("Keyed", 2)
    finish("first", *tiny("airl"), *task)
    if also:
        finish("policy", *tiny("bc"), *task, REVERSED)
    finish("next", *tiny("rl"), *task, REVERSED, "reward_from=first", *also)
    batch = [tasks.expert_arrays("Keyed", 2)[name] for name in ("observations", "actions")]
    first, again = (runner.load_reward(run)(*batch) for run in ("first", "next"))
    np.testing.assert_allclose(again, first, atol=1e-6)


def test_a_reward_of_two_states_and_two_cameras_is_the_same_in_any_order():
    parts = [(key, spaces.Box(0, 255, (36, 36, 1), np.uint8)) for key in ("left", "right")]
    parts += [("speed", spaces.Box(-1, 1, (2,))), ("gear", spaces.Discrete(3))]
    old, new = (ObservationCodec(spaces.Dict(each)) for each in (parts, parts[::-1]))
    now, then = (stack([old.space.sample() for _ in range(4)]) for _ in range(2))
    step = Step(now, np.zeros(4, int), then, np.zeros(4), np.zeros(4, bool), np.zeros(4, bool))
    form = assemble(*tiny(), "algo.state_only=true")[0].learned_reward()["form"]

    def rewards(codec, saved):
        cpu = torch.device("cpu")
        normaliser = Normaliser(np.zeros(5), np.ones(5), cpu)
        buffer = Buffer(Encoder(codec, ActionCodec(spaces.Discrete(2)), normaliser, cpu), 4)
        buffer.add(step)
        return LearnedReward(saved, buffer.encoder)(buffer.storage)

    form = RewardForm.model_validate(form)
    saved = saved_reward(form, Scorer(10, [(1, 36, 36)] * 4, form.network), None)
    expected = rewards(old, saved)
    torch.testing.assert_close(rewards(new, reordered_reward(saved, old, new)), expected)
    assert not torch.allclose(rewards(new, saved), expected)


def test_a_resume_matches_them_by_key():
    def keyed():
        return gymnasium.make("Keyed-v0")

    demos, settings = tasks.expert_arrays("Keyed", 2), tiny_settings("gail")
    whole = runner.train(keyed, demos, settings | {"total_steps": 64}, "whole")
    runner.train(keyed, demos, settings, "broken")
    resumed = runner.resume("broken", lambda: tasks.Reversed(keyed()), demos, {"total_steps": 64})
    assert resumed.result.weights_sha256 == whole.result.weights_sha256


@pytest.mark.parametrize("device", DEVICES_LATER)
@pytest.mark.parametrize(
    "task, kwargs",
    [
        ("Pixels", {"size": 32, "channels": 3}),
        ("Pixels", {"size": 7, "channels": 3}),
        ("Pixels", {"size": 7, "channels": 3, "channels_first": True}),
        ("Pixels", {"size": 36, "channels": 0}),
        ("Corridor", {}),
    ],
)
def test_a_users_extractor_gets_what_sb3_gives_it(task, kwargs, device):
    env, arrays = gymnasium.make(f"{task}-v0", **kwargs), tasks.expert_arrays(task, 1, **kwargs)
    own, place = {"features_extractor_class": Watching}, "cuda" if device == "cuda" else "cpu"
    stock = PPO("MlpPolicy", env, policy_kwargs=own, device=place)
    stock.predict(arrays["observations"])
    space, expected = Watching.spaces[-1], Watching.inputs[-1]
    Watching.spaces.clear()

    words = [*tiny("bc", "ppo"), *custom(task, 1, **kwargs), f"device={device}"]
    words += ["learner.features_extractor_class=networks.Watching"]
    algorithm, _ = assemble(*words)
    algorithm.learner.policy.actor.outputs(algorithm.expert.buffer.storage.obs)
    torch.testing.assert_close(Watching.inputs[-1].cpu(), expected.cpu(), rtol=0, atol=0)
    finish("run", *words)
    assert Watching.spaces and all(each == space for each in Watching.spaces)
    PPO.load("run/policy.zip", env=env).predict(arrays["observations"])


@pytest.mark.parametrize("task", ["Pixels", "Cockpit"])
def test_grey_frames_with_no_channel_axis_are_images(task):
    words = [*tiny("airl"), *custom(task, 1, channels=0), "total_steps=36"]
    finish("run", *words)
    run = runner.load("run")
    env = gymnasium.make(f"{task}-v0", channels=0)
    stock, seen = SAC.load("run/policy.zip", env=env), env.reset(seed=0)[0]
    assert any(isinstance(module, torch.nn.Conv2d) for module in stock.actor.modules())
    ours, theirs = (each.predict(seen, deterministic=True)[0] for each in (run.policy(), stock))
    np.testing.assert_array_equal(ours, theirs)
    # It is the very run that the same frames give with an axis.
    with_axis = finish("axis", *words, *custom(task, 1, channels=1))
    assert run.result.return_mean == pytest.approx(with_axis.return_mean, rel=1e-5)
    assert run.evaluate().expert_distance == run.result.expert_distance


@pytest.mark.slow
@pytest.mark.parametrize("what", ["policy", "reward"])
def test_grey_frames_can_be_exported(what):
    finish("run", *tiny(), *custom("Cockpit", 1, channels=0))
    run = runner.load("run")
    run.export("file.pt2", what)  # it compares the file with the run
    assert Path("file.pt2").stat().st_size
