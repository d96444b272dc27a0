import json
import os
import pickle
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

from demos.samples import TASK, WRITERS, assert_holds, flat, read, record
from runner.errors import InputError
from runner.system.memory import available_memory, cgroup_headroom, format_bytes

EPISODES = record()
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 12\n"


def data_file(path):
    """The file that holds a dataset's numbers."""
    files = [file for file in (path, *path.rglob("*")) if file.is_file()]
    return max((file for file in files if file.suffix != ".json"), key=lambda f: f.stat().st_size)


def changed(name, row, value):
    arrays = flat(EPISODES)
    arrays[name] = arrays[name].astype(float)
    arrays[name][row] = value
    return arrays


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (changed("observations", 7, np.nan), "'observations' is NaN or empty at row 7"),
        (changed("next_observations", 15, -np.inf), "'next_observations' is infinite at row 15"),
        (changed("actions", 0, 1e300), r"'actions' is 1e\+300 at row 0.*float32"),
        (changed("rewards", 3, np.nan), "'rewards' is NaN or empty at row 3"),
        (changed("terminals", 2, 0.5), "'terminals' is 0.5 at row 2, but a flag"),
        (flat(EPISODES) | {"rewards": np.zeros(15)}, "'rewards' has 15 rows, but 'actions' has 16"),
        (flat(EPISODES) | {"timeouts": np.zeros(9)}, "'timeouts' has 9 rows, but 'actions' has 16"),
        (
            flat(EPISODES, "next_observations") | {"observations": np.zeros((18, 3))},
            "'observations' has 18 rows, but 'actions' has 16.*19 rows",
        ),
        (
            flat(EPISODES, "next_observations") | {"observations": np.zeros((16, 4))},
            r"'observations' has shape \(4,\), but the observations of Toy-v0 have shape \(3,\)",
        ),
        (flat(EPISODES) | {"actions": np.zeros((16, 2))}, r"'actions' has shape \(2,\).*\(1,\)"),
        (flat(EPISODES) | {"episode_lengths": [6, 4]}, "adds up to 10 steps, but 'actions' has 16"),
        (flat(EPISODES) | {"episode": np.arange(16) % 2}, "ambiguous.*interleaved"),
        (flat(EPISODES) | {"states": np.zeros(16)}, "ambiguous.*'observations', 'states'"),
        (flat(EPISODES, "actions"), r"no actions.*algo\.state_only=true"),
        ({name: array[:0] for name, array in flat(EPISODES).items()}, "'observations' is empty"),
        ({"x": np.zeros(3), "u": np.zeros(3)}, r"no observations.*'x \(3,\)'"),
        ({"train/obs": np.zeros(3), "test/obs": np.zeros(3)}, "ambiguous: 'test', 'train'"),
    ],
)
def test_bad_arrays_are_refused_by_file_field_and_row(arrays, message, tmp_path):
    np.savez(tmp_path / "d.npz", **arrays)
    with pytest.raises(InputError, match=rf"d\.npz.*{message}"):
        read(tmp_path / "d.npz")


def test_a_nan_is_found_anywhere_in_a_long_array():
    for row in (0, 4321, 9999):
        observations = np.zeros((10_000, 3), np.float32)
        observations[row, 1] = np.nan
        with pytest.raises(InputError, match=rf"at row {row},"):
            read({"obs": observations, "acts": np.zeros(10_000)})


def test_a_nan_in_a_stack_names_its_episode():
    observations = np.zeros((4, 6, 3))
    observations[2, 5] = np.nan
    with pytest.raises(InputError, match="at episode 2, row 5"):
        read({"obs": observations, "acts": np.zeros((4, 6))})


@pytest.mark.parametrize(
    ("space", "actions", "message"),
    [
        (spaces.Discrete(2), np.arange(16), "is 2 at row 2.*whole numbers from 0 to 1"),
        (spaces.Discrete(2), np.full(16, 0.5), "is 0.5 at row 0"),
        (spaces.Discrete(2), np.zeros((16, 2)), "one-hot"),
        (spaces.MultiDiscrete([3, 2]), np.full((16, 2), 2), "is 2 at row 0"),
        (spaces.MultiBinary(2), np.full((16, 2), -1), "is -1 at row 0"),
    ],
)
def test_discrete_actions_must_be_the_environments(space, actions, message):
    with pytest.raises(InputError, match=message):
        read(flat(EPISODES) | {"actions": actions}, replace(TASK, action_space=space))


def test_images_scaled_to_one_are_refused():
    task = replace(TASK, observation_space=spaces.Box(0, 255, (4, 4, 3), np.uint8))
    with pytest.raises(InputError, match="Multiply images by 255"):
        read({"obs": np.full((2, 4, 4, 3), 0.5), "acts": np.zeros(2)}, task)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keys": {"speed": "observations"}}, "'speed' is not a field"),
        ({"keys": {"rewards": "pay"}}, r"no 'pay', which demos\.keys\.rewards names"),
        ({"episodes": 4}, r"demos\.episodes=4, but .* has only 3"),
    ],
)
def test_settings_that_the_data_cannot_meet(options, message):
    with pytest.raises(InputError, match=message):
        read(flat(EPISODES), **options)


@pytest.mark.parametrize("name", WRITERS)
def test_empty_cut_off_and_lfs_files(name, tmp_path):
    WRITERS[name](tmp_path / "demos", EPISODES, TASK)
    file = data_file(tmp_path / "demos")
    whole = file.read_bytes()
    for content, message in [
        (b"", "is empty"),
        (POINTER.encode(), "git lfs pull"),
        (whole[: len(whole) * 2 // 3], "cut off"),
    ]:
        file.write_bytes(content)
        with pytest.raises(InputError, match=f"demos.*{message}"):
            read(tmp_path / "demos")


def test_missing_paths(tmp_path):
    with pytest.raises(InputError, match=r"typo\.npz does not exist"):
        read(tmp_path / "typo.npz")
    with pytest.raises(InputError, match="holds no demonstration files"):
        read(tmp_path)
    with pytest.raises(InputError, match="no bundled:typo"):
        read("bundled:typo")


def test_a_file_in_no_known_format_gets_one_message(tmp_path):
    (tmp_path / "d.mp4").write_bytes(b"\0\0\0 ftypisom" + np.random.default_rng(0).bytes(50_000))
    with pytest.raises(InputError, match=r"d\.mp4 is .*no known format.*npz"):
        read(tmp_path / "d.mp4")


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("kind", ["pickle", "torch", "npz", "npy"])
def test_no_file_runs_code(kind, tmp_path):
    import torch

    arrays = flat(EPISODES) | {"actions": np.array([MakesAFolder(tmp_path / "ran")])}
    with (tmp_path / "demos").open("wb") as file:
        {
            "pickle": lambda: pickle.dump(arrays, file),
            "torch": lambda: torch.save(arrays, file),
            "npz": lambda: np.savez(file, **arrays),
            "npy": lambda: np.save(file, arrays),
        }[kind]()

    with pytest.raises(InputError, match=r"a pickled \w+\.mkdir.*numpy\.savez"):
        read(tmp_path / "demos")
    assert not (tmp_path / "ran").exists()


def test_pickled_extras_of_an_npz_are_never_opened(tmp_path):
    np.savez(tmp_path / "d.npz", infos=np.array([MakesAFolder(tmp_path / "ran")]), **flat(EPISODES))
    assert_holds(read(tmp_path / "d.npz"), EPISODES)
    assert not (tmp_path / "ran").exists()


def test_minari_never_builds_the_environment_that_it_names(tmp_path, monkeypatch, caplog):
    (tmp_path / "named_module.py").write_text(f"import os; os.mkdir({str(tmp_path / 'ran')!r})")
    monkeypatch.syspath_prepend(tmp_path)
    WRITERS["minari"](tmp_path / "set", EPISODES, TASK)
    spec = json.dumps({"id": "Other-v0", "entry_point": "named_module:Env"})
    metadata = {"data_format": "hdf5", "total_episodes": 3, "env_spec": spec}
    (tmp_path / "set" / "data" / "metadata.json").write_text(json.dumps(metadata))

    assert_holds(read(tmp_path / "set"), EPISODES)
    assert not (tmp_path / "ran").exists()
    assert "recorded in Other-v0, not in Toy-v0" in caplog.text


def write_headers(path, rows):
    """An npz that has headers and no data, so only a refusal from the header can give sizes."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, width in (("obs", 3), ("next_obs", 3), ("acts", 1)):
            with archive.open(f"{name}.npy", "w") as file:
                header = {"descr": "<f4", "fortran_order": False, "shape": (rows, width)}
                np.lib.format.write_array_header_1_0(file, header)


def test_too_large_for_memory_is_refused_from_the_header(tmp_path):
    import h5py

    write_headers(tmp_path / "d.npz", 2**40)
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file.create_dataset("observations", (2**40, 3), "f4", chunks=True)
        file.create_dataset("next_observations", (2**40, 3), "f4", chunks=True)
        file.create_dataset("actions", (2**40, 1), "f4", chunks=True)
    for name in ("d.npz", "d.h5"):
        with pytest.raises(InputError, match=r"needs 28\.0 TiB of memory.* but [\d.]+ .iB is free"):
            read(tmp_path / name)


def test_too_large_for_the_device_is_refused_from_the_header(tmp_path):
    write_headers(tmp_path / "d.npz", 2**20)
    with pytest.raises(InputError, match=r"needs 28\.0 MiB on the device, but 1\.0 MiB is free"):
        read(tmp_path / "d.npz", device_bytes=2**20)


def test_the_device_need_only_hold_what_is_chosen(tmp_path):
    WRITERS["npz"](tmp_path / "d.npz", EPISODES, TASK)
    assert len(read(tmp_path / "d.npz", episodes=1, device_bytes=6 * 35)) == 6
    with pytest.raises(InputError, match="needs 210 Bytes on the device, but 209 Bytes is free"):
        read(tmp_path / "d.npz", episodes=1, device_bytes=6 * 35 - 1)


@pytest.mark.parametrize(
    ("line", "tree", "files"),
    [
        ("0::/job/step", "", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:memory:/job/step",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_a_parent_cgroups_limit_counts_and_its_cache_is_free(line, tree, files, tmp_path):
    limit, used, cache = files
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"3:cpu:/\n{line}\n")
    job = tmp_path / "sys/fs/cgroup" / tree / "job"
    (job / "step").mkdir(parents=True)
    (job / limit).write_text("1000\n")
    (job / used).write_text("700\n")
    (job / "memory.stat").write_text(f"anon 500\n{cache} 200\n")

    assert list(cgroup_headroom(tmp_path)) == [500]
    assert available_memory() > 0


def test_sizes_are_written_for_people():
    written = [format_bytes(size) for size in (1023, 1536, 3 * 2**30)]
    assert written == ["1023 Bytes", "1.5 KiB", "3.0 GiB"]
