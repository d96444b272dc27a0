"""Flags that do not end an episode where they stand.

A flag is believed unless the file contradicts it. The states then decide, or else the user does.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from runner.demos.context import Context
from runner.demos.evidence.motion import Motion, Verdict
from runner.demos.interpret.fields import Field

FLAGS = ("timeouts", "terminals", "dones")


@dataclass
class Marks:
    declared: np.ndarray  # true on the last rows that ids, lengths, starts or a list give
    flags: dict[str, np.ndarray]  # true or false for each row
    listed: bool  # whether the file declares its episodes in such a way
    doubted: bool = False  # whether a flag has turned out to stand for something else than an end

    flagged = property(lambda m: reduce(np.logical_or, m.flags.values(), np.zeros_like(m.declared)))
    ends = property(lambda marks: marks.declared | marks.flagged)


def mend_flags(marks: Marks, fields: dict[str, Field], motion: Motion, context: Context) -> None:
    flagged, last = marks.flagged, marks.declared
    before = np.flatnonzero(flagged[1:] & ~last[1:] & ~last[:-1])
    if len(before) and not flagged[before].any() and not motion.jumps[before + 1].any():
        verdict = "leaps" if motion.jumps[before].all() else motion.verdict(before)
        shown = verdict == "leaps" and (
            motion.jumps.any() or motion.verdict(before + 1) == "runs on"
        )
        if shown or (before[0] + 1 == context.limit and not flagged[-1] and verdict != "runs on"):
            marks.flags = {name: np.r_[values[1:], False] for name, values in marks.flags.items()}
            context.guess("Each flag ends the row before it", "that is where the states are reset")
    for name in (name for name in FLAGS if name in marks.flags):
        if len(rows := _void_rows(fields[name], name, marks, motion, context)):
            marks.flags[name][rows], marks.doubted = False, True
            why = f"the episode goes on after {fields[name].place(rows[0])}"
            context.guess(f"Not every flag of {fields[name].name} ends an episode", why)


def _void_rows(
    flag: Field, name: str, marks: Marks, motion: Motion, context: Context
) -> np.ndarray:
    """Where the flag is set and the episode goes on, as at a goal."""
    values, last, limit = marks.flags[name], marks.declared, context.limit or len(marks.declared)
    timed_out = name != "timeouts" and marks.flags.get("timeouts", False)
    ends = last | timed_out | (motion.jumps & values)
    if not len(rows := np.flatnonzero(values & ~ends)):
        return rows
    sure = np.r_[-1, np.flatnonzero(ends)]
    at_limit = (rows - sure[np.searchsorted(sure, rows) - 1]) % limit == 0
    enclosed = marks.listed and np.diff(sure).max() <= limit  # with no room for further episodes
    # Where next observations show the file's other resets, they also show the lack of one.
    jumped = motion.jumps & (values | timed_out) & ~last
    exact = jumped.any() and motion.features is not None

    def void(chosen: np.ndarray, doubt: str, otherwise: Verdict) -> np.ndarray:
        verdict = motion.verdict(rows[chosen]) or ("runs on" if exact else otherwise)
        if not chosen.any() or verdict == "leaps":
            return rows[:0]
        resets = motion.restarts(rows[chosen]) & (not (exact or marks.listed))
        if not verdict or (resets & ~at_limit[chosen]).any():
            raise flag.error(
                f"is ambiguous: it is set at {flag.place(rows[chosen][0])}, but {doubt}. Set demos."
                f"keys.{flag.role}=null if it does not end episodes, or else demos.repair=false."
            )
        return rows[chosen][~resets]

    if enclosed and motion.stands_still(rows + 1):
        raise flag.error(
            f"is ambiguous: the observations stand still after {flag.place(rows[0])}. Remove "
            f"padding, or add 'episode_lengths'. For a goal, set demos.keys.{flag.role}=null."
        )
    repeated = values[rows + 1]
    if not repeated.any() and (ends[rows + 1].all() or motion.verdict(rows + 1) == "leaps"):
        return rows[:0]  # the reset comes a step late
    if enclosed and repeated.all() and not jumped.any():
        return rows
    # Flags in a row may be episodes of one step, if the probe or the other resets show such.
    brief = context.env.shortest == 1 or (jumped[:-1] & values[1:]).sum() > 3 * repeated.sum()
    usual: Verdict = "leaps" if brief else "runs on" if marks.listed else None
    voided = void(repeated, "it is set on successive rows", usual)
    if enclosed or len(voided) or (exact and name != "timeouts"):
        usual = "runs on" if enclosed and len(voided) else None
        return np.r_[voided, void(~repeated & ~at_limit, "no reset seems to follow", usual)]
    return voided
