"""Where episodes end, when flags, observations and lists must be weighed against one another."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

from demos.played import (
    LIMIT,
    POLE,
    SWING,
    done,
    ids,
    last_steps,
    leaked,
    play,
    rlds,
    with_reset_rows,
)
from demos.samples import TASK, assert_holds, flat, join, read, record
from runner.envs.pool import Step
from runner.errors import InputError

SWUNG, FALLEN = play(SWING), play(POLE, (0, 1, 2, 3))
BOTH = pytest.mark.parametrize(
    ("task", "episodes"), [(SWING, SWUNG), (POLE, FALLEN)], ids=["box", "discrete"]
)
FINALS = pytest.mark.parametrize("finals", [True, False])
NO_FLAGS = ("terminals", "timeouts")
STEP = np.arange(3 * LIMIT) % LIMIT


def without(arrays, finals, *names):
    dropped = [*names, *["next_observations"] * (not finals)]
    return {name: array for name, array in arrays.items() if name not in dropped}


def listed(arrays, lengths):
    cuts = np.cumsum(lengths)[:-1]
    parts = zip(*(np.split(array, cuts) for array in arrays.values()), strict=True)
    return [dict(zip(arrays, part, strict=True)) for part in parts]


@FINALS
@pytest.mark.parametrize("others", ["timeouts", "ids", "list"])
@pytest.mark.parametrize(
    "at_goal",
    [STEP >= 30, (STEP > 10) & (STEP < 20), STEP % 10 > 5],
    ids=["last", "middle", "often"],
)
def test_a_flag_set_at_the_goal_ends_nothing(at_goal, others, finals):
    arrays = without(flat(SWUNG), finals, "" if others == "timeouts" else "timeouts")
    arrays |= {"terminals": at_goal} | ({"episode": ids(SWUNG)} if others == "ids" else {})
    source = listed(arrays, [LIMIT] * 3) if others == "list" else arrays
    assert_holds(read(source, SWING), SWUNG, finals=finals)


@BOTH
@FINALS
@pytest.mark.parametrize("times", [2, 3])
@pytest.mark.parametrize("with_ids", [True, False])
def test_done_on_the_last_few_rows(task, episodes, finals, times, with_ids):
    arrays = without(flat(episodes), finals, *NO_FLAGS) | {"done": last_steps(episodes, times)}
    arrays |= {"episode": ids(episodes)} if with_ids else {}
    assert_holds(read(arrays, task), episodes, finals=finals)


def test_repeated_flags_with_no_other_evidence_are_refused_with_both_remedies():
    task = replace(TASK, max_episode_steps=None)
    episodes = record(replace(TASK, max_episode_steps=30), (30, 30))
    arrays = flat(episodes, "next_observations") | {"terminals": last_steps(episodes, 3)}
    with pytest.raises(InputError, match=r"ambiguous.*row 27.*terminals=null.*demos\.repair=false"):
        read(arrays, task)
    assert_holds(read(arrays, task, keys={"terminals": None}), episodes, finals=False)
    assert read(arrays, task, repair=False).episodes == 6


def test_real_episodes_of_one_step_stay_apart_where_something_shows_them():
    episodes = record(lengths=(3, 1, 1, 4, 1, 2))
    assert_holds(read(flat(episodes)), episodes)
    arrays = flat(episodes, "next_observations")
    with pytest.raises(InputError, match="successive rows"):
        read(arrays)
    assert_holds(read(arrays, repair=False), episodes, finals=False)
    steps = flat(episodes)
    now, then = ({"": steps[name]} for name in ("observations", "next_observations"))
    probe = Step(now, steps["actions"], then, None, steps["terminals"], done(episodes))
    assert_holds(read(arrays, replace(TASK, probe=probe)), episodes, finals=False)


@BOTH
@FINALS
@pytest.mark.parametrize("name", ["masks", "not_done"])
def test_masks_are_one_minus_done(task, episodes, finals, name):
    arrays = without(flat(episodes), finals, *NO_FLAGS) | {name: 1.0 - done(episodes)}
    assert_holds(read(arrays, task), episodes, finals=finals)


def test_masks_beside_dones_tell_of_termination_and_action_masks_are_ignored():
    episodes = record()
    arrays = flat(episodes, *NO_FLAGS) | {"dones": done(episodes)}
    no_limit = replace(TASK, max_episode_steps=None)
    assert_holds(read(arrays | {"masks": ~flat(episodes)["terminals"]}, no_limit), episodes)
    assert_holds(read(arrays | {"mask": np.ones((16, 4))}), episodes)
    with pytest.raises(InputError, match=r"mostly 0.*demos\.keys\.dones=masks"):
        read(flat(episodes, *NO_FLAGS) | {"masks": done(episodes)})


@BOTH
@FINALS
def test_a_done_flag_on_the_first_row_of_the_next_episode(task, episodes, finals):
    arrays = without(flat(episodes), finals, *NO_FLAGS) | {
        "dones": np.r_[False, done(episodes)[:-1]]
    }
    demos = read(arrays, task)
    np.testing.assert_array_equal(demos.terminals | demos.timeouts, done(episodes))


@BOTH
@FINALS
@pytest.mark.parametrize("split", [None, "before", "after"])
def test_reset_rows_are_left_out_with_a_warning(task, episodes, finals, split, caplog):
    arrays = without(with_reset_rows(episodes), finals)
    lengths = np.array([len(episode) + 1 for episode in episodes])
    lengths[0] -= split == "before"
    assert_holds(read(listed(arrays, lengths) if split else arrays, task), episodes, finals=finals)
    assert "only resets the environment" in caplog.text


def test_a_first_step_with_no_reward_is_no_reset_row(caplog):
    arrays = flat(FALLEN, "next_observations")
    arrays["rewards"][np.roll(done(FALLEN), 1)] = 0
    assert len(read(arrays, POLE)) == sum(map(len, FALLEN))
    assert not caplog.records


@BOTH
@pytest.mark.parametrize("layout", ["flat", "list", "T + 1", "no rewards"])
def test_a_leaked_reset_is_dropped_with_a_warning(task, episodes, layout, caplog):
    arrays = without(leaked(episodes), True, "rewards" if layout == "no rewards" else "")
    source = listed(arrays, [*map(len, episodes)]) if layout in ("list", "T + 1") else arrays
    for each in source if layout == "T + 1" else ():
        each["observations"] = np.r_[each["observations"], each.pop("next_observations")[-1:]]
    demos = read(source, task)
    np.testing.assert_array_equal(demos.has_next[:-1], ~done(episodes)[:-1])
    np.testing.assert_array_equal(demos.terminals, flat(episodes)["terminals"])
    assert "the reset leaked" in caplog.text


def test_a_coincidence_among_few_states_is_no_leak(caplog):
    task = replace(TASK, observation_space=spaces.Discrete(2))
    episodes = record(task, (2, 2, 2))
    for episode in episodes:
        episode.observations = np.array([0, 1, 0])
    assert_holds(read(flat(episodes), task), episodes)


@FINALS
@pytest.mark.parametrize("marked", [True, False])
def test_frozen_observations_are_refused(finals, marked):
    frozen = np.repeat([episode.observations[-1] for episode in SWUNG], LIMIT, axis=0)
    arrays = flat(SWUNG) | {"observations": frozen, "next_observations": frozen}
    arrays = without(arrays, finals, *(() if marked else NO_FLAGS))
    with pytest.raises(InputError, match="the same from step to step"):
        read(arrays, SWING)
    assert len(read(arrays, SWING, repair=False)) == 3 * LIMIT


def test_next_observations_that_are_the_observations_are_refused():
    with pytest.raises(InputError, match="the same from step to step"):
        read(flat(SWUNG) | {"next_observations": flat(SWUNG)["observations"]}, SWING)


def test_one_frozen_episode_gives_a_warning(caplog):
    source = [episode.arrays() for episode in SWUNG]
    source[1]["observations"] = np.zeros((LIMIT + 1, 3))
    assert read(source, SWING).episodes == 3
    assert "of 1 episodes are the same from step to step" in caplog.text


@BOTH
@pytest.mark.parametrize("layout", ["flat", "steps", "Dreamer"])
def test_the_last_row_of_rlds_is_no_step(task, episodes, layout):
    arrays = rlds(episodes)
    if layout == "Dreamer":
        arrays |= {name: np.roll(arrays[name], 1, axis=0) for name in ("actions", "rewards")}
    nested = [{"steps": listed(rlds([e]), [1] * (len(e) + 1))} for e in episodes]
    for step in (step for episode in nested for step in episode["steps"]):
        step |= {name: value[0] for name, value in step.items()}
    assert_holds(read(nested if layout == "steps" else arrays, task), episodes)


@FINALS
@pytest.mark.parametrize("dropped", [(), NO_FLAGS, (*NO_FLAGS, "rewards")])
def test_time_major_episodes(finals, dropped):
    each = [without(flat([episode]), finals, *dropped) for episode in SWUNG]
    arrays = {name: np.stack([e[name] for e in each], axis=1) for name in each[0]}
    assert_holds(read(arrays, SWING), SWUNG, finals=finals, rewards="rewards" not in dropped)


@FINALS
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("slip", [flat, leaked, with_reset_rows])
def test_vector_environments_that_end_at_different_steps(finals, axis, slip):
    streams = [play(POLE, range(first, first + 8)) for first in (0, 10, 20)]
    each = [without(slip(episodes), finals) for episodes in streams]
    demos = read({name: np.stack([e[name][:90] for e in each], 1 - axis) for name in each[0]}, POLE)

    real = [e["rewards"][:90].sum().astype(int) for e in each]
    expected = join(
        [{n: a[:count] for n, a in flat(s).items()} for s, count in zip(streams, real, strict=True)]
    )
    np.testing.assert_array_equal(demos.observations, expected["observations"])
    np.testing.assert_array_equal(demos.terminals, expected["terminals"])
    known = demos.has_next
    np.testing.assert_array_equal(
        demos.next_observations[known], expected["next_observations"][known]
    )


def test_a_stack_with_no_sign_of_its_time_axis_is_refused():
    task, episodes = replace(TASK, max_episode_steps=None), record(lengths=(6, 6))
    arrays = {n: np.stack([flat([e])[n] for e in episodes], 1) for n in ("observations", "actions")}
    with pytest.raises(InputError, match=r"demos\.time_axis=0"):
        read(arrays, task)
    assert_holds(read(arrays, task, time_axis=0), episodes, finals=False, rewards=False)


def test_ends_says_how_episodes_end_before_the_limit(caplog):
    episodes = record()
    arrays = flat(episodes, *NO_FLAGS)
    assert_holds(read(arrays | {"episode": ids(episodes)}, ends="terminated"), episodes)
    assert_holds(read(arrays, ends="terminated"), episodes)
    assert not read(arrays | {"done": done(episodes)}, ends="truncated").terminals.any()
    assert_holds(read(flat(episodes), ends="truncated"), episodes)  # this file does say
    assert not caplog.records


def test_unmarked_rows_with_resets_among_them_are_not_one_episode(caplog):
    task = replace(POLE, max_episode_steps=500)
    demos = read(flat(FALLEN, "next_observations", *NO_FLAGS), task)
    assert (demos.return_mean, demos.has_next.any()) == (None, False)
    alone = flat(FALLEN[:1], "next_observations", *NO_FLAGS)
    assert read(alone, task).has_next[:-1].all()
    assert read(alone, task).return_mean is None  # the recording may have stopped in its middle
    assert read(alone, task, ends="terminated").return_mean == len(FALLEN[0])
