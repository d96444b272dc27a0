"""The probe: random steps before training, which show how the environment moves."""

from pathlib import Path
from typing import Any

import numpy as np

from runner.envs.episodic import Stream
from runner.envs.instances import Instances
from runner.envs.pool import Step, concatenate
from runner.envs.rollouts import random_actor
from runner.envs.spaces import parts_by_key
from runner.envs.task import Task
from runner.errors import InputError
from runner.system.files import atomic_path

_OBSERVED = ("observations", "next_observations")


def take_probe(instances: Instances, task: Task, seed: int, images: bool = False) -> Step | None:
    """Its observations are dicts by key, even of a single part. It holds no reward."""
    keys = task.codec.parts if images else task.codec.vectors
    count = instances.factory.config.probe_steps
    if not (keys and count):
        return None

    def kept(observations: Any) -> dict[str, np.ndarray]:
        # Training reports a NaN with its step. Here it must only not spoil the statistics.
        parts = parts_by_key(observations)
        return {key: np.nan_to_num(parts[key], posinf=0, neginf=0) for key in keys}

    act, steps = random_actor(task.action_space, seed, Stream.PROBE), []
    with instances.pool(1) as pool:
        pool.start(seed, Stream.PROBE)
        for _ in range(count):
            now, action, then, _, terminated, ended, _ = pool.step(act(pool.observations))
            steps.append(Step(kept(now), action, kept(then), np.zeros(1), terminated, ended))
    return concatenate(steps)


def save_probe(probe: Step, path: Path) -> None:
    """So that a resume reads the demonstrations as before, and takes no random step for it."""
    arrays: dict[str, Any] = probe._asdict()
    for name in _OBSERVED:
        arrays |= {f"{name}/{key}": part for key, part in arrays.pop(name).items()}
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, **arrays)


def load_probe(path: Path) -> Step:
    fields: dict[str, Any] = {name: {} for name in _OBSERVED}
    try:
        with np.load(path) as file:
            for entry, array in file.items():
                name, _, key = entry.partition("/")
                fields[name] = fields[name] | {key: array} if name in _OBSERVED else array
        return Step(**fields)
    except Exception as error:  # damage can raise any kind
        raise InputError(f"{path} cannot be read ({error}). Restore it from a copy.") from None
