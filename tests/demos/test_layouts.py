"""Arrays as people really save them."""

import pickle
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

from demos.samples import LIMIT, TASK, assert_holds, flat, join, read, record
from runner.errors import InputError

EPISODES = record()
FULL = record(lengths=(6, 6, 6, 6))
NO_FLAGS = ("terminals", "timeouts")
DONE = flat(EPISODES)["terminals"] | flat(EPISODES)["timeouts"]


def stacked(episodes):
    each = [episode.arrays() for episode in episodes]
    return {name: np.stack([arrays[name] for arrays in each]) for name in each[0]}


@pytest.mark.parametrize(
    "names",
    [
        ("obs", "acts", "next_obs", "rews", "terminated", "truncated"),
        ("States", "ACTION", "nextStates", "Reward", "Terminations", "Truncations"),
        ("s", "a", "s'", "r", "terminal", "timeout"),
    ],
)
def test_synonyms_in_any_case(names):
    assert_holds(read(dict(zip(names, flat(EPISODES).values(), strict=True))), EPISODES)


def test_keys_map_other_names_and_join_arrays():
    arrays = flat(EPISODES, "next_observations")
    observed = arrays.pop("observations")
    arrays |= {"qvel": observed[:, 2], "qpos": observed[:, :2], "torque": arrays["actions"]}
    arrays["actions"] = np.zeros(3)
    keys = {"observations": ["qpos", "qvel"], "actions": "Torque"}
    assert_holds(read(arrays, keys=keys), EPISODES, finals=False)


def test_float64_columns_and_extras():
    arrays = {name: a.reshape(len(a), -1).astype(">f8") for name, a in flat(EPISODES).items()}
    arrays["actions"] = arrays["actions"][:, 0]
    arrays["observations"] = arrays["observations"][:, None]  # a vector environment of one
    arrays |= {"obs_mean": np.full(3, np.nan), "note": "expert", "infos": [{"x": None}]}
    assert_holds(read(arrays), EPISODES)


def test_no_rewards():
    assert_holds(read(flat(EPISODES, "rewards")), EPISODES, rewards=False)
    assert_holds(read(flat(EPISODES) | {"rewards": None}), EPISODES, rewards=False)


def test_next_observations_never_cross_an_episode_end():
    assert_holds(read(flat(EPISODES, "next_observations")), EPISODES, finals=False)


def test_one_more_observation_in_each_episode():
    arrays = flat(EPISODES, "next_observations")
    arrays["observations"] = join([episode.observations for episode in EPISODES])
    assert_holds(read(arrays), EPISODES)


def test_one_more_observation_in_all():
    arrays = flat(EPISODES, "next_observations")
    arrays["observations"] = np.vstack([arrays["observations"], np.zeros((1, 3))])
    assert_holds(read(arrays), EPISODES, finals=False)


@pytest.mark.parametrize(
    "marks",
    [
        {"dones": DONE},
        {"terminals": DONE},
        {"terminals": flat(EPISODES)["terminals"]},
        {"dones": DONE, "timeouts": flat(EPISODES)["timeouts"]},
        {"dones": DONE, "terminated": flat(EPISODES)["terminals"]},
        {"episode_starts": np.roll(DONE, 1)},
        {"episode": np.repeat(["b", "a", "c"], [6, 4, 6]), "done": DONE},
        {"episode_lengths": [6, 4, 6], "terminal": [False, True, False]},
    ],
    ids="-".join,
)
@pytest.mark.parametrize("finals", [True, False])
def test_a_flag_at_the_step_limit_is_a_truncation(marks, finals):
    arrays = flat(EPISODES, *NO_FLAGS, "" if finals else "next_observations")
    assert_holds(read(arrays | marks), EPISODES, finals=finals)


def test_with_both_flags_a_termination_at_the_limit_stands():
    arrays = flat(FULL)
    arrays["terminals"][5] = True
    demos = read(arrays)
    assert np.flatnonzero(demos.terminals).tolist() == [5]
    assert np.flatnonzero(demos.timeouts).tolist() == [11, 17, 23]


def test_without_flags_next_observations_show_the_episodes():
    assert_holds(read(flat(FULL, *NO_FLAGS)), FULL)


def test_with_nothing_to_mark_episodes_nothing_is_guessed(caplog):
    arrays = flat(FULL, *NO_FLAGS, "next_observations")
    demos = read(arrays)
    assert (len(demos), demos.return_mean, demos.has_next.any()) == (24, None, False)
    assert "nothing marks where episodes end" in caplog.text
    with pytest.raises(InputError, match="does not mark where its episodes end"):
        read(arrays, episodes=1)
    with pytest.raises(InputError, match="no next observations"):
        read(arrays, need_actions=False)


def test_shuffled_rows_give_a_warning(caplog):
    assert len(read({name: array[::-1] for name, array in flat(EPISODES).items()})) == 16
    assert "rows do not follow one another" in caplog.text


def test_an_unfinished_tail_is_used_but_has_no_return(caplog):
    demos = read({name: array[:-2] for name, array in flat(EPISODES).items()})
    assert (demos.episodes, len(demos)) == (3, 14)
    assert demos.return_mean == pytest.approx(flat(EPISODES)["rewards"][:10].sum() / 2)
    assert "1 of 3 episodes stop with no end flag" in caplog.text


@pytest.mark.parametrize("finals", [True, False])
@pytest.mark.parametrize("without", [(), ("rewards", "terminations", "truncations")])
def test_stacked_episodes(finals, without):
    arrays = {name: array for name, array in stacked(FULL).items() if name not in without}
    arrays["observations"] = arrays["observations"][:, : LIMIT + finals]
    assert_holds(read(arrays), FULL, finals=finals, rewards=not without)


def test_a_padded_stack_needs_its_lengths():
    arrays = stacked(FULL)
    arrays["terminations"][1, 3] = True
    padded = arrays["observations"].copy()
    padded[1, 5:] = 0
    with pytest.raises(InputError, match=r"ambiguous.*stand still after episode 1, row 3"):
        read(arrays | {"observations": padded})

    arrays["observations"][1, 5:] = np.nan
    second = FULL[1]
    short = type(second)(second.observations[:5], second.actions[:4], second.rewards[:4], True)
    assert_holds(read(arrays | {"lengths": [6, 4, 6, 6]}), [FULL[0], short, *FULL[2:]])


def test_lists_of_episodes_that_differ_in_length(tmp_path):
    lists = defaultdict(list)
    for episode in EPISODES:
        for name, array in episode.arrays().items():
            lists[name].append(array)
    (tmp_path / "d.pkl").write_bytes(pickle.dumps(lists))
    np.savez(tmp_path / "d.npz", **{name: np.array(v, dtype=object) for name, v in lists.items()})
    np.save(tmp_path / "d.npy", {"trajectories": [episode.arrays() for episode in EPISODES]})

    for name in ("d.pkl", "d.npz", "d.npy"):
        assert_holds(read(tmp_path / name), EPISODES)


@pytest.mark.parametrize("protocol", range(6))
def test_every_pickle_protocol_and_episodes_dumped_one_by_one(tmp_path, protocol):
    with (tmp_path / "d").open("wb") as file:
        for episode in EPISODES:
            arrays = episode.arrays() | {"empty": np.zeros(0), "name": np.str_("")}
            arrays["observations"] = np.asfortranarray(episode.observations)
            pickle.dump(arrays, file, protocol)
    assert_holds(read(tmp_path / "d"), EPISODES)


def test_a_list_of_steps_from_a_vector_environment_of_one():
    arrays = flat(EPISODES)
    steps = [{name: array[row : row + 1] for name, array in arrays.items()} for row in range(16)]
    assert_holds(read(steps), EPISODES)


def test_tensors_and_old_torch_files(tmp_path):
    import torch

    tensors = {name: torch.tensor(array) for name, array in flat(EPISODES).items()}
    tensors["actions"] = list(tensors["actions"].requires_grad_().clone())
    tensors["rewards"] = list(flat(EPISODES)["rewards"])  # NumPy scalars
    torch.save(tensors, tmp_path / "d.pt", _use_new_zipfile_serialization=False)
    assert_holds(read(tensors), EPISODES)
    assert_holds(read(tmp_path / "d.pt"), EPISODES)


@pytest.mark.parametrize(
    ("shape", "axes"), [((5, 4, 3), (0, 3, 1, 2)), ((3, 5, 4), (0, 2, 3, 1))], ids=["hwc", "chw"]
)
def test_images_in_the_other_channel_order(shape, axes):
    task = replace(TASK, observation_space=spaces.Box(0, 255, shape, np.uint8))
    episodes = record(task)
    arrays = flat(episodes, "next_observations")
    arrays["observations"] = arrays["observations"].transpose(axes).astype(np.float32)
    assert_holds(read(arrays, task), episodes, finals=False)


def test_dict_observations_as_a_list_of_dicts_with_an_extra_key():
    space = spaces.Dict(position=spaces.Box(-1, 1, (2,)), goal=spaces.Discrete(3))
    task = replace(TASK, observation_space=space)
    episodes = record(task)
    arrays = flat(episodes, "next_observations")
    position, goal = (arrays["observations"][key] for key in ("position", "goal"))
    arrays["observations"] = [
        {"Position": p, "goal": g, "mission": "go"} for p, g in zip(position, goal, strict=True)
    ]
    assert_holds(read(arrays, task), episodes, finals=False)


def test_observations_alone_serve_state_only_learning():
    demos = read([{"obs": episode.observations} for episode in EPISODES], need_actions=False)
    assert (demos.actions, demos.episodes) == (None, 3)
    known = demos.next_observations[demos.has_next]
    np.testing.assert_array_equal(known, flat(EPISODES)["next_observations"])

    demos = read({"obs": stacked(FULL)["observations"]}, need_actions=False)
    np.testing.assert_array_equal(demos.next_observations, flat(FULL)["next_observations"])


def test_actions_outside_the_bounds_are_clipped_with_a_warning(caplog):
    arrays = flat(EPISODES)
    arrays["actions"][7] = 2.5
    assert read(arrays).actions[7] == 2
    assert arrays["actions"][7] == 2.5
    assert "in 1 of 16 rows" in caplog.text
    assert "'actions' is 2.5 at row 7, not in [-2, 2]" in caplog.text


@pytest.mark.parametrize(("peak", "warned"), [(1.0, True), (0.3, False), (1.9, False)])
def test_actions_that_look_scaled_give_a_warning(peak, warned, caplog):
    read(flat(EPISODES) | {"actions": np.linspace(-peak, peak, 16)})
    assert ("look scaled to [-1, 1]" in caplog.text) == warned
    assert len(caplog.records) == warned
