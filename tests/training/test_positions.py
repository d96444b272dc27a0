"""Angles that wrap around, and actions that are targets for an observed position."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces

import runner
from goal_tasks import InParts, Wheel, recorded
from runner import demos
from runner.data.tensors import TensorEncoder
from runner.demos import Demonstrations
from runner.demos.angles import wrapping_angles
from runner.devices.transfer import to_device, to_numpy
from runner.envs.pool import Step, stack
from runner.envs.spaces import Angle, ObservationCodec
from runner.errors import InputError
from runner.learners.sac.anchor import Anchor
from runner.runs.checkpoints import Checkpoints
from runner.runs.folder import RunFolder
from runner.runs.record import Clone
from running import DEVICES_LATER, QUIET, StopAfter, assemble, finish, resume, tiny, train

ANGLE = Angle("", 2, 2 * np.pi)
SEARCHED = ["total_steps=500", "algo.bc_start_steps=500", "learner.train_freq=20"]


def wheel(episodes=40, **kwargs):
    given = [f"env.kwargs.{key}={value}" for key, value in kwargs.items()]
    return [*recorded("Wheel", episodes, **kwargs), *given, "demos.actions=current"]


def shown():
    with np.load("Wheel.npz") as file:
        return [file[name] for name in ("observations", "actions", "next_observations")]


def with_residuals(*words, **inputs):
    """The algorithm that a search would have asked for."""
    clone = Clone((8,), 0, residual=True)
    return assemble(*tiny(), *words, clone=clone, angles=(ANGLE,), **inputs)[0]


TURNING = np.arange(0, 20, 0.3)


@pytest.mark.parametrize(
    "values, period",
    [
        (TURNING % (2 * np.pi), 2 * np.pi),
        (np.degrees(-TURNING) % 360 - 180, 360),
        ([3.14, -3.13, 3.12, 3.13, -3.14], 2 * np.pi),  # a gripper that points down
        (TURNING, None),
        (np.sin(TURNING) * 3.1, None),
        (TURNING % 9, None),
        ([0, 1, 0, 1], None),
        ([0, 6.2, 3, 0], None),
    ],
)
def test_an_angle_is_known_by_its_jumps(values, period):
    frames = {"observations/arm": np.float32([[[0.5, each]] for each in values])}
    flags = np.zeros(len(values) - 1, bool)
    given = Demonstrations(frames, np.arange(len(flags)), ~flags, None, None, flags, flags, 1, 0, 0)
    codec = ObservationCodec(spaces.Dict(arm=spaces.Box(-999, 999, (1, 2))))
    assert wrapping_angles(given, codec) == ((Angle("arm", 1, period),) if period else ())


def test_no_number_jumps_with_it_even_in_a_history():
    space = spaces.Dict(a=spaces.Discrete(2), b=spaces.Box(-999, 999, (2, 2)))
    codec = ObservationCodec(space, history=2, angles=[Angle("b", 0, 360)])
    found = codec.vector({"a": np.array([1]), "b": np.float32([[[359, 5], [1, 7]]])})
    sine, cosine = np.sin(np.radians(1)), np.cos(np.radians(1))
    np.testing.assert_allclose(found, [[0, 1, -2 * sine, 0, -2, sine, cosine, 7]], atol=1e-6)


@pytest.mark.parametrize("history, chunk, layers", [(1, 1, "[16]"), (3, 4, "[16,8,12]")])
def test_the_saved_policy_gives_the_actions_that_the_residuals_stand_for(history, chunk, layers):
    words = [f"policy.history={history}", f"policy.chunk={chunk}", f"learner.net_arch={layers}"]
    algorithm = with_residuals(*wheel(), *words)
    policy, residuals = algorithm.policy, algorithm.expert.buffer.storage.action
    assert all(0.1 < each < 0.34 for each in residuals[:, 0::3].std(0))
    assert residuals[:, 2::3].abs().min() > 0.999  # the grip follows no position
    seen = np.float32(np.random.default_rng(0).normal(50, 30, (200, history, 3)).squeeze())
    actions = policy.act(seen)
    np.testing.assert_allclose(
        policy.exported().predict(seen, deterministic=True)[0], actions, atol=0.01
    )

    near, flags = np.abs(actions - 50).reshape(200, -1, 3)[..., :2].max((1, 2)) < 49, np.zeros(200)
    rows = policy.encoder.allocate(200)
    policy.encoder.write(Step(seen, actions, seen, flags, flags, flags), rows.shared_rows)
    given = policy.actor.outputs(rows.obs).chunk(2, 1)[0].tanh()
    assert near.sum() > 20
    torch.testing.assert_close(rows.action[near], given[near], atol=1e-3, rtol=0)


@pytest.mark.parametrize("device", DEVICES_LATER)
def test_a_simulators_tensors_are_read_and_driven_alike(device):
    algorithm = with_residuals(*wheel(), f"device={device}")
    policy, seen = algorithm.policy, shown()[0][::50]
    encoder = TensorEncoder(policy.encoder)
    obs = encoder.obs({"": to_device(seen, algorithm.device)})
    given = policy.actor.outputs(obs).detach().chunk(2, 1)[0].tanh()
    sent, stored = encoder.actions(obs, given)
    np.testing.assert_allclose(to_numpy(sent), policy.act(seen), atol=1e-3)
    np.testing.assert_array_equal(to_numpy(stored), to_numpy(given))


def test_the_anchor_is_stronger_until_the_runs_steps_outweigh_the_demonstrations():
    algorithm, envs = assemble(*tiny(), *wheel(), clone=Clone((8,), 0, residual=True))
    learner, rows = algorithm.learner, algorithm.expert.buffer.storage
    learner.collect(envs)
    anchor, found = Anchor(learner.setup, 2.0, runner.Cloning(rows, 0.0)), []
    for steps in (25_000, 50_000, 100_000):
        anchor.hold(learner.buffer, steps, share=1.0)
        found.append(anchor.cloning.weight.item())
    assert len(rows) == 2000 and found == [4, 2, 2]


@pytest.mark.parametrize("given", [{"episodes": 30}, {"lag": 0}])
def test_few_rows_or_an_echo_of_the_last_action_give_no_residuals(given):
    assert with_residuals(*wheel(**given)).encoder.residual is None


@pytest.mark.slow
def test_both_make_a_short_cloning_more_precise():
    words = [*wheel(period=360), *QUIET, "algo=bc", "total_steps=1000", "eval.every=0"]
    (seen, actions, _), errors = shown(), []
    for name, searches in (("found", True), ("plain", False)):
        finish(name, *words, "eval.episodes=1", f"learner.clone_search={searches}")
        given = runner.load(name).policy().predict(seen, deterministic=True)[0]
        errors.append(np.square(given - actions)[:, :2].mean())
    assert errors[0] < errors[1] / 2
    said = RunFolder("found").log_file.read_text()
    assert "wraps around: observation[2]" in said and "follow observed positions" in said


@pytest.mark.slow
def test_a_resume_is_exact_and_keeps_the_units_when_demonstrations_are_added():
    words = [*tiny(), *wheel(), *SEARCHED, "policy.history=2", "policy.chunk=2"]
    whole = finish("whole", *words, "learner.lr_decay=0")
    assert RunFolder("whole").read_info().clone_search.chosen.residual
    assert finish("parts", *words, "learner.lr_decay=0").weights_sha256 == whole.weights_sha256
    longer = resume("whole", total_steps=900)
    assert resume("parts", total_steps=900, stop=StopAfter(3)).status == "interrupted"
    assert resume("parts").weights_sha256 == longer.weights_sha256

    before = Checkpoints(RunFolder("whole").checkpoints).load_latest()["residual"]
    paths = ["Wheel.npz", recorded("Wheel", 5, first_seed=100)[-1].partition("=")[2]]
    assert resume("whole", **{"total_steps": 1000, "demos.path": paths}).status == "finished"
    after = Checkpoints(RunFolder("whole").checkpoints).load_latest()["residual"]
    torch.testing.assert_close(after, before, rtol=0, atol=0)


@pytest.mark.slow
def test_policy_and_reward_serve_every_later_use():
    words = [*tiny(), *wheel()]
    finish("run", *words, *SEARCHED)
    run, (seen, actions, _) = runner.load("run"), shown()
    expected = run.policy().predict(seen, deterministic=True)[0]

    np.save("seen.npy", seen)
    alone = (
        "import sys, numpy as np; sys.modules['runner'] = None; from stable_baselines3 import SAC;"
        "model = SAC.load('run/policy.zip');"
        "np.save('given.npy', model.predict(np.load('seen.npy'), deterministic=True)[0])"
    )
    subprocess.run([sys.executable, "-c", alone], check=True)
    np.testing.assert_array_equal(np.load("given.npy"), expected)
    assert run.export("policy.onnx").difference < 1e-2
    assert run.export("reward.pt2", what="reward").difference < 1e-3

    state = Checkpoints(RunFolder("run").checkpoints).load_latest()
    algorithm = with_residuals(*wheel(), *SEARCHED)
    algorithm.load_state_dict(state["algorithm"])
    paid = algorithm.reward(algorithm.expert.buffer.storage)
    np.testing.assert_allclose(runner.load_reward("run")(seen, actions), paid, atol=1e-4)

    later = [*tiny("rl"), "env=custom", "env.id=goal_tasks:Wheel-v0", "demos.path=null"]
    finish("tuned", *later, "init_from=run", "reward_from=run", "learner.learning_rate=1e-30")
    tuned = runner.load("tuned").policy().predict(seen, deterministic=True)[0]
    np.testing.assert_allclose(tuned, expected, atol=1e-2)
    np.testing.assert_allclose(runner.load_reward("tuned")(seen, actions), paid, atol=1e-4)

    finish("plain", *later)
    with pytest.raises(InputError, match="differ in the angles"):
        train("mixed", *later, "init_from=plain", "reward_from=run")


def in_parts(*keys):
    """Settings for the wheel with a Dict, its demonstrated observations, and their actions."""
    words, env = wheel(), InParts(Wheel(), keys)
    with np.load("Wheel.npz") as file:
        arrays = {name: file[name] for name in file if name != "format_version"}
    for name in ("observations", "next_observations"):
        arrays[name] = stack(list(map(env.observation, arrays[name])))
    demos.save(Path(f"{keys[0]}.npz"), **arrays)
    wrapper = f"{{name:goal_tasks.InParts,kwargs:{{keys:[{','.join(keys)}]}}}}"
    words += [f"env.wrappers=[{wrapper}]", f"demos.path={keys[0]}.npz"]
    return words, arrays["observations"], arrays["actions"]


@pytest.mark.slow
def test_a_reward_of_residuals_serves_a_dict_in_another_order():
    words, seen, actions = in_parts("hand", "angle")
    finish("run", *tiny(), *words, *SEARCHED)
    assert RunFolder("run").read_info().clone_search.chosen.residual
    words = [*tiny("rl"), *in_parts("angle", "hand")[0], "demos.path=null"]
    finish("other", *words, "reward_from=run")
    first, second = (runner.load_reward(name)(seen, actions) for name in ("run", "other"))
    assert first.std() > 1e-3
    np.testing.assert_allclose(second, first, atol=1e-5)


@pytest.mark.slow
def test_both_are_found_beside_a_camera():
    words, seen, actions = in_parts("camera", "hand", "angle")
    result = finish("run", *tiny(), *words, *SEARCHED)
    said = RunFolder("run").log_file.read_text()
    assert "wraps around: angle[0]" in said and "follow observed positions" in said
    given = runner.load("run").policy().predict(seen, deterministic=True)[0]
    staying = np.abs(seen["hand"] - actions[:, :2]).mean()
    assert np.abs(given - actions)[:, :2].mean() < staying / 2
    assert runner.load("run").export("policy.onnx").difference < 1e-2
    assert resume("run", total_steps=result.steps + 40).status == "finished"


@pytest.mark.slow
@pytest.mark.parametrize(
    "words", [tiny("gail", "ppo"), tiny("airl"), [*tiny(), "learner.activation_fn=tanh"]]
)
def test_other_methods_get_the_angles_and_plain_actions(words):
    finish("run", *words, *wheel(), *SEARCHED[:2], "learner.clone_search=true")
    assert not RunFolder("run").read_info().clone_search.chosen.residual
    policy = runner.load("run").policy()
    turned = shown()[0] + np.float32([0, 0, 2 * np.pi])
    first, second = (policy.predict(each, deterministic=True)[0] for each in (shown()[0], turned))
    np.testing.assert_allclose(first, second, atol=1e-2)
