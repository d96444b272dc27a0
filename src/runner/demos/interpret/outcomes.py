"""How episodes end, and which of them are known to be whole."""

import numpy as np

from runner.demos.context import Context
from runner.demos.interpret.flags import Marks


def outcomes(
    marks: Marks, last: np.ndarray, broken: np.ndarray, context: Context
) -> dict[str, np.ndarray]:
    """Whether each episode is `terminated`, is `finished`, and is `unexplained` by a limit, a
    setting or a flag that tells the kinds apart. The `broken` ones end at a gap in the rows."""
    limit, setting = context.limit, context.config.ends
    lengths = np.diff(np.flatnonzero(last), prepend=-1)
    flags, flagged = (
        {name: values[last] for name, values in marks.flags.items()},
        marks.flagged[last],
    )
    at_limit = lengths >= (limit or len(last) + 1)
    at_limit[-1] |= "starts" in flags and not limit and lengths[-1] == lengths.max()
    explained = at_limit | flags.get("timeouts", False)
    finished = flagged | at_limit | (marks.listed and (marks.doubted or not flags))
    terminated = flagged & ~explained
    if len(flags) > 1:
        context.decide("The flags tell termination from truncation", "the file has two kinds")
        terminated = flags.get("terminals", flagged & ~flags.get("timeouts", flagged))
        terminated, explained = terminated & ~(marks.doubted & at_limit), flagged | at_limit
    elif setting:
        context.decide(f"Episodes that end early are {setting}", "demos.ends says so")
        finished |= np.r_[[True] * (len(lengths) - 1), marks.listed or not flags].astype(bool)
        terminated = terminated if terminated.any() else finished & ~explained
        terminated, explained = terminated & (setting == "terminated"), finished
    elif flags:
        finished[:-1] |= not limit  # the next episode's start shows that this one ended
        say = context.guess if terminated.any() else context.decide
        say("An end before the step limit is a termination", "one flag marks both kinds")
    if not (marks.listed or setting):  # what follows a broken episode may be the rest of it
        finished &= ~np.roll(broken & ~finished, 1) | at_limit if flags else finished.all()
    return {"terminated": terminated, "finished": finished, "unexplained": ~explained}


def settle_outcomes(e: np.recarray, context: Context) -> None:
    """Across all files. If most episodes have one length and none is longer, a clock cut them."""
    limit, longest = context.limit, e.length.max()
    alike = e.unexplained & e.finished & (e.length == longest)
    alike &= bool(context.task) and alike.sum() >= max(2, len(e) / 2)
    if not limit and alike.any() and longest > context.env.longest:
        e.terminated, e.unexplained = e.terminated & ~alike, e.unexplained & ~alike
        why = "most last that long, and the environment may have a clock of its own"
        context.guess(f"Episodes of {longest} steps are truncated", why)
    if not limit:
        return
    e.finished &= ~alike | e.terminated
    if (alike & e.terminated).sum() == len(e) > 2:
        context.warn(
            f"every episode is flagged as done after {longest} steps, short of the step "
            f"limit of {limit}, which counts as termination. Set demos.ends=truncated if not."
        )
    if (e.unexplained & e.finished & ~e.terminated).any():
        context.warn(
            f"no flag says why episodes end before the step limit of {limit}, so they count as "
            "cut off. Set demos.ends=terminated if the task ended them."
        )
