import json
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from demos.samples import (
    LIMIT,
    TASK,
    WRITERS,
    assert_holds,
    flat,
    read,
    record,
    write_minari,
    write_npz,
)
from runner.demos import save
from runner.envs.task import Task
from runner.errors import InputError
from runner.system.files import Output

SHARED = Path(__file__).parents[3] / "shared" / "formats"
SHARED_FILES = [
    ("flat_pendulum.npz", "Pendulum-v1", 5, 1000, -140.88),
    ("d4rl_pendulum.hdf5", "Pendulum-v1", 5, 1000, -140.88),
    ("pendulum.csv", "Pendulum-v1", 5, 1000, -140.88),
    ("minari_pendulum", "Pendulum-v1", 5, 1000, -140.88),
    ("imitation_arrow_pendulum", "Pendulum-v1", 5, 1000, -146.37),
    ("imitation_pendulum.npz", "Pendulum-v1", 56, 11200, -189.40),
    ("imitation_cartpole.npz", "CartPole-v1", 57, 26964, 473.05),
]
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the sample files are absent")

ACTIONS = [
    spaces.Box(-2, 2, (1,)),
    spaces.Box(1, 5, (3,)),
    spaces.Discrete(4, start=-1),
    spaces.MultiDiscrete([2, 3]),
    spaces.MultiBinary(3),
]
ARRAYS = [
    spaces.Box(-1e6, 1e6, (1,)),
    spaces.Box(-np.inf, np.inf, (12,)),
    spaces.Box(-1, 1, (2, 3)),
    spaces.Box(0, 255, (4, 5, 3), np.uint8),
    spaces.Discrete(5),
]
DICT = spaces.Dict(joint1=spaces.Box(-1, 1, (2,)), goal_2=spaces.Discrete(3), image=ARRAYS[3])


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_any_episodes_come_back_equal_from_any_format(name, tmp_path_factory, data):
    observed = ARRAYS if name.startswith("imitation") else [DICT, *ARRAYS]
    space, actions = data.draw(st.sampled_from(observed)), data.draw(st.sampled_from(ACTIONS))
    task = Task("Toy-v0", space, actions, LIMIT)
    # Among five states, nothing tells episodes of one step from a flag that stays set.
    shortest = 1 + isinstance(space, spaces.Discrete)
    lengths = data.draw(st.lists(st.integers(shortest, LIMIT), min_size=1, max_size=5))
    episodes = record(task, lengths, seed=data.draw(st.integers(0, 2**31)))
    path = tmp_path_factory.mktemp(name) / "no_suffix"
    WRITERS[name](path, episodes, task)

    demos = read(path, task)

    assert_holds(demos, episodes)
    assert demos.sha256() == read(flat(episodes), task).sha256()


@needs_shared
@pytest.mark.parametrize(("name", "env_id", "episodes", "transitions", "mean"), SHARED_FILES)
def test_real_files_give_their_counts_and_return(name, env_id, episodes, transitions, mean):
    env = gymnasium.make(env_id)
    task = Task(env_id, env.observation_space, env.action_space, env.spec.max_episode_steps)

    demos = read(SHARED / name, task)

    assert (demos.episodes, len(demos)) == (episodes, transitions)
    assert demos.return_mean == pytest.approx(mean, abs=0.005)
    # 15 of the CartPole episodes reach 500 steps, and Pendulum never terminates.
    assert demos.terminals.sum() == (42 if env_id == "CartPole-v1" else 0)


@needs_shared
@pytest.mark.slow
@pytest.mark.parametrize(("name", "env_id", "mean"), [(f[0], f[1], f[4]) for f in SHARED_FILES])
def test_real_files_train(name, env_id, mean, tmp_path):
    choices = ["env=pendulum"] if env_id == "Pendulum-v1" else ["env=cartpole", "learner=ppo"]
    short = ["total_steps=512", "eval.episodes=1", "tracking.enabled=false", "device=cpu"]
    paths = [f"demos.path={SHARED / name}", "hydra.run.dir=run"]
    subprocess.run(
        [sys.executable, "-m", "runner", *choices, *short, *paths], cwd=tmp_path, check=True
    )

    result = json.loads((tmp_path / "run" / "result.json").read_text())
    assert result["status"] == "finished"
    assert result["steps"] >= 512
    assert result["expert_return"] == pytest.approx(mean, abs=0.005)


def test_content_counts_and_not_the_suffix(tmp_path):
    episodes = record()
    WRITERS["hdf5"](tmp_path / "demos.csv", episodes, TASK)
    assert_holds(read(tmp_path / "demos.csv"), episodes)


def test_a_folder_is_read_in_natural_order_past_other_files(tmp_path, caplog):
    episodes = record(lengths=(1, 2, 3))
    for name, episode in zip(("ep1.npz", "EP2.npz", "ep10.npz"), episodes, strict=True):
        write_npz(tmp_path / name, [episode], TASK)
    (tmp_path / "README.md").write_text("observations, actions, rewards\nare in these files\n")
    (tmp_path / "._ep1.npz").write_bytes(b"\0\5")

    assert_holds(read(tmp_path), episodes)
    assert "passed over 'README.md'" in caplog.text


def test_files_past_the_chosen_episodes_are_not_read(tmp_path):
    episodes = record()
    write_npz(tmp_path / "1.npz", episodes[:1], TASK)
    (tmp_path / "2.npz").write_bytes(b"PK cut off")
    assert_holds(read(tmp_path, episodes=1), episodes[:1])


def test_a_minari_id_is_found_locally(tmp_path, monkeypatch):
    episodes = record()
    write_minari(tmp_path / "toy" / "expert-v0", episodes, TASK)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    assert_holds(read("toy/expert-v0"), episodes)


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_minari_jpeg_frames_match_minaris_own_decoding(tmp_path, data_format, caplog):
    from minari.dataset.minari_storage import MinariStorage

    task = Task("Toy-v0", spaces.Box(0, 255, (32, 40, 3), np.uint8), spaces.Discrete(2), LIMIT)
    write_minari(tmp_path / "set", record(task, [4]), task, data_format, jpeg=True)
    [theirs] = MinariStorage.read(tmp_path / "set" / "data").get_episodes([0])

    demos = read(tmp_path / "set", task)

    np.testing.assert_array_equal(demos.observations, theirs["observations"][:-1], strict=True)
    assert caplog.text.count("stored as JPEG") == 1


def test_hdf5_without_h5py_names_the_extra(tmp_path, monkeypatch):
    WRITERS["hdf5"](tmp_path / "d.h5", record(), TASK)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(InputError, match=r"d\.h5 .*pip install '\.\[hdf5\]'"):
        read(tmp_path / "d.h5")


def test_a_newer_npz_asks_for_an_upgrade(tmp_path):
    np.savez(tmp_path / "d.npz", format_version=2, **flat(record()))
    with pytest.raises(InputError, match=r"format version 2.*Upgrade"):
        read(tmp_path / "d.npz")


def test_saving_writes_a_plain_npz_and_nothing_else(tmp_path):
    arrays = flat(record())
    with Output(tmp_path / "new" / "d.npz").open() as scratch:
        save(scratch, **arrays)

    assert [path.name for path in (tmp_path / "new").iterdir()] == ["d.npz"]
    with np.load(tmp_path / "new" / "d.npz") as file:
        assert set(file) == {"format_version", *arrays}
        np.testing.assert_array_equal(file["next_observations"], arrays["next_observations"])


def test_the_package_imports_no_heavy_library():
    heavy = "{'torch', 'hydra', 'mlflow', 'pandas', 'pyarrow', 'h5py', 'minari'}"
    code = f"import sys, runner.demos; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
