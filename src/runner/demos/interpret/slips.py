"""Slips of a recording loop, which show where one episode meets the next."""

import numpy as np

from runner.demos.context import Context
from runner.demos.interpret.continuity import Continuity, differ
from runner.demos.interpret.recording import Recording
from runner.errors import InputError


def mend(recording: Recording, context: Context) -> None:
    e, rewards = recording.episodes, recording.fields.get("rewards")
    finals = e.frame + e.length - 1
    states = Continuity(recording.fields, np.r_[finals, e.frame])
    _check_frozen(recording, states, context)
    # Whether each episode begins with the observation that the one before ended on.
    repeats = np.zeros(len(e), bool)
    if e.has_final.all():
        repeats[1:] = ~differ(states.then, finals[:-1], states.now, e.frame[1:])

    # After an end, Gymnasium's vector environments take one step that only resets.
    after = np.r_[False, e.finished[:-1]]
    paid = rewards.scalars() != 0 if rewards else np.zeros(e.start[-1] + 1, bool)
    idle = after & ~paid[e.start] & (repeats | ~e.has_final)
    if idle.sum() > after.sum() / 2:
        evidence = 2 * (states.motion(e.frame[idle]) == "leap") + int(repeats.any())
        evidence += int(rewards is not None and (~paid).sum() <= after.sum())
        evidence += (e.length[idle] - 1 == context.limit).any() or (e.length[idle] == 1).all()
        if evidence > 1:
            e.start, e.frame, e.length = e.start + idle, e.frame + idle, e.length - idle
            recording.episodes = e[e.length > 0]
            context.warn(
                "the row after each end only resets the environment, as in Gymnasium's vector "
                "environments, so it was left out. Set demos.repair=false if it is a real step."
            )
            return

    chance = states.chance() if repeats.any() else 1
    if chance == 0 or (repeats[1:].all() and chance ** repeats.sum() < 0.002):
        leaked = np.roll(repeats, -1)
        # An episode that nothing follows can show the leak only by a leap.
        e.has_final &= ~leaked & (~e.finished | (states.motion(finals[~leaked]) == "smooth"))
        context.warn(
            "an episode's last next observation is the following episode's first, so the reset "
            "leaked into it. Such successors are not used. Record the step's final observation."
        )


def _check_frozen(recording: Recording, states: Continuity, context: Context) -> None:
    """A loop that appends the environment's own array, and no copy, saves one value many times."""
    e = recording.episodes[recording.episodes.length > 2][:200]
    probes = [e.frame + (e.length - 1) * part // 32 for part in range(32)]
    now, then = states.now, states.then
    sides = [(now, now, 1), (then, then, 1), (now, then, 0)][: 3 if states.recorded else 1]
    moves = np.min([np.mean([differ(a, r, b, r + by) for r in probes], 0) for a, b, by in sides], 0)
    frozen = moves <= np.where(e.known, 0, 0.15)
    coarse = all(np.abs(part[0]).min() > 2**23 for part in now)  # float32 has lost the changes
    if e.length[frozen].sum() >= 12 and not coarse:
        what = f"the observations of {frozen.sum()} episodes are the same from step to step, as "
        what += "when one array is appended again and again. Record a copy of each"
        if frozen.all():
            raise InputError(f"{recording.where}: {what}, or set demos.repair=false.")
        context.warn(f"{what}.")
