"""Episodes of real environments, in many layouts: each is read rightly or refused."""

import random
from dataclasses import dataclass
from functools import cache

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from demos.played import done, ids, last_steps, leaked, probed, rlds, with_reset_rows
from demos.samples import Episode, flat, read
from runner.errors import InputError

# A controller for each, its step limit, and whether one step shows which action was taken.
TASKS = {
    "Pendulum-v1": (lambda o: [-3 * o[1] - 0.7 * o[2]], 60, True),
    "CartPole-v1": (lambda o: int(o[2] + 0.05 * o[3] > 0), 70, True),
    "InvertedPendulum-v5": (lambda o: [o @ [0.5, 8, 0.8, 1.2]], 60, True),
    "Acrobot-v1": (lambda o: 2 * int(o[5] > 0), 120, False),
    "MountainCar-v0": (lambda o: 2 * int(o[1] > 0), 200, False),
    "Hopper-v5": (lambda o: [0, 0, 0], 150, False),
    "CliffWalking-v1": (lambda o: 0 if o == 36 else 2 if o == 35 else 1, 50, False),
    "FrozenLake-v1": (lambda o: 1 + o % 2, 20, False),
}
NO_FLAGS = {"terminals": None, "timeouts": None}
MARKS = {
    "both flags": lambda e: {},
    "dones": lambda e: NO_FLAGS | {"dones": done(e)},
    "terminals": lambda e: {"timeouts": None},
    "ids": lambda e: NO_FLAGS | {"episode": ids(e)},
    "episode_ends": lambda e: NO_FLAGS | {"episode_ends": np.flatnonzero(done(e)) + 1},
    "done twice": lambda e: NO_FLAGS | {"dones": last_steps(e, 2), "episode": ids(e)},
    "stays set": lambda e: NO_FLAGS | {"dones": last_steps(e, 4)},
    "nothing": lambda e: NO_FLAGS,
}


@cache
def task_of(name):
    return probed(name, max_episode_steps=TASKS[name][1])


@cache
def episode_of(name, seed, noise):
    """`noise` is that of the sensors. The actions always have some, and may leave their bounds."""
    rule, limit, _ = TASKS[name]
    env, rng = gymnasium.make(name, max_episode_steps=limit), np.random.default_rng(seed)
    seen, actions, rewards, ended = [env.reset(seed=seed)[0]], [], [], False
    while not ended:
        action, space = rule(seen[-1]), env.action_space
        if isinstance(space, spaces.Box):
            action = np.float32(action + rng.normal(0, 0.3, space.shape)).clip(-3.2, 3.2)
        elif rng.random() < 0.1 and name != "CliffWalking-v1":
            action = int(rng.integers(space.n))
        observation, reward, terminated, truncated, _ = env.step(action)
        seen, actions, rewards = [*seen, observation], [*actions, action], [*rewards, reward]
        ended = terminated or truncated
    seen = np.array(seen)
    if seen.ndim > 1:
        seen = np.float32(seen + noise * seen.std(axis=0) * rng.normal(size=seen.shape))
    return Episode(seen, np.array(actions), np.float32(rewards), terminated and not truncated)


@dataclass
class Case:
    name: str
    episodes: list
    source: object
    told: str  # how it was made, for a failure's message


def drawn(seed):
    dice = random.Random(seed)
    name, noise = dice.choice(list(TASKS)), dice.choice([0, 0, 0.01])
    episodes = [episode_of(name, s, noise) for s in dice.sample(range(12), dice.randint(1, 5))]
    slips = ["none"] * 5 + ["no actions", "rlds"]
    if episodes[0].observations.ndim > 1:  # among a few whole numbers, no reset stands out
        slips += ["leak", "reset rows"] + ["shifted"] * (TASKS[name][2] and len(episodes) > 1)
    slip, marks = dice.choice(slips), "both flags"
    writer = {"leak": leaked, "reset rows": with_reset_rows, "rlds": rlds}.get(slip, flat)
    arrays = writer(episodes)
    if writer in (flat, leaked):
        marks = dice.choice(list(MARKS))
        arrays |= MARKS[marks](episodes)
    if slip == "shifted":
        arrays |= {"observations": arrays["next_observations"], "next_observations": None}
    left_out = [field for field in ("next_observations", "rewards") if dice.random() < 0.4]
    left_out += ["actions"] * (slip == "no actions")
    arrays = {n: a for n, a in arrays.items() if a is not None and n not in left_out}
    layouts = ["named"] * 3
    if writer in (flat, leaked) and marks != "episode_ends":
        layouts += ["listed", "cut stack"]
        layouts += ["tuples", "table", "table"] * (marks in ("both flags", "dones", "nothing"))
    layout = dice.choice(layouts)
    cuts = np.flatnonzero(done(episodes))[:-1] + 1
    each = [
        dict(zip(arrays, part, strict=True))
        for part in zip(*(np.split(a, cuts) for a in arrays.values()), strict=True)
    ]
    if layout == "listed":
        arrays = each
    elif layout == "cut stack" and len(episodes) > 1 and marks in ("both flags", "nothing"):
        steps = min(map(len, episodes)) - 1
        arrays = {n: np.stack([e[n][:steps] for e in each]) for n in arrays} if steps > 5 else each
    elif layout in ("tuples", "table"):
        order = dice.sample(list(arrays.values()), len(arrays))
        arrays = {"array": np.column_stack(order)} if layout == "table" else tuple(order)
    told = f"seed {seed}: {name}, noise {noise}, {slip}, {marks}, without {left_out}, {layout}"
    return Case(name, episodes, arrays, told)


def check(demos, case):
    assert "no actions" not in case.told and "shifted" not in case.told
    expected, ends, space = (
        flat(case.episodes),
        done(case.episodes),
        task_of(case.name).action_space,
    )
    if isinstance(space, spaces.Box):
        expected["actions"] = expected["actions"].clip(space.low, space.high)
    whole = len(demos) >= len(ends)
    if not whole:
        assert "cut stack" in case.told
        kept = np.concatenate([np.arange(len(e)) for e in case.episodes]) < demos.episode_length
        expected, ends = (
            {n: a[kept] for n, a in expected.items()},
            np.diff(ids(case.episodes)[kept], append=-1) != 0,
        )
    np.testing.assert_array_equal(demos.observations, expected["observations"])
    np.testing.assert_array_equal(demos.actions, expected["actions"])
    known = demos.has_next
    np.testing.assert_array_equal(
        demos.next_observations[known], expected["next_observations"][known]
    )
    assert not (demos.terminals & ~expected["terminals"]).any()
    assert not (demos.timeouts & ~ends).any()
    if demos.return_mean is not None:
        returns = [episode.rewards.sum() for episode in case.episodes]
        assert whole and demos.return_mean == pytest.approx(np.mean(returns), rel=1e-4)


def test_a_file_is_read_rightly_or_refused():
    outcomes = []
    for case in map(drawn, range(400)):
        try:
            demos = read(case.source, task_of(case.name))
        except InputError:
            demos = None
        if "none" in case.told and "named" in case.told and "stays set" not in case.told:
            outcomes.append(demos is not None)
        try:
            assert demos is None or check(demos, case) is None
        except AssertionError as error:
            raise AssertionError(case.told) from error
    assert len(outcomes) > 50 and np.mean(outcomes) > 0.97
