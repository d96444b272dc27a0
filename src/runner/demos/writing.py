"""Writing the flat npz that `record` makes."""

from pathlib import Path
from typing import Any

import numpy as np

from runner.demos.demonstrations import flatten
from runner.envs.task import Observations
from runner.errors import InputError
from runner.runs.folder import FORMAT_VERSION, atomic_path


def save(path: Path, **fields: Observations) -> None:
    """Write `fields`, one row a transition. `path` is replaced only once the new file is whole."""
    arrays: dict[str, Any] = flatten(fields)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, format_version=FORMAT_VERSION, **arrays)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Choose a file in a writable folder with room."
        ) from None
