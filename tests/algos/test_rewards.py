"""What the learner is paid, checked against formulas worked out here."""

import numpy as np
import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution

import tasks
from running import assemble, custom, tiny


def trained(*words):
    algorithm, envs = assemble(*words)
    while algorithm.steps < 46:
        algorithm.advance(envs, 1.0)
    return algorithm


@pytest.mark.parametrize(
    "kind, of_d",
    [("logit", lambda d: d.log() - (1 - d).log()), ("positive", lambda d: -(1 - d).log())],
)
@pytest.mark.parametrize("absorbing", [True, False])
def test_a_terminal_transition_also_earns_the_absorbing_state(kind, of_d, absorbing):
    settings = [f"algo.reward={kind}", f"algo.absorbing={absorbing}", "learner.gamma=0.9"]
    algorithm = trained(*tiny(), *custom("Reach"), *settings, "algo.absorbing_state=shared")
    batch = algorithm.expert.buffer.storage
    mlp = algorithm.discriminator.network.scorer.mlp
    own = of_d(mlp(torch.cat([batch.obs_action, torch.zeros(len(batch), 1)], 1)).sigmoid())[:, 0]
    forever = 9 * of_d(mlp(torch.tensor([0.0] * 6 + [10])).sigmoid())  # γ / (1 − γ)
    assert batch.terminated.sum() == 20
    torch.testing.assert_close(
        algorithm.reward(batch), own + absorbing * batch.terminated * forever
    )


def test_each_termination_counts_as_a_horizon_of_absorbing_samples():
    algorithm = trained(*tiny(), *custom("Reach"), "learner.gamma=0.9")
    transitions = len(tasks.expert_arrays("Reach", 20)["actions"])
    share = algorithm.discriminator.batches.absorbing_share[0].item()
    assert share == pytest.approx(20 * 10 / (transitions + 20 * 10))


def test_endings_are_drawn_as_often_as_absorbing_samples_would_be():
    words = ["learner.gamma=0.9", "algo.discriminator.batch_size=2000"]
    batches = trained(*tiny(), *custom("Reach"), *words).discriminator.batches
    others = len(tasks.expert_arrays("Reach", 20)["actions"]) - 20
    assert not batches.absorbing.any()
    expected = 20 * 11 / (others + 20 * 11)  # once as itself, and ten times as what follows
    assert batches.expert.terminated.mean().item() == pytest.approx(expected, abs=0.03)


def test_the_experts_endings_are_replayed_without_next_observations():
    arrays = dict(tasks.expert_arrays("Reach", 20))
    del arrays["next_observations"]
    np.savez("ends.npz", **arrays)
    algorithm, _ = assemble(*tiny(), *custom("Reach"), "demos.path=ends.npz")
    replayed = algorithm.learner.objective.expert_replay
    assert (len(replayed), replayed.terminated.sum()) == (len(arrays["actions"]), 20)


def test_sac_stores_no_reward_and_asks_for_a_fresh_one():
    algorithm = trained(*tiny())
    stored = algorithm.learner.buffer.storage[:46]
    assert not stored.reward.any()
    before = algorithm.learner.objective.reward(stored)
    algorithm.update(1.0)
    assert (algorithm.learner.objective.reward(stored) != before).all()


@pytest.mark.parametrize("learner", ["sac", "ppo"])
def test_both_sides_show_the_executed_action_in_one_convention(learner):
    words = ["learner.log_std_init=1"] if learner == "ppo" else []
    algorithm = trained(*tiny("gail", learner), *custom("Offset"), *words)
    buffer, normaliser = algorithm.learner.buffer, algorithm.learner.encoder.normaliser
    for side in (buffer.storage[: buffer.size], algorithm.expert.buffer.storage):
        before, after = (normaliser.undo(obs.vector)[:, :2] for obs in (side.obs, side.next_obs))
        inside = ((after - 1000).abs() < 299).all(1)  # away from the walls, a step is 30 × action
        assert inside.sum() > 5
        torch.testing.assert_close(
            (after - before)[inside] / 30, side.action[inside], atol=1e-4, rtol=0
        )


def test_ppo_bootstraps_at_a_time_limit_and_not_at_a_termination():
    settings = ["learner.n_steps=400", "learner.gamma=0.9", "learner.gae_lambda=0.5"]
    algorithm, envs = assemble(
        *tiny("gail", "ppo"), *custom("Reach"), *settings, "learner.reward_scale=2"
    )
    learner = algorithm.learner
    while not learner.due:
        learner.collect(envs)
    learner.updater.prepare_rollout()
    stored, found = learner.buffer.storage, learner.updater.rollout.advantages
    assert 0 < stored.terminated.sum() < stored.ended.sum()
    with torch.no_grad():
        rewards = algorithm.reward(stored).tolist()
        now, later = (
            learner.model.policy.predict_values(o.vector)[:, 0].tolist()
            for o in (stored.obs, stored.next_obs)
        )
    expected = np.zeros(802)
    for row in reversed(range(800)):
        expected[row] = (
            2 * rewards[row] - now[row] + (0 if stored.terminated[row] else 0.9 * later[row])
        )
        expected[row] += 0 if stored.ended[row] else 0.45 * expected[row + 2]
    np.testing.assert_allclose(found, expected[:800], rtol=1e-4, atol=1e-5)


def test_airls_log_pi_of_a_squashed_policy():
    algorithm = trained(*tiny("airl"))
    batch = algorithm.learner.buffer.storage[:46]
    mean, log_std, _ = algorithm.learner.model.actor.get_action_dist_params(batch.obs.vector)
    squashed = TransformedDistribution(Normal(mean, log_std.exp()), TanhTransform())
    inside = batch.action[:, 0].abs() < 0.99
    found = algorithm.learner.policy.actor.log_prob(batch)
    torch.testing.assert_close(
        found[inside], squashed.log_prob(batch.action)[inside, 0], atol=1e-3, rtol=0
    )
    on_the_bounds = algorithm.expert.buffer.storage[:4]
    on_the_bounds.action.fill_(1)
    assert algorithm.learner.policy.actor.log_prob(on_the_bounds).isfinite().all()


def test_airls_score_is_a_reward_with_a_potential():
    algorithm = trained(*tiny("airl"), "learner.gamma=0.9")
    batch, network = algorithm.learner.buffer.storage[:46], algorithm.discriminator.network

    def of(scorer, vector):
        return scorer.mlp(torch.nn.functional.pad(vector, (0, 1)))[:, 0]

    shaping = 0.9 * of(network.potential, batch.next_obs.vector) - of(
        network.potential, batch.obs.vector
    )
    torch.testing.assert_close(
        algorithm.discriminator.score(batch), of(network.reward, batch.obs_action) + shaping
    )
