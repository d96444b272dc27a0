"""Environments that cannot be trained on are refused before training, with cause and remedy."""

import threading
from collections import deque
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit
from hypothesis import given, settings
from hypothesis import strategies as st
from yaml import safe_dump, safe_load

import runner
from odd_tasks import Shared, odd
from runner.cli.main import main
from runner.config.plain import from_plain, to_plain
from runner.runs.folder import RunFolder
from running import finish, tiny, tiny_settings
from tasks import Corridor, Hover, Keyed, Pixels


def altered(base=Hover, **members):
    return type("Altered", (base,), members)


def stepping(change):
    return altered(step=lambda self, action: change(*Hover.step(self, action)))


FAULTS = {
    "old reset": (altered(reset=lambda self: Hover.reset(self)[0]), "old Gym API.*shimmy"),
    "bare reset": (altered(reset=lambda self, **kw: Hover.reset(self, **kw)[0]), "old Gym API"),
    "old step": (stepping(lambda o, r, d, t, i: (o, r, d, i)), "old Gym API.*five values"),
    "vector reward": (stepping(lambda o, r, *rest: (o, np.ones(2), *rest)), "must be one number"),
    "no reward": (stepping(lambda o, r, *rest: (o, None, *rest)), "must be one number"),
    "short step": (stepping(lambda o, *rest: (o[:3], *rest)), r"step has the shape \(3,\)"),
    "other shape": (altered(observation_space=spaces.Box(-1, 1, (5,))), r"the shape \(4,\)"),
    "dict for box": (altered(observe=lambda _: {"x": 1.0}), "is a dict.*Correct observation_space"),
    "lost key": (altered(Keyed, observe=lambda _: {"mirror": 0}), "keys"),
    "float pixels": (altered(Pixels, observe=lambda s: Pixels.observe(s) / 510), "from 0 to 0.5"),
    "huge actions": (
        altered(action_space=spaces.Box(-3.4e38, 3.4e38, (2,))),
        "bounds that stand for infinity",
    ),
}


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize("registered", [True, False])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_interface_is_refused(fault, registered, monkeypatch):
    kind, message = FAULTS[fault]
    spec = gymnasium.envs.registration.EnvSpec("Altered-v0", kind, max_episode_steps=10)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    with pytest.raises(runner.InputError, match=message):
        runner.train(spec.id if registered else kind, settings=tiny_settings(), folder="run")
    assert not RunFolder("run").holds_run()


def test_a_category_beyond_its_space_is_refused():
    kind = altered(Corridor, reset=lambda self, **kw: (Corridor.reset(self, **kw)[0] + 8, {}))
    with pytest.raises(runner.InputError, match=r"reset has values .* Discrete\(8\)"):
        runner.train(kind, settings=tiny_settings("rl", "ppo"))


def test_a_class_of_the_old_gym_is_refused():
    with pytest.raises(runner.InputError, match=r"returned a Old.*shimmy"):
        runner.train(type("Old", (), {"step": None}), settings=tiny_settings())


def test_a_closure_that_cannot_go_to_a_subprocess_is_refused():
    lock = threading.Lock()
    with pytest.raises(runner.InputError, match=r"cannot be sent.*env\.subprocess=false"):
        runner.train(lambda: lock and Hover(), settings=tiny_settings() | {"env.subprocess": True})


@pytest.mark.parametrize("key", ["learner.net_arch", "algo.discriminator.net_arch"])
def test_a_network_too_large_for_memory_is_refused(key, capsys):
    assert main([*tiny(), f"{key}=[1000000,1000000]"]) == 2
    assert f"Lower {key}" in capsys.readouterr().err


@pytest.mark.parametrize("wrapped", [True, False])
def test_one_object_for_every_instance_is_refused(wrapped):
    only = Hover()
    with pytest.raises(runner.InputError, match=r"same object.*env\.instances=1"):
        runner.train(lambda: TimeLimit(only, 10) if wrapped else only, settings=tiny_settings())


@pytest.mark.parametrize("noisy", [True, False])
def test_instances_that_share_a_simulator_are_refused(noisy):
    with pytest.raises(runner.InputError, match=r"share their state.*env\.instances=1"):
        runner.train(lambda: Shared(noisy), settings=tiny_settings())


@pytest.mark.filterwarnings("ignore:.*WARN")
def test_an_environment_that_ignores_its_seed_is_not_taken_for_shared():
    assert finish("run", *tiny("rl"), *odd("Noisy")).steps == 48


KWARGS = {
    "costs": {1: 0.5, (2, 3): [np.int64(4)], "a.b": {"c.d": None}},
    "top.level": (1, (2.5, "x")),
    "size": np.float32(0.1),
    "mask": np.eye(2, dtype=bool),
    "file": Path("maps/a.txt"),
    "text": "${not.resolved}",
    "limit": float("inf"),
    "empty": {},
}


@pytest.mark.parametrize("nested", [True, False])
def test_kwargs_from_python_arrive_as_given_in_training_resuming_and_evaluation(nested):
    seen = []

    def make(**kwargs):
        seen.append(repr(sorted(kwargs.items())))
        return TimeLimit(Hover(), 10)

    given = {"env": {"kwargs": KWARGS}} if nested else {"env.kwargs": KWARGS}
    run = runner.train(make, settings=tiny_settings() | given)
    runner.resume(run.folder, make, settings=given | {"total_steps": 50}).evaluate()
    assert set(seen) == {repr(sorted(KWARGS.items()))}


def test_kwargs_that_cannot_be_stored_are_refused():
    with pytest.raises(runner.InputError, match=r"env\.kwargs holds a object"):
        runner.train(Hover, settings={"env.kwargs": {"solver": object()}})


_KEYS = st.integers() | st.sampled_from(["a", "b.c", ""])
_LEAVES = st.one_of(
    *(st.none(), st.booleans(), st.floats(), st.text(max_size=3), st.binary(max_size=2), _KEYS),
    *(st.floats(width=32).map(np.float32), st.integers(0, 255).map(np.uint8)),
)


def _containers(items):
    lists = st.lists(items, max_size=3)
    return lists | lists.map(tuple) | lists.map(deque) | st.dictionaries(_KEYS, items, max_size=2)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.recursive(_LEAVES, _containers, max_leaves=6))
def test_any_plain_value_survives_the_config_file(value):
    stored = safe_dump(to_plain(value, "value"), sort_keys=False)
    assert repr(from_plain(safe_load(stored))) == repr(value)
