"""A file is changed only on evidence, and a return is given only for whole episodes."""

import logging
import pickle
import re
import subprocess
import sys
from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gymnasium import spaces

from demos.played import LIMIT, POLE, SWING, done, ids, last_steps, play, probed, settings_of
from demos.samples import TASK, assert_holds, flat, join, read, record, save_zarr
from demos.test_never_wrong import episode_of, task_of
from runner.config.compose import CommandLine
from runner.config.overrides import read_changes
from runner.config.schema import with_changes
from runner.demos.formats import read_pickle
from runner.envs.factory import EnvFactory
from runner.envs.instances import Instances
from runner.envs.probe import take_probe
from runner.errors import InputError

SWUNG, FALLEN = play(SWING), play(POLE, range(8))
NO_FLAGS = ("terminals", "timeouts")


def episodes_of(name, count=4):
    return [episode_of(name, seed, 0) for seed in range(count)]


def test_one_action_out_of_bounds_does_not_swap_the_columns():
    name = "InvertedPendulum-v5"
    arrays = flat(episodes_of(name))
    table = np.c_[arrays["observations"], arrays["actions"].clip(-3, 3)]
    table[50, 4] = 3.01
    demos = read({"array": table}, task_of(name))
    np.testing.assert_array_equal(demos.observations, arrays["observations"])
    with pytest.raises(InputError, match="readings fit"):
        read({"array": table}, replace(task_of(name), probe=None))


@pytest.mark.parametrize(
    "task, episodes, column", [(SWING, SWUNG, "rewards"), (POLE, FALLEN, "terminals")]
)
def test_a_table_with_no_actions_gets_none(task, episodes, column):
    arrays = flat(episodes)
    table = {"array": np.c_[arrays["observations"], arrays[column] / (10 if task is SWING else 1)]}
    for each in (task, replace(task, probe=None)):
        with pytest.raises(InputError, match=r"no actions|readings fit"):
            read(table, each)


def with_results(episodes):
    """Each action is stored with the state that it led to."""
    arrays = flat(episodes)
    return arrays | {"observations": arrays.pop("next_observations")}


@pytest.mark.parametrize(
    "task, episodes", [(SWING, SWUNG), (POLE, FALLEN)], ids=["box", "discrete"]
)
def test_actions_that_lead_to_their_rows(task, episodes):
    arrays = {n: a for n, a in with_results(episodes).items() if n != "next_observations"}
    with pytest.raises(InputError, match=r"shifted by a row.*demos\.actions=previous"):
        read(arrays, task)
    demos = read(arrays, task, actions="previous")
    later = np.roll(~done(episodes), 1)  # no state is left for an episode's first action
    for name, array in flat(episodes).items():
        np.testing.assert_array_equal(getattr(demos, name), array[later], name)
    assert demos.return_mean == pytest.approx(np.mean([e.rewards.sum() for e in episodes]))
    assert len(read(arrays, task, actions="current")) == len(later)


def test_actions_that_come_a_row_early_are_refused():
    arrays = flat(FALLEN)
    with pytest.raises(InputError, match="the action of the row before"):
        read(arrays | {"actions": np.roll(arrays["actions"], -1)}, POLE)


class Lagging(gymnasium.ActionWrapper):
    """A motor that mostly carries out the command before."""

    def __init__(self):
        super().__init__(gymnasium.make("Pendulum-v1").unwrapped)
        self.before = np.zeros(1, np.float32)

    def action(self, action):
        mixed, self.before = 0.4 * action + 0.6 * self.before, action
        return mixed


gymnasium.register("Lagging-v0", partial(Lagging), max_episode_steps=500, disable_env_checker=True)


def test_the_right_file_of_a_machine_that_acts_late_is_accepted():
    task = probed("Lagging-v0")
    steps = take_probe(Instances(EnvFactory(settings_of("Lagging-v0"))), task, seed=5)
    arrays = {"obs": steps.observations[""], "actions": steps.actions, "timeouts": steps.ended}
    np.testing.assert_array_equal(read(arrays, task).actions, steps.actions)


@pytest.mark.parametrize("filler", [np.nan, 0])
@pytest.mark.parametrize("setting", [None, "previous", "current"])
def test_a_first_row_with_no_action(filler, setting):
    source = [
        {
            "obs": e.observations,
            "action": np.r_[[[filler]], e.actions],
            "reward": np.r_[filler, e.rewards],
        }
        for e in SWUNG
    ]
    assert_holds(read(source, SWING, actions=setting), SWUNG)


@pytest.mark.parametrize("name", ["Acrobot-v1", "CliffWalking-v1"])
def test_short_episodes_with_no_marks_are_not_merged(name):
    arrays = flat(episodes_of(name), "next_observations", *NO_FLAGS)
    demos = read(arrays, replace(task_of(name), max_episode_steps=500, probe=None))
    assert demos.return_mean is None and not demos.has_next.any()


@pytest.mark.parametrize("dropped", [(), NO_FLAGS])
def test_episodes_that_were_cut_to_make_a_stack_give_no_return(dropped):
    steps = min(map(len, FALLEN))
    each = [flat([episode], *dropped) for episode in FALLEN]
    demos = read({name: np.stack([e[name][:steps] for e in each]) for name in each[0]}, POLE)
    assert (demos.episodes, demos.return_mean) == (len(FALLEN), None)


def test_a_file_an_episode_with_no_flags_gives_their_return(tmp_path):
    for number, episode in enumerate(FALLEN):
        np.savez(tmp_path / f"{number}.npz", **flat([episode], "next_observations", *NO_FLAGS))
    assert read(tmp_path, POLE).return_mean == np.mean([*map(len, FALLEN)])


@pytest.mark.parametrize("listed", [True, False])
def test_a_truncated_flag_that_stays_set_ends_one_episode(listed):
    short = replace(SWING, max_episode_steps=30, probe=None)
    each = [flat([e], "next_observations") | {"timeouts": np.arange(LIMIT) >= 29} for e in SWUNG]
    assert_holds(read(each if listed else join(each), short), SWUNG, finals=False)


class OwnClock(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(gymnasium.make("Pendulum-v1").unwrapped)

    def reset(self, **arguments):
        self.time = 0
        return self.env.reset(**arguments)

    def step(self, action):
        self.time += 1
        seen, reward, *_ = self.env.step(action)
        return seen, reward, False, self.time >= LIMIT, {}


gymnasium.register("Clocked-v0", partial(OwnClock))


def test_an_environments_own_clock_truncates():
    task = probed("Clocked-v0")
    assert task.max_episode_steps is None
    for episodes, each in ((SWUNG[:1], task), (SWUNG, replace(task, probe=None))):
        assert_holds(read(flat(episodes, *NO_FLAGS) | {"done": done(episodes)}, each), episodes)


@pytest.mark.parametrize("marks", ["flags", "dones"])
def test_a_correct_file_of_equal_episodes_is_not_changed(marks):
    episodes = episodes_of("CliffWalking-v1", 30)
    arrays = flat(episodes, "next_observations", "rewards", *NO_FLAGS * (marks == "dones"))
    arrays |= {"dones": done(episodes)} if marks == "dones" else {}
    assert_holds(read(arrays, probed("CliffWalking-v1")), episodes, finals=False, rewards=False)


def test_rows_that_were_thinned_out_give_no_return():
    arrays = flat(SWUNG) | {"episode": ids(SWUNG)}
    assert read({name: array[3::4] for name, array in arrays.items()}, SWING).return_mean is None


def test_loading_for_training_prints_its_guesses_and_nothing_for_a_plain_file(caplog):
    caplog.set_level(logging.INFO, "runner")
    read(flat(FALLEN), POLE)
    assert not caplog.records
    arrays = flat(FALLEN, *NO_FLAGS) | {"dones": last_steps(FALLEN, 2), "episode": ids(FALLEN)}
    read(arrays | {"actions": np.eye(2)[arrays["actions"]]}, POLE)
    read(tuple(flat(SWUNG).values()), SWING)
    for guess in ("Not every flag", "is a termination", "is one-hot", "'1' is read as actions"):
        assert guess in caplog.text


PARTS = replace(
    TASK,
    observation_space=spaces.Dict(
        observation=spaces.Box(-1, 1, (2,)),
        state=spaces.Box(-1, 1, (1,)),
        goal=spaces.Box(-1, 1, (2,)),
    ),
)


@pytest.mark.parametrize(
    "now, then", [("", "next_"), ("obs/", "next_obs/"), ("sensors/", None), ("", None)]
)
@pytest.mark.parametrize(
    "beside", [{}, {"states": np.zeros((16, 7))}, {"next_observation": np.zeros((16, 2))}]
)
def test_a_part_with_the_name_of_a_key_is_that_part(now, then, beside):
    episodes = record(PARTS)
    arrays = beside | flat(episodes)
    for name, prefix in (("observations", now), ("next_observations", then)):
        parts = arrays.pop(name)
        arrays |= {} if prefix is None else {prefix + key: part for key, part in parts.items()}
    assert_holds(read(arrays, PARTS), episodes, finals=then is not None)


def test_flags_of_success_in_an_npzs_listed_infos(tmp_path):
    listed = {name: np.empty(3, object) for name in ("obs", "acs", "info")}
    for n, episode in enumerate(SWUNG):
        listed["obs"][n], listed["acs"][n] = list(episode.observations), list(episode.actions)
        listed["info"][n] = [{"is_success": np.float32(n > 0 and t > 30)} for t in range(LIMIT)]
    np.savez(tmp_path / "d.npz", **listed)
    assert read(tmp_path / "d.npz", SWING).success_rate == 2 / 3


def _troubles():
    """What is refused or warned of, and the episodes that it holds."""
    toy, unlimited = record(lengths=(6, 6)), replace(TASK, max_episode_steps=None)
    rows, parts = flat(toy, "next_observations"), record(PARTS)
    yield (
        {"array": np.c_[rows["observations"], rows["actions"], rows["rewards"], done(toy)]},
        TASK,
        toy,
    )
    yield rows | {"terminals": last_steps(toy, 3)}, unlimited, toy
    yield rows | {"terminals": np.zeros(12), "timeouts": last_steps(toy, 3)}, TASK, toy
    yield flat(toy, "next_observations", *NO_FLAGS) | {"masks": done(toy)}, TASK, toy
    yield (
        {
            n: np.stack([flat([e])[n] for e in toy], 1)
            for n in ("observations", "actions", "rewards")
        },
        unlimited,
        toy,
    )
    yield [flat([e], "next_observations", *NO_FLAGS) for e in FALLEN], POLE, FALLEN
    yield flat(FALLEN[:1], "next_observations", *NO_FLAGS), POLE, FALLEN[:1]
    yield rows | {"states": np.zeros(12)}, TASK, toy
    yield flat(toy, "actions", "next_observations") | {"torque": rows["actions"]}, TASK, toy
    split = {"joints": rows["observations"][:, :2], "gripper": rows["observations"][:, 2:]}
    yield rows | {"observations": split}, TASK, toy
    own = flat(parts, "next_observations")
    yield own | {"state": own["observations"]}, PARTS, parts
    seen = own.pop("observations")
    yield (
        own | {"observation": seen["observation"], "state": seen["state"], "target": seen["goal"]},
        PARTS,
        parts,
    )


@pytest.mark.parametrize("source, task, episodes", list(_troubles()))
def test_a_setting_that_a_message_offers_works_as_typed(source, task, episodes, caplog):
    try:
        read(source, task)
    except InputError as error:
        message = str(error)
    else:
        message = caplog.text
    names = {"actions=NAME": "actions=torque", "goal:NAME": "goal:target", "NAME": "observations"}
    found = []
    for offer in re.findall(r"demos\.[\w./]+=(?:\{.*?\}|[\w\[\]]+)", message):
        for placeholder, name in names.items():
            offer = offer.replace(placeholder, name)
        settings = with_changes({}, read_changes(CommandLine([offer])))["demos"]
        found.append(read(source, task, **settings))
    expected = flat(episodes)
    assert any(
        np.array_equal(demos.actions, expected["actions"])
        and np.array_equal(demos.terminals, expected["terminals"])
        and demos.return_mean == pytest.approx(expected["rewards"].sum() / len(episodes), rel=1e-4)
        for demos in found
    ), message


def test_a_parquet_row_with_a_frame_and_a_vector_is_a_step(tmp_path):
    task = replace(TASK, observation_space=spaces.Box(0, 255, (4, 5, 3), np.uint8))
    task = replace(task, action_space=spaces.Box(-1, 1, (3,)))
    episodes = record(task)
    arrays = flat(episodes, "next_observations", "rewards")
    arrays["observations"] = arrays["observations"].transpose(0, 3, 1, 2)
    pq.write_table(pa.table({n: a.tolist() for n, a in arrays.items()}), tmp_path / "d.parquet")
    assert_holds(read(tmp_path / "d.parquet", task), episodes, finals=False, rewards=False)


@pytest.mark.parametrize("version", [2, 3])
def test_a_zarr_folder(version, tmp_path):
    save_zarr(tmp_path / "demos" / "day.zarr", SWUNG, zarr_format=version)
    assert_holds(read(tmp_path / "demos" / "day.zarr", SWING), SWUNG)
    assert_holds(read(tmp_path / "demos", SWING), SWUNG)


def test_episode_ends_alone_divide_the_rows():
    arrays = flat(FALLEN, *NO_FLAGS) | {"episode_ends": np.flatnonzero(done(FALLEN)) + 1}
    assert_holds(read(arrays, POLE, ends="terminated"), FALLEN)


def test_a_zarr_store_runs_no_code_and_a_missing_extra_is_named(tmp_path, monkeypatch):
    from demos.test_refusals import MakesAFolder

    save_zarr(store := tmp_path / "d.zarr", SWUNG, zarr_format=2)
    described = store / "data/actions/.zarray"
    sound = described.read_text()
    described.write_text(re.sub(r'"id": "\w+"[^}]*', '"id": "pickle"', sound))
    (store / "data/actions/0.0").write_bytes(pickle.dumps(MakesAFolder(tmp_path / "ran")))
    with pytest.raises(InputError, match="needs the codec pickle"):
        read(store, SWING)
    assert not (tmp_path / "ran").exists()
    monkeypatch.setitem(sys.modules, "zarr", None)
    with pytest.raises(InputError, match=r"\[zarr\]"):
        read(store, SWING)


@pytest.mark.parametrize("suffix", ["pkl", "npy"])
def test_a_pickles_memory_is_judged_by_its_objects(suffix, tmp_path, monkeypatch):
    arrays = flat(SWUNG)
    steps = [dict(zip(arrays, row, strict=True)) for row in zip(*arrays.values(), strict=True)]
    whole = {name: np.concatenate([array] * 30) for name, array in arrays.items()}
    for name, data in (("steps", steps), ("whole", whole)):
        path = tmp_path / f"{name}.{suffix}"
        np.save(path, data) if suffix == "npy" else path.write_bytes(pickle.dumps(data))
        monkeypatch.setattr(read_pickle, "available_memory", lambda p=path: 12 * p.stat().st_size)
        if name == "whole":
            assert len(read(path, SWING)) == 30 * 3 * LIMIT
            continue
        with pytest.raises(InputError, match="of memory to load"):
            read(path, SWING)


@pytest.mark.slow
@pytest.mark.parametrize("estimate", [True, False])
def test_under_a_cap_inspect_ends_with_one_message(estimate, tmp_path):
    step = np.zeros(3, np.float32), np.zeros(1, np.float32)
    steps = [{"obs": step[0] + n, "action": step[1] + n} for n in range(150_000)]
    (tmp_path / "d.pkl").write_bytes(pickle.dumps(steps))
    code = f"""
import psutil, resource, runner.algos.gail, runner.cli.inspect, runner.learners.sac, runner.tracking
from runner.cli.main import main
from runner.demos.formats import read_pickle
if not {estimate}:
    read_pickle.check_room = lambda *_: None
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**27,) * 2)
raise SystemExit(main(["inspect", "demos.path=d.pkl"]))
"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ended.returncode == 2 and "Traceback" not in ended.stderr
    assert ("of memory to load" if estimate else "does not fit in memory") in ended.stderr
