"""Warnings about demonstrations that can be used, but may not be what the user meant."""

from collections.abc import Iterator

import numpy as np
from gymnasium import spaces

from runner.demos.interpret.compatibility import part_of
from runner.demos.interpret.ends import Ends
from runner.demos.interpret.fields import Field
from runner.demos.interpret.recording import Recording
from runner.envs.task import Task


def about_episodes(recordings: list[Recording], ends: Ends) -> Iterator[str]:
    for field in ("actions", "rewards"):
        lacking = [each.where for each in recordings if field not in each.fields]
        if 0 < len(lacking) < len(recordings):
            yield f"{lacking[0]} has no {field}, so those of the other episodes are not used."
    if (unfinished := int((~ends.finished).sum())) and not lacking and ends.known:
        effect = "left out of the mean return" if ends.finished.any() else "give no return"
        yield (
            f"{unfinished} of {len(ends.lengths)} episodes stop with no end flag. Their "
            f"transitions are used, but {effect}. Set 'timeouts' on the last row if they are whole."
        )


def about_fit(recordings: list[Recording], ends: Ends, task: Task) -> Iterator[str]:
    """`recordings` fit `task`."""
    limit, longest = task.max_episode_steps, ends.lengths.max()
    if limit and longest > limit and ends.known:
        yield (
            f"its longest episode has {longest} steps, but {task.name} stops at {limit}, so their "
            "returns cannot be compared. Set env.kwargs.max_episode_steps as it was recorded."
        )
    for name in recordings[0].fields:
        space = part_of(task.observation_space, name)
        if name.startswith("observations") and isinstance(space, spaces.Box):
            found = _outside([each.fields[name] for each in recordings], space)
            if found:
                yield (
                    f"{name} lie outside the bounds of {task.name} {found}. Check that they "
                    "come from this environment, in its order of columns, and are not normalised."
                )
    if isinstance(task.action_space, spaces.Box) and all("actions" in r.fields for r in recordings):
        yield from _about_actions([r.fields["actions"] for r in recordings], task.action_space)


def _about_actions(fields: list[Field], space: spaces.Box) -> Iterator[str]:
    outside = _outside(fields, space)
    if outside:
        yield f"actions lie outside the bounds {outside}. Training clips them to the bounds."
    peak = max(float(np.abs(extreme).max()) for field in fields for extreme in field.extremes)
    bounded = bool(space.is_bounded("both"))
    wider = max(np.abs(space.low).max(), np.abs(space.high).max()) > 1.1
    # A gentle expert also stays within [-1, 1], but has no reason to come close to its edge.
    if bounded and peak <= 1 + 1e-6 and (outside or (wider and peak > 0.8)):
        yield (
            f"actions look scaled to [-1, 1], but the environment's run from {space.low.min():g} "
            f"to {space.high.max():g}. If so, save low + (action + 1) / 2 * (high - low)."
        )


def _outside(fields: list[Field], space: spaces.Box) -> str | None:
    """How many rows leave the bounds by more than rounding, and the first that does."""
    slack = 1e-5 * (1 + np.abs(np.nan_to_num([space.low, space.high], posinf=0, neginf=0)))
    low, high = space.low - slack[0], space.high + slack[1]
    rows, first = 0, None
    for field in fields:
        least, most = field.extremes
        if (least < low).any() or (most > high).any():
            wrong = (field.values < low) | (field.values > high)
            rows += int(wrong.reshape(len(wrong), -1).any(axis=1).sum())
            component = int(wrong.argmax()) % low.size
            bounds = f"[{space.low.flat[component]:g}, {space.high.flat[component]:g}]"
            first = first or f"{field.first(wrong)}, not in {bounds}"
    return f"in {rows} of {sum(map(len, fields))} rows ({first})" if rows else None
