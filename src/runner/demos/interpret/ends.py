"""Where episodes end, and whether they terminated or were cut off."""

from functools import reduce

import numpy as np

from runner.demos.context import Context
from runner.demos.interpret.continuity import Continuity
from runner.demos.interpret.fields import Field, check_same_length, count_rows
from runner.demos.interpret.flags import Flags, repair

FLAGS = ("terminals", "timeouts", "dones")
MARKS = (*FLAGS, "episode_starts", "episode_ids", "episode_lengths")


def find_ends(fields: dict[str, Field], steps: Field, listed: bool, context: Context) -> Flags:
    """Each episode's `length`, and whether it is `terminated`, `finished` and `known` to be one."""
    limit, marks = context.limit, {name: fields[name].name for name in MARKS if name in fields}
    last, flags = _marked(fields, steps)  # true on the last row of an episode
    doubted, fixing = False, context.config.repair
    # Observations that outnumber the rows by the flags already bear those out.
    if fixing and flags and 0 <= count_rows(fields) - len(last) <= 1:
        declared = listed or not marks.keys() <= set(FLAGS)
        declared &= int(_lengths(last).max()) <= (limit or len(last))
        doubted = repair(flags, last, fields, declared, context)
    flagged = _any(flags, last)
    last |= flagged
    if given := [*marks.values(), *["each listed episode's last row"] * listed]:
        context.decide(f"Episodes end by {', '.join(given)}", "the file marks them so")

    # Time limits leave no trace in a file that flags terminations only, or nothing.
    unset = list(marks) == ["dones"] and not flagged.any()
    untimed = doubted or unset or marks.keys() <= {"terminals"}
    states, known = Continuity(fields, np.flatnonzero(last)), True
    if states.recorded and (doubted or not marks or (untimed and len(_cuts(last, limit)))):
        last[:-1] |= states.jumps()
        context.decide("Episodes end where next observations jump", "no mark shows every end")
    cuts = _cuts(last, limit) if untimed else np.empty(0, int)
    motion = states.motion(cuts) if fixing and len(cuts) else "smooth"
    timed_out = motion == "leap" or (marks and (motion != "smooth" or not states.recorded))
    # One row too many is rather a vector environment's reset.
    idle = fixing and marks and motion != "leap" and _lengths(last).max() - 1 == limit
    if len(cuts) and timed_out and not idle:
        last[cuts] = True
        context.warn(f"episodes were cut at the step limit of {limit}. If wrong, add 'timeouts'.")
    elif not marks and last.sum() == 1:
        leaps = fixing and not listed and states.restarts()
        if known := not leaps and (states.recorded or not len(cuts)):
            context.decide("All the rows are one episode", "nothing marks or shows an end")
        else:
            context.warn(
                "nothing marks where episodes end, and there are several, so returns, "
                "terminations and next observations are unknown. Add 'terminals' and 'timeouts'."
            )

    head = last[:-1][:256]
    if states.recorded and (states.jumps(slice(256)) & ~head).sum() > max(1, len(head) / 2):
        context.warn(
            "its rows do not follow one another. If they are shuffled, thinned out or "
            "interleaved, episodes and returns are wrong. Save whole episodes in order."
        )
    lengths = _lengths(last)
    flags = {name: values[last] for name, values in flags.items()}
    terminated, finished = _outcomes(flags, lengths, doubted, context) if known else (False, False)
    if not marks and len(lengths) > 1 and not context.config.ends:  # perhaps loose transitions
        finished = lengths >= (limit or 2)
    ends = {"length": lengths, "terminated": terminated, "finished": finished, "known": known}
    return {name: np.full(len(lengths), values) for name, values in ends.items()}


def _outcomes(
    flags: Flags, lengths: np.ndarray, doubted: bool, context: Context
) -> tuple[np.ndarray, np.ndarray]:
    """Which episodes terminated and which are finished, from the flags on their last rows."""
    limit, setting = context.limit, context.config.ends
    at_limit = lengths >= (limit or lengths.sum() + 1)
    if "starts" in flags and limit is None:
        at_limit[-1] = lengths[-1] >= lengths.max()
    finished = _any(flags, at_limit) | at_limit | (not flags or doubted)
    cut = flags.get("timeouts", np.zeros_like(at_limit))
    done = _any(flags, at_limit) & ~cut
    if len(flags) > 1:
        context.decide("The flags tell termination from truncation", "the file has two kinds")
        return flags.get("terminals", done) & ~(doubted & at_limit), finished
    if setting or ("terminals" in flags and limit is None):
        finished[:-1] = True  # the next episode's start shows that this one ended
    if setting:
        context.decide(f"Episodes that end early are {setting}", "demos.ends says so")
        done = (done if done.any() else finished & ~cut) & (setting == "terminated")
    elif done.any():
        context.decide("An end before the step limit is a termination", "one flag marks both kinds")
        if limit and len(lengths) > 2 and (done & ~at_limit).all() and not np.ptp(lengths):
            context.warn(
                f"every episode is flagged as done after {lengths[0]} steps, short of the step "
                f"limit of {limit}, which counts as termination. Set demos.ends=truncated if not."
            )
    elif not flags and limit and not at_limit.all():
        context.warn(
            f"no flag says why episodes end before the step limit of {limit}, so they count as "
            "cut off. Set demos.ends=terminated if the task ended them."
        )
    return done & ~at_limit, finished


def _marked(fields: dict[str, Field], steps: Field) -> tuple[np.ndarray, Flags]:
    """The ends that lengths, ids and starts declare, and the flags for each row."""
    last, flags, ids = np.zeros(len(steps), bool), {}, None
    if given := fields.get("episode_lengths"):
        lengths = given.counts(len(steps))
        if lengths.sum() != len(steps):
            total = f"{lengths.sum()} steps, but {steps.name} has {len(steps)} rows"
            raise given.error(f"adds up to {total}. Make them agree.")
        last[lengths.cumsum() - 1] = True
    elif (ids := fields.get("episode_ids")) and len(ids) > 1:
        check_same_length(steps, ids)
        last[:-1] = ids.scalars()[1:] != ids.scalars()[:-1]
    last[fields["streams"].values if "streams" in fields else -1] = True
    for name, flag in ((name, fields[name]) for name in FLAGS if name in fields):
        each = len(flag) != len(steps) and len(flag) == last.sum()  # as in imitation's files
        check_same_length(flag if each else steps, flag)
        flags[name] = np.zeros_like(last)
        flags[name][last if each else ...] = flag.flags()
    if ids and len(ids) > 1 and "streams" not in fields:
        # An id may come back only after its episode's end flag, as when files were joined.
        flagged, unfinished = _any(flags, last), set()
        for end in np.flatnonzero(last).tolist():
            if ids.values[end].item() in unfinished:
                raise ids.error(
                    f"is ambiguous: it comes back to an earlier episode by {ids.place(end)}, so "
                    "the rows are interleaved. Sort them by episode, then by step."
                )
            unfinished.add(None if flagged[end] else ids.values[end].item())
    if starts := fields.get("episode_starts"):
        check_same_length(steps, starts)
        last[:-1] |= starts.flags()[1:]
        flags = flags or {"starts": np.r_[last[:-1], False]}  # the done flag of the row before
    return last, flags


def _any(flags: Flags, like: np.ndarray) -> np.ndarray:
    return reduce(np.logical_or, flags.values(), np.zeros_like(like))


def _lengths(last: np.ndarray) -> np.ndarray:
    return np.diff(np.flatnonzero(last), prepend=-1)


def _cuts(last: np.ndarray, limit: int | None) -> np.ndarray:
    """The rows at which the step limit would have ended the stretches that outlast it."""
    ends, lengths, limit = np.flatnonzero(last), _lengths(last), limit or len(last)
    long = zip(ends[lengths > limit], lengths[lengths > limit], strict=True)
    return np.array([row for end, n in long for row in range(end - n + limit, end, limit)], int)
