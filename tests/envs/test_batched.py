"""env.vector: simulators that step all their copies at once."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import batched_tasks
import runner
import tasks
from batched_tasks import LIMIT, Drift, expert_episodes
from runner.config.compose import compose
from runner.envs.batched import Simulator
from runner.envs.factory import EnvFactory
from runner.envs.tally import Tally
from runner.runs.checkpoints import Checkpoints
from runner.runs.folder import RunFolder
from running import StopAfter, assemble, contents, finish, resume, tiny, tiny_settings, train

STYLES = ["NEXT_STEP", "SAME_STEP", "DISABLED", "maniskill"]


def drift(style, *words, learner="sac", name="Drift"):
    task = ["env=custom", f"env.id=batched_tasks:{name}-v0", "env.vector=true", "env.n_envs=4"]
    own = [f"env.kwargs.style={style}", "total_steps=200", "env.probe_steps=20"]
    return [*tiny("rl", learner), *task, *own, *words]


def stored(folder="run"):
    """The buffer's observations, actions, next observations, and the two flags."""
    state = Checkpoints(RunFolder(folder).checkpoints).load_latest()
    rows = state["algorithm"]["learner"]["buffer"]["filled"]["rows"].numpy()
    mean, deviation = (state["normaliser"][name].numpy() for name in ("mean", "deviation"))
    size = len(mean)
    now, then = (part * deviation + mean for part in (rows[:, :size], rows[:, -3 - size : -3]))
    return now, rows[:, size : -3 - size], then, rows[:, -3] > 0, rows[:, -2] > 0


@pytest.mark.parametrize("style", STYLES)
def test_every_stored_row_is_a_true_transition_and_every_step_is_counted(style):
    before, result = Drift.steps, finish("run", *drift(style))
    now, actions, then, terminated, ended = stored()
    np.testing.assert_allclose(then - now, np.c_[0.2 * actions, np.ones(len(now))], atol=1e-4)
    assert np.array_equal(terminated, np.abs(then[:, 0]) > 1.1) and terminated.any()
    assert ended[np.isclose(then[:, 1], LIMIT)].all() and then[:, 1].max().round() == LIMIT
    goes_on = ~ended[:-4]
    np.testing.assert_allclose(now[4:][goes_on], then[:-4][goes_on], atol=1e-4)
    assert result.env_steps == Drift.steps - before <= RunFolder("run").read_info().most_env_steps
    assert result.episode_length <= LIMIT and result.success_rate is not None


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("history", [1, 2])
def test_gymnasiums_own_modes_give_only_true_transitions(mode, history):
    def make(num_envs):
        pole = lambda: gymnasium.make("CartPole-v1", max_episode_steps=15)  # noqa: E731
        return SyncVectorEnv([pole] * num_envs, autoreset_mode=mode)

    settings = tiny_settings("rl") | {"env.vector": True, "env.n_envs": 3, "total_steps": 150}
    runner.train(make, None, settings | {"policy.history": history}, "run")
    now, _, then, terminated, ended = stored()
    now, then = now[:, -4:], then[:, -4:]
    np.testing.assert_allclose(then[:, [0, 2]], now[:, [0, 2]] + 0.02 * now[:, [1, 3]], atol=1e-5)
    assert np.array_equal(terminated, np.abs(then[:, 2]) > np.radians(12))
    assert terminated.any() and (ended & ~terminated).any()


def test_a_function_that_returns_a_vector_env_needs_no_setting():
    def make():
        return SyncVectorEnv([lambda: gymnasium.wrappers.TimeLimit(tasks.Keyed(), 10)] * 5)

    settings = tiny_settings("gail", "ppo") | {"env.probe_steps": 20}
    del settings["env.n_envs"]
    run = runner.train(make, tasks.expert_arrays("Keyed", 2, max_episode_steps=10), settings)
    config = RunFolder(run.folder).read_config().env
    assert (config.vector, config.n_envs) == (True, 5)
    assert run.evaluate().return_mean == run.result.return_mean


@pytest.mark.parametrize("style, learner", [("NEXT_STEP", "ppo"), ("SAME_STEP", "sac")])
def test_it_repeats_and_with_a_state_dict_resumes_exactly(style, learner, caplog):
    words = drift(style, learner=learner, name="KeptDrift")
    whole = finish("whole", *words)
    assert 0 < train("run", *words, stop=StopAfter(50)).steps < 200
    assert resume("run").weights_sha256 == whole.weights_sha256
    one = finish("one", *words, "env.instances=1", "eval.every=50")
    assert one.steps == whole.steps and "cannot be restored" not in caplog.text
    assert finish("quiet", *words, "env.instances=1").weights_sha256 == one.weights_sha256


def test_a_resume_refuses_a_simulator_that_has_lost_its_state_dict(monkeypatch):
    train("run", *drift("SAME_STEP", name="KeptDrift"), stop=StopAfter(50))
    before = contents("run/checkpoints")
    monkeypatch.delattr(batched_tasks.KeptDrift, "state_dict")
    with pytest.raises(runner.InputError, match=r"state_dict of 1 .* now 0"):
        resume("run")
    assert contents("run/checkpoints") == before


@pytest.mark.parametrize("instances", ["null", "1"])
def test_without_one_new_episodes_begin_and_the_old_ones_end_there(instances, caplog):
    words = drift("SAME_STEP", f"env.instances={instances}", "eval.every=90")
    train("run", *words, stop=StopAfter(70))
    assert resume("run").steps == 200 and "cannot be restored exactly" in caplog.text
    now, _, then, _, ended = stored()
    np.testing.assert_allclose(now[4:][~ended[:-4]], then[:-4][~ended[:-4]], atol=1e-4)


@pytest.mark.parametrize(
    "word, cause",
    [
        ("env.kwargs.style=lost", "last observation is lost.*compute_final_obs"),
        ("env.id=Pendulum-v1", "no vector entry point"),
        ("policy.chunk=2", "Leave out policy.chunk"),
        ("env.subprocess=true", "does not go with"),
    ],
)
def test_what_cannot_work_is_refused_before_training(word, cause):
    with pytest.raises(runner.InputError, match=cause):
        finish("run", *drift("SAME_STEP"), word)
    assert not RunFolder("run").holds_run()


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 3e38])
def test_only_a_copy_whose_observation_is_not_finite_is_flagged(value):
    simulator = Simulator(EnvFactory(compose(drift("NEXT_STEP")).env), 4, Tally())
    simulator.reset(0)
    simulator._env.state[2] = value
    finite = simulator.step(torch.zeros(4, 1)).host.finite
    assert finite.tolist() == [True, True, np.isfinite(value), True]


@pytest.mark.parametrize("style, learner", [("NEXT_STEP", "sac"), ("maniskill", "ppo")])
def test_tensors_on_the_device_never_visit_the_host(style, learner):
    from runner.devices.simulated import traffic

    np.save("demos.npy", expert_episodes(), allow_pickle=True)
    own = [word for word in drift(style, learner=learner) if word.startswith("env")]
    own += ["demos.path=demos.npy", "device=simulated", "env.kwargs.device=simulated"]
    algorithm, envs = assemble(*tiny("gail", learner), *own, "algo.absorbing_state=shared")
    algorithm.advance(envs, 1.0)
    traffic.clear()
    for _ in range(14):
        algorithm.advance(envs, 1.0)
    assert algorithm.learner.rounds > 0 and algorithm.learner.buffer.storage.ended.any()
    assert +traffic == {"to_host": 14, "host_reads": 1}  # the last is this test's own


def test_the_defaults_follow_the_number_of_copies():
    def settings(learner, copies, *words):
        task = ["env=custom", "env.id=Any-v0", "env.vector=true", f"env.n_envs={copies}"]
        return compose([*task, f"learner={learner}", *words])

    ppo, sac = settings("ppo", 4096), settings("sac", 4096)
    assert min(ppo.total_steps, sac.total_steps) >= 1000 * 4096
    assert ppo.total_steps >= 100 * 4096 * ppo.learner.n_steps
    assert ppo.algo.discriminator.updates == 20 and sac.learner.gradient_steps == 32
    given = settings("ppo", 4096, "total_steps=9", "learner.n_steps=5")
    assert (given.total_steps, given.learner.n_steps) == (9, 5)
    assert settings("sac", 4).learner.gradient_steps == 4


@pytest.mark.slow
def test_gail_learns_the_pole_from_256_copies_with_no_cloning():
    torch.set_num_threads(1)
    settings = {"learner": "ppo", "algo.bc_weight": 0, "tracking.enabled": False}
    settings |= {"env.vector": True, "env.n_envs": 256, "device": "cpu"}
    assert runner.train("CartPole-v1", "bundled:cartpole", settings).result.score > 0.9
