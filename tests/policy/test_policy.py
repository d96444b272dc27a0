"""A policy is a value, and its export takes raw observations and acts as it does."""

import numpy as np
import pytest
import torch

from runner.envs.spaces import ObservationCodec
from runner.nn.normaliser import Normaliser
from runner.policy.playing import own_actor
from running import assemble, custom, tiny


@pytest.mark.parametrize("learner", ["sac", "ppo"])
@pytest.mark.parametrize(
    "task, kwargs, words",
    [
        ("Offset", {}, []),
        ("Keyed", {}, []),
        ("Cockpit", {}, []),
        ("Cockpit", {}, ["learner.features_extractor_kwargs.cnn_output_dim=8"]),
        ("Pixels", {"channels_first": True}, []),
        ("Pixels", {"size": 12}, []),
        ("Hover", {}, ["learner.features_extractor_class=networks.Sound"]),
    ],
)
def test_folding_changes_only_the_units(learner, task, kwargs, words):
    algorithm, envs = assemble(*tiny("bc", learner), *custom(task, 2, **kwargs), *words)
    for _ in range(10):
        algorithm.advance(envs, 1.0)
    expected = algorithm.policy.act(envs.observations)
    exported = algorithm.policy.exported()
    actions = exported.predict(envs.observations, deterministic=True)[0]
    np.testing.assert_array_equal(own_actor(exported)(envs.observations), actions, strict=True)
    np.testing.assert_allclose(actions, expected, rtol=1e-4, atol=1e-5)
    assert not np.allclose(actions[0], actions[1], rtol=1e-3)


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("learner", ["sac", "ppo"])
def test_a_copy_acts_alike_and_stays_as_it_was_while_training_goes_on(learner, fast):
    algorithm, envs = assemble(*tiny("bc", learner), f"learner.fast={fast}")
    live, draws = algorithm.policy, torch.get_rng_state()
    copy, before = live.copy(), live.act(envs.observations)
    assert torch.equal(torch.get_rng_state(), draws)
    for _ in range(5):
        algorithm.advance(envs, 1.0)
    assert (copy.act(envs.observations) == before).all()
    assert (live.act(envs.observations) != before).all()


def test_the_saved_actor_is_the_running_average():
    algorithm, envs = assemble(*tiny(), "learner.actor_average=0.1")
    bias = algorithm.learner.model.actor.mu.bias
    expected = bias.item()
    while algorithm.learner.rounds < 5:
        algorithm.advance(envs, 1.0)
        if rounds := algorithm.learner.rounds:
            expected += max(0.9, 10 / (9 + rounds)) * (bias.item() - expected)
    assert algorithm.learner.snapshot().weights()["actor.mu.bias"].item() == pytest.approx(
        expected, abs=1e-7
    )
    assert expected != pytest.approx(bias.item(), abs=1e-6)


def test_a_quantity_that_the_expert_holds_still_does_not_blow_up():
    from gymnasium import spaces

    expert = np.float32([[1, 0, 7], [3, 0, 7]])
    random = np.float32([[2, 10, 7], [2, -10, 7]])
    codec = ObservationCodec(spaces.Box(-20, 20, (3,)))
    normaliser = Normaliser.fit(codec, expert, random, torch.device("cpu"))
    assert normaliser(torch.tensor([3.0, 10, 7])).tolist() == [1, 5, 0]


def test_images_stay_bytes_in_the_buffer():
    algorithm, _ = assemble(*tiny(), *custom("Pixels", 2))
    (image,) = algorithm.learner.buffer.storage.images.values()
    assert (image.dtype, image.shape) == (torch.uint8, (48, 1, 36, 36))
