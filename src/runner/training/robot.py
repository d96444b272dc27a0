"""What env=robot asks of a run before it begins."""

import numpy as np
from gymnasium import spaces

from runner.algos.base import Algorithm
from runner.config.schema import EnvConfig, RunConfig
from runner.demos import Demonstrations
from runner.envs.limits import Limits
from runner.envs.spaces import Space
from runner.errors import InputError


def action_limits(env: EnvConfig, space: Space, demos: Demonstrations | None) -> Limits | None:
    """Those that the settings ask for, from the whole demonstrations. Only a Box has any."""
    if not (
        env.robot and isinstance(space, spaces.Box) and (env.action_range or env.action_change)
    ):
        return None
    demos = demos and (demos.whole[0] if demos.whole else demos)
    if not demos or demos.actions is None or demos.lengths is None:
        raise InputError(
            "env=robot takes the limits of its actions from demonstrated ones, and there are none. "
            "Set demos.path to a file with actions, or do without limits: env.action_range=null "
            "env.action_change=null."
        )
    actions = demos.actions.astype(float).reshape(len(demos), *space.shape)
    low, high = space.low.astype(float), space.high.astype(float)
    change, firsts = high - low, (low, high)
    if env.action_change:
        if demos.episode_length is None:
            raise InputError(
                "env.action_change needs to know where the demonstrations' episodes end, and the "
                "data does not say. Add 'terminals' and 'timeouts' to it."
            )
        starts = demos.lengths.cumsum() - demos.lengths
        changes = np.abs(np.diff(actions, axis=0, prepend=actions[:1]))
        changes[starts] = 0
        change = env.action_change * changes.max(0)
        # A first action counts as a change from the middle of the demonstrated first actions.
        middle, radius = _span(actions[starts])
        reach = np.maximum(change, env.action_change * radius)
        firsts = middle - reach, middle + reach
    if env.action_range:
        middle, radius = _span(actions)
        reach = env.action_range * radius
        low, high = np.maximum(low, middle - reach), np.minimum(high, middle + reach)
    return Limits(low, high, change, firsts[0].clip(low, high), firsts[1].clip(low, high))


def _span(actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (actions.max(0) + actions.min(0)) / 2, np.ptp(actions, axis=0) / 2


def check_start(config: RunConfig, algorithm: Algorithm) -> None:
    """An algorithm that never acts in training sends only the actions of its trained policy."""
    untrained = algorithm.step_unit == "environment" and not algorithm.learner.starts_skilled
    if config.env.robot and untrained and not config.env.untrained_start:
        raise InputError(
            f"With these settings algo={config.algo.name} has no cloned start, so an untrained "
            "policy would move the robot. Use algo=gail with its cloning, give init_from, or allow "
            "it with env.untrained_start=true."
        )
