"""Where episodes end, and whether they terminated or were cut off."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from runner.demos.interpret.fields import Field, check_same_length
from runner.errors import InputError

FLAGS = ("terminals", "timeouts", "dones")
MARKS = (*FLAGS, "episode_starts", "episode_ids", "episode_lengths")
_SAMPLE = 256  # rows that are enough to see whether a file is in order


@dataclass(frozen=True)
class Boundaries:
    """One item an episode in each array."""

    lengths: np.ndarray
    terminated: np.ndarray
    finished: np.ndarray  # false where the recording stops before the episode did
    known: bool  # false for many episodes with nothing to tell them apart
    notes: list[str]


def find_boundaries(fields: dict[str, Field], steps: Field, limit: int | None) -> Boundaries:
    """`steps` is a field with one row a transition; `limit` is the environment's step limit."""
    count = len(steps)
    last = _declared_ends(fields, steps)  # true on the last row of an episode
    flags = {name: _per_step(fields[name], steps, last) for name in FLAGS if name in fields}
    flagged = reduce(np.logical_or, flags.values(), np.zeros(count, bool))
    if "episode_ids" in fields and "episode_lengths" not in fields:
        _refuse_interleaving(fields["episode_ids"], last, flagged)
    last |= flagged
    if starts := fields.get("episode_starts"):
        check_same_length(steps, starts)
        last[:-1] |= starts.flags()[1:]

    notes = []
    marks = {name for name in MARKS if name in fields}
    # Time limits leave no trace in a file that flags terminations only, or nothing.
    untimed = marks <= {"terminals"} or (marks == {"dones"} and not flagged.any())
    too_long = limit is not None and untimed and _lengths(last).max() > limit
    if (too_long or not marks) and (jumps := _jumps(fields, count, count)) is not None:
        last[:-1] |= jumps
    elif too_long and limit is not None and marks:
        lengths = _lengths(last)
        step = np.arange(1, count + 1) - np.repeat(lengths.cumsum() - lengths, lengths)
        last |= step % limit == 0
        notes.append(
            f"no flag marks time limits, so episodes were cut at the step limit of {limit}. "
            "Add 'timeouts' if that is wrong."
        )
    elif too_long:
        note = (
            f"nothing marks where episodes end, and the rows outnumber the step limit of {limit}, "
            "so returns, terminations and next observations are unknown. Add 'terminals' and "
            "'timeouts'."
        )
        return Boundaries(np.array([count]), np.zeros(1, bool), np.zeros(1, bool), False, [note])

    jumps = _jumps(fields, count, _SAMPLE)
    if jumps is not None and (jumps & ~last[: len(jumps)]).sum() > max(1, len(jumps) / 2):
        notes.append(
            "its rows do not follow one another: most next observations differ from the next "
            "row's observation. If they are shuffled, thinned out or interleaved, episodes and "
            "returns are wrong, and so is the score. Save whole episodes in order."
        )

    lengths = _lengths(last)
    ends = lengths.cumsum() - 1
    at_limit = lengths >= (limit or count + 1)
    flags = {name: values[ends] for name, values in flags.items()}
    if not flags and starts:  # a start is the done flag of the row before
        flags["dones"] = ends < count - 1
        at_limit[-1] |= limit is None and lengths[-1] >= lengths.max()
    terminated, finished = _outcomes(flags, at_limit, limit)

    same_length = (lengths == lengths[0]).all()
    if not flags and not marks and len(lengths) > 1:  # perhaps loose transitions
        finished = at_limit if limit else lengths > 1
    elif not flags and limit is not None and not at_limit.all():
        notes.append(
            f"no flag says why episodes end before the step limit of {limit}, so they count as "
            "cut off. Add 'terminals' if the task ended them."
        )
    elif len(flags) == 1 and limit and len(lengths) > 2 and terminated.all() and same_length:
        notes.append(
            f"every episode is flagged as done after {lengths[0]} steps, short of the step "
            f"limit of {limit}, which counts as termination. Add 'timeouts' if they were cut off."
        )
    return Boundaries(lengths, terminated, finished, True, notes)


def _outcomes(
    flags: dict[str, np.ndarray], at_limit: np.ndarray, limit: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Which episodes terminated and which are finished, from the flags on their last rows."""
    if not flags:
        return np.zeros_like(at_limit), np.ones_like(at_limit)
    finished = np.logical_or.reduce([at_limit, *flags.values()])
    if len(flags) > 1:
        if "terminals" in flags:
            return flags["terminals"], finished
        return flags["dones"] & ~flags["timeouts"], finished
    [(name, lone)] = flags.items()
    if name == "timeouts":
        return np.zeros_like(at_limit), finished
    if name == "terminals" and limit is None:
        finished[:-1] = True  # the next episode's start shows that this one was cut off
    return lone & ~at_limit, finished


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
    if len(ids) != len(last):
        return
    values, unfinished = ids.scalars(), set()
    for end in np.flatnonzero(last):
        if values[end] in unfinished:
            raise InputError(
                f"{ids.where} is ambiguous: {ids.name} comes back to an earlier episode by "
                f"{ids.place(int(end))}, so its rows are interleaved or out of order. Sort them "
                "by episode, then by step."
            )
        if not flagged[end]:
            unfinished.add(values[end])


def _jumps(fields: dict[str, Field], count: int, rows: int) -> np.ndarray | None:
    """Where, in the first `rows`, a next observation is not that of the row after it."""
    jumps = None
    for name, field in fields.items():
        following = fields.get(f"next_{name}")
        if following and len(field) == count and following.values.shape == field.values.shape:
            differs = following.values[:rows][:-1] != field.values[1:rows]
            differs = differs.any(axis=tuple(range(1, differs.ndim)))
            jumps = differs if jumps is None else jumps | differs
    return jumps
