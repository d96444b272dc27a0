"""The kernels' own arithmetic, and that they do not hide a NaN."""

import numba
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.kernels import functions
from runner.kernels.products import add_outer_products, multiply
from runner.kernels.simd import LANES
from runner.learners.base import Learner
from runner.runs.folder import RunFolder
from running import assemble, custom, gradients, tiny, train


@numba.njit
def products(out, outer, left, transposed, right):
    multiply(out[0], left, right, False)
    multiply(out[1], transposed, right, True)
    add_outer_products(outer, out[0], right)


@numba.njit
def exp_and_tanh(x):
    return functions.exp(x), functions.tanh(x)


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 11))
def test_products_of_any_shape(height, depth, vectors):
    """Small whole numbers make the sums exact. What lies after a result must stay untouched."""
    random = np.random.default_rng(0)
    left, right = (
        random.integers(-3, 4, shape).astype(np.float32)
        for shape in ((height, depth), (depth, vectors * LANES))
    )
    out, outer = np.full((3, height, vectors * LANES), 7, "f"), np.ones((2, height, depth), "f")
    products(out, outer[0], left, left.T.copy(), right)
    assert (out[:2] == left @ right).all()
    assert (outer[0] == 1 + left @ right @ right.T).all()
    assert (out[2] == 7).all()
    assert (outer[1] == 1).all()


def test_exp_and_tanh_are_as_exact_as_float32():
    xs = np.float32([0, 1e-20, -1e-7, *np.linspace(-80, 80, 2001), *np.linspace(-1, 1, 501)])
    exps, tanhs = np.array([exp_and_tanh(x) for x in xs]).T
    np.testing.assert_allclose(exps, np.exp(xs.astype(float)), rtol=3e-7)
    np.testing.assert_allclose(tanhs, np.tanh(xs.astype(float)), rtol=4e-7)
    assert np.isnan(exp_and_tanh(np.float32("nan"))).all()
    assert exp_and_tanh(np.float32("-inf"))[1] == -1


def first_weight(part):
    return lambda learner: next(learner.model.policy.get_submodule(part).parameters()).detach()[
        0, :1
    ]


@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize(
    "learner, place, named",
    [
        ("sac", first_weight("actor"), "train/critic_loss"),
        ("sac", first_weight("critic.qf1"), "train/critic_loss"),
        ("sac", first_weight("critic_target.qf1"), "train/critic_loss"),
        ("sac", lambda learner: learner.buffer.storage.reward, "train/critic_loss"),
        ("sac", lambda learner: learner.buffer.storage.obs.vector[:, 1], "train/critic_loss"),
        ("ppo", first_weight("mlp_extractor.policy_net"), "train/value_loss"),
        ("ppo", first_weight("mlp_extractor.value_net"), "train/value_loss"),
        ("ppo", lambda learner: learner.buffer.storage.reward[5:6], "train/value_loss"),
        ("ppo", lambda learner: learner.buffer.storage.obs.vector[5, :1], "train/value_loss"),
    ],
)
def test_a_nan_fails_the_run_by_name(learner, place, named, activation, monkeypatch):
    update = Learner.update

    def spoiled(self, rate_factor):
        place(self).fill_(float("nan"))
        update(self, rate_factor)

    monkeypatch.setattr(Learner, "update", spoiled)
    result = train("run", *tiny("rl", learner), f"learner.activation_fn={activation}")
    assert RunFolder("run").read_info().update == "compiled"
    assert result.status == "failed"
    assert named in result.error
    assert f"step {32 if learner == 'sac' else 24}" in result.error


@pytest.mark.parametrize("lead, learns", [(10, True), (100, False)])
def test_a_confident_policy_makes_no_denormal_gradient(lead, learns):
    algorithm, envs = assemble(*tiny("bc", "ppo"), *custom("Corridor", 2))
    network = algorithm.policy.network
    network.action_net.bias.detach().copy_(torch.tensor([0, lead]))  # the expert always goes right
    algorithm.advance(envs, 1.0)

    assert any(gradient.any() for gradient in gradients(network).values()) == learns
