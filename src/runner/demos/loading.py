"""From a path, or arrays, to checked demonstrations."""

from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from runner.config import DemosConfig
from runner.demos.demonstrations import Demonstrations
from runner.envs.task import Task
from runner.errors import InputError


def load(
    config: DemosConfig,
    task: Task,
    seed: int,
    *,
    need_actions: bool = True,
    device_bytes: int | None = None,
) -> Demonstrations:
    text = str(config.path)
    path = Path(text).expanduser()
    if text.startswith("bundled:"):
        path = Path(str(resources.files("runner.conf") / "demos" / f"{text[8:]}.npz"))
    if not path.is_file():
        raise InputError(f"{text} does not exist. Set demos.path to a demonstration file.")
    with np.load(path) as file:
        return from_arrays(dict(file), config, task, seed, need_actions=need_actions)


def from_arrays(
    data: Any, config: DemosConfig, task: Task, seed: int, *, need_actions: bool = True
) -> Demonstrations:
    terminals = np.asarray(data["terminals"], bool)
    timeouts = np.asarray(data["timeouts"], bool) & ~terminals
    ends = np.union1d(np.flatnonzero(terminals | timeouts) + 1, [len(terminals)])[: config.episodes]
    starts = np.r_[0, ends[:-1]]
    offsets = np.random.default_rng(seed).integers(np.minimum(config.subsample, ends - starts))
    rows = np.concatenate(
        [np.arange(a, b, config.subsample) for a, b in zip(starts + offsets, ends, strict=True)]
    )
    return Demonstrations(
        observations=_field(data, "observations", task.observation_space, rows),
        next_observations=_field(data, "next_observations", task.observation_space, rows),
        has_next=np.ones(len(rows), bool),
        actions=_field(data, "actions", task.action_space, rows),
        rewards=data["rewards"][rows].astype(np.float32),
        terminals=terminals[rows],
        timeouts=timeouts[rows],
        episodes=len(ends),
        return_mean=float(data["rewards"][: ends[-1]].sum(dtype=np.float64) / len(ends)),
        termination_rate=float(terminals[: ends[-1]].mean()),
    )


def _field(data: Mapping[str, Any], name: str, space: spaces.Space[Any], rows: np.ndarray) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _field(data, f"{name}/{key}", part, rows) for key, part in space.items()}
    if data[name].shape[1:] != space.shape:
        raise InputError(
            f"{name} has shape {data[name].shape[1:]}, not {space.shape}. Choose the right env."
        )
    return data[name][rows].astype(np.float32 if np.dtype(space.dtype).kind == "f" else space.dtype)
