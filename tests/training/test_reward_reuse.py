"""A learned reward as a function, as a wrapper, as a file, and as what a new learner trains on."""

import shutil

import gymnasium
import numpy as np
import pytest
import torch

import runner
import tasks
from runner.cli.main import main
from runner.envs.pool import take
from runner.errors import InputError
from runner.evaluation.saved_reward import Reward
from runner.runs.checkpoints import Checkpoints
from runner.runs.folder import RunFolder
from running import DEVICES_LATER, StopAfter, assemble, custom, finish, resume, tiny, train

pytestmark = pytest.mark.slow

FIELDS = "observations", "actions", "next_observations", "terminals"


def transitions(task):
    arrays = tasks.expert_arrays(task, 2)
    return [arrays[name] for name in FIELDS]


def latest(run):
    return Checkpoints(RunFolder(run).checkpoints).load_latest()


def restored(run, words):
    algorithm, _ = assemble(*words)
    algorithm.load_state_dict(latest(run)["algorithm"])
    return algorithm, algorithm.expert.buffer.storage


@pytest.mark.parametrize(
    "words",
    [
        "algo.reward=logit",
        "algo.absorbing_state=shared algo.reward=positive",
        "algo.state_only=true",
    ],
)
def test_gails_reward_is_the_one_that_its_learner_was_paid(words):
    words = [*tiny(), *custom("Reach", 2), *words.split()]
    finish("run", *words)
    algorithm, expert = restored("run", words)
    assert expert.terminated.any()
    found = runner.load_reward("run")(*transitions("Reach"))
    np.testing.assert_allclose(found, algorithm.reward(expert), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("state_only", [False, True])
def test_airls_reward_is_g_without_the_shaping(state_only):
    words = [*tiny("airl"), *custom("Offset", 2), f"algo.state_only={state_only}"]
    finish("run", *words)
    algorithm, expert = restored("run", words)
    network, reward = algorithm.discriminator.network, runner.load_reward("run")
    observations, actions, *_ = transitions("Offset")
    g = network.reward(network.inputs(expert)[:1]).detach()
    np.testing.assert_allclose(reward(observations, actions), g, atol=1e-5)
    assert np.allclose(reward(observations, actions[::-1]), g, atol=1e-5) == state_only


def test_the_wrapper_pays_the_reward_and_keeps_the_environments_own():
    finish("run", *tiny("airl"))
    reward = runner.load_reward("run")
    env, plain = reward.wrap(gymnasium.make("Pendulum-v1")), gymnasium.make("Pendulum-v1")
    seen, _ = env.reset(seed=3)
    plain.reset(seed=3)
    for action in np.float32([[1.5], [-2], [0]]):
        following, paid, _, _, info = env.step(action)
        assert paid == reward(seen[None], action[None])[0]
        assert info["task_reward"] == plain.step(action)[1]
        seen = following
    with pytest.raises(InputError, match="observation_space of the learned reward"):
        reward.wrap(gymnasium.make("CartPole-v1"))
    with pytest.raises(InputError, match=r"shape \(3,\). Pass a batch of the shape \(N, 3\)"):
        reward(seen, action)
    with pytest.raises(InputError, match="Pass actions too"):
        reward(seen[None])


@pytest.mark.parametrize("device", DEVICES_LATER)
def test_a_new_learner_trains_on_it_alone_and_resumes_without_the_first_run(device):
    finish("first", *tiny("airl"))
    words = [*tiny("rl"), "reward_from=first", f"device={device}", "determinism=strict"]
    whole = finish("whole", *words)
    assert not whole.uses_task_reward
    negated = finish("negated", *words, "env.wrappers=[tasks.Negated]")
    assert negated.weights_sha256 == whole.weights_sha256
    batch = np.float32([[1, 0, 0], [0, 1, 5]]), np.float32([[1], [-2]])
    assert (runner.load_reward("whole")(*batch) == runner.load_reward("first")(*batch)).all()
    assert 0 < train("broken", *words, stop=StopAfter(59)).steps < 48
    shutil.rmtree("first")
    assert resume("broken").weights_sha256 == whole.weights_sha256


@pytest.mark.parametrize(
    "words, message",
    [
        (["algo=rl", "reward_from=cloned"], "learned no reward"),
        (["algo=gail", "reward_from=first"], "Add algo=rl"),
        (["algo=rl", "reward_from=first", "env=cartpole", "learner=ppo"], "of the learned reward"),
    ],
)
def test_a_reward_that_cannot_be_used_is_refused(words, message):
    finish("first", *tiny("airl"))
    finish("cloned", *tiny("bc"))
    with pytest.raises(InputError, match=message):
        train("run", *words, "tracking.enabled=false")


@pytest.mark.parametrize(
    "algo, learner, task, path",
    [
        ("airl", "sac", "Reach", "reward.pt2"),
        pytest.param("airl", "sac", "Cockpit", "reward.onnx", marks=pytest.mark.slow),
        pytest.param("gail", "ppo", "Joystick", "reward.onnx", marks=pytest.mark.slow),
        pytest.param("airl", "ppo", "Corridor", "reward.onnx", marks=pytest.mark.slow),
    ],
)
def test_the_exported_reward_is_the_same(algo, learner, task, path):
    finish("run", *tiny(algo, learner), *custom(task, 2))
    assert main(["export", "run=run", f"out={path}", "what=reward"]) == 0
    env = gymnasium.make(f"{task}-v0")
    *batches, terminated = (take(part, slice(-7, None)) for part in transitions(task))
    batches[1] = batches[1].astype(env.action_space.dtype)
    batches.append(terminated.astype(np.int64))
    if path.endswith(".pt2"):
        found = torch.export.load(path).module()(*map(torch.tensor, batches))
    else:
        import onnxruntime

        session = onnxruntime.InferenceSession(path)
        leaves = [v for b in batches for v in (b.values() if isinstance(b, dict) else [b])]
        names = [each.name for each in session.get_inputs()]
        (found,) = session.run(["reward"], dict(zip(names, leaves, strict=True)))
    np.testing.assert_allclose(found, Reward(latest("run"))(*batches), atol=1e-4)
