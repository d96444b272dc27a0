"""From the same weights, batch and noise, a fast update does what SB3's own does."""

import itertools

import pytest
import torch

from running import assemble, custom, marked, tiny

DEVICES = [marked("cpu"), marked("cuda")]
CLOSE = {"rtol": 1e-4, "atol": 2e-6}


def twins(*words):
    """A fast and a reference learner that are about to make their first update on the same data."""
    pair = []
    for fast in ("true", "false"):
        algorithm, envs = assemble(*words, f"learner.fast={fast}")
        torch.manual_seed(1)
        while not algorithm.learner.due:
            algorithm.learner.collect(envs)
        pair.append(algorithm.learner)
    fast, reference = pair
    assert (fast.path.name, reference.path.name) == ("fast", "sb3")
    reference.buffer.load_state_dict(fast.buffer.state_dict())
    return fast, reference


def gradients(module):
    return {name: p.grad.clone() for name, p in module.named_parameters()}


def assert_same_weights(fast, reference):
    # Adam divides by a gradient's size, so a rounding error in a tiny one grows.
    torch.testing.assert_close(
        fast.model.policy.state_dict(), reference.model.policy.state_dict(), rtol=1e-4, atol=2e-5
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "words",
    [
        [],
        ["learner.activation_fn=tanh", "learner.net_arch=[8,12,10]", "learner.ent_coef=0.3"],
        ["learner.net_arch=[8]", "algo.bc_weight=2", "learner.target_entropy=-0.5"],
    ],
    ids=["default", "deep-tanh-fixed-temperature", "shallow-cloning"],
)
def test_sac(words, device, monkeypatch):
    many = ["learner.learning_starts=600", "total_steps=600", "learner.batch_size=128"]
    fast, reference = twins(
        *tiny(), *custom("Reach"), *many, *words, f"device={device}", "learner.cuda_graph=false"
    )
    for learner in (fast, reference):  # some deviations reach SB3's upper clamp
        learner.model.actor.log_std.bias.detach()[0] = 2.0
        learner.model.actor.log_std.weight.detach()[0] *= 0.1
    # The actor's backward pass adds to SB3's critic gradients, so look before it comes.
    critic = {}
    reference.model.critic.optimizer.register_step_pre_hook(
        lambda *_: critic.update(gradients(reference.model.critic))
    )
    terminations = 0
    for seed in range(4):
        # Small, because near a bound 1 − a² has too few digits to compare.
        noise = fast.updater.noise.normal_().mul_(0.1)
        halves = iter(noise.T.chunk(2))
        monkeypatch.setattr(
            torch.distributions.normal, "_standard_normal", lambda *_, h=halves, **__: next(h)
        )
        torch.manual_seed(seed)
        fast.sampler.draw(fast.updater.temperature)
        terminations += fast.sampler.batches[0].last.terminated.sum()
        fast.updater.step(0, with_actor=True)
        torch.manual_seed(seed)
        reference.update(1.0)

        torch.testing.assert_close(gradients(fast.model.critic), critic, **CLOSE)
        torch.testing.assert_close(
            gradients(fast.model.actor), gradients(reference.model.actor), **CLOSE
        )
        assert_same_weights(fast, reference)
        for name, value in reference.metrics().items():
            assert fast.updater.metrics()[name].item() == pytest.approx(value.item(), rel=1e-4)
    assert terminations > 0
    obs = fast.buffer.storage[:2].obs
    torch.testing.assert_close(
        fast.updater.actor_outputs(obs).clamp(max=2).chunk(2, 1), fast._gaussian(obs), **CLOSE
    )


@pytest.mark.parametrize("device", DEVICES)
def test_sac_with_a_delayed_actor_and_the_experts_average_value(device, monkeypatch):
    words = ["learner.gradient_steps=4", "learner.actor_every=2", "learner.expert_value=average"]
    fast, reference = twins(
        *tiny(), *custom("Reach"), *words, f"device={device}", "learner.cuda_graph=false"
    )
    noise = fast.updater.noise.normal_().mul_(0.1)
    halves = itertools.cycle(noise.T.chunk(2))
    monkeypatch.setattr(noise, "normal_", lambda **_: None)
    monkeypatch.setattr(
        torch.distributions.normal, "_standard_normal", lambda *_, **__: next(halves)
    )
    for learner in (fast, reference):
        torch.manual_seed(0)
        learner.update(1.0)
        learner.update(1.0)

    assert_same_weights(fast, reference)
    torch.testing.assert_close(fast.updater.temperature(), reference.updater.temperature())
    state = fast.updater.state_dict()
    assert (state["critic_adam"]["steps"], state["actor_adam"]["steps"]) == (8, 4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "task, words",
    [
        ("Reach", []),
        ("Offset", ["algo.bc_weight=2", "learner.activation_fn=relu", "learner.max_grad_norm=100"]),
        ("Corridor", []),
        ("Joystick", ["learner.net_arch=[8,12,10]"]),
        ("Buttons", []),
    ],
)
def test_ppo(task, words, device):
    # 60 transitions leave a smaller last batch, and the narrow range makes the clipping bite.
    settings = ["learner.n_steps=30", "learner.ent_coef=0.1", "learner.clip_range=0.01"]
    fast, reference = twins(
        *tiny("gail", "ppo"), *custom(task), *settings, *words, f"device={device}"
    )
    reference._samples.copy_(fast._samples)
    for learner in (fast, reference):
        torch.manual_seed(0)
        learner.update(1.0)
    assert reference.model.logger.name_to_value["train/clip_fraction"] > 0
    torch.testing.assert_close(
        gradients(fast.model.policy), gradients(reference.model.policy), **CLOSE
    )
    assert_same_weights(fast, reference)
    obs = fast.buffer.storage[:2].obs
    torch.testing.assert_close(fast.updater.actor_outputs(obs).T, fast._outputs(obs), **CLOSE)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "words",
    [
        [],
        ["algo.discriminator.net_arch=[8,12,10]", "algo.discriminator.gradient_penalty=30"],
        ["algo.discriminator.net_arch=[8]", "algo.state_only=true"],
        ["algo.discriminator.gradient_penalty=0"],
    ],
    ids=["default", "deep", "shallow-state-only", "no-penalty"],
)
@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_discriminator_matches_autograd(words, activation, device):
    words = [*words, f"algo.discriminator.activation_fn={activation}"]
    found = []
    for fast in ("true", "false"):
        algorithm, envs = assemble(
            *tiny(), *custom("Reach"), *words, f"learner.fast={fast}", f"device={device}"
        )
        for _ in range(10):
            algorithm.learner.collect(envs)
        discriminator = algorithm.discriminator
        discriminator.batches.absorbing_share.fill_(0.3)
        for _ in range(3):
            discriminator.update()
        slopes = discriminator.gradients()
        if fast == "true":
            slopes = list(gradients(discriminator.network).values())
        rewards = algorithm.reward(algorithm.expert.buffer.storage)
        found.append((slopes, algorithm.weights(), discriminator.metrics(), rewards))
    torch.testing.assert_close(found[0][:3], found[1][:3], rtol=1e-4, atol=1e-5)
    torch.testing.assert_close(found[0][3], found[1][3], rtol=1e-4, atol=1e-4)
