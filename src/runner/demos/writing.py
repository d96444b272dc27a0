"""Writing the flat npz that `record` makes."""

from pathlib import Path
from typing import Any

import numpy as np

from runner.demos.demonstrations import flatten
from runner.envs.task import Observations
from runner.runs.folder import FORMAT_VERSION, atomic_path, writing


def save(path: Path, **fields: Observations) -> None:
    """Write `fields`, one row a transition. `path` is replaced only once the new file is whole."""
    arrays: dict[str, Any] = flatten(fields)
    with writing(path), atomic_path(path) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, format_version=FORMAT_VERSION, **arrays)
