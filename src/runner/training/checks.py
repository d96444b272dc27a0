"""What is checked before training: the environment, and that the networks fit in memory."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch

from runner.config.registry import plugin_class
from runner.config.schema import RunConfig, flatten
from runner.devices.generators import own_generators
from runner.devices.resolve import free_memory
from runner.envs.episodic import Stream
from runner.envs.instances import Instances
from runner.envs.pool import EnvPool
from runner.envs.rollouts import random_actor
from runner.envs.spaces import ActionCodec, ObservationCodec, Observations
from runner.envs.task import Task
from runner.envs.windowed import windowed_task
from runner.errors import InputError
from runner.system.memory import available_memory, format_bytes, is_out_of_memory

_ONE_INSTANCE = "Set env.instances=1 to train and evaluate on a single instance."
_SIGNS_OF_SHARING = 24  # so many that chance gives them less than once in a million runs
_TRACED_STEPS = 4


def most_checking_steps(config: RunConfig) -> int:
    """Of a new run: one random step, the test for shared state, and the probe."""
    trials = 2 * _SIGNS_OF_SHARING - _SIGNS_OF_SHARING // 2
    sharing = (
        trials * 4 * _TRACED_STEPS if config.env.instances is None and not config.env.vector else 0
    )
    return 0 if config.env.robot else 1 + sharing + config.env.probe_steps


def checked_task(
    config: RunConfig,
    instances: Instances,
    device: torch.device,
    announce: Callable[[Task, int], None],
    is_new: bool,
) -> Task:
    """These checks need no demonstrations, so their messages come first.

    `announce` comes before any step. A robot takes none here, and nor does a run that has passed.
    """
    seed = config.seed or 0
    with own_generators(seed, device), ExitStack() as opened:
        first = opened.enter_context(instances.pool(1))
        task: Task = first.ask("describe")
        ObservationCodec(task.observation_space)
        _check_actions(config, task)
        announce(task, first.copies)
        if config.env.robot or not is_new:
            return task
        first.start(seed, Stream.CHECKS)
        first.step(random_actor(task.action_space, seed, Stream.CHECKS)(first.observations))
        first.note_state()
        task = first.ask("describe")
        if instances.limit == 1 or config.env.vector:
            return task
        try:
            second = opened.enter_context(instances.pool(1))
            second.start(seed, Stream.CHECKS)
            _ = second.observations
        except Exception as error:  # every robot and game refuses in a way of its own
            cause = str(error).strip().rpartition("\n")[2] or type(error).__name__
            raise InputError(
                f"A second instance of the environment cannot be opened ({cause}). {_ONE_INSTANCE}"
            ) from None
        if first.ask("identity") == second.ask("identity"):
            raise InputError(
                "The environment's function returns the same object every time, and training "
                f"needs several. Build a new one in each call. Or: {_ONE_INSTANCE}"
            )
        if instances.limit is None and _share_state(first, second, task, seed, device):
            raise InputError(
                "The environment's instances share their state: stepping one changes another. "
                f"Give each a simulator of its own. Or: {_ONE_INSTANCE} If what they share does no "
                "harm, set env.instances to the number that may be open, such as 100."
            )
    return task


def _check_actions(config: RunConfig, task: Task) -> None:
    learner, policy = plugin_class("learner", config.learner.target), config.policy
    learner.sb3_class_for(ActionCodec(task.action_space))
    chunks = ActionCodec(windowed_task(task, policy.history, policy.chunk).action_space)
    try:
        learner.sb3_class_for(chunks)
    except InputError as error:
        raise InputError(f"With policy.chunk={policy.chunk}: {error}") from None


class _Trace(NamedTuple):
    before: np.ndarray  # the observation at the pause
    after: np.ndarray  # the next few, one a row

    def jumps_to(self, other: np.ndarray) -> bool:
        """Whether the numbers that moved in the pause are nearer to `other` than to before."""
        moved = np.abs(self.after[0] - self.before)
        return bool(moved @ np.abs(self.after[0] - other) < moved @ moved)

    def equals(self, other: "_Trace") -> bool:
        return np.array_equal(self.after, other.after, equal_nan=True)


def _share_state(
    first: EnvPool, second: EnvPool, task: Task, seed: int, device: torch.device
) -> bool:
    """Pause an episode of `first`, with and without playing `second` in the pause.

    It is a sign of sharing if that changes an episode which otherwise repeats exactly, or, where
    episodes do not repeat, if it makes `first` go on from where `second` is.
    """

    def steps(pool: EnvPool, *path: int) -> Iterator[np.ndarray]:
        pool.start(seed, Stream.CHECKS, *path)
        act = random_actor(task.action_space, seed, Stream.CHECKS, *path)
        for _ in range(_TRACED_STEPS):
            pool.step(act(pool.observations))
            yield _numbers(pool.observations)

    def trace(trial: int, disturbed: bool) -> _Trace:
        with own_generators(trial, device):
            episode = steps(first, trial, 1)
            before = next(episode)
            if disturbed:
                with own_generators(trial + 1, device):  # the global generators may be shared
                    list(steps(second, trial, 2))
            return _Trace(before, np.array(list(episode)))

    signs = trial = 0
    while trial - signs <= 1 + signs // 2:
        # In both orders, or an environment that takes turns between two starts would seem shared.
        traces = {each: trace(trial, each) for each in (trial % 2 == 1, trial % 2 == 0)}
        alone, disturbed, other = traces[False], traces[True], _numbers(second.observations)
        if not disturbed.equals(alone):
            jumped = disturbed.jumps_to(other) and not alone.jumps_to(other)
            signs += jumped or trace(trial, False).equals(alone)
        if signs == _SIGNS_OF_SHARING:
            return True
        trial += 1
    return False


def _numbers(observations: Observations) -> np.ndarray:
    parts = observations.values() if isinstance(observations, dict) else [observations]
    return np.concatenate([part.ravel() for part in parts], dtype=np.float64)


@contextmanager
def room_for_networks(config: RunConfig, inputs: int, device: torch.device) -> Iterator[None]:
    """Build the networks inside. The estimate comes first, because a system that promises more
    memory than it has would kill the run in place of refusing it."""
    settings = flatten(config.model_dump(include={"learner", "algo"}))
    if config.learner.net_arch == "auto":
        settings["learner.net_arch"] = config.learner.layers()
    layers = {key: value for key, value in settings.items() if _is_net_arch(key, value)}
    sizes = {
        key: _training_bytes(key, [inputs, *widths], settings) for key, widths in layers.items()
    }
    free = free_memory(device) or available_memory()
    remedy = f"Lower {max(sizes, key=sizes.__getitem__)} or the batch size."
    if sum(sizes.values()) > free:
        raise InputError(
            f"The networks need at least {format_bytes(sum(sizes.values()))} to train, and the "
            f"free memory is {format_bytes(free)}. {remedy}"
        )
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(f"The networks do not fit in memory. {remedy}") from None


def _is_net_arch(key: str, value: Any) -> bool:
    return ".net_arch" in key and isinstance(value, list) and all(type(n) is int for n in value)


def _training_bytes(key: str, widths: list[int], settings: Mapping[str, Any]) -> int:
    """Each weight has a gradient and two moments, and each unit a value for every row."""
    networks = 2 if key == "learner.net_arch" else 1  # the actor and a critic
    rows = settings.get(f"{key.partition('.net_arch')[0]}.batch_size", 1)
    return 4 * networks * (4 * sum(a * b for a, b in pairwise(widths)) + rows * sum(widths))
