import hashlib
import struct
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

from demos.samples import TASK, assert_holds, flat, read, record
from runner.errors import InputError

LONG = replace(TASK, max_episode_steps=50)
EPISODES = record(LONG, (50, 23, 2, 50))
ARRAYS = flat(EPISODES)


def rows_of(demos):
    return np.array([ARRAYS["rewards"].tolist().index(reward) for reward in demos.rewards])


def test_episodes_takes_the_first_ones():
    assert_holds(read(ARRAYS, LONG, episodes=2), EPISODES[:2])
    assert_holds(read([e.arrays() for e in EPISODES], LONG, episodes=2), EPISODES[:2])


@pytest.mark.parametrize("seed", range(4))
def test_subsampling_keeps_every_kth_transition_of_each_episode(seed):
    demos, whole = read(ARRAYS, LONG, seed, subsample=5), read(ARRAYS, LONG)
    rows = rows_of(demos)

    for start, end in [(0, 50), (50, 73), (73, 75), (75, 125)]:
        own = rows[(start <= rows) & (rows < end)]
        assert own[0] < start + 5
        assert own.tolist() == list(range(own[0], end, 5))
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(getattr(demos, name), array[rows])
    assert (demos.episodes, demos.return_mean) == (4, whole.return_mean)
    assert demos.termination_rate == 2 / 125


@pytest.mark.parametrize("seed", range(4))
def test_subsampled_rows_keep_their_own_next_observation(seed):
    demos = read(flat(EPISODES, "next_observations"), LONG, seed, subsample=5)
    rows = rows_of(demos)
    assert demos.has_next.tolist() == [row not in (49, 72, 74, 124) for row in rows]
    expected = ARRAYS["next_observations"][rows[demos.has_next]]
    np.testing.assert_array_equal(demos.next_observations[demos.has_next], expected)


def test_the_offsets_depend_on_the_seed_alone():
    first = read(ARRAYS, LONG, 1, subsample=5).sha256()
    assert read([e.arrays() for e in EPISODES], LONG, 1, subsample=5).sha256() == first
    assert read(ARRAYS, LONG, 2, subsample=5).sha256() != first


def test_the_digest_keeps_the_definition_that_checkpoints_rely_on():
    task = replace(TASK, observation_space=spaces.Box(-9, 9, (1,)), action_space=spaces.Discrete(2))
    demos = read({"obs": [1.5, 2.5], "acts": [1, 0], "dones": [0, 1]}, task)
    content = (
        b"actions int64 2\n" + struct.pack("<2q", 1, 0),
        b"has_next bool 2\n\1\0",
        b"next_observations float32 1x1\n" + struct.pack("<f", 2.5),
        b"observations float32 2x1\n" + struct.pack("<2f", 1.5, 2.5),
        b"terminals bool 2\n\0\1",
        b"timeouts bool 2\n\0\0",
    )
    assert demos.sha256() == hashlib.sha256(b"".join(content)).hexdigest()


@pytest.mark.parametrize("layout", ["flat", "no next observations", "T + 1"])
def test_loading_an_npz_takes_less_than_twice_its_arrays_memory(layout, tmp_path):
    arrays = flat(EPISODES, "" if layout == "flat" else "next_observations")
    if layout == "T + 1":
        arrays["observations"] = np.concatenate([episode.observations for episode in EPISODES])
    arrays = {name: np.concatenate([array] * 2000) for name, array in arrays.items()}
    np.savez(tmp_path / "d.npz", **arrays)
    tracemalloc.start()
    try:
        demos = read(tmp_path / "d.npz", LONG)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(demos) == 250_000
    assert peak < 2 * sum(array.nbytes for array in arrays.values())


def test_min_return_leaves_out_episodes_before_the_first_are_taken():
    paid = [replace(e, rewards=np.full(len(e), 1, np.float32)) for e in EPISODES]  # 50, 23, 2, 50
    for source in (flat(paid), [episode.arrays() for episode in paid]):
        assert_holds(read(source, LONG, min_return=23), [paid[0], paid[1], paid[3]])
        assert_holds(read(source, LONG, min_return=24, episodes=2), [paid[0], paid[3]])
        with pytest.raises(InputError, match=r"only 0 episodes that pass demos\.min_return"):
            read(source, LONG, min_return=51)
    with pytest.raises(InputError, match=r"demos\.min_return needs rewards"):
        read(flat(paid, "rewards"), LONG, min_return=0)


def test_only_successful_takes_a_flag_of_steps_or_of_episodes():
    sources = [
        ARRAYS | {"infos": [{"is_success": row in (60, 74)} for row in range(125)]},
        ARRAYS | {"success": [0, 1, 1, 0]},
        [episode.arrays() | {"success": episode.terminated} for episode in EPISODES],
    ]
    for source in sources:
        assert_holds(read(source, LONG, only_successful=True), EPISODES[1:3])
    with pytest.raises(InputError, match=r"no flag of success.*demos\.keys\.successes"):
        read(ARRAYS, LONG, only_successful=True)
    demos = read(ARRAYS, LONG, only_successful=True, keys={"successes": "terminals"})
    assert_holds(demos, EPISODES[1:3])


def test_the_success_rate_counts_each_episodes_last_flag():
    only_at_ends = {49: False, 72: True, 74: True, 124: True}
    rates = [
        (0.5, {"success": [0, 1, 1, 0]}),
        (0.25, {"is_success": np.isin(np.arange(125), (60, 74))}),  # the second one loses the goal
        (0.75, {"infos": [{"is_success": only_at_ends.get(row)} for row in range(125)]}),
        (None, {}),
    ]
    for rate, flags in rates:
        assert read(ARRAYS | flags, LONG, subsample=7).success_rate == rate
    assert read(ARRAYS | rates[0][1], LONG, episodes=3).success_rate == 2 / 3
    one_lacks_it = [EPISODES[0].arrays(), EPISODES[1].arrays() | {"success": True}]
    assert read(one_lacks_it, LONG).success_rate is None


@pytest.mark.parametrize("flags", [0.9, [1, 0, 1], ["yes", "no", "no", "yes"], np.ones((4, 2))])
def test_an_unreadable_success_flag_is_refused_only_if_it_is_needed(flags, caplog):
    demos = read(ARRAYS | {"success": flags}, LONG)
    assert_holds(demos, EPISODES)
    assert demos.success_rate is None
    assert "success rate is unknown" in caplog.text
    with pytest.raises(InputError, match="'success'"):
        read(ARRAYS | {"success": flags}, LONG, only_successful=True)


def test_success_in_a_files_name_is_a_label(tmp_path):
    for name, array in ARRAYS.items():
        np.save(tmp_path / f"success_{name}.npy", array)
    assert_holds(read(tmp_path, LONG), EPISODES)
