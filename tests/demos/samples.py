"""Episodes with known content, and writers that save them as each format's own library does."""

import json
import pickle
import warnings
from dataclasses import dataclass
from functools import cache
from importlib import resources

import numpy as np
import yaml
from gymnasium import spaces

from runner.config.schema import DemosConfig
from runner.demos import load, save
from runner.envs.task import Task

LIMIT = 6
TASK = Task("Toy-v0", spaces.Box(-9, 9, (3,)), spaces.Box(-2, 2, (1,)), LIMIT)


@dataclass
class Episode:
    observations: object  # T + 1 rows
    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool

    def __len__(self):
        return len(self.rewards)

    def flag(self, value):
        return np.arange(1, len(self) + 1) == len(self) * value

    def arrays(self):
        return {
            "observations": self.observations,
            "actions": self.actions,
            "rewards": self.rewards,
            "terminations": self.flag(self.terminated),
            "truncations": self.flag(not self.terminated),
        }


def each(function, *values):
    if isinstance(values[0], dict):
        return {key: function(*(value[key] for value in values)) for key in values[0]}
    return function(*values)


def join(values):
    return each(lambda *arrays: np.concatenate(arrays), *values)


def draw(space, count):
    if isinstance(space, spaces.Dict):
        return {key: draw(part, count) for key, part in space.items()}
    return np.stack([space.sample() for _ in range(count)])


def record(task=TASK, lengths=(6, 4, 6), seed=0):
    """Episodes terminate unless they reach the step limit."""
    task.observation_space.seed(seed)
    task.action_space.seed(seed)
    rng = np.random.default_rng(seed)
    return [
        Episode(
            draw(task.observation_space, length + 1),
            draw(task.action_space, length),
            rng.normal(size=length).astype(np.float32),
            length != task.max_episode_steps,
        )
        for length in lengths
    ]


def flat(episodes, *without):
    arrays = {
        "observations": join([each(lambda a: a[:-1], e.observations) for e in episodes]),
        "actions": join([e.actions for e in episodes]),
        "next_observations": join([each(lambda a: a[1:], e.observations) for e in episodes]),
        "rewards": join([e.rewards for e in episodes]),
        "terminals": join([e.flag(e.terminated) for e in episodes]),
        "timeouts": join([e.flag(not e.terminated) for e in episodes]),
    }
    return {name: value for name, value in arrays.items() if name not in without}


def slashed(arrays):
    return {
        f"{name}/{key}".rstrip("/"): part
        for name, value in arrays.items()
        for key, part in (value if isinstance(value, dict) else {"": value}).items()
    }


def frame(arrays):
    import pandas as pd

    columns = {}
    for name, array in slashed(arrays).items():
        if array.ndim == 1:
            columns[name] = array
        else:
            columns |= {f"{name}_{i}": c for i, c in enumerate(array.reshape(len(array), -1).T)}
    return pd.DataFrame(columns)


@cache
def _defaults():
    return yaml.safe_load((resources.files("runner.conf") / "config.yaml").read_text())["demos"]


def configured(path=None, **settings):
    return DemosConfig(**_defaults() | {"path": path} | settings)


def read(source, task=TASK, seed=0, *, need_actions=True, device_bytes=None, **settings):
    """Load a path, or arrays."""
    options = {"need_actions": need_actions, "device_bytes": device_bytes}
    if isinstance(source, dict | list | tuple):
        return load(configured(**settings), task, seed, arrays=source, **options)
    return load(configured(str(source), **settings), task, seed, **options)


def assert_holds(demos, episodes, *, finals=True, rewards=True):
    """`finals`: whether the file has each episode's last observation."""
    expected, found = slashed(flat(episodes)), demos.arrays()
    known = np.ones(len(demos), bool) if finals else ~(expected["terminals"] | expected["timeouts"])
    np.testing.assert_array_equal(found.pop("has_next"), known)
    if rewards:
        mean = sum(float(r) for episode in episodes for r in episode.rewards) / len(episodes)
        assert abs(demos.return_mean - mean) < 1e-5
    else:
        assert demos.return_mean is None
        del expected["rewards"]
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        rows = known if name.startswith("next_") else slice(None)
        np.testing.assert_array_equal(found[name][rows], array[rows], name, strict=True)
    assert demos.episodes == len(episodes)
    assert demos.termination_rate == sum(e.terminated for e in episodes) / len(demos)


def write_npz(path, episodes, task):
    save(path, **flat(episodes))


def write_npy_folder(path, episodes, task):
    path.mkdir()
    for name, value in flat(episodes).items():
        np.save(path / name, value)


def write_hdf5(path, episodes, task):
    import h5py

    with h5py.File(path, "w") as file:
        file.update(slashed(flat(episodes)))
        file["infos/qpos"] = np.full(2, np.nan)
        file["metadata/algorithm"] = "SAC"


def write_hdf5_groups(path, episodes, task):
    import h5py

    with h5py.File(path, "w") as file:
        for number, episode in enumerate(episodes, 8):
            file.create_group(f"data/demo_{number}").update(slashed(episode.arrays()))


def write_csv(path, episodes, task):
    frame(flat(episodes)).to_csv(path, index=False)


def write_parquet(path, episodes, task):
    frame(flat(episodes)).to_parquet(path)


def write_parquet_lists(path, episodes, task):
    import pyarrow as pa
    import pyarrow.parquet as pq

    def column(value):
        if isinstance(value, dict):
            return pa.StructArray.from_arrays([column(v) for v in value.values()], list(value))
        return pa.array(value.tolist())

    pq.write_table(pa.table({name: column(v) for name, v in flat(episodes).items()}), path)


def write_torch(path, episodes, task):
    import torch

    torch.save({name: each(torch.tensor, value) for name, value in flat(episodes).items()}, path)


def write_torch_numpy(path, episodes, task):
    import torch

    torch.save([episode.arrays() for episode in episodes], path)


def write_pickle(path, episodes, task):
    path.write_bytes(pickle.dumps([episode.arrays() for episode in episodes], protocol=5))


def write_pickled_steps(path, episodes, task):
    arrays = flat(episodes)
    steps = [
        {name: each(lambda a, row=row: a[row], value) for name, value in arrays.items()}
        for row in range(len(arrays["rewards"]))
    ]
    path.write_bytes(pickle.dumps(steps, protocol=2))


def write_imitation_npz(path, episodes, task):
    with path.open("wb") as file:
        np.savez_compressed(
            file,
            obs=join([e.observations for e in episodes]),
            acts=join([e.actions for e in episodes]),
            rews=join([e.rewards for e in episodes]).astype(float),
            infos=np.array([{"space": task.action_space}]),
            terminal=np.ones(len(episodes), bool),
            indices=np.cumsum([len(e) for e in episodes[:-1]]),
        )


def write_imitation_folder(path, episodes, task):
    import pyarrow as pa

    path.mkdir()
    table = pa.table(
        {
            "obs": [e.observations.tolist() for e in episodes],
            "acts": [e.actions.tolist() for e in episodes],
            "infos": [['{"py/reduce": "never decoded"}'] * len(e) for e in episodes],
            "terminal": [True] * len(episodes),
            "rews": [e.rewards.tolist() for e in episodes],
        }
    )
    with pa.ipc.new_stream(path / "data-00000-of-00001.arrow", table.schema) as stream:
        stream.write_table(table, max_chunksize=2)
    listed = {"_data_files": [{"filename": "data-00000-of-00001.arrow"}]}
    (path / "state.json").write_text(json.dumps(listed))


def write_minari(path, episodes, task, data_format="hdf5", jpeg=False):
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    path.mkdir(parents=True)
    with warnings.catch_warnings(action="ignore"):
        storage = MinariStorage.new(
            path / "data",
            task.observation_space,
            task.action_space,
            data_format=data_format,
            jpeg_encoding=jpeg,
        )
        storage.update_episodes([EpisodeBuffer(**episode.arrays()) for episode in episodes])


def write_minari_arrow(path, episodes, task):
    write_minari(path, episodes, task, "arrow")


def write_minari_parquet(path, episodes, task):
    write_minari(path, episodes, task, "parquet")


def write_parquet_episodes(path, episodes, task):
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows = [{n: each(np.ndarray.tolist, v) for n, v in e.arrays().items()} for e in episodes]
    pq.write_table(pa.Table.from_pylist([slashed(row) for row in rows]), path)


def write_zarr_zip(path, episodes, task):
    import zarr

    with zarr.storage.ZipStore(path, mode="w") as store:
        save_zarr(store, episodes, zarr_format=2)


def save_zarr(store, episodes, **options):
    """In Diffusion Policy's layout."""
    import zarr

    arrays = {f"data/{name}": array for name, array in slashed(flat(episodes)).items()}
    arrays["meta/episode_ends"] = np.cumsum([len(episode) for episode in episodes])
    with warnings.catch_warnings(action="ignore"):  # a zip gets each group's metadata twice
        root = zarr.open_group(store, mode="w", **options)
        for name, array in arrays.items():
            root.create_array(name, data=array)


def write_mixed_folder(path, episodes, task):
    path.mkdir()
    writers = (write_npz, write_pickle, write_csv, write_minari, write_hdf5)
    for number, episode in enumerate(episodes, 8):
        writers[number % len(writers)](path / f"episode_{number}", [episode], task)


WRITERS = {
    name.removeprefix("write_"): writer
    for name, writer in list(globals().items())
    if name.startswith("write_")
}
