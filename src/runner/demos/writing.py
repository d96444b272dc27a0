"""Writing the flat npz that `record` makes."""

from pathlib import Path
from typing import Any

import numpy as np

from runner.demos.demonstrations import flatten
from runner.envs.task import Observations
from runner.errors import InputError
from runner.runs.folder import atomic_path

FORMAT_VERSION = 1


def save(
    path: Path,
    *,
    observations: Observations,
    actions: np.ndarray,
    next_observations: Observations,
    rewards: np.ndarray,
    terminals: np.ndarray,
    timeouts: np.ndarray,
) -> None:
    """Write one row a transition. `path` is replaced only once the new file is whole."""
    arrays: dict[str, Any] = flatten(
        observations=observations,
        actions=actions,
        next_observations=next_observations,
        rewards=rewards,
        terminals=np.asarray(terminals, bool),
        timeouts=np.asarray(timeouts, bool),
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, format_version=FORMAT_VERSION, **arrays)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Choose a file in a writable folder with room."
        ) from None
