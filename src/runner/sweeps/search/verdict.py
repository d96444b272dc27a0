"""Whether a search's winner beats the settings that it started from, on seeds that neither saw."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from runner.runs.summary import FIGURES, direction

_KEEP = "Keep the starting settings."


def verdict(figure: str, winner: Sequence[float | None], start: Sequence[float | None]) -> str:
    """Each has one value a seed, or None for a run that failed."""
    count, label = len(winner), FIGURES[figure][0]
    if failed := winner.count(None):
        return f"The winner is no better: it failed on {failed} of {count} fresh seeds. {_KEEP}"
    if failed := start.count(None):
        return (
            f"The winner is better: it finished on all {count} fresh seeds, and the starting "
            f"settings failed on {failed}."
        )
    ours, theirs = np.array(winner, float), np.array(start, float)
    gains = direction(figure) * (ours - theirs)
    margin = stats.t.ppf(0.975, count - 1) * stats.sem(gains)
    evidence = (
        f"On {count} fresh seeds its mean {label} is {ours.mean():.4g}, and theirs is "
        f"{theirs.mean():.4g}. The gain is {gains.mean():.3g} ± {margin:.2g} (95% interval)."
    )
    if gains.mean() > margin:
        return f"The winner is better than the starting settings. {evidence}"
    return f"The winner is no better than the starting settings. {evidence} {_KEEP}"
