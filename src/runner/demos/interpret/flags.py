"""Flags that do not end an episode where they stand, judged by all the other evidence."""

import numpy as np

from runner.demos.context import Context
from runner.demos.interpret.continuity import Continuity, differ
from runner.demos.interpret.fields import Field

Flags = dict[str, np.ndarray]  # true or false for each row


def repair(
    flags: Flags, last: np.ndarray, fields: dict[str, Field], declared: bool, context: Context
) -> bool:
    """Corrects `flags`, and tells whether one of them turned out to mark a goal and not an end.

    `last` has the ends that the file declares. `declared` says that those look like all there are.
    """
    flagged = np.any([*flags.values()], axis=0)
    states, doubted = Continuity(fields, np.flatnonzero(flagged | last)), False
    rows = np.flatnonzero(flagged[1:] & ~last[1:] & ~last[:-1])  # the rows before a flag
    early = len(rows) and rows[0] + 1 == context.limit and not flagged[-1]
    if len(rows) and not flagged[rows].any() and (early or _are_starts(rows, states)):
        flags |= {name: np.r_[values[1:], False] for name, values in flags.items()}
        context.decide("Each flag ends the row before it", "that is where the states are reset")
    for name in sorted(flags.keys() & {"terminals", "dones"}):
        flag, values, certain = fields[name], flags[name], last | flags.get("timeouts", False)
        rows, marked = np.flatnonzero(values & ~certain), np.flatnonzero(values | certain)
        jumps = marked[:-1][states.jumps(marked[:-1])] if states.recorded and len(rows) else []
        if not len(rows := np.setdiff1d(rows, jumps)):
            continue
        if declared and _is_padding(rows + 1, states):
            raise flag.error(
                f"is ambiguous: the observations stand still after {flag.place(rows[0])}. Remove "
                f"padding, or add 'episode_lengths'. For a goal, set demos.keys.{flag.role}=null."
            )
        lengths, repeated = np.diff(marked, prepend=-1), values[rows + 1]
        if not repeated.any() and (certain[rows + 1].all() or states.motion(rows + 1) == "leap"):
            continue  # the reset comes a step late
        exact = states.recorded and states.chance() < 0.02
        others = lengths[lengths > 1]  # one-step episodes are odd among long ones, more so if many
        odd = declared or others.sum() > len(others) * (5 if len(lengths) > 2 * len(others) else 10)
        flags[name] = values.copy()
        # First the flags within a run, then those that close one.
        closing = marked[np.diff(marked, append=-1) != 1]
        at_limit = closing[np.diff(closing, prepend=-1) == context.limit]
        for group, within in ((rows[repeated], 1), (np.setdiff1d(rows[~repeated], at_limit), 0)):
            evidence = {
                "it is set on successive rows": odd and repeated.any() and (within or doubted),
                "the episodes then last to the step limit": within and len(at_limit) > 1,
                "the file's own episodes go on": declared,
                "the next observations run on": exact and (within or not last[jumps].all()),
            }
            doubts = [reason for reason, holds in evidence.items() if holds]
            motion = states.motion(group)
            if motion == "smooth" and (doubts or within or doubted):
                doubts += ["the states change as on any step"] * 2
            if not len(group) or len(doubts) <= (motion == "leap"):
                continue
            if motion == "leap" or len(doubts) == 1:
                raise flag.error(
                    f"is ambiguous: it is set at {flag.place(group[0])}, but {doubts[0]}. Set "
                    f"demos.keys.{flag.role}=null if it marks a goal, or else demos.repair=false."
                )
            flags[name][group], doubted = False, True
            why = " and ".join(dict.fromkeys(doubts))
            context.decide(f"Not every flag of {flag.name} ends an episode", why)
    return doubted


def _are_starts(before: np.ndarray, states: Continuity) -> bool:
    if states.recorded:
        return bool(states.jumps(before).all() and not states.jumps(before + 1).any())
    return states.motion(before) == "leap" and states.motion(before + 1) == "smooth"


def _is_padding(rows: np.ndarray, states: Continuity) -> bool:
    """Whether the observations after a final one are zeros, or that one over again."""
    rows = np.minimum(rows[-100:] + 1, len(states.now[0]) - 1)
    still = ~differ(states.now, rows, states.now, rows - 1)
    return bool(np.mean(still | ~np.any([v[rows].any(axis=1) for v in states.now], 0)) > 0.6)
