"""Fields with no names, or with a file each."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

from demos.played import POLE, SWING, done, ids, play
from demos.samples import TASK, assert_holds, configured, flat, frame, read, record, slashed
from runner.demos import load
from runner.errors import InputError

SWUNG, FALLEN = play(SWING), play(POLE)
BOTH = pytest.mark.parametrize(
    ("task", "episodes"), [(SWING, SWUNG), (POLE, FALLEN)], ids=["box", "discrete"]
)


def columns(episodes, letters):
    arrays = dict(zip("oanrtc", flat(episodes).values(), strict=True)) | {"d": done(episodes)}
    return [arrays[letter] for letter in letters]


def steps(episodes, letters):
    return list(zip(*columns(episodes, letters), strict=True))


@BOTH
@pytest.mark.parametrize("order", ["oarnd", "oanrd", "aordn", "oarntc", "onard"])
@pytest.mark.parametrize("saved_as", ["tuples", "with infos", "json", "arrays", "npz", "episodes"])
def test_the_one_order_that_fits_is_found(task, episodes, order, saved_as, tmp_path):
    source = {
        "tuples": steps(episodes, order),
        "with infos": [(*step, {"lives": 3}) for step in steps(episodes, order)],
        "arrays": tuple(columns(episodes, order)),
        "episodes": [steps([episode], order) for episode in episodes],
    }.get(saved_as, tmp_path / "d.npz")
    if saved_as == "npz":
        np.savez(source, *columns(episodes, order))
    elif saved_as == "json":
        source.write_text(json.dumps(steps(episodes, order), default=lambda value: value.tolist()))
    assert_holds(read(source, task), episodes)


@BOTH
def test_pairs_and_whole_arrays_for_each_episode(task, episodes):
    for source in (
        [steps([e], "oa") for e in episodes],
        [tuple(columns([e], "oa")) for e in episodes],
    ):
        demos = read(source, task, ends="terminated")
        assert_holds(demos, episodes, finals=False, rewards=False)


@pytest.mark.parametrize("order", ["oa", "ao"])
def test_a_stack_of_joined_rows(order, tmp_path):
    np.save(tmp_path / "d.npy", np.column_stack(columns(SWUNG, order)).reshape(3, -1, 4))
    assert_holds(read(tmp_path / "d.npy", SWING), SWUNG, finals=False, rewards=False)


def test_lists_of_states(tmp_path):
    states = [episode.observations for episode in FALLEN]
    np.savez(tmp_path / "d.npz", *states)
    for source in (states, tmp_path / "d.npz", [list(each) for each in states]):
        demos = read(source, POLE, need_actions=False)
        known = demos.next_observations[demos.has_next]
        np.testing.assert_array_equal(known, flat(FALLEN)["next_observations"])


def test_two_readings_are_refused_with_the_settings_that_settle_them():
    task = replace(TASK, observation_space=spaces.Box(-2, 2, (3,)))
    episodes = record(task, (6, 6))
    rows = [np.column_stack(columns([episode], "ao")) for episode in episodes]
    with pytest.raises(
        InputError, match=r"4 readings.*demos\.keys=\{actions:0:1,observations:1:4\}"
    ):
        read(rows, task)
    for keys in (
        {"actions": "0:1", "observations": "1:4"},
        {"actions": 0, "observations": [1, 2, 3]},
    ):
        assert_holds(read(rows, task, keys=keys), episodes, finals=False, rewards=False)


def test_keys_take_positions_and_the_columns_of_a_named_array():
    keys = {"actions": 0, "observations": 1, "rewards": 2, "dones": -1}
    assert_holds(read(steps(SWUNG, "aord"), SWING, keys=keys), SWUNG, finals=False)
    arrays = {"rows": np.column_stack(columns(SWUNG, "oar")), "done": done(SWUNG)}
    keys = {"observations": "rows[:3]", "actions": "rows[3]", "rewards": "rows[4:]"}
    assert_holds(read(arrays, SWING, keys=keys), SWUNG, finals=False)
    with pytest.raises(InputError, match=r"no 'rows\[5\]'.*rows \(120, 5\)"):
        read(arrays, SWING, keys=keys | {"rewards": "rows[5]"})


def test_a_counter_is_not_taken_for_the_reward():
    with pytest.raises(InputError, match="no readings fit"):
        read(tuple([*columns(SWUNG, "oa"), ids(SWUNG)]), SWING)  # noqa: C409


SAVERS = {
    ".npy": np.save,
    ".dat": np.savetxt,
    ".txt": lambda path, a: np.savetxt(path, a, delimiter=",", header="made by hand"),
    ".csv": lambda path, a: pd.DataFrame(a).to_csv(path),
    ".CSV": lambda path, a: pd.DataFrame(a).to_csv(path, index=False),
    ".tsv": lambda path, a: frame({"x": a}).to_csv(path, sep="\t", index=False),
    ".json": lambda path, a: path.write_text(json.dumps(a.tolist())),
    ".pkl": lambda path, a: path.write_bytes(pickle.dumps(list(a))),
}


@BOTH
@pytest.mark.parametrize("suffix", SAVERS)
@pytest.mark.parametrize("pattern", ["{}", "Task-v1_expert_{}", "{}_train"])
def test_one_file_a_field(task, episodes, suffix, pattern, tmp_path):
    names = ("states", "actions", "next_states", "rewards", "dones")
    for name, array in zip(names, columns(episodes, "oanrd"), strict=True):
        SAVERS[suffix](tmp_path / (pattern.format(name) + suffix), array)
    assert_holds(read(tmp_path, task), episodes)
    assert_holds(read(tmp_path / f"*{suffix}", task), episodes)


@BOTH
@pytest.mark.parametrize("pattern", ["{}_{}", "{}{}", "{}_ep{}", "{}/{}", "ep{1}_{0}"])
def test_names_with_the_number_of_the_episode(task, episodes, pattern):
    arrays = {
        pattern.format(name, number): array
        for number, episode in enumerate(episodes, 9)
        for name, array in episode.arrays().items()
    }
    assert_holds(read(dict(sorted(arrays.items())), task), episodes)


@pytest.mark.parametrize("orient", ["records", "columns", "lines"])
def test_json_from_pandas(orient, tmp_path):
    options = {"orient": "records", "lines": True} if orient == "lines" else {"orient": orient}
    frame(flat(FALLEN)).to_json(tmp_path / "d", double_precision=15, **options)
    assert_holds(read(tmp_path / "d", POLE), FALLEN)


def test_a_lerobot_dataset_is_read_from_its_root(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    for folder in ("meta/episodes", "data/chunk-000", "videos"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "meta/info.json").write_text('{"codebase_version": "v2.1"}')
    pq.write_table(pa.table({"task": ["swing"]}), tmp_path / "meta/episodes/file-000.parquet")
    for number, episode in enumerate(SWUNG):
        table = {
            "observation.state": episode.observations[:-1].tolist(),
            "observation.images.top": [{"path": "a.png", "bytes": b"PNG"}] * len(episode),
            "action": episode.actions.tolist(),
            "episode_index": [number] * len(episode),
            "next.reward": episode.rewards,
            "next.done": np.arange(len(episode)) >= len(episode) - 2,
        }
        pq.write_table(pa.table(table), tmp_path / f"data/chunk-000/episode_{number:06}.parquet")
    assert_holds(read(tmp_path, SWING), SWUNG, finals=False)


def test_a_list_keeps_its_order_and_a_glob_takes_the_natural_one(tmp_path):
    for number, episode in enumerate(FALLEN, 9):
        np.savez(tmp_path / f"day_{number}.npz", **episode.arrays())
    paths = [str(tmp_path / name) for name in ("day_11.npz", "day_9.npz", "day_9.*")]
    assert_holds(read(tmp_path / "day_*.npz", POLE), FALLEN)
    assert_holds(load(configured(paths), POLE, 0), [FALLEN[2], FALLEN[0]])
    with pytest.raises(InputError, match=r"night_\*\.npz does not exist"):
        read(tmp_path / "night_*.npz")


def test_settings_beside_json_episodes_are_passed_over(tmp_path, caplog):
    for number, episode in enumerate(FALLEN):
        lists = {name: array.tolist() for name, array in episode.arrays().items()}
        (tmp_path / f"{number}.json").write_text(json.dumps(lists))
    (tmp_path / "config.json").write_text('{"state": "done", "actions": 2}')
    assert_holds(read(tmp_path, POLE), FALLEN)
    assert "passed over 'config.json'" in caplog.text


@pytest.mark.parametrize(
    "space", [spaces.Discrete(3), spaces.Discrete(4, start=1), spaces.MultiDiscrete([2, 3])]
)
def test_one_hot_actions(space):
    task = replace(TASK, action_space=space)
    episodes = record(task)
    arrays = flat(episodes)
    arrays["actions"] = np.array([spaces.flatten(space, action) for action in arrays["actions"]])
    assert_holds(read(arrays, task), episodes)
    with pytest.raises(InputError, match="one-hot"):
        read(arrays | {"actions": arrays["actions"] * 0.8 + 0.1}, task)


def test_dict_keys_with_a_dot_or_named_keys(tmp_path):
    space = spaces.Dict({"arm.angles": spaces.Box(-1, 1, (2,)), "keys": spaces.Discrete(3)})
    task = replace(TASK, observation_space=space)
    episodes = record(task)
    np.savez(tmp_path / "d.npz", **slashed(flat(episodes)))
    frame(flat(episodes)).to_csv(tmp_path / "d.csv")
    frame(flat(episodes)).to_parquet(tmp_path / "d.parquet")
    for path in tmp_path.iterdir():
        assert_holds(read(path, task), episodes)
