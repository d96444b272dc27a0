"""Whatever mix of conventions a file follows, it gives the same episodes or a refusal."""

import json
import pickle

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from demos.played import POLE, SWING, done, ids, last_steps, leaked, play, rlds, with_reset_rows
from demos.samples import flat, frame, join, read
from runner.errors import InputError

NO_FLAGS = {"terminals": None, "timeouts": None}
# Each changes the flat arrays, and None takes one away.
MARKS = {
    "both flags": lambda e, a: {},
    "dones": lambda e, a: NO_FLAGS | {"dones": done(e)},
    "terminals": lambda e, a: {"timeouts": None},
    "masks": lambda e, a: NO_FLAGS | {"masks": 1.0 - done(e)},
    "starts": lambda e, a: NO_FLAGS | {"episode_starts": np.roll(done(e), 1)},
    "ids": lambda e, a: NO_FLAGS | {"episode": ids(e)},
    "done twice": lambda e, a: NO_FLAGS | {"dones": last_steps(e, 2), "episode": ids(e)},
    "goal flags": lambda e, a: {"terminals": last_steps(e, 5)},
    "goal flags alone": lambda e, a: NO_FLAGS | {"dones": last_steps(e, 5)},
    "nothing": lambda e, a: NO_FLAGS,
}
SPELLINGS = [
    {},
    {"observations": "obs", "next_observations": "next_obs", "actions": "acts", "rewards": "rews"},
    {"observations": "State", "next_observations": "Next State", "actions": "ACTION"},
]


def rows(arrays):
    return [dict(zip(arrays, row, strict=True)) for row in zip(*arrays.values(), strict=True)]


def plain(data):
    return json.dumps(data, default=lambda value: value.tolist())


def write_fields(path, arrays, cuts):
    path.mkdir()
    for name, array in arrays.items():
        if name.lower().startswith("a"):
            np.savetxt(path / f"expert_{name}.txt", array)
        else:
            np.save(path / f"expert_{name}.npy", array)


def write_suffixes(path, arrays, cuts):
    import h5py

    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.update({f"{name}_{n}": part for n, part in enumerate(np.split(array, cuts), 9)})


def write_episodes(path, arrays, cuts):
    parts = {name: np.split(array, cuts) for name, array in arrays.items()}
    path.write_text(plain(rows(parts)))


def write_joined(path, arrays, cuts):
    np.savetxt(path, np.column_stack(list(arrays.values())), delimiter=";")


def write_npz(path, arrays, cuts):
    with path.open("wb") as file:
        np.savez(file, **arrays)


CONTAINERS = {
    "npz": write_npz,
    "csv": lambda path, a, cuts: frame(a).to_csv(path),
    "parquet": lambda path, a, cuts: frame(a).to_parquet(path),
    "json lines": lambda path, a, cuts: path.write_text("\n".join(map(plain, rows(a)))),
    "json episodes": write_episodes,
    "fields": write_fields,
    "suffixes": write_suffixes,
    "tuples": lambda path, a, cuts: path.write_bytes(
        pickle.dumps([(*r.values(),) for r in rows(a)])
    ),
    "joined": write_joined,
}


@st.composite
def files(draw):
    task = draw(st.sampled_from([SWING, POLE]))
    episodes = play(task, draw(st.lists(st.integers(0, 40), min_size=1, max_size=6, unique=True)))
    slip = draw(st.sampled_from([flat, flat, flat, leaked, with_reset_rows, rlds]))
    arrays, marks = slip(episodes), "both flags"
    if slip in (flat, leaked):
        marks = draw(st.sampled_from(list(MARKS)))
        arrays |= MARKS[marks](episodes, arrays)
    for name in draw(st.sets(st.sampled_from(["next_observations", "rewards"]))):
        arrays[name] = None
    if task is POLE and draw(st.booleans()):
        arrays["actions"] = np.eye(2)[arrays["actions"]]
    spelling = draw(st.sampled_from(SPELLINGS))
    arrays = {spelling.get(name, name): a for name, a in arrays.items() if a is not None}
    extra = slip in (with_reset_rows, rlds)
    cuts = np.cumsum([len(episode) + extra for episode in episodes])[:-1]
    cuts -= slip is with_reset_rows and draw(st.booleans())
    return task, episodes, arrays, cuts, marks, draw(st.sampled_from(list(CONTAINERS)))


def check(demos, episodes, marks):
    expected = flat(episodes)
    np.testing.assert_array_equal(demos.observations, expected["observations"], strict=True)
    np.testing.assert_array_equal(demos.actions, expected["actions"], strict=True)
    known = demos.has_next
    np.testing.assert_array_equal(
        demos.next_observations[known], expected["next_observations"][known]
    )
    assert not (demos.terminals & ~expected["terminals"]).any()
    if marks == "nothing":  # it may not know the episodes, but must not make any up
        assert not (demos.timeouts & ~done(episodes)).any()
        return
    np.testing.assert_array_equal(demos.terminals | demos.timeouts, done(episodes))
    assert known[~done(episodes)].all()
    if demos.rewards is not None:
        np.testing.assert_array_equal(demos.rewards, join([e.rewards for e in episodes]))
    if marks not in ("ids", "starts"):
        np.testing.assert_array_equal(demos.terminals, expected["terminals"])


def test_a_file_gives_its_own_episodes_or_a_refusal(tmp_path_factory):
    accepted = []

    @settings(max_examples=400, derandomize=True, deadline=None, database=None)
    @given(files())
    def try_one(file):
        task, episodes, arrays, cuts, marks, container = file
        path = tmp_path_factory.mktemp("mix") / "demos"
        CONTAINERS[container](path, arrays, cuts)
        try:
            demos = read(path, task)
        except InputError:
            accepted.append(False)
        else:
            accepted.append(True)
            check(demos, episodes, marks)

    try_one()
    assert np.mean(accepted) > 0.75
