"""Whether a saved policy can act in an environment."""

from typing import Protocol

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy

from runner.envs.spaces import Space, categories, has_pixels
from runner.envs.task import Task
from runner.errors import InputError
from runner.policy.architecture import window_of


class HasSpaces(Protocol):
    @property
    def observation_space(self) -> Space: ...

    @property
    def action_space(self) -> Space: ...


def check_fit(policy: HasSpaces, task: Task, what: str) -> None:
    """`what` names the policy. The bounds of observations may differ, but not those of actions."""
    observes = _same_layout(policy.observation_space, task.observation_space)
    acts = _same_actions(policy.action_space, task.action_space)
    for name, fits in (("observation_space", observes), ("action_space", acts)):
        if not fits:
            raise InputError(
                f"The {name} of {what} is {getattr(policy, name)}, but that of {task.name} is "
                f"{getattr(task, name)}. Choose env.id, env.kwargs and env.wrappers that give the "
                "same spaces."
            )


def as_seen_by(policy: BasePolicy, task: Task, what: str) -> Task:
    """The task with its inputs laid out as the policy takes them, if the two fit."""
    check_fit(window_of(policy) or policy, task, what)
    is_stock = policy.features_extractor_class.__module__.startswith("stable_baselines3.")
    # SB3's own extractors read a grey frame as plain numbers.
    grey = any(len(task.codec.parts[key].shape or ()) == 2 for key in task.codec.image_shapes)
    flat = getattr(policy, "flat_images", is_stock and grey)
    return task.laid_out_like(policy.observation_space, flat)


def _same_layout(own: Space, other: Space) -> bool:
    if isinstance(own, spaces.Dict) and isinstance(other, spaces.Dict):
        return own.keys() == other.keys() and all(_same_layout(own[k], other[k]) for k in own)
    if not (isinstance(own, spaces.Box) and isinstance(other, spaces.Box)):
        return _same_choices(own, other)
    if has_pixels(own):  # SB3 takes either channel order
        return has_pixels(other) and own.shape in (other.shape, (other.shape[2], *other.shape[:2]))
    return (own.shape or (1,)) == (other.shape or (1,))


def _same_actions(own: Space, other: Space) -> bool:
    if not (isinstance(own, spaces.Box) and isinstance(other, spaces.Box)):
        return _same_choices(own, other)
    return own.shape == other.shape and np.allclose([own.low, own.high], [other.low, other.high])


def _same_choices(own: Space, other: Space) -> bool:
    """Whatever their types of integer."""
    alike = isinstance(other, type(own)) and own.shape == other.shape
    return alike and categories(own) == categories(other) and not np.any(getattr(other, "start", 0))
