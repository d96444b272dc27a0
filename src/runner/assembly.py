"""From a run's settings to the parts that train: encoder, learner and algorithm."""

import logging
from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np
import torch

from runner import demos as demonstrations
from runner.algos.adversarial import Airl, Gail
from runner.algos.base import Algorithm
from runner.algos.bc import Bc
from runner.algos.expert import Expert
from runner.algos.rl import Rl
from runner.config import AdversarialConfig, RunConfig
from runner.demos import Demonstrations
from runner.devices.placement import check_placement
from runner.devices.resolve import free_memory
from runner.envs.episodic import Stream
from runner.envs.factory import EnvFactory
from runner.envs.pool import EnvPool
from runner.envs.rollouts import random_actor
from runner.envs.spaces import ActionCodec, ObservationCodec
from runner.envs.task import Task
from runner.errors import InputError
from runner.learners.base import Learner
from runner.learners.encoder import Encoder
from runner.learners.normaliser import Normaliser
from runner.learners.ppo import Ppo
from runner.learners.sac import Sac

log = logging.getLogger(__name__)

# Random steps that show how large observations get. Nothing is trained on them.
PROBE_STEPS = 500

LEARNERS: dict[str, Any] = {"sac": Sac, "ppo": Ppo}

# The last argument puts the demonstrations on the device; it is told whether s' is needed.
ALGORITHMS: dict[str, Callable[[Any, Learner, Callable[[bool], Expert]], Algorithm]] = {
    "gail": lambda c, learner, expert: Gail(c.algo, learner, expert(c.algo.state_only)),
    "airl": lambda c, learner, expert: Airl(c.algo, learner, expert(True)),
    "bc": lambda c, learner, expert: Bc(c.learner, learner, expert(False)),
    "rl": lambda c, learner, expert: Rl(learner),
}


def check_task(config: RunConfig, task: Task) -> None:
    """The checks that need no demonstrations, so that their messages come first."""
    ObservationCodec(task.observation_space)
    LEARNERS[config.learner.name].check_actions(ActionCodec(task.action_space))
    algo = config.algo
    if isinstance(algo, AdversarialConfig) and algo.state_only:
        if algo.name == "airl":
            raise InputError(
                "algo.state_only does not fit algo=airl, whose logit needs the expert's actions. "
                "Use algo=gail."
            )
        if algo.bc_weight:
            raise InputError(
                "algo.bc_weight clones actions, which algo.state_only leaves out. Drop one of them."
            )


def load_demonstrations(
    config: RunConfig, task: Task, seed: int, device: torch.device, arrays: Any = None
) -> Demonstrations | None:
    """Under algo=rl they are optional, and only give the score its scale."""
    need_actions = config.imitates and not getattr(config.algo, "state_only", False)
    if arrays is not None:
        return demonstrations.from_arrays(
            arrays, config.demos, task, seed, need_actions=need_actions
        )
    if config.demos.path is not None:
        return demonstrations.load(
            config.demos, task, seed, need_actions=need_actions, device_bytes=free_memory(device)
        )
    if config.imitates:
        raise InputError(
            f"algo={config.algo.name} needs demonstrations of {task.name}. Set demos.path=FILE, "
            "or make some with algo=rl and `record`."
        )
    return None


def build_algorithm(
    config: RunConfig,
    factory: EnvFactory,
    task: Task,
    demos: Demonstrations | None,
    seed: int,
    device: torch.device,
) -> Algorithm:
    codec = ObservationCodec(task.observation_space)
    random = _probe(factory, task, codec, seed)
    typical = codec.vector(demos.observations) if demos is not None and config.imitates else random
    normaliser = Normaliser.fit(codec, typical, random, device)
    check_placement({"normaliser": normaliser}, device)
    encoder = Encoder(codec, ActionCodec(task.action_space), normaliser, device)
    learner = LEARNERS[config.learner.name](
        config.learner, encoder, config.env.n_envs, config.total_steps
    )

    def expert(needs_next: bool) -> Expert:
        assert demos is not None
        return Expert.of(demos, encoder, needs_next)

    algorithm = ALGORITHMS[config.algo.name](config, learner, expert)
    check_placement(algorithm.state_dict() | algorithm.constants(), device)
    if algorithm.first_update > config.total_steps:
        log.warning(
            f"The first update comes at step {algorithm.first_update:,}, after the run's end, "
            "so the policy will be untrained. Raise total_steps."
        )
    return algorithm


def _probe(factory: EnvFactory, task: Task, codec: ObservationCodec, seed: int) -> np.ndarray:
    """(N, D) observation vectors of a random policy."""
    if not codec.size:
        return np.zeros((1, 0), np.float32)
    act = random_actor(task.action_space, 1, seed, Stream.PROBE)
    with closing(EnvPool(factory, 1)) as pool:
        pool.start(seed, Stream.PROBE)
        steps = (pool.step(act(pool.observations)) for _ in range(PROBE_STEPS))
        vectors = np.concatenate([codec.vector(step.next_observations) for step in steps])
    # Training reports a NaN with its step. Here it must only not spoil the statistics.
    return np.where(np.isfinite(vectors), vectors, 0)
