"""Held-out demonstrations choose how to clone."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import runner
from goal_tasks import recorded
from runner.learners.cloning import first_layer
from runner.learners.sac.guide import Guide
from runner.runs.checkpoints import Checkpoints
from runner.runs.folder import RunFolder
from running import (
    DEVICES_LATER,
    QUIET,
    StopAfter,
    assemble,
    finish,
    resume,
    tiny,
    tiny_settings,
    train,
)

pytestmark = pytest.mark.slow

BC = ["algo=bc", *QUIET, "eval.every=0", "eval.episodes=1", "total_steps=1000"]


def search(folder="run"):
    return RunFolder(folder).read_info().clone_search


def test_it_prunes_the_inputs_that_only_tell_the_episodes_apart():
    result = finish("run", *recorded("Arm", 10), *BC)
    plain, chosen = search().tried[0], search().chosen
    assert plain.sparsity == 0 < chosen.sparsity
    assert result.cloning_error == chosen.error < plain.error / 2


def test_the_error_is_of_episodes_that_the_clone_has_not_seen():
    """Each episode has one action of its own, which its observations give away by rote alone."""
    random = np.random.default_rng(0)
    seen, actions = random.uniform(-1, 1, (20, 3)), random.choice([-1.0, 1.0], (20, 1))
    episodes = [
        {"observations": np.tile(each, (11, 1)), "actions": np.tile(action, (10, 1))}
        for each, action in zip(seen, actions, strict=True)
    ]
    settings = {"algo": "bc", "total_steps": 1500, "tracking.enabled": False, "eval.every": 0}
    settings |= {"eval.episodes": 1, "demos.repair": False, "demos.actions": "current"}
    run = runner.train("Pendulum-v1", episodes, settings)
    assert run.result.cloning_error > 0.1  # the actions' variance is 0.25


@pytest.mark.parametrize("count", [20, 1])
def test_an_image_encoder_has_not_seen_them_either(count):
    """Each stretch has one frame and one action, which rote alone could connect."""
    random = np.random.default_rng(0)
    frames, actions = random.integers(0, 256, (20, 7, 7, 1)), random.choice([-0.9, 0.9], (20, 2))
    frames, actions = (np.split(each.repeat(5, axis=0), count) for each in (frames, actions))
    episodes = [
        {"observations": np.uint8([*seen, seen[-1]]), "actions": done}
        for seen, done in zip(frames, actions, strict=True)
    ]
    settings = {"algo": "bc", "total_steps": 500, "tracking.enabled": False, "eval.episodes": 0}
    settings |= {"env.kwargs.size": 7, "demos.repair": False, "demos.actions": "current"}
    run = runner.train("tasks:Pixels-v0", episodes, settings)
    assert run.result.cloning_error > 0.4  # the actions' variance is 0.81


def test_frames_that_only_repeat_their_neighbours_give_no_error():
    frame = np.random.default_rng(0).integers(0, 256, (7, 7, 1))
    episode = {"observations": np.uint8([frame] * 101), "actions": np.full((100, 2), 0.3)}
    settings = {"algo": "bc", "total_steps": 500, "tracking.enabled": False, "eval.episodes": 0}
    settings |= {"env.kwargs.size": 7, "demos.repair": False, "demos.actions": "current"}
    run = runner.train("tasks:Pixels-v0", [episode], settings)
    assert run.result.cloning_error is None
    assert [each.error < 1e-5 for each in search(run.folder).tried] == [True]


def test_for_discrete_actions_it_is_the_share_of_wrong_choices_however_confident():
    """The expert's choice is the sign of a feature, and one in five is recorded the other way."""
    random = np.random.default_rng(0)
    seen = random.choice([-0.1, 0.1], (10, 101, 1)).repeat(4, axis=2)
    actions = (seen[:, :-1, 0] > 0) ^ (np.arange(100) % 5 == 0)
    episodes = [{"observations": s, "actions": a * 1} for s, a in zip(seen, actions, strict=True)]
    settings = {"algo": "bc", "total_steps": 500, "tracking.enabled": False, "eval.episodes": 0}
    settings |= {"demos.repair": False, "demos.actions": "current", "env.probe_steps": 0}
    run = runner.train("CartPole-v1", episodes, settings)
    assert run.result.cloning_error == pytest.approx(0.2)


def test_given_settings_are_obeyed_and_the_search_can_be_turned_off():
    words = [*recorded("Arm", 10), *tiny(), "total_steps=600", "learner.learning_starts=600"]
    finish("run", *words, "algo.bc_start_steps=500")
    assert {(each.net_arch, each.steps) for each in search().tried} == {((16, 16), 500)}
    off = finish("off", *words, "algo.bc_start_steps=500", "learner.clone_search=false")
    assert (off.cloning_error, search("off").tried) == (None, [])


def test_a_stopped_search_goes_on_where_it_was():
    words = [*recorded("Arm", 10), *BC]
    whole = finish("whole", *words)
    assert train("run", *words, stop=StopAfter(50)).status == "interrupted"
    (first,) = search().tried
    assert resume("run", stop=StopAfter(50)).status == "interrupted"
    assert len(search().tried) == 2
    assert resume("run").weights_sha256 == whole.weights_sha256
    assert search().tried[0].seconds == first.seconds


@pytest.mark.parametrize("device", DEVICES_LATER[::2])
def test_training_from_the_chosen_clone_resumes_exactly(device):
    words = [*tiny(), *recorded("Arm", 10), "total_steps=500", "algo.bc_start_steps=auto"]
    words += ["learner.net_arch=auto", "checkpoint.every=200", "checkpoint.keep=null"]
    whole = finish("run", *words, f"device={device}")
    folder = RunFolder("run")
    for file in (folder.result_file, sorted(folder.checkpoints.iterdir())[-1]):
        file.unlink()
    assert resume("run").weights_sha256 == whole.weights_sha256
    assert whole.cloning_error is not None


@pytest.mark.parametrize("learner", ["sac", "ppo"])
def test_both_updates_descend_the_same_group_lasso(learner):
    found = []
    for words in (["learner.fast=true"], ["learner.fast=false"]):
        algorithm, _ = assemble(*tiny("bc", learner), *words)
        cloning = runner.Cloning(algorithm.expert.buffer.storage, weight=0.0, sparsity=0.5)
        weight = first_layer(algorithm.policy.actor)
        expected = 0.5 * weight.detach() / weight.detach().norm(dim=0)
        algorithm.learner.cloner(cloning, steps=1).run(1e-3)
        torch.testing.assert_close(weight.grad, expected)
        found.append(weight.detach())
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("learner", ["sac", "ppo"])
@pytest.mark.parametrize("fast", ["true", "false"])
def test_the_robust_loss_settles_on_the_commoner_of_two_ways(learner, fast):
    """The mean of the two is 0.25, which the expert never does."""
    algorithm, _ = assemble(*tiny("bc", learner), f"learner.fast={fast}")
    rows, actor = algorithm.expert.buffer.storage[:4], algorithm.policy.actor
    rows.obs.vector.zero_()
    rows.action.copy_(torch.tensor([[0.5], [0.5], [0.5], [-0.5]]))
    for robust, expected in [(0.0, 0.25), (0.1, 0.5)]:
        cloner = algorithm.learner.cloner(runner.Cloning(rows, robust=robust), steps=100)
        for rate in (1e-2, 1e-3, 1e-4):
            cloner.run(rate)
        action = actor.distribution.sample(actor.outputs(rows.obs), torch.zeros(4, 1))
        assert action[0].item() == pytest.approx(expected, abs=0.04)


def test_both_updates_descend_the_same_robust_loss():
    found = []
    for fast in ("true", "false"):
        algorithm, _ = assemble(*tiny("bc"), f"learner.fast={fast}")
        cloning = runner.Cloning(algorithm.expert.buffer.storage, robust=0.3)
        (cloner := algorithm.learner.cloner(cloning, steps=1)).run(1e-3)
        found.append((cloner.loss, algorithm.policy.actor.flat.gradient))
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("learner", ["sac", "ppo"])
def test_both_updates_drop_the_same_units_and_only_in_cloning(learner):
    found = []
    for fast, dropout in [("true", 0.25), ("false", 0.25), ("false", 0.0)]:
        words = [f"learner.fast={fast}", "learner.net_arch=[40,24]", "learner.batch_size=21"]
        algorithm, _ = assemble(*tiny("bc", learner), *words, "learner.activation_fn=relu")
        actor, rows = algorithm.policy.actor, algorithm.expert.buffer.storage
        before = actor.outputs(rows.obs)
        (cloner := algorithm.learner.cloner(runner.Cloning(rows, dropout=dropout), steps=9)).run(0)
        found.append((cloner.loss, actor.flat.gradient))
        assert actor.outputs(rows.obs).equal(before)
        if dropout:
            assert (cloner.term.kept == 0).float().mean() == pytest.approx(0.25, abs=0.06)
            assert cloner.term.kept.max() == pytest.approx(4 / 3)
    torch.testing.assert_close(*found[:2])
    assert not torch.allclose(found[1][1], found[2][1], atol=1e-4)


def test_with_chunks_a_wide_actor_gets_the_robust_loss_and_the_noise_is_shared_out():
    random = np.random.default_rng(0)
    episodes = [
        {
            "observations": random.uniform(-1, 1, (201, 3)),
            "actions": random.normal(0, 0.3, (200, 1)),
        }
        for _ in range(10)
    ]
    settings = tiny_settings("gail") | {"total_steps": 500, "learner.net_arch": "auto"}
    settings |= {"algo.bc_start_steps": 500, "demos.repair": False, "demos.actions": "current"}
    single, chunked = (
        runner.train("Pendulum-v1", episodes, settings | {"policy.chunk": size}) for size in (1, 4)
    )
    assert not any(each.robust for each in search(single.folder).tried)
    chosen = search(chunked.folder).chosen
    assert chosen.net_arch == (256, 256)
    assert chosen.robust == pytest.approx(0.15**2, rel=0.3)  # the actions' variance, within ±1
    noise = chunked.policy().policy.actor.log_std.bias.exp()
    assert noise.tolist() == pytest.approx([chosen.error**0.5 / 2] * 4, rel=1e-3)


@pytest.mark.parametrize("anchor", ["auto", 0])
def test_the_cloning_weight_of_a_clone_that_falls_drops_with_or_without_an_anchor(anchor):
    words = [*tiny(), *recorded("Clock", 5, length=99), "env.kwargs.length=3"]
    algorithm, envs = assemble(*words, "demos.actions=current", "demos.repair=false")
    learner = algorithm.learner
    while learner.steps < 30:
        learner.collect(envs)
    setup = replace(learner.setup, clone=replace(learner.setup.clone, error=0.001))
    settings = learner.settings.model_copy(update={"anchor_weight": anchor})
    guide = Guide(settings, setup, replace(learner.objective.cloning, weight=300.0), 0.001)
    guide.prepare(learner.updater, learner.buffer, 1e-3, 30, actor_share=1.0)
    assert guide.anchor.cloning.weight == 10


@pytest.mark.parametrize(
    "length, actions, trusted", [(99, 1, True), (3, 1, False), (3, 4, False), (3, 17, True)]
)
def test_a_clone_that_falls_is_let_go_unless_there_are_too_many_actions_to_explore(
    length, actions, trusted
):
    words = [*tiny(), *recorded("Clock", 5, length=99, actions=actions)]
    words += [f"env.kwargs.length={length}", f"env.kwargs.actions={actions}"]
    words += ["total_steps=500", "algo.bc_start_steps=500", "demos.actions=current"]
    result = finish("run", *words, "demos.repair=false")
    learner = Checkpoints(RunFolder("run").checkpoints).load_latest()["algorithm"]["learner"]
    assert learner["trusted"] is trusted
    noise = learner["policy"]["actor.log_std.bias"][0].exp().item()
    assert (noise == pytest.approx(max(result.cloning_error, 1e-5) ** 0.5, rel=1e-4)) == trusted
