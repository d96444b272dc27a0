"""From the same weights, batches and noise, the compiled and the torch updates agree."""

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

from runner.kernels.products import LARGEST_TILED
from running import assemble, custom, gradients, tiny

UPDATES = 20
SAC = ["learner.learning_starts=200", "total_steps=200", "learner.gradient_steps=4"]
# 60 transitions leave a smaller last batch, and the narrow range makes the clipping bite.
PPO = ["learner.n_steps=30", "learner.n_epochs=5", "learner.clip_range=0.02"]


def trained(words, fast, rounds):
    """Gradients after the first round, and all else after the last. Both get the same data."""
    algorithm, envs = assemble(*words, f"learner.fast={fast}")
    learner, seen = algorithm.learner, {}
    assert learner.path.compiled == fast
    while algorithm.step_unit == "environment" and not learner.due:
        learner.collect(envs)
    for _ in range(rounds):
        if algorithm.step_unit == "gradient":
            algorithm.advance(envs, 1.0)
        else:
            algorithm.update(1.0)
            learner.update(1.0)
        if not seen:
            seen = gradients(learner.model.policy)
            if hasattr(algorithm, "discriminator"):
                seen |= gradients(algorithm.discriminator.network)
    weights = learner.snapshot().exported_weights() | algorithm.weights()
    return seen, weights, algorithm.metrics(), learner.explore(envs.observations)


def check(words, rounds):
    compiled, plain = (trained(words, fast, rounds) for fast in (True, False))
    for name, expected in plain[0].items():
        size = expected.abs().max().item()
        torch.testing.assert_close(compiled[0][name], expected, rtol=0, atol=1e-3 * size + 1e-7)
    # Adam divides by a gradient's size, so a rounding error in a tiny one grows. A wrong formula
    # would move a weight by 1e-3 at every update.
    torch.testing.assert_close(compiled[1], plain[1], rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(compiled[2], plain[2], rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(compiled[3], plain[3], atol=1e-3)


@pytest.mark.parametrize(
    "words",
    [
        "learner.critic_layer_norm=false learner.n_steps=1 learner.expert_share=0",
        "learner.critic_layer_norm=true learner.actor_every=3 learner.expert_value=average",
        "learner.critic_layer_norm=true learner.activation_fn=tanh learner.ent_coef=0.3",
        "algo.bc_weight=2 algo.reward=positive learner.buffer_size=90 learner.n_steps=5",
        "algo.bc_weight=0 algo.state_only=true algo.discriminator.activation_fn=relu",
        "algo.discriminator.gradient_penalty=0 algo.absorbing=false learner.net_arch=[8]",
        "algo.discriminator.net_arch=[8,12,10] algo.discriminator.gradient_penalty=30",
        "algo.discriminator.net_arch=[8] algo.discriminator.activation_fn=tanh",
        "algo=airl",
    ],
)
def test_sac(words):
    discriminator = "algo.discriminator.updates=4"
    check([*tiny(), *custom("Reach"), *SAC, discriminator, *words.split()], UPDATES // 4)


@pytest.mark.parametrize(
    "algo, task, words",
    [
        ("iq", "Reach", "algo.bc_weight=1"),
        ("iq", "Reach", "algo.first_states=true learner.gamma=0.5"),
        ("iq", "Corridor", "learner.net_arch={pi:[9],qf:[7,5]} learner.batch_size=21"),
        ("gail", "Corridor", "learner.expert_value=average learner.activation_fn=tanh"),
    ],
)
def test_the_value_penalty_and_discrete_actions(algo, task, words):
    check([*tiny(algo), *custom(task), *SAC, *words.split()], UPDATES // 4)


@pytest.mark.parametrize(
    "learner, task", [("sac", "Reach"), ("sac", "Corridor"), ("ppo", "Reach"), ("ppo", "Joystick")]
)
def test_terms_that_autograd_adds_to_the_kernels_gradients(learner, task):
    words = [*tiny("gail", learner), *custom(task), "algo._target_=config.plugins.Opinionated"]
    check([*words, *(SAC if learner == "sac" else PPO)], UPDATES // 4 if learner == "sac" else 1)


def test_a_round_of_more_updates_than_one_draw_holds():
    words = ["learner.gradient_steps=67", "learner.actor_every=2", "learner.learning_rate=1e-4"]
    check([*tiny("rl"), *custom("Reach"), *SAC, *words], 1)


@pytest.mark.parametrize("task", ["Reach", "Keyed", "Corridor", "Joystick", "Buttons"])
@pytest.mark.parametrize(
    "words",
    [
        "algo.bc_weight=0 learner.ent_coef=0.1",
        "algo.bc_weight=2 learner.activation_fn=relu learner.max_grad_norm=100",
    ],
)
def test_ppo(task, words):
    check([*tiny("gail", "ppo"), *custom(task), *PPO, *words.split()], 1)


@pytest.mark.parametrize(
    "learner, task", [("sac", "Reach"), ("ppo", "Offset"), ("ppo", "Joystick"), ("ppo", "Buttons")]
)
def test_cloning(learner, task):
    check([*tiny("bc", learner), *custom(task)], UPDATES)


def test_products_that_go_to_blas():
    assert LARGEST_TILED < 300 * 270 * 208
    words = ["learner.net_arch=[300,270]", "learner.batch_size=200", "learner.activation_fn=tanh"]
    check([*tiny("bc"), *custom("Reach"), *words], 2)


widths = st.lists(st.integers(1, 70), min_size=1, max_size=3)


@settings(
    max_examples=8,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.explicit, Phase.generate],  # shrinking would take many minutes
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(widths, widths, st.integers(2, 150), st.sampled_from(["relu", "tanh"]), st.booleans())
@example([50, 37, 21], [50, 37, 21], 77, "relu", True)
@example([50, 37, 21], [50, 37, 21], 77, "tanh", False)
def test_odd_sizes(actor, critic, batch, activation, sac):
    learner, key, words = ("sac", "qf", SAC) if sac else ("ppo", "vf", PPO)
    words = [*tiny("gail", learner), *custom("Reach", 5), *words, "algo.bc_weight=1"]
    words += [f"learner.net_arch={{pi:{actor},{key}:{critic}}}".replace(" ", "")]
    words += [f"algo.discriminator.net_arch={critic}".replace(" ", "")]
    for part in ("learner", "algo.discriminator"):
        words += [f"{part}.batch_size={batch}", f"{part}.activation_fn={activation}"]
    # LayerNorm over one or two units gives a constant, and the rest of the gradient is noise.
    words += [f"learner.critic_layer_norm={min(critic) > 2}"] if sac else ["learner.n_epochs=1"]
    check(words, 1)
