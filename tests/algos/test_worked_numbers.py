"""Rewards and the discriminator's loss, on networks small enough to work out by hand."""

import math

import pytest
import torch

from running import assemble, tiny

both_paths = pytest.mark.parametrize("fast", [True, False])
SHARED = "algo.absorbing_state=shared"
ONE_UNIT = ["algo.discriminator.net_arch=[1]", "algo.discriminator.activation_fn=relu"]


def set_weights(scorer, inputs, bias, head, head_bias):
    """The score becomes head × relu(inputs · x + bias) + head_bias."""
    values = [inputs], [bias], [[head]], [head_bias]
    for parameter, value in zip(scorer.parameters(), values, strict=True):
        parameter.detach().copy_(torch.tensor(value))


def two_transitions(algorithm):
    """From s = (1, 0, 0) with a = 0.5 to s' = (2, 0, 0). The second one terminates."""
    batch = algorithm.encoder.allocate(2)
    batch.rows.copy_(torch.tensor([[1, 0, 0, 0.5, 2, 0, 0, end, end, 0] for end in (0, 1)]))
    return batch


def softplus(x):
    return math.log(1 + math.exp(x))


@both_paths
@pytest.mark.parametrize(
    "words, expected",
    [
        # γ = 0.75, so the absorbing state counts γ / (1 − γ) = 3 times.
        ([SHARED], [5, 5 + 3 * -2]),
        ([SHARED, "algo.reward=positive"], [softplus(5), softplus(5) + 3 * softplus(-2)]),
        (["algo.absorbing_state=last"], [5, 5 + 3 * 5]),
        (["algo.absorbing_state=last", "algo.reward_clip=2"], [2, 2 + 3 * 2]),
        (["algo.absorbing=false"], [5, 5]),
    ],
)
def test_gails_rewards(words, expected, fast):
    algorithm, _ = assemble(
        *tiny(), *ONE_UNIT, *words, "learner.gamma=0.75", f"learner.fast={fast}"
    )
    # 2 × relu(1 + 4 × 0.5) − 1 = 5
    set_weights(algorithm.discriminator.network, [1.0, 0, 0, 4, 0], 0.0, 2.0, -1.0)
    algorithm.discriminator.absorbing_score.fill_(-2)
    assert algorithm.reward(two_transitions(algorithm)).tolist() == pytest.approx(expected)


@both_paths
def test_the_reward_without_actions_is_of_both_observations(fast):
    words = ["algo.state_only=true", "algo.absorbing=false", f"learner.fast={fast}"]
    algorithm, _ = assemble(*tiny(), *ONE_UNIT, *words, "algo.reward_clip=null")
    set_weights(algorithm.discriminator.network, [1.0, 0, 0, 10, 0, 0, 0], 0.0, 1.0, 0.0)
    assert algorithm.reward(two_transitions(algorithm)).tolist() == [21, 21]


@pytest.mark.parametrize("learner", ["sac", "ppo"])
def test_airls_reward_gives_a_terminal_state_no_potential(learner):
    words = ["learner.gamma=0.75", "algo.absorbing=false", "algo.reward_clip=null"]
    algorithm, _ = assemble(*tiny("airl", learner), *ONE_UNIT, *words)
    network = algorithm.discriminator.network
    set_weights(network.reward, [1.0, 0, 0, 4, 0], 0.0, 1.0, 0.0)  # g(s, a) = 3
    set_weights(network.potential, [2.0, 0, 0, 0.8], 0.0, 1.0, 0.0)  # h: 2, 4, and 8 if absorbing
    bonus = 0
    if learner == "ppo":  # −log π of a = 0.5 under a standard normal; SAC adds its own
        for parameter in algorithm.learner.model.policy.parameters():
            parameter.detach().zero_()
        bonus = 0.125 + 0.5 * math.log(2 * math.pi)
    expected = [3 + 0.75 * 4 - 2 + bonus, 3 - 2 + bonus]
    assert algorithm.reward(two_transitions(algorithm)).tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    "words, alpha",
    [(["learner.ent_coef=0.25"], 0.25), (["learner.ent_coef=0.25", "algo.temperature=1"], 1)],
)
def test_airls_logit_weighs_log_pi_by_sacs_temperature(words, alpha):
    """Only then is f plus SAC's entropy bonus the logit."""
    algorithm, _ = assemble(*tiny("airl"), *words)
    for parameter in algorithm.learner.model.policy.parameters():
        parameter.detach().zero_()
    log_pi = -(math.atanh(0.5) ** 2) / 2 - math.log(2 * math.pi) / 2 - math.log(1 - 0.5**2)
    offsets = algorithm.discriminator.network.offset(two_transitions(algorithm))
    assert offsets.tolist() == pytest.approx([-alpha * log_pi] * 2, rel=1e-4)


@both_paths
def test_the_gradient_penalty(fast):
    """f = v · relu(w · x + 100) is linear on the data, so the penalty is λ v² |w|².

    With v = 0.5, w = (3, 4, 0, 0, 0) and λ = 2 it adds 2λv²w = w and 2λv|w|² = 50 to the gradients.
    """
    found = []
    for weight in (0, 2):
        words = [f"algo.discriminator.gradient_penalty={weight}", f"learner.fast={fast}"]
        words += ["algo.absorbing=false", "algo.discriminator.updates=1"]
        algorithm, envs = assemble(*tiny(), *ONE_UNIT, *words)
        algorithm.learner.collect(envs)
        set_weights(algorithm.discriminator.network, [3.0, 4, 0, 0, 0], 100.0, 0.5, -50.0)
        algorithm.discriminator.update()
        # After one step, Adam's first moment is a tenth of the gradient.
        means = algorithm.discriminator.adam.state_dict()["means"]
        found.append(10 * torch.cat([mean.flatten() for mean in means.values()]))
    assert (found[1] - found[0]).tolist() == pytest.approx([3, 4, 0, 0, 0, 0, 50, 0], abs=1e-3)
