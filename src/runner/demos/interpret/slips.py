"""Slips of a recording loop: at the resets, and in which action goes with which row."""

import numpy as np

from runner.demos.context import Context
from runner.demos.evidence.motion import Motion, differ
from runner.demos.interpret.fields import parts_of
from runner.demos.interpret.recording import Recording
from runner.errors import InputError

_SHIFTS = {
    1: "in this environment, each step fits the following row's action. Set demos.actions=previous "
    "if an action is stored with the state that it led to, or else demos.actions=current.",
    -1: "in this environment, each step fits the action of the row before. Move the actions down "
    "a row or, if the file is right, set demos.actions=current.",
}


def mend(recording: Recording, context: Context) -> None:
    e, rewards = recording.episodes, recording.fields.get("rewards")
    finals = e.frame + e.length - 1
    motion = Motion(recording.fields, np.r_[finals, finals + 1, e.frame], context.env)
    _check_frozen(recording, motion, context)
    # Whether each episode begins with the observation that the one before ended on.
    repeats = np.zeros(len(e), bool)
    if e.has_final.all():
        repeats[1:] = ~differ(motion.then, finals[:-1], motion.now, e.frame[1:])

    # After an end, Gymnasium's vector environments take one step that only resets. The first
    # episode has no such step, so whatever marks one must be missing there.
    after = np.r_[False, e.finished[:-1]]
    unpaid = rewards.scalars() == 0 if rewards else np.ones(e.start[-1] + 1, bool)
    idle = after & unpaid[e.start] & (repeats | ~e.has_final)
    if idle.sum() > after.sum() / 2:
        own, first = motion.verdict(e.frame[idle]), motion.verdict(e.frame[:1])
        only = rewards is not None and unpaid.sum() <= after.sum() and not unpaid[0]
        counted = (e.length[idle] - 1 == context.limit).any() and e.length[0] - 1 != context.limit
        shown = counted or (first != "leaps" if own == "leaps" else only and not own)
        if shown and motion.verdict(finals[:-1][idle[1:]]) != "leaps":
            e.start, e.frame, e.length = e.start + idle, e.frame + idle, e.length - idle
            recording.episodes = e[e.length > 0]
            context.warn(
                "the row after each end only resets the environment, as in Gymnasium's vector "
                "environments, so it was left out. Set demos.repair=false if it is a real step."
            )
            return

    leaked = np.roll(repeats, -1)
    if not leaked.any() or (leaked.sum() > 1 and motion.verdict(finals[leaked]) == "runs on"):
        return  # a real machine may well go on from where it stopped
    if motion.features or (repeats[1:].all() and motion.chance() ** repeats.sum() < 0.002):
        # An episode that nothing follows can show the leak only by a leap.
        e.has_final &= ~leaked & (~e.finished | (motion.verdict(finals[~leaked]) == "runs on"))
        context.warn(
            "an episode's last next observation is the following episode's first, so the reset "
            "leaked into it. Such successors are not used. Record the step's final observation."
        )


def align(recording: Recording, context: Context) -> None:
    """Pair each action with the state that it was taken in."""
    e, fields, setting = recording.episodes, recording.fields, context.config.actions
    if setting == "previous" and not context.shifted:
        context.decide("Each action belongs to the row before", "demos.actions says so")
        recording.fields = {name: fields[name] for name in fields if not name.startswith("next_")}
        e.start, e.length, e.has_final = e.start + 1, e.length - 1, e.known
        recording.episodes = e[e.length > 0]
    if setting or "actions" not in fields:
        return
    parts = {key: part.values for key, part in parts_of(fields, "observations").items()}
    if shift := context.env.shift(parts, fields["actions"].values, e):
        raise fields["actions"].error(f"is shifted by a row: {_SHIFTS[shift]}")


def _check_frozen(recording: Recording, motion: Motion, context: Context) -> None:
    """A loop that appends the environment's own array, and no copy, saves one value many times."""
    e = recording.episodes[recording.episodes.length > 2][:200]
    frozen = motion.share_of_moves(e.frame, e.length) <= np.where(e.known, 0, 0.15)
    coarse = all(np.abs(v[0]).min() > 2**23 for v in motion.now)  # float32 has lost the changes
    if e.length[frozen].sum() >= 12 and not coarse:
        what = f"the observations of {frozen.sum()} episodes are the same from step to step, as "
        what += "when one array is appended again and again. Record a copy of each"
        if frozen.all():
            raise InputError(f"{recording.where}: {what}, or set demos.repair=false.")
        context.warn(f"{what}.")
