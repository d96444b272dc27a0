"""Where a run's normaliser comes from: its checkpoint, or the demonstrations and random steps."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from runner.demos import Demonstrations
from runner.devices.transfer import to_numpy
from runner.envs.pool import take
from runner.envs.task import Task
from runner.errors import InputError
from runner.nn.normaliser import ROUNDING_NOISE, Normaliser, float32_step

log = logging.getLogger(__name__)

# A policy can make little of a quantity whose deviation spans fewer float32 numbers than this.
_FEWEST_LEVELS = 4
_ROWS_TO_JUDGE_BY = 10_000


def run_normaliser(
    checkpoint: Mapping[str, Any] | None,
    task: Task,
    demos: Demonstrations | None,
    device: torch.device,
) -> Normaliser:
    """`demos` are those to imitate. A checkpoint of format 1 holds no normaliser."""
    if checkpoint is not None and "normaliser" in checkpoint:
        return _stored(checkpoint["normaliser"], task, device)
    codec = task.codec
    typical = random = _probed(task).astype(np.float32)
    if demos is not None:
        typical = codec.vector(demos.observations)
    if not len(typical):
        return Normaliser(np.zeros(codec.size), np.ones(codec.size), device)
    return Normaliser.fit(codec, typical, random, device, coarse=checkpoint is not None)


def _probed(task: Task) -> np.ndarray:
    if task.probe and task.codec.size:
        return task.codec.vector(task.probe.next_observations, np.float64).astype(np.float64)
    return np.zeros((0, task.codec.size))


def _stored(state: Mapping[str, Any], task: Task, device: torch.device) -> Normaliser:
    mean, deviation = to_numpy(state["mean"]), to_numpy(state["deviation"])
    if len(mean) != (size := task.codec.size):
        raise InputError(
            f"The environment's observations have {size} numbers, and this run was trained on "
            f"{len(mean)}. Restore the environment that it began with, or start a new run."
        )
    return Normaliser(mean, deviation, device)


def warn_of_lost_precision(task: Task, demos: Demonstrations | None) -> None:
    codec, vectors = task.codec, _probed(task)
    if demos is not None:
        some = take(demos.observations, slice(None, None, 1 + len(demos) // _ROWS_TO_JUDGE_BY))
        vectors = np.concatenate([vectors, codec.vector(some, np.float64)])
    if not len(vectors):
        return
    mean, deviation = vectors.mean(axis=0), (vectors - vectors[0]).std(axis=0)
    step = float32_step(mean)
    lost = np.flatnonzero((deviation > ROUNDING_NOISE) & (deviation < _FEWEST_LEVELS * step))
    if not len(lost):
        return
    i = lost[0]
    key, part = next((k, part) for k, part in codec.vectors.items() if i < part.columns.stop)
    name = f"observation{f'[{key!r}]' * codec.is_dict}[{i - part.columns.start}]"
    others = f" The same holds for {len(lost) - 1} more." * (len(lost) > 1)
    log.warning(
        f"{name} lies near {mean[i]:,.8g} and varies by about {deviation[i]:.2g}, but the policy "
        f"computes in float32, which has steps of {step[i]:.2g} there. Its precision cannot carry "
        f"that signal.{others} Subtract the offset in a wrapper (env.wrappers), and from the "
        "demonstrations."
    )
