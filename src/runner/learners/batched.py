"""Collecting from a batched simulator: on its device, and without the rows that only reset."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from runner.data.tensors import TensorEncoder
from runner.data.transitions import Obs, Transitions
from runner.envs.batched import Parts
from runner.envs.batched_pool import BatchedPool
from runner.errors import DIVERGED, FAULTY_ENVIRONMENT, NotFiniteError

if TYPE_CHECKING:
    from runner.learners.base import Learner


class TensorCollector:
    """`Learner.collect` in torch. The host reads only the simulator's flags."""

    def __init__(self, learner: "Learner") -> None:
        self._learner, self._encoder = learner, TensorEncoder(learner.encoder)
        self._latest: tuple[Parts, Obs] | None = None

    @torch.no_grad()
    def __call__(self, envs: BatchedPool) -> None:
        learner, objective = self._learner, self._learner.objective
        now = self._obs(envs.tensors)
        sent, stored = self._encoder.actions(now, learner.explore_tensors(now))
        successors, flags, host = envs.step_tensors(sent)
        learner.count(envs)
        if not host.finite.all():
            sound = bool(sent.isfinite().all())
            what = "The environment's observation" if sound else "The policy's action"
            raise NotFiniteError(what, learner.total, FAULTY_ENVIRONMENT if sound else DIVERGED)
        if objective.uses_task_reward and not np.isfinite(host.rewards).all():
            raise NotFiniteError("The environment's reward", learner.total, FAULTY_ENVIRONMENT)
        terminated, on_host = flags.terminated, host.terminated
        if objective.success_goes_on:
            terminated = terminated * (flags.successes != 1)
            on_host = on_host & (host.successes != 1)
        rewards = flags.rewards if objective.uses_task_reward else torch.zeros_like(terminated)
        then, tail = self._obs(successors), torch.stack([terminated, flags.ended, rewards], dim=1)
        rows = torch.cat([now.vector, stored, then.vector, tail], dim=1)
        learner.buffer.extend(
            Transitions(rows, now.vector.shape[1], now.images, then.images), on_host
        )

    def _obs(self, parts: Parts) -> Obs:
        if not self._latest or self._latest[0] is not parts:
            vision = self._learner.policy.io.vision
            self._latest = parts, self._encoder.obs(vision.on_tensors(parts) if vision else parts)
        return self._latest[1]


def stand_ins(idle: Tensor, count: int) -> Tensor:
    """For each row, itself or, if it is one of the `count` idle ones, a row that is not."""
    busy = idle.to(torch.uint8).argsort(stable=True)[: len(idle) - count]
    own = torch.arange(len(idle), device=idle.device)
    return torch.where(idle, busy[(idle.cumsum(0) - 1) % len(busy)], own)
