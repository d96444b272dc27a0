from contextlib import closing

import numpy as np
import pytest

from runner.config.compose import compose
from runner.envs import course
from runner.envs.factory import EnvFactory
from runner.envs.pool import EnvPool
from runner.envs.rollouts import random_actor
from running import StopAfter, custom, finish, resume, tiny, train


def pool_after(steps, *words):
    factory = EnvFactory(compose(words).env)
    pool = EnvPool(factory, 2)
    pool.start(7)
    act = random_actor(factory.describe().action_space, 0)
    return pool, act, [pool.step(act(np.zeros(2))) for _ in range(steps)]


def test_an_episodes_last_observation_is_not_the_next_ones_first():
    pool, _, steps = pool_after(3, "env.kwargs.max_episode_steps=3")
    assert [step.ended.all() for step in steps] == [False, False, True]
    assert not steps[-1].terminated.any()
    moved = np.abs(steps[-1].next_observations - steps[-1].observations)[:, :2]
    assert moved.max() < 0.2
    assert not np.allclose(pool.observations, steps[-1].next_observations, atol=0.05)
    assert not np.allclose(pool.observations, steps[0].observations, atol=0.05)


@pytest.mark.parametrize("env", ["pendulum", "cartpole", "hopper"])
def test_a_restored_pool_goes_on_exactly(env):
    original, act, steps = pool_after(230, f"env={env}")
    assert any(step.ended.any() for step in steps)
    restored, *_ = pool_after(0, f"env={env}")
    assert restored.restore(original.state(), 7)
    for _ in range(60):
        actions = act(np.zeros(2))
        np.testing.assert_equal(tuple(restored.step(actions)), tuple(original.step(actions)))


def test_an_endless_episode_is_not_remembered(monkeypatch):
    monkeypatch.setattr(course, "LONGEST_REPLAY", 5)
    pool, *_ = pool_after(8)
    assert [state["actions"] for state in pool.state()] == [None, None]
    assert not pool.restore(pool.state(), 7)


def test_wrappers_and_kwargs_come_from_the_settings():
    wrapper = "{name:gymnasium.wrappers.FrameStackObservation,kwargs:{stack_size:3}}"
    factory = EnvFactory(compose([f"env.wrappers=[{wrapper}]", "env.kwargs.g=1.6"]).env)
    with closing(factory()) as env:
        assert (env.observation_space.shape, env.unwrapped.g) == ((3, 3), 1.6)
    assert factory.describe().max_episode_steps == 200


@pytest.mark.slow
def test_subprocess_workers_give_the_same_run_and_resume():
    words = [*tiny(), *custom("Keyed")]
    train("workers", *words, "env.subprocess=true", stop=StopAfter(60))
    assert resume("workers").weights_sha256 == finish("local", *words).weights_sha256


@pytest.mark.slow
def test_a_crash_in_a_worker_fails_the_run_with_its_traceback():
    words = [
        "env=custom",
        "env.id=tasks:Faulty-v0",
        "env.kwargs.fault=crash",
        "env.subprocess=true",
    ]
    assert "ZeroDivisionError: the simulator broke" in train("run", *tiny("rl"), *words).error
