import pytest
import torch

from runner.algos.gail import Gail
from running import assemble, custom, tiny


@pytest.mark.parametrize("n_steps", [1, 3])
@pytest.mark.parametrize("capacity", [1000, 90], ids=["filling", "wrapped"])
@pytest.mark.parametrize("fast", [True, False])
def test_samples_follow_one_environment_and_stop_at_ends(n_steps, capacity, fast):
    words = [f"learner.n_steps={n_steps}", f"learner.buffer_size={capacity}", "learner.gamma=0.5"]
    words += ["learner.batch_size=512", "total_steps=1000", "env.kwargs.max_episode_steps=5"]
    words += [f"learner.fast={fast}"]
    algorithm, envs = assemble(*tiny("rl"), *custom("Hover"), *words, "learner.gradient_steps=2")
    learner, history = algorithm.learner, []
    for _ in range(53):
        learner.collect(envs)
        newest = learner.buffer.storage[(learner.buffer.position - 2) % capacity :][:2]
        newest.terminated[0] = newest.ended[0]  # the first environment terminates, the other not
        history += [newest[torch.tensor([row])] for row in range(2)]
    history = history[-capacity:]
    learner.sampler.prepare()
    learner.sampler.draw(learner.updater.temperature)
    batch = learner.sampler.batches[-1]

    row_of = {past.action[0, 0].item(): row for row, past in enumerate(history)}
    lengths = set()
    for sample in range(512):
        row, window = row_of[batch.first.action[sample, 0].item()], []
        while row < len(history) and len(window) < n_steps and not (window and window[-1].ended):
            window.append(history[row])
            row += 2
        lengths.add(len(window))
        reward = sum(0.5**k * step.reward.item() for k, step in enumerate(window))
        assert batch.rewards[sample].item() == pytest.approx(reward)
        assert batch.discounts[sample] == (0 if window[-1].terminated else 0.5 ** len(window))
        assert torch.equal(batch.last.next_obs.vector[sample], window[-1].next_obs.vector[0])
    assert lengths == set(range(1, n_steps + 1))


@pytest.mark.parametrize("state_only, expected", [(False, 4), (True, 0)])
def test_the_experts_share_is_single_transitions_with_the_learned_reward(state_only, expected):
    words = ["learner.expert_share=0.25", "learner.n_steps=3", f"algo.state_only={state_only}"]
    algorithm, envs = assemble(*tiny(), *words, "learner.gradient_steps=4")
    for _ in range(20):
        algorithm.advance(envs, 1.0)
    sampler, demonstrated = algorithm.learner.sampler, algorithm.expert.buffer.storage.rows
    sampler.draw(algorithm.learner.updater.temperature)
    assert len({batch.first.rows.sum().item() for batch in sampler.batches}) == 4
    for batch in sampler.batches:
        from_expert = (batch.first.rows[:, None] == demonstrated).all(2).any(1)
        assert from_expert.sum() == expected
        assert torch.equal(batch.last.rows[from_expert], batch.first.rows[from_expert])
        torch.testing.assert_close(
            batch.rewards[from_expert], algorithm.reward(batch.first)[from_expert]
        )


@pytest.mark.parametrize("task", ["Hover", "Reach"], ids=["endless", "terminating"])
def test_the_experts_average_value_replaces_the_critics_guess(task, monkeypatch):
    words = ["learner.expert_share=0.5", "learner.expert_value=average", "learner.batch_size=1000"]
    words += ["learner.gamma=0.9", "learner.ent_coef=0.25", "learner.target_entropy=-2"]
    monkeypatch.setattr(Gail, "reward", lambda _, batch: torch.full((len(batch),), 3.0))
    algorithm, envs = assemble(*tiny(), *custom(task), *words)
    algorithm.learner.collect(envs)
    sampler = algorithm.learner.sampler
    for _ in range(30):  # until the moving average has settled
        sampler.draw(algorithm.learner.updater.temperature)

    (batch,) = sampler.batches
    ends = batch.first.terminated[:500]
    rate = algorithm.expert.termination_rate
    assert ends.any() == (rate > 0) == (task == "Reach")
    later = sum((3 - 0.25 * 2) * (0.9 * (1 - rate)) ** step for step in range(500))
    torch.testing.assert_close(batch.rewards[:500], 3 + 0.9 * later * (1 - ends))
    assert not batch.discounts[:500].any()
    assert batch.discounts[500:].all()
