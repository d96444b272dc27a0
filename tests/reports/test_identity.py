"""Runs count as seeds of one setting only if their data and their task are the same."""

import re
from functools import partial
from pathlib import Path

import gymnasium
import pytest
from gymnasium.envs.classic_control import PendulumEnv
from gymnasium.wrappers import TimeLimit, TransformReward

import runner
from runner.config.compose import compose
from runner.envs.factory import EnvFactory
from runner.reports import write_report
from running import custom, finish, tiny, tiny_settings


@pytest.mark.parametrize("subsample", [1, 7])
def test_different_data_under_one_name_makes_groups_named_by_hash(subsample, sweep, rows):
    for seed, episodes in enumerate([2, 2, 3]):
        words = [*custom("Hover", episodes), f"demos.subsample={subsample}", f"seed={seed}"]
        finish(sweep / str(seed), *tiny("bc"), *words, "env.probe_steps=0")
    groups = {row["runs"]: row["setting"] for row in rows(kind="iqm", metric="return")}
    assert groups.keys() == {"1", "2"} and groups["1"] != groups["2"]
    assert all(re.search(r" data=[0-9a-f]{8}$", label) for label in groups.values())


def test_environment_functions_are_tasks_of_their_own(sweep, rows):
    for seed, g in enumerate([10, 10, 3]):
        function = partial(gymnasium.make, "Pendulum-v1", g=g)
        runner.train(function, None, tiny_settings() | {"seed": seed}, sweep / str(seed))
    groups = {row["runs"]: row["env"] for row in rows(kind="iqm")}
    assert groups.keys() == {"1", "2"} and groups["1"] != groups["2"]
    assert rows(kind="improvement") == []


def test_functions_that_build_other_tasks_have_other_fingerprints():
    def by_dict(kwargs):
        return lambda: TimeLimit(PendulumEnv(**kwargs), 20)

    def scaled(factor):
        return lambda: TransformReward(PendulumEnv(), lambda reward: factor * reward)

    def fingerprint(function):
        return EnvFactory(config, function).describe().fingerprint

    config = compose([]).env
    functions = [by_dict({"g": 1}), by_dict({"g": [1]}), by_dict({"g": [2]}), scaled(1), scaled(2)]
    assert len(set(map(fingerprint, [*functions, PendulumEnv]))) == 6
    assert fingerprint(by_dict({"g": 1})) == fingerprint(functions[0])


@pytest.mark.parametrize(
    "key, values",
    [
        ("env.kwargs.g", [3, 12]),
        ("env.wrappers", [[], ["a.B"]]),
        ("eval.max_episode_steps", [5, 9]),
    ],
)
def test_unlike_tasks_are_not_ranked_on_return(key, values, add_run, rows, sweep):
    for final, value in zip([10, 90], values, strict=True):
        for learner in ("sac", "ppo"):
            add_run(final, learner=learner, typed={key: value})
    tasks = {row["env"] for row in rows(kind="iqm")}
    assert len(tasks) == 2 and all(task.startswith(f"Pendulum-v1 {key}=") for task in tasks)
    assert [row["value"] for row in rows(kind="improvement")] == ["0.5"] * 4
    assert "separate tasks" in write_report([sweep], Path("page.html"))[0].read_text()
