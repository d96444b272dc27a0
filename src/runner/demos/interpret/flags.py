"""Flags that do not end an episode where they stand, judged by all the other evidence."""

import numpy as np

from runner.demos.context import Context
from runner.demos.interpret.continuity import Continuity
from runner.demos.interpret.fields import Field
from runner.errors import InputError

LITERAL = "or set demos.repair=false to take the file as it is"


def reset_rows(
    flagged: np.ndarray, rewards: Field | None, states: Continuity, limit: int | None
) -> np.ndarray:
    """The rows in which a vector environment only reset, one step after each flagged row."""
    rows = np.flatnonzero(flagged[:-1]) + 1
    paid = rewards.scalars() if rewards else np.zeros(len(flagged))
    if not len(rows) or flagged[rows].any() or paid[rows].any() or not states.now:
        return rows[:0]
    before, after = states.motion(rows - 1, rows), states.motion(rows, rows)
    if before == "leap" or (states.recorded and states.jumps(rows - 1).any()):
        return rows[:0]
    evidence = (
        2 * (before == "smooth" and after == "leap")
        + (states.recorded and after != "smooth")
        + ((paid == 0).sum() == len(rows))
        + (np.diff(np.flatnonzero(flagged)) - 1 == limit).any()
    )
    return rows if evidence > 1 else rows[:0]


def true_ends(
    flag: Field, values: np.ndarray, certain: np.ndarray, states: Continuity,
    declared: bool, context: Context,
) -> np.ndarray:  # fmt: skip
    """The flags in `values` that end an episode, where the `certain` rows are known to.

    `declared` says that the file lists its episodes, and that none outlasts the step limit.
    """
    marked = np.flatnonzero(values | certain)
    rows, exact = np.flatnonzero(values & ~certain), False
    if states.recorded and len(rows):
        jumps = states.jumps(marked[:-1])
        rows = np.setdiff1d(rows, marked[:-1][jumps])
        exact = bool(len(rows)) and jumps.any() and states.chance() < 0.02
    if not len(rows):
        return values
    values, lengths = values.copy(), np.diff(marked, prepend=-1)
    after = np.minimum(rows + 1, len(states.now[0]) - 1) if states.now else rows[:0]
    if declared and len(after) and states.still(after).mean() > 0.8:
        raise InputError(
            f"{flag.where} is ambiguous: the observations stand still after {flag.name} is set at "
            f"{flag.place(int(rows[0]))}. If that is padding, remove it or give a stack its "
            f"'episode_lengths'. If it is a goal, set demos.keys.{flag.role}=null."
        )
    # An episode of one step is odd where there are no other short ones.
    repeated, odd = values[rows + 1], declared or lengths[lengths > 1].min(initial=10) >= 10
    for group in (rows[repeated], rows[~repeated]):
        doubts = ["it is set on successive rows"] * bool(odd and repeated.any())
        doubts += ["the file's own episodes go on"] * declared
        doubts += ["the next observation is that of the next row"] * bool(exact)
        motion = states.motion(group, marked) if doubts and len(group) else "leap"
        if not len(group) or (motion == "leap" and len(doubts) < 2):
            odd = False
            continue
        if motion == "leap" or (motion == "unknown" and len(doubts) < 2):
            raise InputError(
                f"{flag.where} is ambiguous: {flag.name} is set at {flag.place(int(group[0]))}, "
                f"but {' and '.join(doubts)}. If it only marks a goal, ignore it with "
                f"demos.keys.{flag.role}=null, {LITERAL}."
            )
        values[group] = False
        doubts += ["the states run on smoothly"] * (motion == "smooth")
        context.decide(f"Not every flag of {flag.name} ends an episode", " and ".join(doubts))
    return values
