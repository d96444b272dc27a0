"""Advice from a finished run's own curves. Each piece appears only when its cause is there."""

from collections.abc import Sequence

import numpy as np

from runner.runs.metrics import Row
from runner.runs.record import Result

_SATURATED_ACCURACY = 0.99
_CLEAR_GAIN = 0.05  # of the score, or as a share of the distance
_EXPERT_LIKE_SCORE = 0.95
_EXPERT_LIKE_DISTANCE = 1.1  # times the expert's own


def advice(result: Result, rows: Sequence[Row], resume: str) -> list[str]:
    """`resume` is the command that goes on with the run."""
    good, pieces = _is_expert_like(result), []
    if not good and _is_improving(result, rows):
        pieces.append(
            "The policy was still improving at the end. To train on: "
            f"{resume} total_steps={2 * result.steps}"
        )
    accuracy = _curve(rows, "disc/accuracy", since=0.75 * result.steps)
    if not good and len(accuracy) and accuracy.mean() >= _SATURATED_ACCURACY:
        pieces.append(
            f"The discriminator is saturated: it was right {accuracy.mean():.1%} of the time in "
            "the last quarter of the run, so its reward gives little direction. Raise "
            "algo.discriminator.gradient_penalty, or check that the demonstrations are from this "
            "environment."
        )
    if result.cloned_start and not _beats(vars(result), result.cloned_start):
        remedy = "Raise total_steps, or add demonstrations."
        pieces.append(
            "The policy is no better than its cloned start. "
            + ("Cloning is enough for this data, and algo=bc is quicker." if good else remedy)
        )
    if result.start and result.policy_step == 0:
        pieces.append("Training did not improve on the policy in init_from, so that one was saved.")
    elif result.start and _beats(result.start, vars(result)):
        pieces.append("The saved policy does worse than the one in init_from. Keep that one.")
    return pieces


def _is_expert_like(result: Result) -> bool:
    if result.score is not None:
        return result.score >= _EXPERT_LIKE_SCORE
    distance, own = result.expert_distance, result.expert_own_distance
    return distance is not None and own is not None and distance <= _EXPERT_LIKE_DISTANCE * own


def _beats(first: Row, second: Row) -> bool:
    """Clearly: by the first of score, distance and return that both have."""
    if first.get("score") is not None and second.get("score") is not None:
        return first["score"] > second["score"] + _CLEAR_GAIN
    if first.get("expert_distance") is not None and second.get("expert_distance") is not None:
        return first["expert_distance"] < (1 - _CLEAR_GAIN) * second["expert_distance"]
    ours, theirs = first.get("return_mean"), second.get("return_mean")
    return ours is not None and theirs is not None and ours > theirs + _CLEAR_GAIN * abs(theirs)


def _is_improving(result: Result, rows: Sequence[Row]) -> bool:
    """Whether the last third of the evaluations clearly beats each third before it."""
    name = "expert_distance" if result.score is None else "score"
    curve = _curve(rows, f"eval/{name}")
    if len(curve) < 3:
        return False
    *earlier, last = ({name: float(third.mean())} for third in np.array_split(curve, 3))
    return all(_beats(last, third) for third in earlier)


def _curve(rows: Sequence[Row], name: str, since: float = 0) -> np.ndarray:
    return np.array([row[name] for row in rows if name in row and row["step"] >= since])
