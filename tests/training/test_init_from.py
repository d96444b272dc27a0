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
from runner.runs.checkpoints import Checkpoints
from runner.runs.folder import RunFolder
from running import DEVICES_LATER, StopAfter, assemble, custom, finish, resume, tiny, train

pytestmark = pytest.mark.slow

MODELS = {"sac": SAC, "ppo": PPO}
CRITICS_ONLY = "learner.critic_warmup=1"


def actions(path, learner, task):
    env = gymnasium.make(task)
    observations = stack([env.reset(seed=seed)[0] for seed in range(9)])
    return MODELS[learner].load(path, device="cpu").predict(observations, deterministic=True)[0]


@pytest.mark.parametrize("device", DEVICES_LATER)
@pytest.mark.parametrize(
    "learner, task", [("sac", "Offset"), ("sac", "Keyed"), ("ppo", "Offset"), ("ppo", "Joystick")]
)
def test_while_only_the_critics_train_the_policy_acts_as_its_start(learner, task, device):
    """The two runs normalise differently: one by the demonstrations, one by random steps."""
    env = custom(task, 3)
    finish("first", *tiny("bc", learner), *env)
    words = [*tiny("rl", learner), *env, "init_from=first", f"device={device}"]
    finish("run", *words, CRITICS_ONLY)
    before = actions("first/policy.zip", learner, f"{task}-v0")
    np.testing.assert_allclose(actions("run/policy.zip", learner, f"{task}-v0"), before, atol=1e-4)
    assert RunFolder("run").read_metrics()[-1].keys() & {"train/critic_loss", "train/value_loss"}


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
    finish(
        "run", *tiny("gail", learner), "init_from=stock.zip", "algo.bc_start_steps=9", CRITICS_ONLY
    )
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


def test_the_anchor_keeps_the_starting_policy_while_the_actor_moves_on():
    algorithm, envs = assemble(*tiny("rl"), "init_from=first", "total_steps=200")
    seen = envs.observations
    start = algorithm.policy.act(seen)
    while algorithm.steps < 200:
        algorithm.advance(envs, 1.0)
    anchor = algorithm.learner.guide.anchor
    assert (anchor.frozen.act(seen) == start).all() and (algorithm.policy.act(seen) != start).all()
    assert anchor.frozen.actor.cloning_loss(anchor.cloning.expert) < 1e-10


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
    assert RunFolder("runs/mixed").read_info().uses_task_reward
    for name, marked in (("runs", True), ("runs/mixed", True), ("runs/pure", False)):
        assert main(["report", f"runs={name}", f"out={name}.html"]) == 0
        assert ("Not pure imitation" in Path(f"{name}.html").read_text()) == marked


def test_mixing_needs_a_reward():
    rewardless = "env.wrappers=[{name:tasks.Rewardless,kwargs:{value:null}}]"
    with pytest.raises(InputError, match="reward is None"):
        train("run", *tiny(), rewardless, "algo.task_reward_weight=1")
