"""Where episodes end: as the file marks them, and where its states show further resets."""

import numpy as np

from runner.demos.context import Context
from runner.demos.evidence.motion import Motion
from runner.demos.interpret.fields import Field, check_same_length, count_rows
from runner.demos.interpret.flags import FLAGS, Marks, mend_flags
from runner.demos.interpret.outcomes import outcomes

MARKS = (*FLAGS, "episode_starts", "episode_ids", "episode_lengths")


def find_ends(
    fields: dict[str, Field], steps: Field, listed: bool, context: Context
) -> dict[str, np.ndarray]:
    """Each episode's `length`, whether it is `known` to be one, and its `outcomes`."""
    given = {name: fields[name].name for name in fields if name in MARKS}
    marks = Marks(*_marked(fields, steps), listed or not given.keys() <= set(FLAGS))
    # Observations that outnumber the rows by the ends already bear those out.
    weigh = context.config.repair and count_rows(fields) - len(steps) in (0, 1)
    motion = Motion(fields, np.flatnonzero(marks.ends), context.env, len(steps), weigh)
    if weigh and marks.flags:
        mend_flags(marks, fields, motion, context)
    if names := [*given.values()] or ["each listed episode's last row"] * listed:
        context.decide(f"Episodes end by {', '.join(names)}", "the file marks them so")

    last, gaps = marks.ends, motion.jumps & ~marks.ends
    if shuffled := gaps.sum() > max(1, (~last).sum() / 2):
        context.warn(
            "its rows do not follow one another, as if they were shuffled, thinned out or "
            "interleaved, so returns are unknown. Save whole episodes in order."
        )
    # Time limits leave no trace in a file that flags terminations only, or nothing.
    untimed = given.keys() <= {"terminals"} or ([*given] == ["dones"] and last.sum() == 1)
    untimed = (untimed or (marks.doubted and not marks.listed)) and len(_cuts(last, context))
    if gaps.any() and (not given or untimed or (weigh and not (shuffled or marks.listed))):
        last |= gaps
        context.guess("Episodes end where next observations jump", "no mark shows every end")
    verdict = motion.verdict(cuts := _cuts(last, context))
    # One row too many is rather a vector environment's reset, or a last observation.
    idle = weigh and _lengths(last).max() - 1 == context.limit
    if verdict == "leaps" or (given and untimed and not (verdict or motion.recorded or idle)):
        last[cuts], limit = True, context.limit
        context.warn(f"episodes were cut at the step limit of {limit}. If wrong, add 'timeouts'.")
    elif len(cuts) and not (given or verdict or motion.recorded or idle):
        return _unknown(len(last), context)
    if weigh and not (given or listed or motion.jumps.any()):  # a reset may hide anywhere
        visible = motion.would_show_a_reset(len(last) - 2)
        counted = last.sum() > 1 or (len(last) == context.limit and not context.env.shortest)
        if motion.restarts(np.flatnonzero(~last[:20_000])).any() or not (
            visible or counted or motion.recorded or context.files > 1
        ):
            return _unknown(len(last), context)
        if last.sum() == 1:
            context.guess("All the rows are one episode", "nothing marks or shows an end")
            marks.listed = context.files > 1 and visible

    found = outcomes(marks, last, gaps[last], context)
    found["finished"] &= not shuffled
    return {"length": _lengths(last), "known": np.ones_like(found["finished"]), **found}


def _unknown(rows: int, context: Context) -> dict[str, np.ndarray]:
    context.warn(
        "nothing marks where episodes end, and there may be several, so returns, terminations "
        "and next observations are unknown. Add 'terminals' and 'timeouts'."
    )
    nothing = dict.fromkeys(("known", "terminated", "finished", "unexplained"), np.zeros(1, bool))
    return {"length": np.array([rows]), **nothing}


def _marked(fields: dict[str, Field], steps: Field) -> tuple[np.ndarray, dict[str, np.ndarray]]:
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
        unfinished = set()
        for end in np.flatnonzero(last).tolist():
            if ids.values[end].item() in unfinished:
                raise ids.error(
                    f"is ambiguous: it comes back to an earlier episode by {ids.place(end)}, so "
                    "the rows are interleaved. Sort them by episode, then by step."
                )
            unfinished.add(None if any(v[end] for v in flags.values()) else ids.values[end].item())
    if starts := fields.get("episode_starts"):
        check_same_length(steps, starts)
        last[:-1] |= starts.flags()[1:]
        flags = flags or {"starts": np.r_[last[:-1], False]}  # the done flag of the row before
    return last, flags


def _lengths(last: np.ndarray) -> np.ndarray:
    return np.diff(np.flatnonzero(last), prepend=-1)


def _cuts(last: np.ndarray, context: Context) -> np.ndarray:
    """The rows at which the step limit would have ended the stretches that outlast it."""
    ends, lengths, limit = np.flatnonzero(last), _lengths(last), context.limit or len(last)
    long = zip(ends[lengths > limit], lengths[lengths > limit], strict=True)
    return np.array([row for end, n in long for row in range(end - n + limit, end, limit)], int)
