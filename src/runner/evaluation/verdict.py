"""Advice from a finished run's own figures. Each piece appears only when its cause is there."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from runner.runs.metrics import Row
from runner.runs.record import CloneSearch, Result

_SATURATED_ACCURACY = 0.99
_CLEAR_GAIN = 0.05  # of the score or the success rate, or as a share of the distance
_EXPERT_LIKE = 0.95  # as a score, or as a share of the expert's success rate
_EXPERT_LIKE_DISTANCE = 1.1  # times the expert's own
# Halves of the demonstrations that lie this far apart differ by their starts or goals. So would a
# perfect policy, and a bad one may have more luck.
_VARIED_DISTANCE = 0.5
_ENDS_ALIKE = 0.25  # between the shares of the two sides' episodes that terminate
_HISTORY_HELPS = 0.6  # if it brings the held-out error down to this share


def advice(
    result: Result, rows: Sequence[Row], resume: str, search: CloneSearch | None = None
) -> list[str]:
    """`resume` is the command that trains the run for twice as long."""
    good, pieces = is_expert_like(result), list(_shortfalls(result))
    history = _helpful_history(search) if search and not good else None
    stalled = result.cloned_start is not None and not _beats(
        result, vars(result), result.cloned_start
    )
    if not (good or stalled) and _is_improving(result, rows):
        pieces.append(f"The policy was still improving at the end. To train on: {resume}")
    accuracy = _curve(rows, "disc/accuracy", since=0.75 * result.steps)
    if not good and len(accuracy) and accuracy.mean() >= _SATURATED_ACCURACY:
        pieces.append(
            f"The discriminator is saturated: it was right {accuracy.mean():.1%} of the time in "
            "the last quarter of the run, so its reward gives little direction. Raise "
            "algo.discriminator.gradient_penalty, or check that the demonstrations are from this "
            "environment."
        )
    can_tell = good is not None or _measure(result) != "expert_distance"
    if can_tell and result.policy_step and _beats(result, result.cloned_start or {}, vars(result)):
        pieces.append(
            "The saved policy did worse than its cloned start in the evaluation, which had no say "
            "in choosing it. Use algo=bc, or add demonstrations."
        )
    elif stalled and good:
        pieces.append(
            "The policy is no better than its cloned start. Cloning is enough for this data, and "
            "algo=bc is quicker."
        )
    elif stalled and can_tell:
        remedy = "" if history else " Raise total_steps, or add demonstrations."
        pieces.append(f"The policy is no better than its cloned start.{remedy}")
    if history:
        pieces.append(history)
    if result.start and result.policy_step == 0:
        pieces.append("Training did not improve on the policy in init_from, so that one was saved.")
    elif result.start and _beats(result, result.start, vars(result)):
        pieces.append("The saved policy does worse than the one in init_from. Keep that one.")
    return pieces


def is_expert_like(result: Result) -> bool | None:
    """None if the run's figures cannot tell."""
    measure = _measure(result)
    if measure == "success_rate":
        return (result.success_rate or 0) >= _EXPERT_LIKE * (result.expert_success_rate or 1)
    if measure == "score":
        return (result.score or 0) >= _EXPERT_LIKE
    if _ends_otherwise(result):
        return False
    distance, own = result.expert_distance, result.expert_own_distance
    if distance is None or own is None:
        return None
    if distance > _EXPERT_LIKE_DISTANCE * own:
        return False
    return None if own > _VARIED_DISTANCE else True


def _measure(result: Result) -> str:
    """The figure that says most. Flags say little if the expert itself seldom earns one."""
    own = result.expert_success_rate
    flags_count = result.score is None or (own or 0) >= 0.5
    names = *["success_rate"] * flags_count, "score", "expert_distance"
    return next((name for name in names if getattr(result, name) is not None), "return_mean")


def _ends_otherwise(result: Result) -> bool:
    ours, theirs = result.terminated_share, result.expert_terminated_share
    return ours is not None and theirs is not None and abs(ours - theirs) > _ENDS_ALIKE


def _shortfalls(result: Result) -> Iterator[str]:
    measure, own = _measure(result), result.expert_success_rate
    if measure == "success_rate" and not is_expert_like(result):
        expert = "" if own is None else f", and the expert in {own:.0%}"
        yield f"The policy succeeds in {result.success_rate:.0%} of its episodes{expert}."
    if measure == "expert_distance" and _ends_otherwise(result):
        yield (
            f"The policy's episodes end unlike the expert's: {result.terminated_share:.0%} of them "
            f"terminate, against {result.expert_terminated_share:.0%}."
        )
    if result.score is None and (result.expert_own_distance or 0) > _VARIED_DISTANCE:
        remedy = ' Watch it, or report info["is_success"].' * (measure == "expert_distance")
        yield (
            "A small distance cannot tell that this policy is good, because the demonstrations "
            f"differ as much among themselves, as they do where goals vary.{remedy}"
        )


def _helpful_history(search: CloneSearch) -> str | None:
    for trial in (each for each in search.tried if each.history and each.error is not None):
        without = search.tried[search.tried.index(replace(trial, history=None))].error
        if without and (trial.error or 0) < _HISTORY_HELPS * without:
            return (
                f"Earlier observations help to predict the expert: the held-out error falls from "
                f"{without:.2g} to {trial.error:.2g}. Try policy.history={trial.history}, and "
                "policy.chunk=8 as well if a person gave the demonstrations."
            )
    return None


def _beats(result: Result, first: Row, second: Row) -> bool:
    """Clearly, by the figure that says most about this run."""
    name = _measure(result)
    ours, theirs = first.get(name), second.get(name)
    if ours is None or theirs is None:
        return False
    if name == "expert_distance":
        return ours < (1 - _CLEAR_GAIN) * theirs
    return ours > theirs + _CLEAR_GAIN * (abs(theirs) if name == "return_mean" else 1)


def _is_improving(result: Result, rows: Sequence[Row]) -> bool:
    """Whether the last third of the evaluations clearly beats each third before it."""
    name = _measure(result)
    curve = _curve(rows, f"eval/{name}")
    if len(curve) < 3 or name == "return_mean":
        return False
    *earlier, last = ({name: float(third.mean())} for third in np.array_split(curve, 3))
    return all(_beats(result, last, third) for third in earlier)


def _curve(rows: Sequence[Row], name: str, since: float = 0) -> np.ndarray:
    return np.array([row[name] for row in rows if name in row and row["step"] >= since])
