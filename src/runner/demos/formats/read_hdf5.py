"""HDF5: flat as in D4RL, or one group an episode."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from runner.demos.blocks import Stored
from runner.demos.interpret.names import Names
from runner.errors import require


def read(path: Path, names: Names) -> Iterator[Any]:
    with open_file(path) as file:
        yield entries(file)


def open_file(path: Path) -> Any:
    require("h5py", "hdf5", f"The HDF5 file {path}")
    import h5py

    return h5py.File(path, "r", locking=False)  # clusters often cannot lock


def entries(group: Any) -> dict[str, Stored]:
    """The datasets under `group`. Links to other files are not followed."""
    found: dict[str, Any] = {}

    def visit(name: str, item: Any) -> None:
        if getattr(item, "shape", None) is not None:
            found[name] = Stored(item.shape, item.dtype, lambda: np.asarray(group[name][()]))
        elif "success" in item.attrs:
            found[f"{name}/success"] = np.atleast_1d(item.attrs["success"])

    group.visititems(visit)
    return found
