"""The image encoder that trains on, which is the default without cloning."""

import numpy as np
import pytest
import torch

import runner
from runner.envs.pool import concatenate
from runner.runs.checkpoints import Checkpoints
from runner.runs.folder import RunFolder
from running import DEVICES_LATER, StopAfter, assemble, custom, finish, resume, tiny, train


def words(task, *more, algo="gail", learner="sac", **kwargs):
    return [*tiny(algo, learner), *custom(task, 2, **kwargs), *more]


def encoder_in(module):
    return torch.nn.utils.parameters_to_vector(module.features_extractor.parameters()).detach()


def collected(*words):
    algorithm, envs = assemble(*words, shares_encoder=True)
    steps = [algorithm.learner.step(envs, envs_actions(algorithm, envs)) for _ in range(8)]
    for step in steps:
        algorithm.learner.buffer.add(step)
    return algorithm, concatenate(steps)


def envs_actions(algorithm, envs):
    return algorithm.learner.checked(algorithm.learner.explore(envs.observations))


def test_the_critics_train_it_and_neither_the_actor_nor_the_discriminator_does():
    algorithm, _ = collected(*words("Cockpit"))
    network, updater = algorithm.policy.network, algorithm.learner.updater
    before, head = encoder_in(network.actor), network.actor.mu.weight.clone()
    algorithm.update(1.0)
    updater.critic_adam.set_rate = lambda _: None  # which leaves it at 0
    algorithm.learner.update(1.0)
    assert encoder_in(network.actor).equal(before) and not network.actor.mu.weight.equal(head)
    del updater.critic_adam.set_rate
    algorithm.learner.update(1.0)
    assert not encoder_in(network.actor).equal(before)
    assert encoder_in(network.actor).equal(encoder_in(network.critic))
    assert not any("cnn" in name for name in algorithm.weights())


def test_the_critics_go_on_from_the_encoder_of_a_cloned_start():
    algorithm, _ = collected(*words("Pixels", "algo.bc_start_steps=3"))
    network, before = algorithm.policy.network, encoder_in(algorithm.policy.network.actor)
    algorithm.start(lambda: None)
    assert not encoder_in(network.actor).equal(before)
    for other in (network.critic, network.critic_target, algorithm.learner.kept.network.actor):
        assert encoder_in(other).equal(encoder_in(network.actor))


@pytest.mark.parametrize("device", DEVICES_LATER)
def test_a_resume_is_exact(device):
    given = words("Cockpit", f"device={device}", "policy.history=2")
    whole = finish("whole", *given)
    assert 32 < train("run", *given, stop=StopAfter(60)).steps < 48
    assert resume("run").weights_sha256 == whole.weights_sha256


@pytest.mark.parametrize(
    "task, algo, learner, kwargs",
    [
        ("Cockpit", "gail", "sac", {}),
        ("Cockpit", "airl", "ppo", {}),
        ("Pixels", "gail", "sac", {"channels": 0}),
    ],
)
def test_the_saved_policy_and_reward_are_those_of_training(task, algo, learner, kwargs):
    given = words(task, algo=algo, learner=learner, **kwargs)
    finish("run", *given)
    algorithm, step = collected(*given)
    state = Checkpoints(RunFolder("run").checkpoints).load_latest()
    batch = algorithm.learner.buffer.newest(16)[torch.arange(16)]
    algorithm.load_state_dict(state["algorithm"])
    actions = runner.load("run").policy().predict(step.observations, deterministic=True)[0]
    np.testing.assert_allclose(
        actions, algorithm.learner.snapshot().act(step.observations), atol=1e-4
    )
    if algo == "gail":
        saved = runner.load_reward("run")(step.observations, step.actions, None, step.terminated)
        np.testing.assert_allclose(saved, algorithm.reward(batch), atol=1e-4)


def test_a_later_run_takes_it_frozen():
    finish("first", *words("Cockpit", algo="airl"))
    rl = words("Cockpit", "init_from=first", "reward_from=first", algo="rl")
    finish("tuned", *rl)
    first, tuned = (runner.load(name).policy().actor for name in ("first", "tuned"))
    assert encoder_in(first).equal(encoder_in(tuned))
    with pytest.raises(runner.InputError, match="does not fit init_from"):
        finish("refused", *rl, "learner.image_encoder=shared")
