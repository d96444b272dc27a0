"""Training that starts from a saved policy, and the environment's reward mixed into imitation."""

import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from stable_baselines3 import DQN, PPO, SAC

from runner.cli.main import main
from runner.envs.pool import stack
from runner.errors import InputError
from runner.learners.sac.anchor import Anchor
from runner.learners.warmup import resting_steps
from runner.runs.checkpoints import Checkpoints
from runner.runs.folder import RunFolder
from running import DEVICES_LATER, StopAfter, assemble, custom, finish, resume, tiny, train

MODELS = {"sac": SAC, "ppo": PPO}
RESTING = "learner.critic_warmup=1"


def actions(path, learner, task):
    env = gymnasium.make(task)
    observations = stack([env.reset(seed=seed)[0] for seed in range(9)])
    return MODELS[learner].load(path, device="cpu").predict(observations, deterministic=True)[0]


@pytest.mark.parametrize("device", DEVICES_LATER)
@pytest.mark.parametrize(
    "learner, task", [("sac", "Offset"), ("sac", "Keyed"), ("ppo", "Offset"), ("ppo", "Joystick")]
)
def test_a_resting_actor_acts_as_the_policy_that_it_starts_from(learner, task, device):
    """The two runs normalise differently: one by the demonstrations, one by random steps."""
    env = custom(task, 3)
    finish("first", *tiny("bc", learner), *env)
    words = [*tiny("rl", learner), *env, "init_from=first", f"device={device}"]
    finish("rests", *words, RESTING)
    before = actions("first/policy.zip", learner, f"{task}-v0")
    np.testing.assert_allclose(
        actions("rests/policy.zip", learner, f"{task}-v0"), before, atol=1e-4
    )
    assert RunFolder("rests").read_metrics()[-1].keys() & {"train/critic_loss", "train/value_loss"}


@pytest.mark.parametrize("learner", MODELS)
def test_the_critics_train_first_and_the_actor_after_them(learner):
    finish("first", *tiny("bc", learner))
    words = [
        *tiny("rl", learner),
        "init_from=first",
        "total_steps=120",
        "learner.critic_warmup=0.4",
    ]
    finish("run", *words, "checkpoint.every=24", "checkpoint.keep=null", "learner.lr_decay=0")
    files = Checkpoints(RunFolder("run").checkpoints).files()
    weights = [torch.load(f)["state"]["algorithm"]["learner"]["policy"] for f in files]
    actor, critic = {
        "sac": ("actor.mu.weight", "critic.qf0.0.weight"),
        "ppo": ("action_net.weight", "value_net.weight"),
    }[learner]
    assert weights[1][actor].equal(weights[0][actor])
    assert not weights[1][critic].equal(weights[0][critic])
    assert not weights[-1][actor].equal(weights[0][actor])


@pytest.mark.parametrize("learner", MODELS)
def test_a_stock_model_brings_its_architecture(learner, caplog):
    network = {"net_arch": [24, 8], "activation_fn": torch.nn.Tanh}
    MODELS[learner]("MlpPolicy", "Pendulum-v1", policy_kwargs=network, seed=0).save("stock.zip")
    finish("run", *tiny("gail", learner), "init_from=stock.zip", "algo.bc_start_steps=9", RESTING)
    settings = RunFolder("run").read_config().learner
    assert (settings.net_arch["pi"], settings.activation_fn) == ([24, 8], "tanh")
    found, expected = (actions(f, learner, "Pendulum-v1") for f in ("run/policy.zip", "stock.zip"))
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert "as the policy in init_from has it" in Path("run/train.log").read_text() + caplog.text


def test_the_anchor_holds_sacs_actor_near_its_start():
    finish("first", *tiny("bc"))
    words = [*tiny("rl"), "init_from=first", "total_steps=400", "learner.actor_average=0"]
    moved = []
    for weight in (0, 100):
        finish(f"run{weight}", *words, f"learner.anchor_weight={weight}")
        old, new = (
            actions(f"{n}/policy.zip", "sac", "Pendulum-v1") for n in ("first", f"run{weight}")
        )
        moved.append(np.abs(new - old).mean())
    assert moved[1] < moved[0] / 3


@pytest.mark.parametrize(
    "total, steps, share, expected",
    [(8000, 0, 0.5, 60), (8000, 8000, 1, 2), (10**5, 5000, 1, 2 * 15**0.5), (10**5, 10**5, 1, 2)],
)
def test_the_anchors_weight(total, steps, share, expected):
    algorithm, envs = assemble(*tiny("rl"))
    learner = algorithm.learner
    learner.collect(envs)
    anchor = Anchor(learner.actor, 2.0, total)
    anchor.hold(learner.buffer, steps, share)
    assert anchor.cloning.weight.item() == pytest.approx(expected)


@pytest.mark.parametrize(
    "fraction, total, actions, expected",
    [
        (None, 8000, 1, 800),
        (None, 10**5, 2, 3000),
        (None, 10**6, 6, 27_000),
        (0.5, 10**5, 1, 50_000),
    ],
)
def test_a_long_run_rests_no_longer_than_its_actions_need_unless_told(
    fraction, total, actions, expected
):
    assert resting_steps(fraction, total, actions) == pytest.approx(expected)


@pytest.mark.parametrize(
    "words, steps, parts",
    [(["init_from=first"], 2000, 10), (["init_from=first"], 20_000, 3), ([], 20_000, 10)],
)
def test_the_saved_actor_averages_over_more_once_the_anchor_has_settled(words, steps, parts):
    finish("first", *tiny("bc"))
    algorithm, envs = assemble(*tiny("rl"), "total_steps=100000", *words)
    learner = algorithm.learner
    learner.collect(envs)
    before = learner.final_weights()["actor.mu.bias"]
    learner.model.actor.mu.bias.detach().add_(1)
    learner.steps, learner.rounds = steps, 100
    learner.update(rate_factor=0)
    moved = learner.final_weights()["actor.mu.bias"] - before
    assert moved.item() == pytest.approx(parts / (parts + 100), abs=1e-5)


def test_the_anchor_gives_the_starting_policys_actions_in_new_states_and_beside_them():
    algorithm, envs = assemble(*tiny("rl"))
    learner, network = algorithm.learner, algorithm.learner.actor.network
    anchor, start = Anchor(learner.actor, 2.0, 8000), network.flat.values.clone()
    for _ in range(26):
        learner.collect(envs)
        anchor.hold(learner.buffer, learner.steps, 1)
        network.flat.values.add_(0.01)
    torch.testing.assert_close(network.flat.values, start + 0.26)
    rows, visited = anchor.cloning.expert, learner.buffer.storage[: learner.buffer.size]
    same = (rows.obs.vector[:, None] == visited.obs.vector).all(2)
    assert same.any(0).all() and same.any(1).sum() == len(rows) / 2
    network.flat.values.copy_(start)
    assert network.cloning_loss(rows) < 1e-10


@pytest.mark.parametrize(
    "words, steps, expected",
    [
        (["init_from=first"], 0, 0),
        (["init_from=first"], 40, 2),
        (["learner.learning_starts=0"], 40, 0),
    ],
)
def test_after_easing_in_a_quarter_of_the_environments_get_no_noise(words, steps, expected):
    finish("first", *tiny("bc"))
    algorithm, envs = assemble(*tiny("rl"), "env.n_envs=8", *words)
    learner = algorithm.learner
    learner.steps = steps
    usual = learner.actor.act(envs.observations, explore=False)
    assert (learner.explore(envs.observations) == usual).sum() == expected


@pytest.mark.parametrize("device", DEVICES_LATER)
@pytest.mark.parametrize("task", ["Offset", "Pixels", "Discrete"])
def test_sac_fine_tunes_in_every_kind_of_space(task, device):
    env = ["env=cartpole"] if task == "Discrete" else custom(task, 3)
    first = finish("first", *tiny("bc"), *env)
    tuned = finish("run", *tiny("rl"), *env, "env.n_envs=4", "init_from=first", f"device={device}")
    assert tuned.weights_sha256 != first.weights_sha256
    assert np.isfinite(RunFolder("run").read_metrics()[-1]["train/actor_loss"])


def test_a_resume_is_exact_and_no_longer_needs_the_first_run():
    finish("first", *tiny("bc"))
    words = [*tiny("rl"), "init_from=first", "env.n_envs=4", "total_steps=160"]
    whole = finish("whole", *words)
    stopped = train("broken", *words, stop=StopAfter(105))  # 80 are the baseline and the start
    assert 24 < stopped.steps < 116  # between the anchor's first two draws
    shutil.rmtree("first")
    assert resume("broken").weights_sha256 == whole.weights_sha256


@pytest.mark.parametrize(
    "words, message",
    [
        (["init_from=first", "env=custom", "env.id=tasks:Reach-v0"], "observation_space of the"),
        (["init_from=nowhere.zip"], "nowhere.zip does not exist"),
        (["init_from=other"], "Use learner=ppo"),
    ],
)
def test_a_policy_that_does_not_fit_is_refused_before_training(words, message):
    finish("first", *tiny("bc"))
    finish("other", *tiny("bc", "ppo"))
    with pytest.raises(InputError, match=message):
        train("run", *tiny("rl"), *words)
    assert not RunFolder("run").holds_run()


def test_a_policy_without_an_actor_is_refused():
    DQN("MlpPolicy", "CartPole-v1", buffer_size=1).save("dqn.zip")
    with pytest.raises(InputError, match=r"DQNPolicy.*`record` the policy"):
        train("run", *tiny("rl", "ppo"), "env=cartpole", "init_from=dqn.zip")


def test_the_task_reward_is_added_with_its_weight():
    algorithms = [assemble(*tiny(), f"algo.task_reward_weight={weight}") for weight in (0, 0.25)]
    for algorithm, envs in algorithms:
        algorithm.learner.collect(envs)
    pure, mixed = (a.learner.buffer.storage[:2] for a, _ in algorithms)
    assert (pure.reward == 0).all() and (mixed.reward < 0).all()
    first, second = (algorithm.reward(mixed) for algorithm, _ in algorithms)
    torch.testing.assert_close(second, first + 0.25 * mixed.reward)


def test_a_run_that_mixes_in_the_task_reward_is_marked():
    assert not finish("runs/pure", *tiny()).uses_task_reward
    assert finish("runs/mixed", *tiny(), "algo.task_reward_weight=0.5").uses_task_reward
    assert RunFolder("runs/mixed").read_info()["uses_task_reward"]
    for name, marked in (("runs", True), ("runs/mixed", True), ("runs/pure", False)):
        assert main(["report", f"runs={name}", f"out={name}.html"]) == 0
        assert ("Not pure imitation" in Path(f"{name}.html").read_text()) == marked


def test_mixing_needs_a_reward():
    rewardless = "env.wrappers=[{name:tasks.Rewardless,kwargs:{value:null}}]"
    with pytest.raises(InputError, match="reward is None"):
        train("run", *tiny(), rewardless, "algo.task_reward_weight=1")
