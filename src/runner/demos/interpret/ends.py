"""Where episodes end, and whether they terminated or were cut off."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from runner.demos.context import Context
from runner.demos.interpret.continuity import Continuity
from runner.demos.interpret.fields import Field, check_same_length
from runner.demos.interpret.flags import reset_rows, true_ends
from runner.errors import InputError

FLAGS = ("terminals", "timeouts", "dones")
MARKS = (*FLAGS, "episode_starts", "episode_ids", "episode_lengths")


@dataclass(frozen=True)
class Ends:
    """One item an episode in each array."""

    lengths: np.ndarray
    terminated: np.ndarray
    finished: np.ndarray  # false where the recording stops before the episode did
    known: bool = True  # false for many episodes with nothing to tell them apart


def find_ends(fields: dict[str, Field], steps: Field, listed: bool, context: Context) -> Ends:
    """`steps` has one row a transition. Rows that are no transitions are taken out of `fields`."""
    limit, marks = context.limit, {name: fields[name] for name in MARKS if name in fields}
    last = _declared_ends(fields, steps)  # true on the last row of an episode
    flags = {name: _per_step(fields[name], steps, last) for name in FLAGS if name in fields}
    if "episode_ids" in fields and "episode_lengths" not in fields:
        _refuse_interleaving(fields["episode_ids"], last, _any(flags, last))
    if starts := fields.get("episode_starts"):
        check_same_length(steps, starts)
        last[:-1] |= starts.flags()[1:]
        flags = flags or {"starts": np.r_[last[:-1], False]}  # the done flag of the row before
    if "streams" in fields:
        last[fields.pop("streams").values] = True
    doubted = False
    if context.config.repair and flags:
        declared = listed or not marks.keys() <= set(FLAGS)
        last, doubted = _repair(fields, flags, last, declared, context)
    flagged, states = _any(flags, last), Continuity(fields, len(last))
    last |= flagged
    if marks or listed:
        given = ["each listed episode"] * listed + [mark.name for mark in marks.values()]
        context.decide(
            f"Episodes end by {', '.join(dict.fromkeys(given))}", "the file marks them so"
        )

    # Time limits leave no trace in a file that flags terminations only, or nothing.
    untimed = (
        doubted
        or marks.keys() <= {"terminals"}
        or (len(marks) == 1 and "dones" in marks and not flagged.any())
    )
    too_long = limit is not None and untimed and _lengths(last).max() > limit
    if (too_long or doubted or not marks) and states.recorded:
        last[:-1] |= states.jumps()
        context.decide("Episodes end where the states jump", "nothing else marks every end")
    elif too_long and limit is not None and marks:
        lengths = _lengths(last)
        step = np.arange(1, len(last) + 1) - np.repeat(lengths.cumsum() - lengths, lengths)
        last |= step % limit == 0
        context.warn(
            f"no flag marks time limits, so episodes were cut at the step limit of {limit}. "
            "Add 'timeouts' if that is wrong."
        )
    elif too_long or (not marks and not listed and _has_resets(states, context)):
        context.warn(
            "nothing marks where episodes end, and the rows are not those of one episode, so "
            "returns, terminations and next observations are unknown. Add 'terminals' and 'timeouts'."
        )
        return Ends(np.array([len(last)]), np.zeros(1, bool), np.zeros(1, bool), known=False)
    elif not marks and not listed:
        context.decide("A file is one episode", "nothing in it marks or shows an end")

    head = last[:-1][:256]
    if states.recorded and (states.jumps(slice(256)) & ~head).sum() > max(1, len(head) / 2):
        context.warn(
            "its rows do not follow one another: most next observations differ from the next "
            "row's observation. If they are shuffled, thinned out or interleaved, episodes and "
            "returns are wrong, and so is the score. Save whole episodes in order."
        )
    lengths = _lengths(last)
    flags = {name: values[lengths.cumsum() - 1] for name, values in flags.items()}
    ends = _outcomes(flags, lengths, doubted, context)
    if not marks and len(lengths) > 1 and not context.config.ends:  # perhaps loose transitions
        ends.finished[:] = lengths >= (limit or 2)
    return ends


def _repair(
    fields: dict[str, Field], flags: dict[str, np.ndarray], last: np.ndarray,
    declared: bool, context: Context,
) -> tuple[np.ndarray, bool]:  # fmt: skip
    """Corrects `flags`. Returns the declared ends, and whether any flag was found to end nothing."""
    states, flagged, count = Continuity(fields, len(last)), _any(flags, last), len(last)
    idle = reset_rows(flagged, fields.get("rewards"), states, context.limit)
    if len(idle):
        del states
        kept = np.delete(np.arange(count), idle)
        for name, field in list(fields.items()):
            if len(field) in (count, count + 1):
                fields[name] = field.rows(np.r_[kept, count : len(field)])
        flags |= {name: values[kept] for name, values in flags.items()}
        last[idle - 1] |= last[idle]
        context.warn(
            "the row after each end only resets the environment, as in Gymnasium's vector "
            "environments, so it was left out. Set demos.repair=false if it is a real step."
        )
        return last[kept], False
    declared = declared and int(_lengths(last).max()) <= (context.limit or count)
    rows, doubted = np.flatnonzero(flagged[1:] & ~last[1:]), False
    if len(rows) and not declared and not flagged[rows].any() and _are_starts(rows, states):
        flags |= {name: np.r_[values[1:], False] for name, values in flags.items()}
        context.decide("Each flag ends the row before it", "that is where the states are reset")
    for name in sorted(flags.keys() & {"terminals", "dones"}):
        certain = last | flags.get("timeouts", False)
        ends = true_ends(fields[name], flags[name], certain, states, declared, context)
        doubted, flags[name] = doubted or (ends != flags[name]).any(), ends
    return last, bool(doubted)


def _are_starts(before: np.ndarray, states: Continuity) -> bool:
    if states.recorded:
        return bool(states.jumps(before).all() and not states.jumps(before + 1).any())
    return (states.motion(before, before), states.motion(before + 1, before)) == ("leap", "smooth")


def _has_resets(states: Continuity, context: Context) -> bool:
    rows = np.arange(min(len(states.now[0]), 10_000) if context.config.repair and states.now else 0)
    return bool((states.sizes(rows, rows[:0]) > 4).any())


def _outcomes(
    flags: dict[str, np.ndarray], lengths: np.ndarray, doubted: bool, context: Context
) -> Ends:
    """From the flags on the episodes' last rows, the step limit and `demos.ends`."""
    limit, setting = context.limit, context.config.ends
    at_limit = lengths >= (limit or lengths.sum() + 1)
    if "starts" in flags and limit is None:
        at_limit[-1] = lengths[-1] >= lengths.max()
    finished = _any(flags, at_limit) | at_limit | (not flags or doubted)
    if len(flags) > 1:
        context.decide("The flags tell termination from truncation", "the file has both kinds")
        terminated = (
            flags["terminals"] if "terminals" in flags else flags["dones"] & ~flags["timeouts"]
        )
        return Ends(lengths, terminated & ~(doubted & at_limit), finished)

    cut = flags.get("timeouts", np.zeros_like(at_limit))
    done = _any(flags, at_limit) & ~cut
    if (setting and not done.any()) or ("terminals" in flags and limit is None):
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
    elif not flags and limit is not None and not at_limit.all():
        context.warn(
            f"no flag says why episodes end before the step limit of {limit}, so they count as "
            "cut off. Set demos.ends=terminated if the task ended them."
        )
    return Ends(lengths, done & ~at_limit, finished)


def _any(flags: dict[str, np.ndarray], like: np.ndarray) -> np.ndarray:
    return reduce(np.logical_or, flags.values(), np.zeros_like(like))


def _lengths(last: np.ndarray) -> np.ndarray:
    return np.diff(np.flatnonzero(last[:-1]) + 1, prepend=0, append=len(last))


def _declared_ends(fields: dict[str, Field], steps: Field) -> np.ndarray:
    last = np.zeros(len(steps), bool)
    last[-1] = True
    if given := fields.get("episode_lengths"):
        lengths = given.scalars()
        if (wrong := ~((lengths >= 1) & (lengths % 1 == 0))).any():
            raise InputError(f"{given.first(wrong)}, which is no episode's length. Correct it.")
        if lengths.sum() != len(steps):
            raise InputError(
                f"{given.where}: {given.name} adds up to {int(lengths.sum())} steps, but "
                f"{steps.name} has {len(steps)} rows. Make them agree."
            )
        last[lengths.astype(np.int64).cumsum() - 1] = True
    elif (ids := fields.get("episode_ids")) and len(ids) > 1:
        check_same_length(steps, ids)
        ids.check_finite()
        last[:-1] = ids.scalars()[1:] != ids.scalars()[:-1]
    return last


def _per_step(flag: Field, steps: Field, last: np.ndarray) -> np.ndarray:
    if len(flag) != len(steps) and len(flag) == last.sum():  # one an episode, as in imitation
        values = np.zeros_like(last)
        values[last] = flag.flags()
        return values
    check_same_length(steps, flag)
    return flag.flags()


def _refuse_interleaving(ids: Field, last: np.ndarray, flagged: np.ndarray) -> None:
    """An id may come back only after its episode's end flag, as when files were joined."""
    values, unfinished = ids.scalars(), set()
    for end in np.flatnonzero(last) if len(ids) == len(last) else ():
        if values[end] in unfinished:
            raise InputError(
                f"{ids.where} is ambiguous: {ids.name} comes back to an earlier episode by "
                f"{ids.place(int(end))}, so its rows are interleaved or out of order. Sort them "
                "by episode, then by step."
            )
        if not flagged[end]:
            unfinished.add(values[end])
