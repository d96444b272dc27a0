"""PWIL, SQIL, IQ-Learn and DAgger, against numbers worked out by hand."""

import ast
import math
from pathlib import Path

import numpy as np
import pytest
import torch

import runner
import tasks
from runner.config.compose import CommandLine, compose
from runner.runs.folder import RunFolder
from running import StopAfter, assemble, custom, finish, resume, tiny, train


def warmed_up(*words):
    algorithm, envs = assemble(*words)
    while not algorithm.learner.due:
        algorithm.learner.collect(envs)
    return algorithm


def on_a_line(*words):
    """PWIL on a line: the expert was at 0, 1 and 3, and an episode has 2 steps."""
    settings = ["algo.state_only=true", "algo.horizon=2", "algo.most_pairs=3", "algo.sharpness=1"]
    algorithm, _ = assemble(*tiny("pwil"), *settings, "env.n_envs=1", *words)
    algorithm.pairs = torch.tensor([0.0, 1, 3])[:, None].expand(3, 3) / math.sqrt(3)

    def reward(place, ended=False):
        step = algorithm.encoder.allocate(1)
        step.rows.fill_(place)
        step.ended.fill_(ended)
        return algorithm.reward(step).item()

    return reward


def test_pwil_carries_each_step_to_the_nearest_pairs_that_have_room():
    reward = on_a_line()
    # A step weighs 1/2 and a pair 1/3. The first fills the pair at 1 and half of that at 0.
    first = 5 * math.exp(-(2 / 3 * 0.2 + 1 / 3 * 0.8))
    assert reward(0.8) == pytest.approx(first)
    assert reward(0.8) == pytest.approx(5 * math.exp(-(1 / 3 * 0.8 + 2 / 3 * 2.2)))
    assert reward(0.8, ended=True) == 0
    assert reward(0.8) == pytest.approx(first)


def test_the_nearest_pair_never_fills_up():
    reward = on_a_line("algo.nearest_pair=true")
    assert [reward(2.5) for _ in range(3)] == pytest.approx([5 * math.exp(-0.5)] * 3)


def test_pwil_stores_its_reward_with_each_transition():
    algorithm = warmed_up(*tiny("pwil"), "algo.nearest_pair=true", "algo.most_pairs=4000")
    stored, expert = algorithm.learner.buffer.storage[:32], algorithm.expert.buffer.storage
    differences = (stored.obs_action[:, None] - expert.obs_action) * torch.tensor([1, 1, 1, 0.2])
    nearest = differences.square().mean(2).sqrt().amin(1)
    torch.testing.assert_close(stored.reward, 5 * torch.exp(-2 * nearest))


def test_pwil_refuses_images():
    with pytest.raises(runner.InputError, match="images"):
        train("run", *tiny("pwil"), *custom("Pixels", 2))


def test_sqil_pays_1_for_the_experts_half_and_0_for_the_learners():
    learner = warmed_up(*tiny("sqil")).learner
    learner.update(1.0)
    assert learner.sampler.drawn.rewards.tolist() == [1] * 8 + [0] * 8


def test_iq_pays_its_targets_and_repeats_an_ending_for_ever():
    words = ["learner.gamma=0.9", "learner.expert_share=0.25", "algo.alpha=1"]
    algorithm, _ = assemble(*tiny("iq"), *words)
    assert algorithm.learner.objective.expert_reward == 8  # 2α / p
    batch = algorithm.encoder.allocate(4)
    batch.reward[:], batch.terminated[:] = torch.tensor([[8, 8, 0, 0], [0, 1, 0, 1]])
    assert algorithm.target(batch).tolist() == pytest.approx([8, 8 + 9 * 6, 0, 9 * -2])


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("offline, experts", [(False, 4), (True, 16)])
def test_iq_descends_the_papers_loss(offline, experts, fast):
    words = ["algo.alpha=0.7", "algo.absorbing=false", "learner.expert_share=0.25"]
    words += [f"algo.offline={offline}", f"learner.fast={fast}", "learner.ent_coef=0.3"]
    learner = warmed_up(*tiny("iq"), *custom("Reach"), *words, "learner.tau=1e-9").learner
    update = learner.updater
    update.run(0.0)
    (batch,), flat = learner.sampler.batches, update.critics.flat
    found = flat.gradient.clone()

    def soft_value(critics, obs, noise):
        actor = learner.policy.actor
        actions, log_probs = actor.distribution.sample_with_log_prob(actor.outputs(obs), noise.T)
        return critics._q(obs, actions.detach()) - 0.3 * log_probs.detach()

    step = batch.first
    later = soft_value(update.targets, step.next_obs, update.noise[1]).amin(0).detach()
    later *= 0.98 * (1 - step.terminated)
    reward = update.critics.q(step) - later
    value = soft_value(update.critics, step.obs, update.noise[0])
    loss = -reward[:, :experts].mean() + (value - later).mean() + reward.square().mean() / 2.8
    flat.gradient.zero_()
    loss.backward(inputs=flat.parameters)
    torch.testing.assert_close(found, 2.8 * flat.gradient, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("fast", [True, False])
def test_iq_with_first_states_descends_that_form_of_the_loss(fast):
    """For Discrete actions, where V(s) is a sum and needs no noise."""
    words = ["algo.first_states=true", "algo.absorbing=false", "learner.expert_share=0.25"]
    words += [
        f"learner.fast={fast}",
        "learner.gamma=0.5",
        "learner.ent_coef=0.3",
        "learner.tau=1e-9",
    ]
    algorithm = warmed_up(*tiny("iq"), *custom("Corridor"), *words)
    update = algorithm.learner.updater
    update.run(0.0)
    step, flat = update.sampler.batches[0].first, update.critics.flat
    found = flat.gradient.clone()

    def soft_value(critics, obs, lowest=False):
        log_p = algorithm.policy.actor.outputs(obs).detach().log_softmax(1)
        q = critics._of_every_action(obs)
        return (log_p.exp() * ((q.amin(0) if lowest else q) - 0.3 * log_p)).sum(-1)

    later = 0.5 * (1 - step.terminated) * soft_value(update.targets, step.next_obs, True).detach()
    reward, first = update.critics.q(step) - later, algorithm._starts.batch.obs
    loss = -reward[:, :4].mean() + 0.5 * soft_value(update.critics, first).mean()
    flat.gradient.zero_()
    flat.add_gradient(loss + reward.square().mean() / 2)
    torch.testing.assert_close(found, 2 * flat.gradient, rtol=1e-3, atol=1e-5)


def test_offline_iq_takes_no_step_in_the_environment_and_resumes():
    words = [*tiny("iq"), "algo.offline=true"]
    algorithm, _ = assemble(*words)
    algorithm.advance(None, 1.0)
    assert (algorithm.steps, algorithm.learner.buffer.size) == (1, 0)
    whole = finish("whole", *words)
    assert RunFolder("whole").read_info().step_unit == "gradient"
    assert 0 < train("broken", *words, stop=StopAfter(60)).steps < 48
    assert resume("broken").weights_sha256 == whole.weights_sha256


def test_dagger_stores_the_experts_actions_for_the_policys_own_states():
    algorithm, envs = assemble(*tiny("dagger"), *custom("Hover"), "algo.expert_steps=4")
    moves, answers = [], []
    for _ in range(4):
        before = envs.observations
        answers.append([tasks.any_expert(observation) for observation in before])
        algorithm.advance(envs, 0.0)
        moves.append(10 * (envs.observations - before)[:, :2])
    labelled = algorithm.labelled.storage[:8]
    np.testing.assert_allclose(labelled.action, np.concatenate(answers))
    followed = np.isclose(moves, answers, atol=1e-4).all(axis=(1, 2))
    assert followed.tolist() == [True, True, False, False]
    assert algorithm.expert_queries == 8


def test_daggers_loss_is_the_squared_error_to_the_answers():
    algorithm, envs = assemble(*tiny("dagger"), *custom("Hover"), "env.n_envs=1")
    for parameter in algorithm.learner.model.actor.mu.parameters():
        parameter.detach().zero_()
    answer = tasks.any_expert(envs.observations[0])
    algorithm.advance(envs, 1.0)
    assert algorithm.metrics()["train/bc_loss"].item() == pytest.approx((answer**2).mean())


@pytest.mark.parametrize("expert", ["teacher", "teacher/policy.zip"])
def test_dagger_asks_a_run_or_its_zip_and_reports_how_often(expert, monkeypatch):
    finish("teacher", *tiny("bc", "ppo"))
    words = [*tiny("dagger"), f"algo.expert={expert}", "demos.path=null"]
    train("run", *words, stop=StopAfter(50))
    monkeypatch.chdir("teacher")
    assert resume("../run").expert_queries == 48
    assert RunFolder("../run").read_metrics()[-1]["dagger/expert_queries"] == 48


@pytest.mark.parametrize("algo", ["pwil", "sqil", "iq", "dagger"])
def test_cloning_is_an_option_of_each(algo):
    assert not compose([f"algo={algo}"]).algo.bc_weight
    result = finish("run", *tiny(algo), "algo.bc_weight=1", "algo.bc_start_steps=4")
    assert result.cloning and result.cloned_start


@pytest.mark.parametrize("algo", ["pwil", "sqil", "iq", "dagger"])
def test_each_uses_only_what_a_plug_in_can(algo):
    source = (Path(runner.__file__).parent / "algos" / f"{algo}.py").read_text()
    nodes = list(ast.walk(ast.parse(source)))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [name.name for node in nodes if isinstance(node, ast.Import) for name in node.names]
    assert [module for module in modules if module.startswith("runner")] == ["runner"]


@pytest.mark.parametrize("method, weight", [("gail", "auto"), ("plain_gail", 0), ("sqil", 0)])
def test_the_comparison_gives_every_method_the_same_data_and_steps(method, weight):
    line = CommandLine(["sweep=methods", "sweep.demos=data", "env=hopper", f"+method={method}"])
    values = line.settings(line.compose())
    assert (values["total_steps"], values["algo"]["bc_weight"]) == (20_000, weight)
    assert (values["demos"]["path"], values["demos"]["subsample"]) == ("data/Hopper-v5.npz", 20)
    assert values["learner"]["n_steps"] == (1 if method == "sqil" else 3)
