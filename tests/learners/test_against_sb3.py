"""From the same weights, batches and noise, our updates do what stock SB3's `train()` does."""

from types import SimpleNamespace

import pytest
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples, RolloutBufferSamples

from running import assemble, custom, gradients, marked, tiny

PATHS = [
    pytest.param(["learner.fast=true"], id="compiled"),
    pytest.param(["learner.fast=false"], id="torch"),
    pytest.param(["device=cuda"], id="cuda", marks=marked("cuda").marks),
]
CLOSE = {"rtol": 1e-4, "atol": 2e-6}
# Adam divides by a gradient's size, so a rounding error in a tiny one grows.
WEIGHTS_CLOSE = {"rtol": 1e-4, "atol": 2e-5}


def ready(*words):
    algorithm, envs = assemble(*words)
    while not algorithm.learner.due:
        algorithm.learner.collect(envs)
    return algorithm.learner


def stock_twin(learner):
    model = learner.policy.io.trained.model(learner.encoder.device, **learner.policy.arguments)
    model.policy.load_state_dict(learner.model.policy.state_dict())
    model.set_logger(Logger(folder=None, output_formats=[]))
    return model


def check_sac(learner, monkeypatch):
    learner.model.actor.log_std.bias.detach()[0] = 2.0  # some deviations reach SB3's upper clamp
    learner.model.actor.log_std.weight.detach()[0] *= 0.1
    update, stock, io = learner.updater, stock_twin(learner), learner.policy.io
    # The actor's backward pass adds to SB3's critic gradients, so look before it comes.
    critic = {}
    stock.critic.optimizer.register_step_pre_hook(lambda *_: critic.update(gradients(stock.critic)))
    for adam in (update.actor_adam, update.critic_adam, update.temperature_adam):
        adam.set_rate(learner.settings.learning_rate)
    (batch,), terminations = learner.sampler.batches, 0
    learner.sampler.prepare()
    for _ in range(4):
        learner.sampler.draw(update.temperature)
        terminations += batch.last.terminated.sum()
        # Small, because near a bound 1 − a² has too few digits to compare.
        noise = iter(update.noise.normal_().mul_(0.1).mT)
        monkeypatch.setattr(
            torch.distributions.normal, "_standard_normal", lambda *_, n=noise, **__: next(n)
        )
        columns = batch.last.terminated, batch.rewards, batch.discounts
        observed = io(batch.first.obs), batch.first.action, io(batch.last.next_obs)
        samples = ReplayBufferSamples(*observed, *(column[:, None] for column in columns))
        stock.replay_buffer = SimpleNamespace(sample=lambda *_, s=samples, **__: s)
        update.train_on_batches(0)
        stock.train(1, learner.settings.batch_size)

        torch.testing.assert_close(gradients(learner.model.critic), critic, **CLOSE)
        torch.testing.assert_close(gradients(learner.model.actor), gradients(stock.actor), **CLOSE)
        torch.testing.assert_close(
            learner.model.policy.state_dict(), stock.policy.state_dict(), **WEIGHTS_CLOSE
        )
        for name, value in update.metrics().items():
            assert value.item() == pytest.approx(stock.logger.name_to_value[name], rel=1e-4)
    return terminations


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    "words",
    [
        [],
        ["learner.activation_fn=tanh", "learner.net_arch=[8,12,10]", "learner.ent_coef=0.3"],
        ["learner.net_arch={pi:[8],qf:[9,7]}", "learner.target_entropy=-0.5"],
    ],
    ids=["default", "deep-tanh-fixed-temperature", "shallow"],
)
def test_sac(words, path, monkeypatch):
    many = ["learner.learning_starts=2000", "total_steps=2000", "learner.batch_size=512"]
    plain = ["learner.critic_layer_norm=false", "learner.actor_every=1"]
    learner = ready(*tiny("rl"), *custom("Reach"), *many, *plain, *words, *path)
    assert check_sac(learner, monkeypatch) > 0


@pytest.mark.parametrize("path", PATHS[1:])
def test_sac_with_a_features_extractor_of_the_users(path, monkeypatch):
    words = ["learner.features_extractor_class=networks.Sound", "learner.critic_layer_norm=false"]
    check_sac(ready(*tiny("rl"), *custom("Reach"), *words, *path), monkeypatch)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    "task, words",
    [
        ("Reach", []),
        ("Offset", ["learner.activation_fn=relu", "learner.max_grad_norm=100"]),
        ("Corridor", []),
        ("Joystick", ["learner.net_arch=[8,12,10]"]),
        ("Buttons", []),
    ],
)
def test_ppo(task, words, path):
    # 60 transitions leave a smaller last batch, and the narrow range makes the clipping bite.
    settings = ["learner.n_steps=30", "learner.ent_coef=0.1", "learner.clip_range=0.01"]
    learner = ready(*tiny("rl", "ppo"), *custom(task), *settings, *words, *path)
    stock, device = stock_twin(learner), learner.encoder.device
    actions = torch.tensor(learner._samples, device=device)
    observations = learner.policy.io(learner.buffer.storage.obs)
    with torch.no_grad():
        values, log_probs, _ = stock.policy.evaluate_actions(observations, actions.squeeze(1))
    learner.update(1.0)

    rollout, orders = learner.updater.rollout, iter(learner.updater.orders)
    columns = observations, actions, values[:, 0], log_probs, rollout.advantages, rollout.returns
    stock.rollout_buffer = SimpleNamespace(
        get=lambda size: (
            RolloutBufferSamples(*(column[rows] for column in columns))
            for rows in next(orders).split(size)
        ),
        values=values.cpu().numpy(),
        returns=rollout.returns.cpu().numpy(),
    )
    stock.train()
    assert stock.logger.name_to_value["train/clip_fraction"] > 0
    torch.testing.assert_close(gradients(learner.model.policy), gradients(stock.policy), **CLOSE)
    torch.testing.assert_close(
        learner.model.policy.state_dict(), stock.policy.state_dict(), **WEIGHTS_CLOSE
    )
