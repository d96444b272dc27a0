"""Slips of a recording loop that show only in all the recordings together."""

import numpy as np

from runner.demos.context import Context
from runner.demos.interpret.continuity import Continuity, sample
from runner.demos.interpret.flags import LITERAL
from runner.demos.interpret.recording import Recording
from runner.errors import InputError


def check_frozen(recordings: list[Recording], context: Context) -> None:
    """A loop that appends the environment's own array, and no copy, saves one value many times."""
    frozen, pairs = [], 0
    for each in recordings:
        states, finals = _states(each)
        rows = np.setdiff1d(
            sample(len(states.now[0]) - states.recorded), np.r_[finals, finals + each.extra_row]
        )
        parts = [(v[:-1], v[1:]) for v in states.now], [(v[:-1], v[1:]) for v in states.then]
        sides = [list(zip(states.now, states.then, strict=True)), *parts[: 2 * states.recorded]]
        few = rows[:: 1 + len(rows) // 100]
        changes = [np.any([(a[few] != b[few]).any(axis=1) for a, b in side], 0) for side in sides]
        if len(rows) > 1 and min(map(np.mean, changes)) <= (0 if each.ends.known else 0.1):
            frozen, pairs = [*frozen, each.where], pairs + len(rows)
    cause = (
        "the observations are the same from step to step, as when one array is appended again "
        "and again. Record a copy of each observation"
    )
    if pairs >= 10 and len(frozen) == len(recordings):
        raise InputError(f"{frozen[0]}: {cause}, {LITERAL}.")
    if pairs >= 10:
        context.warn(f"in {frozen[0]}, {cause}.")


def drop_leaked_resets(recordings: list[Recording], context: Context) -> None:
    """Some vector environments return the next episode's first observation from the last step."""
    if not all(each.has_final.all() for each in recordings):
        return
    found = [_states(each) for each in recordings]
    firsts, finals = [], []
    for each, (states, rows) in zip(recordings, found, strict=True):
        firsts.append(np.hstack([now[rows - each.ends.lengths + 1] for now in states.now]))
        finals.append(np.hstack([then[rows] for then in states.then]))
    same = (np.vstack(finals)[:-1] == np.vstack(firsts)[1:]).all(axis=1)
    chance = found[0][0].chance() if same.any() else 1
    if chance > 0 and not (same.all() and chance ** len(same) < 0.002):
        return
    counts = np.cumsum([len(each.chosen) for each in recordings])[:-1]
    for each, (states, rows), leaked in zip(
        recordings, found, np.split(np.r_[same, False], counts), strict=True
    ):
        # An episode that nothing follows cannot show the leak, other than by a leap.
        if states.motion(rows[~leaked], rows) != "smooth":
            leaked = leaked | each.ends.finished
        each.has_final &= ~leaked
    context.warn(
        "an episode's last next observation is the following episode's first, so the reset leaked "
        "into it. Such successors are not used. Record the final observation from the step's info."
    )


def _states(recording: Recording) -> tuple[Continuity, np.ndarray]:
    """With the row, among the observations, of each episode's last step."""
    rows = len(next(iter(recording.fields.values())))
    lengths = recording.ends.lengths
    return Continuity(recording.fields, rows), (
        lengths + recording.extra_row
    ).cumsum() - 1 - recording.extra_row
