"""Warnings about demonstrations that can be used, but may not be what the user meant."""

from collections.abc import Iterator

import numpy as np
from gymnasium import spaces

from runner.demos.interpret.compatibility import part_of
from runner.demos.interpret.recording import Recording
from runner.envs.task import Task


def about_episodes(episodes: np.recarray, limit: int | None) -> Iterator[str]:
    if unfinished := (~episodes.finished & episodes.known & ~np.isnan(episodes.total)).sum():
        yield (
            f"{unfinished} of {len(episodes)} episodes stop with no end flag, and may be parts "
            "of longer ones. Their transitions are used, but not their returns. If they are whole, "
            "flag their last rows or, in a file with no flags, set demos.ends=terminated."
        )
    if limit and (longest := (episodes.length * episodes.known).max()) > limit:
        yield (
            f"its longest episode has {longest} steps, but the environment stops at {limit}, so "
            f"their returns cannot be compared. Set env.kwargs.max_episode_steps={longest}."
        )


def about_bounds(recording: Recording, task: Task) -> Iterator[str]:
    for name, field in recording.fields.items():
        space = task.action_space if name == "actions" else part_of(task.observation_space, name)
        if not name.startswith(("observations", "actions")) or not isinstance(space, spaces.Box):
            continue
        slack = 1e-5 * (1 + np.abs(np.nan_to_num([space.low, space.high], posinf=0, neginf=0)))
        low, high, (least, most) = space.low - slack[0], space.high + slack[1], field.extremes
        if outside := (least < low).any() or (most > high).any():
            wrong = (field.values < low) | (field.values > high)
            rows, at = wrong.reshape(len(wrong), -1).any(axis=1).sum(), wrong.argmax() % low.size
            bounds = f"not in [{space.low.flat[at]:g}, {space.high.flat[at]:g}]"
            where = f"in {rows} of {len(field)} rows ({field.first(wrong)}, {bounds})"
            effect = "Training clips them" if name == "actions" else "Check their order and units"
            yield f"{name} lie outside the bounds {where}. {effect}."
        peak, wider = np.abs([least, most]).max(), np.abs([space.low, space.high]).max() > 1.1
        # A gentle expert also stays within [-1, 1], but has no reason to come close to its edge.
        scaled = space.is_bounded() and peak <= 1 + 1e-6 and (outside or (wider and peak > 0.8))
        if name == "actions" and scaled:
            yield (
                f"actions look scaled to [-1, 1], but the bounds are {space.low.min():g} and "
                f"{space.high.max():g}. If so, save low + (action + 1) / 2 * (high - low)."
            )
