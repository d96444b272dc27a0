"""The defaults that follow from the number of copies of the environment."""

from collections.abc import Mapping
from typing import Any

from runner.config.schema import most_n_envs

_UPDATES_A_ROUND = 32  # of SAC, beyond which more copies bring more data and no more updates
_STEPS_A_COPY = 1600  # at least, so that every copy plays whole episodes
_SHORTEST_ROLLOUT, _BATCHES_A_ROLLOUT = 16, 8
_MOST_LINES = 200  # of metrics


def for_copies(settings: Mapping[str, Any], given: set[str]) -> dict[str, Any]:
    """The changes to flat `settings`. None is to a key that the user has `given`."""
    if settings.get("env.vector") is not True:
        return _fewer_envs(settings, given)
    numbers = {key: value for key, value in settings.items() if type(value) in (int, float)}
    if not numbers.get("env.n_envs", 0) > _UPDATES_A_ROUND:
        return {}
    return {key: value for key, value in _many_envs(numbers, given).items() if key in numbers}


def _many_envs(usual: Mapping[str, Any], given: set[str]) -> dict[str, Any]:
    """A batched simulator makes steps cheap, so each update gets more of them."""
    copies, changes = usual["env.n_envs"], dict[str, Any]()

    def follow(key: str, value: float) -> float:
        if key not in given:
            changes[key] = value
        return changes.get(key, usual.get(key, value))

    total = follow("total_steps", max(usual.get("total_steps", 0), _STEPS_A_COPY * copies))
    follow("log.every", max(usual.get("log.every", 0), int(total // _MOST_LINES)))
    if "learner.updates_per_step" in usual:
        share = _UPDATES_A_ROUND / copies
        follow("learner.updates_per_step", share * usual["learner.updates_per_step"])
        follow("learner.learning_starts", max(usual.get("learner.learning_starts", 0), 8 * copies))
    else:
        batch = usual.get("learner.batch_size", 0)
        length = follow(
            "learner.n_steps", max(_SHORTEST_ROLLOUT, _BATCHES_A_ROLLOUT * batch // copies)
        )
        rows = max(batch, int(length * copies // _BATCHES_A_ROLLOUT))
        share = batch / max(follow("learner.batch_size", rows), 1)
    key = "algo.discriminator.updates_per_step"
    follow(key, share * usual.get(key, 0))
    return changes


def _fewer_envs(settings: Mapping[str, Any], given: set[str]) -> dict[str, Any]:
    """The changes that env.instances asks for. A round of updates still follows as many steps."""
    limit, n_envs = settings.get("env.instances"), settings.get("env.n_envs")
    if "env.n_envs" in given or not (isinstance(limit, int) and isinstance(n_envs, int)):
        return {}
    changes = {"env.n_envs": min(n_envs, most_n_envs(limit))}
    key = "learner.train_freq" if "learner.train_freq" in settings else "learner.n_steps"
    if key not in given and isinstance(settings.get(key), int):
        changes[key] = settings[key] * n_envs // changes["env.n_envs"]
    return changes
